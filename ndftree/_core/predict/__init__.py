"""Sends rows down trees, and adds up their leaves.

`_predict` shares blocks of rows among threads. Small trees go to `_sweep`, which works on sets of
rows, and deep ones to `_descent`. Both ways give the same bits, on every processor.
"""
