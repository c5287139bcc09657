"""Writes a classifier as a C file."""

from ._writer import export_c

__all__ = ["export_c"]
