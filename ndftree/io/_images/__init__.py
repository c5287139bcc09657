"""Reads and writes the files of images and masks.

Every format is decoded to a `Raster`, the pixels as stored. From that come an image's colours, or a
mask's labels under the `Convention` that a set of masks shares.
"""
