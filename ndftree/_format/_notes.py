"""What the command line learned of a model's training files, and applies to later ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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
class Notes:
    """A model from Python has none of these."""

    # For a table. The first release kept no spelling.
    target: str | None = None
    spelling: FileSpelling | None = None
    # For images: the masks' `Convention` as it packs itself, and the axes of each layout of file.
    masks: State | None = None
    axes: Mapping[str, str] | None = None

    def pack(self) -> State:
        state = vars(self) | {"spelling": self.spelling and self.spelling.pack()}
        return {name: value for name, value in state.items() if value is not None}

    @classmethod
    def unpack(cls, state: State) -> Self:
        target, masks, axes = state.get("target"), state.get("masks"), state.get("axes")
        has_axes = axes is None or _are_texts(axes)
        if not (isinstance(target, str | None) and isinstance(masks, dict | None) and has_axes):
            raise ValueError("its notes are invalid")
        spelling = FileSpelling.unpack(state["spelling"]) if "spelling" in state else None
        return cls(target, spelling, masks, axes)
