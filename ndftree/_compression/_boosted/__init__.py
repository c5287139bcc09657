"""Compresses a boosted model into one bag.

The bag keeps some of the model's trees, or is boosted anew to imitate the model's scores. The
categories' statistics take their share of the bytes too, so the least useful are forgotten.
"""

from ._compressor import compress

__all__ = ["compress"]
