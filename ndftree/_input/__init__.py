"""Turns the user's table into the features that trees read."""

from ._columns import is_missing
from ._encoder import Encoder, fit_encoder
from ._reading import find_categorical, read_table
from ._table import Table

__all__ = ["Encoder", "Table", "find_categorical", "fit_encoder", "is_missing", "read_table"]
