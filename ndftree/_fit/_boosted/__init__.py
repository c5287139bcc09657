"""Boosts bags of trees."""
