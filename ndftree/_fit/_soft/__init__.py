"""Trains soft forests."""
