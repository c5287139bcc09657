"""Type aliases."""

import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# An array, a nested list, a sparse matrix, a pandas or polars DataFrame, or a pyarrow Table.
TableLike: TypeAlias = Any
# One array, or a sequence of arrays, which may load each one when it is indexed.
Images: TypeAlias = Any
PathLike: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
# Takes targets and scores, and returns the losses, the gradients and the hessians.
LossFunction: TypeAlias = Callable[[Array, Array], Any]
