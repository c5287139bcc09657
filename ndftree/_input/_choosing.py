"""Chooses an encoder's blocks from the training rows. That involves no random state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._utils._threads import map_in_threads
from .._utils._typing import Array
from ._blocks import (
    Block,
    CalendarBlock,
    CategoryBlock,
    CodeBlock,
    DifferenceBlock,
    NumberBlock,
    TextBlock,
)
from ._blocks._differences import pair_times
from ._blocks._pairs import fit_pairs, is_wide
from ._columns import Kind
from ._encoder import Encoder
from ._related import find_related
from ._statistics import Targets
from ._table import Table

# On shorter columns, threads would only contend for the GIL.
_LEAST_ROWS_FOR_THREADS = 50_000


@dataclass(frozen=True)
class Roles:
    """What each of a table's columns is to be read as."""

    kinds: Array
    # The categorical columns that are also text.
    texts: Sequence[int]
    # The monotonic columns, from which no other feature may be derived.
    constrained: Sequence[int]
    # Those that are added to the scores, and not learned from.
    offsets: Sequence[int] = ()


@dataclass(frozen=True)
class Detail:
    """Which further features a learner has a use for.

    A forest's nodes draw their inputs at random, so there weak ones would crowd out the strong.
    """

    # The most levels that get a feature each.
    most_one_hot: int = 2
    has_pairs: bool = False
    has_codes: bool = False
    has_ratios: bool = False


@dataclass(frozen=True)
class Grouping:
    """Numbers for the rows that are near copies of each other, and so are held out together."""

    # The user's groups, or if there are none, blocks of time.
    groups: Array | None = None
    time_blocks: Array | None = None
    # With the user's splits: the same for the rows that those hold out together.
    by_splits: Array | None = None

    @property
    def units(self) -> Array | None:
        given = (self.by_splits, self.groups, self.time_blocks)
        return next((units for units in given if units is not None), None)


def fit_encoder(
    table: Table,
    roles: Roles,
    targets: Targets,
    grouping: Grouping,
    detail: Detail,
    n_threads: int,
) -> tuple[Encoder, dict[int, Array]]:
    """Return an encoder, and the rows' out-of-fold features for each column of text."""
    kinds, groups = roles.kinds, grouping.groups
    numbers = NumberBlock.fit(table, kinds, n_threads, roles.offsets)
    fitted = map_in_threads(
        lambda column: CategoryBlock.fit(table, column, targets, groups, detail.most_one_hot),
        np.flatnonzero(kinds == Kind.CATEGORY).tolist(),
        n_threads if table.shape[0] >= _LEAST_ROWS_FOR_THREADS else 1,
    )
    singles, levels = {}, {}
    for block, found in fitted:
        singles[block.column], levels[block.column] = block, found
    plain = Encoder((numbers, *singles.values()))

    blocks: list[Block] = list(plain.blocks)
    texts = {}
    for column in roles.texts:
        text, texts[column] = TextBlock.fit(table, column, targets, grouping.units, n_threads)
        blocks.append(text)
    times = [j for j in np.flatnonzero(kinds == Kind.TIME).tolist() if j not in roles.constrained]
    blocks += filter(None, (CalendarBlock.fit(table, column) for column in times))
    coded = [j for j, block in singles.items() if block.vocabulary.unknown > detail.most_one_hot]
    if detail.has_codes and coded:
        blocks.append(CodeBlock(coded))
    if len(times) > 1:
        blocks.append(DifferenceBlock.fit(table, pair_times(times), False))
    if detail.has_ratios:
        barred = [*roles.constrained, *roles.offsets]
        free = [j for j in np.flatnonzero(kinds == Kind.NUMBER).tolist() if j not in barred]
        if pairs := find_related(table, free, targets, True):
            blocks.append(DifferenceBlock.fit(table, pairs, True))

    if detail.has_pairs and len(singles) > 1 and any(map(is_wide, singles.values())):
        source = plain.encode(table, n_threads, by_column=True)
        fitter = plain.cross_fitter(table, source, targets, groups, levels)
        source = fitter.out_of_fold(np.arange(0), 0)
        features = np.concatenate([places for _, places in plain.level_blocks()])
        explained = source.read(features, np.arange(table.shape[0])).T
        blocks += fit_pairs(singles, levels, explained, targets, groups)
    return Encoder(tuple(blocks)), texts
