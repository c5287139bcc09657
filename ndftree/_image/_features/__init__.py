"""Turns an image into channels, and the channels into means over boxes.

A `FilterBank` computes channels of 16 bits, and a `Pyramid` holds their integral images. A *probe*
is a box at some offset from a pixel, with the channels whose means it reads.
"""
