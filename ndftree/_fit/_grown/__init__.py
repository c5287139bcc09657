"""Grows a mean of trees: one tree (`_tree`) or a forest (`_forest`).

Defaults come from the data (`_automatic`) and from a few pilot trees (`_pilots`). A `GrowthJob`
grows each tree on the rows that a `Sampler` draws. The rows that it left out then calibrate the
probabilities (`_calibration`), or give the quantiles (`_quantiles`).
"""
