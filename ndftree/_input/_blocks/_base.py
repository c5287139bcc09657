"""What every block of an encoder can do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from ..._format._state import State
from ..._utils._typing import Array
from .._table import Table

# For each categorical column: each row's level.
Levels = Mapping[int, Array]
# The columns' names, by their numbers.
Titles = Sequence[str] | Mapping[int, str]


class Block(ABC):
    """Turns some of a table's columns into float32 features. It never changes."""

    # Its name in files.
    type_name: ClassVar[str]
    # Whether its features read two columns at once.
    is_paired: ClassVar[bool] = False

    @property
    @abstractmethod
    def sources(self) -> Array:
        """A column for each feature, with the two columns that it reads, or with one twice."""

    @property
    def n_leading(self) -> int:
        """How many of its first features *lead* a column: feature j leads column j."""
        return 0

    @property
    def width(self) -> int:
        return self.sources.shape[1]

    @abstractmethod
    def name(self, feature: int, titles: Titles) -> str:
        """Name one of its features for users."""

    @abstractmethod
    def write(
        self, table: Table, levels: Levels, out: Array, places: Array, n_threads: int
    ) -> bool:
        """Write its features to the columns `places` of `out`, and return whether any is NaN."""

    @abstractmethod
    def pack(self) -> State: ...

    @classmethod
    @abstractmethod
    def unpack(cls, state: State, earlier: Sequence["Block"]) -> Self:
        """Check a state, also against the blocks that come before it."""
