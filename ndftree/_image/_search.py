"""Chooses the probe radius and the use of position, by pilot trees on held-out images or blocks."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core._boxes import GROUP_SIZE, PooledSource
from .._core._predict import predict_proba
from .._core._source import RowSubset
from .._growth import GrowthJob, core_settings
from .._typing import Array
from ._cascade import N_FOLDS, Cascade, Stage
from ._channels import POSITION
from ._masks import TrainingImages
from ._probes import draw_pool
from ._samples import Pixels, read_pixels

_RADII = (8, 16, 32, 64, 128)
_MOST_PATCHES = 48
_MOST_PIXELS = 60_000
_PILOT_BOXES = 24
_PILOTS_PER_FOLD = 2
_PILOT_PARAMETERS = {
    "topology": "perceptron",
    "n_steps": 8,
    "n_draws": 1,
    "init": "means",
    "whiten": "auto",
    "max_features": 3 * GROUP_SIZE,
    "max_node_samples": 1024,
    "min_samples_split": 64,
    "leaf_smoothing": 10.0,
}


def candidate_radii(longest_side: int) -> list[int]:
    """A probe that mostly falls outside the image sees only its edge."""
    return [radius for radius in _RADII if radius <= longest_side / 3] or [
        max(1, longest_side // 6)
    ]


def search(
    training: TrainingImages,
    cascade: Cascade,
    radii: Sequence[int],
    positions: Sequence[bool],
    parameters: Mapping[str, Any],
    rng: np.random.Generator,
    n_threads: int,
    report: Callable[[float], None],
) -> tuple[int, bool]:
    """Return the best of `radii` and `positions`. If one is True, `cascade` must have position."""
    census = training.census
    if len(census.patches) > _MOST_PATCHES:
        chosen = np.linspace(0, len(census.patches) - 1, _MOST_PATCHES).astype(int).tolist()
        training = replace(training, census=census.select(chosen))
    pools = [draw_pool(_PILOT_BOXES, radius, cascade.n_channels(0), rng) for radius in radii]
    pixels = read_pixels(
        training,
        cascade,
        Stage(np.vstack(pools), GROUP_SIZE, ()),
        n_pixels=min(_MOST_PIXELS, parameters["max_pixels"]),
        balance=parameters["class_balance"],
        rng=rng,
        n_threads=n_threads,
        report=lambda done: report(done / 4),
    )
    tables = np.split(pixels.source.levels, np.cumsum([len(pool) for pool in pools])[:-1])
    is_position = np.isin(cascade.recipe.names, POSITION)
    is_position = np.append(is_position, np.zeros(GROUP_SIZE, bool))
    settings = core_settings(
        {**parameters, **_PILOT_PARAMETERS}, len(pixels.samples), cascade.n_classes, GROUP_SIZE
    )
    seeds = rng.integers(2**31, size=_PILOTS_PER_FOLD).tolist()
    losses: dict[tuple[int, bool], float] = {}

    def loss(candidate: tuple[int, bool]) -> float:
        if candidate not in losses:
            index, position = candidate
            table = tables[index]
            if len(positions) > 1 and not position:
                table = table * ~is_position[pools[index][:, 4, None, None] + np.arange(GROUP_SIZE)]
            trial = replace(pixels, source=PooledSource(table))
            losses[candidate] = _held_out_loss(trial, settings, seeds, n_threads)
            report(0.25 + 0.75 * len(losses) / (len(radii) * len(positions)))
        return losses[candidate]

    index, position = min(((i, p) for i in range(len(radii)) for p in positions), key=loss)
    if os.environ.get("V"):
        print({(radii[i], p): round(v, 4) for (i, p), v in losses.items()})
    return radii[index], position


def _held_out_loss(
    pixels: Pixels, settings: dict[str, Any], seeds: list[int], n_threads: int
) -> float:
    """Return the Brier score of each fold under trees grown on the others."""
    total = 0.0
    for fold in range(N_FOLDS):
        held: Array = pixels.samples[pixels.folds == fold]
        if 0 < len(held) < len(pixels.samples):
            job = GrowthJob(settings, pixels.source, pixels.sampler(1, fold))
            errors = np.empty((len(held), settings["n_classes"]))
            source = RowSubset(pixels.source, held["row"])
            predict_proba(job.grow(seeds, n_threads), source, errors, n_threads)
            errors[np.arange(len(held)), held["label"]] -= 1
            total += float(np.sum(held["weight"] * (errors**2).sum(axis=1)))
    return total / len(pixels.samples)
