"""Reads the user's images at a model's pixel size, scale and exposure."""
