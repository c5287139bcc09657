"""Writes a model of tables as a C file.

Each block, member and link gives a `Code`: constants, tables, and the names of its templates, which
are the .in files. In a template, @ stands for the user's prefix. `_writer` joins them all.
"""

from ._writer import export_c

__all__ = ["export_c"]
