"""Fits a segmenter."""
