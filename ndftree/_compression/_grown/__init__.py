"""Refines and compresses the trees and forests of tables."""
