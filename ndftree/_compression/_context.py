"""What every step of one call shares."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from .._utils._progress import progress_bar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Context:
    rng: np.random.Generator
    n_threads: int
    verbose: int

    @property
    def quiet(self) -> "Context":
        return replace(self, verbose=0)

    def seeds(self, count: int) -> list[int]:
        return self.rng.integers(2**31, size=count).tolist()

    def bar(self, title: str, total: float = 1) -> AbstractContextManager[Callable[[float], None]]:
        return progress_bar(title, total, self.verbose)

    def each(self, title: str, items: Sequence[Item]) -> Iterator[Item]:
        with self.bar(title, len(items)) as report:
            for done, item in enumerate(items, 1):
                yield item
                report(done)


class BudgetError(ValueError):
    pass


def check_budget(max_bytes: int, least: int) -> None:
    if max_bytes < least:
        raise BudgetError(
            f"max_bytes is {max_bytes:,}, but the smallest possible file for this model has "
            f"{least:,} bytes. That holds the parameters, the labels and the input encoding, but "
            "no split, so raise max_bytes well above it."
        )
