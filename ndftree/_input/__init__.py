"""Turns the user's table into the features that trees read.

`as_table` wraps an array or a frame as a `Table`. In a fit, `interpret` decides what each column
holds, and `fit_encoder` makes an `Encoder` of blocks. That reads later tables in the same way with
`conform`, and gives their features with `encode`. Targets and weights are read here too.
"""

from ._choosing import Detail, Grouping, Roles, fit_encoder
from ._columns import Kind
from ._encoder import Encoder
from ._interpreting import interpret
from ._reading import are_nearly_distinct, as_table, header_of
from ._schema import Columns
from ._statistics import CrossFitter, Targets
from ._table import Table

__all__ = [
    "Columns",
    "CrossFitter",
    "Detail",
    "Encoder",
    "Grouping",
    "Kind",
    "Roles",
    "Table",
    "Targets",
    "are_nearly_distinct",
    "as_table",
    "fit_encoder",
    "header_of",
    "interpret",
]
