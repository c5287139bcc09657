"""Sends rows down trees, and adds up their leaves.

`_predict` shares blocks of rows among threads. It applies every split of small trees to every row,
and leaves deep ones to `_descent`. Both ways give the same bits, on every processor.
"""
