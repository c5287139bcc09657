"""The model: how it predicts, block by block, and how it is stored."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from .._core._source import FeatureSource
from .._core._tree import Tree
from .._core.predict._predict import apply
from .._format._state import State, get, get_array, get_texts, require
from .._input import Columns, Encoder, Kind, Table
from .._input._offsets import read_offsets
from .._input._schema import unpack_columns
from .._utils._typing import Array
from .._view import TreeView
from ._links import Link
from ._mean_of_trees import MeanOfTrees
from ._member import MEMBERS, Member, TreeMember
from ._quantiles import QUANTILES, ListedQuantiles, Quantiles
from ._sum_of_trees import SumOfTrees
from ._tasks import Task

AnyMember = TypeVar("AnyMember", bound=Member)

# Ctrl-C is noticed between blocks.
_MOST_ROWS_PER_THREAD = 2**14
_MOST_OUTPUTS_PER_BLOCK = 2**23
_ENCODED_BLOCKS_PER_THREAD = 4


class Candidate(NamedTuple):
    """A member that was fitted for a blend. It is part of the model if it has a weight."""

    name: str
    # On the rows that it held out, or NaN.
    loss: float
    weight: float


@dataclass(frozen=True, eq=False)
class Model:
    """Its methods take tables that the encoder has conformed. It never changes."""

    encoder: Encoder
    members: Sequence[Member]
    link: Link
    task: Task
    # Those of the columns, if the training table had any.
    names: Array | None = None
    # For each score, or for none: the column that is added to it. No feature holds those.
    offset_columns: tuple[int, ...] = ()
    quantiles: Quantiles | ListedQuantiles | None = None
    # Each training row's scores from the trees that did not see it, or NaN.
    out_of_bag: Array | None = None
    candidates: Sequence[Candidate] = ()
    # Of each column, in the model that this one imitates, if its own trees would not show them.
    importances: Array | None = None

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.encoder, self.names)

    @property
    def n_scores(self) -> int:
        return self.link.n_scores(self.task)

    @property
    def grown_trees(self) -> list[Tree]:
        return [tree for m in self.members if isinstance(m, TreeMember) for tree in m.trees]

    @property
    def averaged_trees(self) -> list[Tree]:
        """The trees that each predict by themselves, so that their disagreement shows doubt."""
        return self.grown_trees if isinstance(self.members[0], MeanOfTrees) else []

    def only(self, kind: type[AnyMember]) -> AnyMember:
        """Return the one member, for code that could not take another beside it."""
        if len(self.members) != 1 or not isinstance(self.members[0], kind):
            found = ", ".join(member.type_name for member in self.members)
            raise TypeError(f"One {kind.__name__} is needed, but the model's members are {found}.")
        return self.members[0]

    def with_member(self, member: Member, encoder: Encoder | None = None) -> Self:
        """Return a model with this member alone, and without what was measured of the old."""
        encoder = encoder or self.encoder
        return type(self)(encoder, [member], self.link, self.task, self.names, self.offset_columns)

    def add_offsets(self, scores: Array, table: Table) -> Array:
        return scores + read_offsets(table, self.offset_columns) if self.offset_columns else scores

    def write_scores(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        """Write the members' sum. Like all methods that take features, it adds no offsets."""
        first, *others = self.members
        first.write_scores(source, out, n_threads)
        if first.weight != 1:
            out *= first.weight
        for member in others:
            scores = np.empty_like(out)
            member.write_scores(source, scores, n_threads)
            out += member.weight * scores

    def scores_of(self, source: FeatureSource, n_threads: int) -> Array:
        scores = np.empty((source.n_samples, self.n_scores))
        self.write_scores(source, scores, n_threads)
        return scores

    def outputs_of(self, source: FeatureSource, n_threads: int) -> Array:
        return self.link(self.scores_of(source, n_threads))

    def predict_scores(self, table: Table, n_threads: int) -> Array:
        out = np.empty((table.shape[0], self.n_scores))
        return self.add_offsets(self._fill(table, out, self.write_scores, n_threads), table)

    def predict_outputs(self, table: Table, n_threads: int) -> Array:
        if self.offset_columns:
            return self.link(self.predict_scores(table, n_threads))

        def write(source: FeatureSource, out: Array, n_threads: int) -> None:
            out[:] = self.outputs_of(source, n_threads)

        return self._fill(table, np.empty((table.shape[0], self.task.width)), write, n_threads)

    def predict_best(self, table: Table, n_threads: int) -> Array:
        """Return the position of each row's likeliest class."""
        if len(self.members) > 1 or self.offset_columns:
            return self.predict_outputs(table, n_threads).argmax(axis=1)

        def write(source: FeatureSource, out: Array, n_threads: int) -> None:
            self.members[0].write_best(source, out, self.link, self.n_scores, n_threads)

        return self._fill(table, np.empty(table.shape[0], np.intp), write, n_threads)

    def predict_quantiles(self, table: Table, levels: Array, n_threads: int) -> Array:
        """Return an array of rows by outputs by levels."""
        assert self.quantiles
        out = np.empty((table.shape[0], self.task.width, len(levels)))
        for rows, block in self._blocks(table, n_threads):
            source = self.encoder.encode(block, n_threads)
            means = self.link(self.add_offsets(self.scores_of(source, n_threads), block))
            out[rows] = self.quantiles.predict(source, means, levels, n_threads)
        return out

    def find_leaves(self, table: Table, n_threads: int) -> Array:
        """Return the leaf that each row reaches in each tree."""
        trees = self.only(TreeMember).trees

        def write(source: FeatureSource, out: Array, n_threads: int) -> None:
            apply(trees, source, out, n_threads)

        return self._fill(table, np.empty((table.shape[0], len(trees)), np.intp), write, n_threads)

    def _fill(
        self,
        table: Table,
        out: Array,
        write: Callable[[FeatureSource, Array, int], None],
        n_threads: int,
    ) -> Array:
        """Encode one block of rows after another, and have each written to its part of `out`."""
        if len(out) == 1:
            write(self.encoder.encode(table, 1), out, 1)
            return out
        for rows, block in self._blocks(table, n_threads):
            write(self.encoder.encode(block, n_threads), out[rows], n_threads)
        return out

    def _blocks(self, table: Table, n_threads: int) -> Iterator[tuple[slice, Table]]:
        n_rows = min(
            _MOST_ROWS_PER_THREAD * n_threads,
            self.encoder.rows_per_block(table) * _ENCODED_BLOCKS_PER_THREAD * n_threads,
            max(1, _MOST_OUTPUTS_PER_BLOCK // self.task.width),
        )
        return table.blocks(n_rows)

    def feature_gains(self, most_trees: int | None = None) -> Array:
        """Return the impurity that each feature removed, perhaps estimated from some trees."""
        # An odd step takes trees from every stage of every bag.
        step = len(self.grown_trees) // most_trees | 1 if most_trees else 1
        gains = np.zeros(len(self.encoder.feature_columns))
        for member in self.members:
            for tree in member.trees[::step] if isinstance(member, TreeMember) else []:
                gains += member.weight**2 * TreeView(tree).feature_gains()
        return gains

    def column_importances(self, most_trees: int | None = None) -> Array:
        """Return each column's share of the impurity that the splits removed."""
        if self.importances is not None:
            return self.importances / (self.importances.sum() or 1)
        by_column = self.encoder.sum_by_column(self.feature_gains(most_trees))
        return by_column / (by_column.sum() or 1)

    def pack(self) -> State:
        state = {
            **self.columns.pack(),
            **self.task.pack(),
            "members": [
                {"type": member.type_name, "weight": member.weight, **member.pack()}
                for member in self.members
            ],
            "link": {"type": self.link.type_name, **self.link.pack()},
            "quantiles": self.quantiles and self.quantiles.pack(),
            "out_of_bag": self.out_of_bag,
        }
        if self.offset_columns:
            state["offset_columns"] = np.array(self.offset_columns, np.int32)
        if self.candidates:
            names, *figures = zip(*self.candidates, strict=True)
            state["candidates"] = {"names": list(names), "figures": np.array(figures, np.float64)}
        if self.importances is not None:
            state["importances"] = self.importances
        return state

    @classmethod
    def unpack(cls, state: State, task_type: type[Task]) -> Self:
        """Check a state, and return the model that it holds."""
        columns, task = unpack_columns(state), task_type.unpack(state)
        link = _unpack_link(state, task)
        n_features, n_scores = len(columns.encoder.feature_columns), link.n_scores(task)
        members = []
        for packed in state["members"]:
            member = MEMBERS[packed["type"]].unpack(packed, task, n_features, n_scores)
            weight = get(packed, "weight", float)
            require(0 < weight < math.inf, "a member's weight is out of range")
            members.append(replace(member, weight=weight))
        model = cls(columns.encoder, members, link, task, columns.names)

        if "offset_columns" in state:
            places = get_array(state, "offset_columns", np.int32, n_scores).tolist()
            are_numbers = set(places) <= set(np.flatnonzero(columns.encoder.kinds == Kind.NUMBER))
            require(are_numbers and isinstance(members[0], SumOfTrees), "its offsets are invalid")
            model = replace(model, offset_columns=tuple(places))
        if (packed := state["quantiles"]) is not None:
            is_known = packed["kind"] in QUANTILES and not task.classes
            require(is_known, "its quantiles are of an unknown kind")
            kind = QUANTILES[packed["kind"]]
            quantiles = kind.unpack(packed, model.averaged_trees, n_features, task.width)
            model = replace(model, quantiles=quantiles)
        if state["out_of_bag"] is not None:
            scores = get_array(state, "out_of_bag", np.float64, None, n_scores, finite=False)
            model = replace(model, out_of_bag=scores)
        if blend := state.get("candidates"):
            names = get_texts(blend, "names")
            figures = get_array(blend, "figures", np.float64, 2, len(names), finite=False)
            model = replace(model, candidates=list(map(Candidate, names, *figures.tolist())))
        if "importances" in state:
            shares = get_array(state, "importances", np.float64, len(columns.encoder.kinds))
            require(0 <= shares.min() <= shares.max() <= 1, "its importances are out of range")
            model = replace(model, importances=shares)
        return model


def _unpack_link(state: State, task: Task) -> Link:
    """Return the link, once it is known to suit every member."""
    require(get(state, "members", list), "it has no members")
    for packed in state["members"]:
        require(packed["type"] in MEMBERS, "one of its members needs a newer ndftree")
        suited = {link.type_name: link for link in MEMBERS[packed["type"]].links_for(task)}
        require(state["link"]["type"] in suited, "its link is invalid")
    return suited[state["link"]["type"]].unpack(state["link"], task)
