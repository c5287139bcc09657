"""The parts of an encoder. Each *block* turns some columns into some features.

Every encoder starts with one `NumberBlock`. A `CategoryBlock` follows for each categorical column,
in the columns' order. Then come the blocks of texts, calendars and codes. Last are the *paired*
blocks, which read two columns at once: differences and ratios, and pairs of categories.

A new kind of block is a subclass of `Block`, listed in `BLOCKS`, with an emitter in each exporter.
"""

from ._base import Block
from ._calendar import CalendarBlock
from ._categories import CategoryBlock
from ._codes import CodeBlock
from ._derived import DerivedBlock
from ._differences import DifferenceBlock
from ._levels import LevelBlock
from ._numbers import NumberBlock
from ._pairs import PairBlock
from ._text import TextBlock

# Each kind of block by its name in files.
BLOCKS: dict[str, type[Block]] = {
    block.type_name: block
    for block in (
        NumberBlock,
        CategoryBlock,
        TextBlock,
        CalendarBlock,
        CodeBlock,
        DifferenceBlock,
        PairBlock,
    )
}

__all__ = [
    "BLOCKS",
    "Block",
    "CalendarBlock",
    "CategoryBlock",
    "CodeBlock",
    "DerivedBlock",
    "DifferenceBlock",
    "LevelBlock",
    "NumberBlock",
    "PairBlock",
    "TextBlock",
]
