"""The parts of an encoder. Each *block* turns some columns into some features.

Every encoder starts with one `NumberBlock`. A `CategoryBlock` follows for each categorical column,
and then perhaps a `PairBlock` for some pairs of them.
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
