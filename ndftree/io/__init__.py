"""Readers for the files that the command line takes: tables, images and masks."""

from ._folders import ImageFiles, MaskFiles
from ._images import read_image
from ._pairing import pair_files
from ._tables import read_table

__all__ = ["ImageFiles", "MaskFiles", "pair_files", "read_image", "read_table"]
