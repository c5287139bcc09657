"""Trains all the splits and leaves of a forest together."""
