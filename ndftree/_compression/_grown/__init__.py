"""Refines and compresses the trees and forests of tables.

A small model keeps some of the forest's trees, or has new ones: *students*, which learn from rows
that a full forest labels. Either way its trees are then rounded, pruned and trained together.
"""

from ._compressor import compress, refine

__all__ = ["compress", "refine"]
