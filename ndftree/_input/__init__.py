"""Turns the user's table into the features that trees read."""

from ._columns import Kind, is_missing
from ._encoder import Encoder, fit_encoder
from ._reading import as_table, find_categorical, header_of
from ._storage import pack_encoder, unpack_encoder
from ._table import Table

__all__ = [
    "Encoder",
    "Kind",
    "Table",
    "as_table",
    "find_categorical",
    "fit_encoder",
    "header_of",
    "is_missing",
    "pack_encoder",
    "unpack_encoder",
]
