"""Quantiles of a regressor's target."""
