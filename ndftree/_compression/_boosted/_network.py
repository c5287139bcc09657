"""Trains the small soft forest that a student of an ensemble may start from."""

from dataclasses import replace

import numpy as np

from ..._core.threads._monitor import Monitor
from ..._fit._soft._job import SoftJob
from ..._fit._soft._recipes import Recipe
from ..._format._container import encode
from ..._model import SoftBag, SumOfSoftTrees
from ..._utils._progress import run_monitored
from ..._utils._threads import single_threaded_blas
from .._soft_sums import round_bag
from ._imitation import Imitation

# It has many rows without noise, so it needs no dropout and little decay.
_RECIPE = Recipe(4, (), 0.4, 0.02, 0.0, 6000, 200, wave_rate=0.3)
_WIDTHS = 96, 80, 64, 56, 48, 40, 32, 24, 16
_N_BITS = 6


def train_network(rows: Imitation, n_features: int, max_bytes: float) -> SumOfSoftTrees | None:
    """Return the widest network of the first features that fits, or None. It has no baseline."""
    common, seeds = rows.lay_out([]), rows.ctx.seeds(1)
    n_rows, n_scores = rows.wanted.shape

    def job_of(width: int) -> SoftJob:
        recipe = replace(_RECIPE, hidden_layer_sizes=(width, width)).for_fit({}, n_rows, n_scores)
        return SoftJob(*common, seeds, recipe, np.empty(0, np.intp), features=np.arange(n_features))

    def fits(bag: SoftBag) -> bool:
        return len(encode(round_bag(bag, _N_BITS).pack())) <= max_bytes

    jobs = (job for job in map(job_of, _WIDTHS) if fits(job.prepare(0, job.source_of(0))[0]))
    if (job := next(jobs, None)) is None:
        return None

    def train(monitor: Monitor) -> SoftBag:
        with single_threaded_blas():
            return job.train(0, monitor, 1).bag

    bag = round_bag(run_monitored(train, lambda done: None), _N_BITS)
    return SumOfSoftTrees([bag], np.zeros(n_scores), float(common.objective.scale))
