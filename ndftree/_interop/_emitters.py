"""Chooses an exporter's code for each block of an encoder."""

from collections.abc import Mapping
from typing import TypeVar

from .._input._blocks import Block

Emitter = TypeVar("Emitter")


def emitter_for(block: Block, emitters: Mapping[type[Block], Emitter], language: str) -> Emitter:
    """Return the emitter of the block's very class, since a subclass may give other features."""
    if type(block) not in emitters:
        raise TypeError(
            f"The model cannot be exported to {language}, which has no code for its "
            f"{block.type_name!r} features."
        )
    return emitters[type(block)]
