"""Turns the user's table into the features that trees read."""

from ._columns import Kind, is_missing
from ._encoder import Encoder, fit_encoder
from ._reading import find_categorical, read_table
from ._storage import pack_encoder, unpack_encoder
from ._table import Table

__all__ = [
    "Encoder",
    "Kind",
    "Table",
    "find_categorical",
    "fit_encoder",
    "is_missing",
    "pack_encoder",
    "read_table",
    "unpack_encoder",
]
