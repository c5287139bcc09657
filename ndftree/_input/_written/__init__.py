"""Reads numbers, dates and durations that are written as text, in a file or in a data frame.

Its modules import pandas and pyarrow, so arrays of numbers never load them.
"""
