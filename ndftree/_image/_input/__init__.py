"""Reads the user's images at a model's pixel size, scale and exposure.

A `Picture` wraps an array, and is read a window at a time. `Spacing` says whether to resample it,
and `Intensities` checks it and brings its values to about 0 to 1.
"""
