"""Reads numbers, dates and durations that are written as text, in a file or in a data frame.

`Cells` holds one column, `Numbers` and `Dates` read it, and `guess_kind` chooses between them.
These modules import pandas and pyarrow, so arrays of numbers never load them.
"""
