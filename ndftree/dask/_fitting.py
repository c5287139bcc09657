"""Grows a forest from samples of a partitioned table."""

from typing import Any

import numpy as np
from dask.base import compute
from dask.delayed import delayed
from sklearn.base import clone

from .._base import INPUT_ATTRIBUTES
from .._core._tree import Tree
from .._forest import NeuralDecisionForestClassifier as Forest
from .._utils._parameters import check_parameters, draw_seeds, integer
from ._sampling import Part, PartitionCounts, count_labels, draw, join, partitions

_TREES_PER_SAMPLE = 2
# Dask runs several tasks on each worker, so a task takes one thread.
_N_THREADS = 1


def _plan(forest: Forest, sample: Part, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Choose the encoding, and what "auto" stands for."""
    forest = clone(forest)
    training = forest._read_training_set(*sample, _N_THREADS, continues=False)
    inputs = {name: value for name, value in vars(forest).items() if name in INPUT_ATTRIBUTES}
    return inputs, forest._plan(training, forest._make_sampler(training), seed, _N_THREADS)


def _grow(forest: Forest, plan: Any, sample: Part, seeds: list[int]) -> list[Tree]:
    forest, (inputs, parameters) = clone(forest), plan
    forest.__dict__.update(inputs)
    training = forest._read_training_set(*sample, _N_THREADS, continues=True)
    job = forest._make_job(parameters, training, forest._make_sampler(training))
    return job.grow(seeds, _N_THREADS)


def fit(
    forest: Forest, X: Any, y: Any, *, sample_weight: Any = None, max_rows: int = 500_000
) -> Forest:
    """Return a fitted clone of a forest, whose trees grew on Dask's workers.

    Every two trees get their own sample, drawn evenly from all partitions and all classes. So the
    rows may be in any order. The model depends on the partitions, but not on the workers.

    Parameters
    ----------
    forest : NeuralDecisionForestClassifier
        Without ``oob_score`` or ``warm_start``. Its ``max_samples`` applies within each sample.
    X : Dask array or DataFrame
    y, sample_weight : Dask array or Series, or the name of a column of X
        Partitioned as X is. A named column is not learned from. The weights may be None.
    max_rows : int, default=500_000
        The size of a sample, which must fit in a worker's memory a few times over.
    """
    if not isinstance(forest, Forest):
        raise TypeError(
            f"ndftree.dask.fit takes a {Forest.__name__}, not a {type(forest).__name__}."
        )
    rules = {**forest._rules, "max_rows": [integer(2)]}
    check_parameters(forest.get_params() | {"max_rows": max_rows}, rules)
    if forest.oob_score or forest.warm_start:
        raise ValueError("ndftree.dask.fit does not support oob_score or warm_start.")
    parts = partitions(X, y, sample_weight)
    seeds = draw_seeds(forest.random_state, forest.n_estimators)
    counted = PartitionCounts.of(compute(*(delayed(count_labels)(part.y) for part in parts)))
    if len(counted.classes) > max_rows:
        raise ValueError(f"max_rows is {max_rows}, but there are {len(counted.classes):,} classes.")
    blank, classes = delayed(clone(forest), traverse=False), delayed(counted.classes)

    def sample(seed: int) -> Any:
        rng = np.random.default_rng([seed, 1])
        quotas, factors = counted.quotas(max_rows, rng)
        drawn = [
            delayed(draw)(*part, classes, own, factors, int(rng.integers(2**31)))
            for part, own in zip(parts, quotas, strict=True)
            if own.any()
        ]
        return delayed(join)(drawn)

    groups = [seeds[at : at + _TREES_PER_SAMPLE] for at in range(0, len(seeds), _TREES_PER_SAMPLE)]
    is_whole = counted.counts.sum() <= max_rows
    samples = [sample(seeds[0])] * len(groups) if is_whole else [sample(own[0]) for own in groups]
    plan = delayed(_plan)(blank, samples[0], seeds[0])
    growing = (delayed(_grow)(blank, plan, *job) for job in zip(samples, groups, strict=True))
    (inputs, parameters), *grown = compute(plan, *growing)
    fitted = clone(forest)
    fitted.__dict__.update(inputs, _draw=None)
    fitted.estimators_ = fitted._wrap(
        [tree for own in grown for tree in own], seeds, parameters, None
    )
    return fitted
