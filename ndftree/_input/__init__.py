"""Turns the user's table into the features that trees read."""

from ._columns import Kind
from ._encoder import Encoder, fit_encoder
from ._interpreting import interpret
from ._reading import are_nearly_distinct, as_table, header_of
from ._schema import Columns
from ._statistics import CrossFitter, Targets
from ._table import Table

__all__ = [
    "Columns",
    "CrossFitter",
    "Encoder",
    "Kind",
    "Table",
    "Targets",
    "are_nearly_distinct",
    "as_table",
    "fit_encoder",
    "header_of",
    "interpret",
]
