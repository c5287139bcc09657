"""Grows trees greedily, one node at a time."""
