"""Reads and writes the files of images and masks."""
