"""Makes fitted models better (`refine`) or smaller (`compress`).

Each kind of member has a compressor, which builds a candidate from a recipe: `_grown`, `_boosted`,
`_narrowing` for soft forests, and `_segmenters`. `_search` chooses among the recipes, on rows that
the candidates have not seen.
"""

from ._api import compress, refine

__all__ = ["compress", "refine"]
