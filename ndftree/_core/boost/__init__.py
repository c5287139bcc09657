"""Boosting. A `Bag` is one boosted model, and `boost` runs several on shared threads.

In each round a `Loss` gives the gradients of the bag's `Rows`, a `HistogramSplitter` grows a tree
on some `DrawnRows` and `Bins`, and a `LeafFitter` sets its leaves from all of the rows.
"""
