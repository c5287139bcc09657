"""Sends rows down trees, and adds up their leaves.

`_predict` shares blocks of rows among threads. Small trees go to `_sweep`, which applies every split
to every row, and deep ones to `_descent`. Both ways give the same bits, on every processor.
"""
