"""Fits an ensemble: a portfolio of boosted, grown and soft members."""
