"""Fits a segmenter.

`SegmenterTrainer` counts the labels, and chooses the intensity scale, channels and radius. For each
stage it then draws pixels, reads their probes patch by patch, and grows a forest on that table.
"""
