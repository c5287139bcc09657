"""What the command line learned of a model's training files, and applies to later ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ._migrations import State


def _are_texts(texts: Any) -> bool:
    return type(texts) is dict and all(type(text) is str for text in texts.values())


@dataclass(frozen=True)
class FileSpelling:
    """What one file showed of how it is written, which a later file may be too short to show."""

    decimal: str | None = None
    # The decimal mark holds only for files that have this delimiter.
    delimiter: str | None = None
    # By column. A column of bare numbers has no entry.
    units: Mapping[str, str] = field(default_factory=dict)
    date_formats: Mapping[str, str] = field(default_factory=dict)

    def pack(self) -> State:
        return {name: value for name, value in vars(self).items() if value}

    @classmethod
    def unpack(cls, state: State) -> Self:
        spelling = cls(**state)
        has_marks = spelling.decimal in (None, ".", ",") and type(spelling.delimiter or "") is str
        if not (has_marks and _are_texts(spelling.units) and _are_texts(spelling.date_formats)):
            raise ValueError("its columns' spelling is invalid")
        return spelling


@dataclass(frozen=True)
class Fingerprint:
    """Tells the training table from others."""

    n_rows: int
    # Two checksums.
    first_rows: int
    targets: int
    # In hexadecimal, a bit for each row: whether the model has never seen it.
    held_out: str = ""

    def pack(self) -> list[Any]:
        return list(vars(self).values())

    @classmethod
    def unpack(cls, state: Any) -> Self:
        is_typed = type(state) is list and list(map(type, state)) == [int, int, int, str]
        if not (is_typed and state[0] > 0 and re.fullmatch("(?:[0-9a-f]{2})*+", state[3])):
            raise ValueError("its fingerprint is invalid")
        return cls(*state)


@dataclass(frozen=True)
class Notes:
    """A model from Python has none of these."""

    # For a table. The first release kept no spelling.
    target: str | None = None
    spelling: FileSpelling | None = None
    # For images: the masks' `Convention` as it packs itself, and the axes of each layout of file.
    masks: State | None = None
    axes: Mapping[str, str] | None = None
    # For a table again: the column that weighed its rows, and how to recognise it.
    weights: str | None = None
    fingerprint: Fingerprint | None = None

    def for_retrained(self) -> Self:
        """Return the notes of a model that is made from this one, perhaps on the held-out rows."""
        return replace(
            self, fingerprint=self.fingerprint and replace(self.fingerprint, held_out="")
        )

    def pack(self) -> State:
        state = vars(self) | {
            "spelling": self.spelling and self.spelling.pack(),
            "fingerprint": self.fingerprint and self.fingerprint.pack(),
        }
        return {name: value for name, value in state.items() if value is not None}

    @classmethod
    def unpack(cls, state: State) -> Self:
        target, masks, axes, weights = map(state.get, ("target", "masks", "axes", "weights"))
        has_axes = axes is None or _are_texts(axes)
        has_names = isinstance(target, str | None) and isinstance(weights, str | None)
        if not (has_names and isinstance(masks, dict | None) and has_axes):
            raise ValueError("its notes are invalid")
        spelling = FileSpelling.unpack(state["spelling"]) if "spelling" in state else None
        fingerprint = Fingerprint.unpack(state["fingerprint"]) if "fingerprint" in state else None
        return cls(target, spelling, masks, axes, weights, fingerprint)
