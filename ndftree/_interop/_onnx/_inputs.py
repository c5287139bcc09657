"""The graph's inputs, and the user's columns within them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._input import Columns, Kind
from ..._input._categories import Vocabulary
from ..._input._columns import EXACT_INTEGERS
from ._categories import missing_text
from ._graph import Graph, Tensor, concatenate
from ._names import distinct_names

_DOCS = {
    Kind.NUMBER: "A number. NaN is missing.",
    Kind.TIME: "A date, in seconds since 1970 UTC. NaN is missing.",
    Kind.DURATION: "A duration, in seconds. NaN is missing.",
}


def _needs_strings(vocabulary: Vocabulary) -> bool:
    """Whether a column holds text, or an integer that a double cannot tell from its neighbours."""
    return vocabulary.contents == "text" or any(
        isinstance(category, str) or abs(category) >= EXACT_INTEGERS
        for category in vocabulary.categories
        if category is not None
    )


def _is_matrix(columns: Columns) -> bool:
    """Whether the model takes one matrix of doubles."""
    vocabularies = (block.vocabulary for block in columns.encoder.categories.values())
    has_strings = columns.encoder.texts or any(map(_needs_strings, vocabularies))
    return columns.names is None and not has_strings


def input_names(columns: Columns) -> list[str]:
    return ["X"] if _is_matrix(columns) else distinct_names(list(map(str, columns.titles)))


@dataclass(frozen=True)
class GraphInputs:
    """Either one tensor for each column, or a single one for them all."""

    tensors: list[Tensor]

    @classmethod
    def declare(cls, graph: Graph, columns: Columns) -> "GraphInputs":
        encoder, names = columns.encoder, input_names(columns)
        if _is_matrix(columns):
            doc = "The columns in their order at fitting. NaN is missing."
            return cls([graph.input(names[0], np.float64, ["rows", len(encoder.kinds)], doc)])
        tensors = []
        for column, (name, kind) in enumerate(zip(names, encoder.kinds, strict=True)):
            if kind == Kind.CATEGORY:
                missing = missing_text(encoder.categories[column].vocabulary)
                what = "A text" if column in encoder.texts else "A category"
                doc = f'{what}. "{missing}" is missing.'
                tensors.append(graph.input(name, object, ["rows", 1], doc))
            else:
                tensors.append(graph.input(name, np.float64, ["rows", 1], _DOCS[kind]))
        return cls(tensors)

    def cells(self, column: int) -> Tensor:
        """Return a column as a vector."""
        if len(self.tensors) == 1:
            return self.tensors[0].take(column, axis=1)
        return self.tensors[column].take(0, axis=1)

    def numbers(self, columns: Sequence[int]) -> Tensor:
        """Return a matrix of doubles."""
        if len(self.tensors) == 1:
            return self.tensors[0].take(columns, axis=1)
        return concatenate([self.tensors[column] for column in columns], axis=1)
