"""Makes fitted models better, or smaller."""

from ._api import compress, refine

__all__ = ["compress", "refine"]
