"""Grows trees and forests."""
