"""The graph's inputs, and the user's columns within them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._input import Columns, Kind
from ..._input._categories import Vocabulary
from ._categories import is_exact, read_numbers
from ._graph import Graph, Tensor, concatenate
from ._names import distinct_names

_DOCS = {
    Kind.NUMBER: "A number. NaN is missing.",
    Kind.TIME: "A date, in seconds since 1970 UTC. NaN is missing.",
    Kind.DURATION: "A duration, in seconds. NaN is missing.",
    Kind.CATEGORY: "A category.",
}


def holds_text(codes: Vocabulary) -> bool:
    """A column of mixed types counts, even if only its numbers are common enough to be kept."""
    return codes.contents != "numbers"


def input_names(columns: Columns) -> list[str]:
    return ["X"] if columns.names is None else distinct_names(list(map(str, columns.names)))


@dataclass(frozen=True)
class Inputs:
    """Either one tensor for each column, or a single one for them all."""

    tensors: list[Tensor]

    @classmethod
    def declare(cls, graph: Graph, columns: Columns) -> "Inputs":
        kinds, names = columns.encoder.kinds, input_names(columns)
        if columns.names is not None:
            dtypes = [object if kind == Kind.CATEGORY else np.float64 for kind in kinds]
            each = zip(names, dtypes, kinds, strict=True)
            return cls([graph.input(a, b, ["rows", 1], _DOCS[kind]) for a, b, kind in each])
        has_strings = any(
            codes.contents == "text" or not all(map(is_exact, filter(None, codes.categories)))
            for codes in (block.vocabulary for block in columns.encoder.categories.values())
        )
        dtype, missing = (object, '""') if has_strings else (np.float64, "NaN")
        doc = f"The columns in their order at fitting. {missing} is missing."
        return cls([graph.input(names[0], dtype, ["rows", len(kinds)], doc)])

    def cells(self, column: int) -> Tensor:
        """Return a column as a vector."""
        if len(self.tensors) == 1:
            return self.tensors[0].take(column, axis=1)
        return self.tensors[column].take(0, axis=1)

    def numbers(self, columns: Sequence[int]) -> Tensor:
        """Return a matrix of doubles."""
        if len(self.tensors) == 1:
            return read_numbers(self.tensors[0].take(columns, axis=1))
        return concatenate([self.tensors[column] for column in columns], axis=1)
