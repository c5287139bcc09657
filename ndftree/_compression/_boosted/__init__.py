"""Compresses a boosted model or an ensemble, the *teacher*, into a small *student*.

The student keeps some of the teacher's bags, or is boosted anew to imitate its scores. An
ensemble's student may start from a small soft forest. The categories' statistics take their share
of the bytes too, so the least useful are forgotten.
"""

from ._compressor import compress

__all__ = ["compress"]
