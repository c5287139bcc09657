"""What the user calls the labels. A model keeps that in the notes that the command line reads."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace

from ndftree import NeuralDecisionForestSegmenter

from ..io._images._class_names import class_names, convention_of
from ..io._images._masks import Convention


class ClassNames(dict[int, str]):
    """The names of those labels that have one."""

    @classmethod
    def of(cls, model: NeuralDecisionForestSegmenter) -> "ClassNames":
        return cls(
            {label: name for label, name in class_names(model).items() if name != str(label)}
        )

    def __missing__(self, label: int) -> str:
        return str(label)

    def rename(self, label: int, text: str) -> None:
        """Give a label a name that no other has, since tables tell classes apart by name."""
        name = " ".join(text.split())
        if name.isdecimal() and name != str(label):
            raise ValueError(f"Label {label} cannot be called {name}, which is another's number.")
        for other, taken in self.items():
            if taken == name and other != label:
                raise ValueError(f"Label {other} is already called {name!r}.")
        self.pop(label, None)
        if name:
            self[label] = name

    def adopt(self, names: Mapping[int, str]) -> list[str]:
        """Take the names of opened strokes, and return a warning for each that disagrees."""
        warnings = []
        for label, name in names.items():
            if label not in self and name not in self.values():
                self[label] = name
            elif self[label] != name:
                warnings.append(
                    f"The opened strokes call label {label} {name!r}, unlike this panel. Check "
                    "that each label means the same in all strokes."
                )
        return warnings

    def put_in(self, model: NeuralDecisionForestSegmenter) -> NeuralDecisionForestSegmenter:
        """Return a copy of the model with these names."""
        convention = convention_of(model) or Convention("grey")
        names = {label: self[label] for label in model.classes_.tolist() if label in self}
        if names == convention.names:
            return model
        named = copy(model)
        named._notes = replace(model._notes, masks=replace(convention, names=names).pack())
        return named
