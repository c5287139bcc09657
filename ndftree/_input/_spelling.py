"""What a training column showed of how it is written, which later rows may be too few to show."""

from dataclasses import dataclass

from .._format._state import State, get, require
from ._columns import Kind


@dataclass(frozen=True)
class Spelling:
    """How one column was written. None stands for what it did not show."""

    # What its values were, even if the model takes them as categories.
    kind: Kind
    decimal: str | None = None
    unit: str | None = None
    date_format: str | None = None
    has_zone: bool | None = None

    def pack(self) -> State:
        shown = {name: value for name, value in vars(self).items() if value is not None}
        return shown | {"kind": int(self.kind)}

    @classmethod
    def unpack(cls, state: State) -> "Spelling":
        types = {"decimal": str, "unit": str, "date_format": str, "has_zone": bool}
        shown = {name: get(state, name, kind) for name, kind in types.items() if name in state}
        spelling = cls(Kind(get(state, "kind", int)), **shown)
        require(spelling.decimal in (None, ".", ","), "a column's decimal mark is invalid")
        return spelling
