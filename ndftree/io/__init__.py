"""Readers for the files that the command line takes: tables, images, volumes and masks.

`_tables`, `_images` and `_volumes` each know their formats. The modules here list a folder's files
and pair images with masks. A mistake in any file is a `FileError`, whose message names the file.
"""

from ._folders import ImageFiles, MaskFiles
from ._images._reading import read_image
from ._pairing import pair_files
from ._tables._reading import read_table
from ._volumes._opening import read_volume, write_volume

__all__ = [
    "ImageFiles",
    "MaskFiles",
    "pair_files",
    "read_image",
    "read_table",
    "read_volume",
    "write_volume",
]
