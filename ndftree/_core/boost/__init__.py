"""Boosting. A `Bag` is one boosted model, and `boost` runs several on shared threads.

In each round a `Loss` gives the gradients of the bag's `Rows`, a tree grows on some of them, and a
`LeafFitter` sets its leaves from all of them.
"""
