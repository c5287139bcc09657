"""Runs a model on a block of rows at a time, so that its memory does not grow with the batch."""

from collections.abc import Callable

from ._graph import Tensor, concatenate

# Small blocks stay in the cache. The rare large temporaries only have to fit in memory.
_USUAL_CELLS = 2**15
_MOST_CELLS = 2**22


def rows_per_block(usual_cells: int, most_cells: int) -> int:
    """Choose a block's length from a row's cells in a typical temporary, and in the largest."""
    return max(1, min(_USUAL_CELLS // usual_cells, _MOST_CELLS // most_cells))


def map_blocks(features: Tensor, most_rows: int, run: Callable[[Tensor], Tensor]) -> Tensor:
    """Run each block in a loop. Its results must have one shape, so blanks fill the last block.

    It takes a matrix of numbers, or a vector of strings.
    """
    n_rows = features.size()
    at_least_one = n_rows.apply("Max", [1])
    n_blocks = (at_least_one + (most_rows - 1)) / most_rows
    length = (at_least_one + n_blocks - 1) / n_blocks
    n_blanks = n_blocks * length - n_rows
    if features.dtype == object:
        padded = concatenate([features, features.like([""]).apply("Tile", n_blanks)])
    else:
        padded = features.apply("Pad", n_blanks * [0, 0, 1, 0])

    def run_block(number: Tensor) -> Tensor:
        start = length * number
        return run(padded.apply("Slice", start, start + length, [0]))

    results = features.graph.stack(n_blocks.take(0), run_block)
    results = results.apply("Reshape", concatenate([n_blocks * length, length.like([-1])]))
    return results.apply("Slice", [0], n_rows, [0])
