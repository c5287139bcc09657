"""Turns an image into channels, and the channels into means over boxes."""
