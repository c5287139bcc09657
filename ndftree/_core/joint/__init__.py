"""Trains all the splits and leaves of a forest together, by gradient descent.

`_soft` has soft trees of one shape, above the layers of `_dense`. `_trainer` softens trees that
were grown, in the units that `_moments` measures.
"""
