"""Boosting: the losses, and the rounds of each bag."""
