"""Compresses a boosted model into one bag."""

from ._search import compress

__all__ = ["compress"]
