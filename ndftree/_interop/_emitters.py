"""Chooses an exporter's code for each block, member and link of a model."""

from collections.abc import Mapping
from typing import Any, TypeVar

from .._input._blocks import Block
from .._model import Link, Member

Emitter = TypeVar("Emitter")


def emitter_for(part: Block | Member | Link, emitters: Mapping[Any, Emitter], name: str) -> Emitter:
    """Return the emitter of the part's very class, since a subclass may compute something else."""
    if type(part) not in emitters:
        raise TypeError(
            f"The model cannot be exported to {name}, which has no code for its {part.type_name!r}."
        )
    return emitters[type(part)]
