"""What the readers of text, of workbooks and of typed files share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._utils._parameters import NONE, check_parameters, integer
from ..._utils._typing import Array
from .._errors import FileError, option

MAX_COLUMNS = 100_000


@dataclass(frozen=True)
class Options:
    """What the user says of a file. `read_table` describes each."""

    encoding: str | None = None
    delimiter: str | None = None
    header_line: int | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | int | None = None
    max_columns: int = MAX_COLUMNS

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.delimiter is not None and len(self.delimiter) != 1:
            raise ValueError(f"The delimiter must be one character, not {self.delimiter!r}.")
        check_parameters({"header_line": self.header_line}, {"header_line": [NONE, integer(1)]})


def too_many_columns(path: Path, count: int, limit: int) -> FileError:
    return FileError(
        f"{path} has {count:,} columns, which is over the limit of {limit:,}: raise "
        f"{option('max_columns')}."
    )


class TableSource(ABC):
    """An open file, whose header has been read."""

    # A column may have an empty name, or that of another.
    names: list[str]
    # What a row's place in the file counts.
    unit = "row"
    delimiter: str | None = None
    # Whether the file declares its columns' types, so that its text is seldom a number.
    is_typed = False
    # The columns that only name the rows, and those that the file declares to be categories.
    indices: Collection[Any] = ()
    categorical: Collection[str] = ()

    @abstractmethod
    def blocks(
        self, columns: Sequence[int], n_rows: int, every_row: bool
    ) -> Iterator[tuple[list[Any], Array]]:
        """Yield about `n_rows` at a time: the columns as Arrow arrays, and each row's place.

        With `every_row`, rows of empty cells and of totals are rows like any other.
        """
