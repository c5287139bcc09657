"""Writes a model of tables as a C file."""

from ._writer import export_c

__all__ = ["export_c"]
