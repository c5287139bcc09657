"""Shapley values of a sum of trees.

`_shapley` makes a game of a row and each background row. `_paths` solves it exactly for trees of
thresholds. The other trees are evaluated on the coalitions that `_coalitions` chooses.
"""
