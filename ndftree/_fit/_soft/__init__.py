"""Trains a soft forest, as in Kontschieder et al. (2015), without PyTorch.

`_start` draws the first weights. In each epoch, `_training` moves the splits by gradient descent,
and then updates the leaves by the paper's fixed-point rule.
"""
