"""The parts of an encoder. Each *block* turns some columns into some features.

Every encoder starts with one `NumberBlock`. A `CategoryBlock` follows for each categorical column,
in the columns' order. Last come the `PairBlock`s, if any, for some pairs of those.

A new kind of block is a subclass of `Block`, listed in `BLOCKS`, with an emitter in each exporter.
It stands anywhere between the numbers and the pairs.
"""

from ._base import Block
from ._categories import CategoryBlock
from ._levels import LevelBlock
from ._numbers import NumberBlock
from ._pairs import PairBlock

# Each kind of block by its name in files.
BLOCKS: dict[str, type[Block]] = {
    block.type_name: block for block in (NumberBlock, CategoryBlock, PairBlock)
}

__all__ = ["BLOCKS", "Block", "CategoryBlock", "LevelBlock", "NumberBlock", "PairBlock"]
