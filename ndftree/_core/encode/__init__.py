"""The loops of a table's encoder: scaling numbers, and giving levels their target statistics.

They write into the caller's arrays, and what they apply is learned in Python.
"""
