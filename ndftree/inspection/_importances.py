"""How much each column, channel or offset matters."""

from collections import Counter
from itertools import groupby, product
from typing import Any

import numpy as np

from .._utils._typing import Array
from .._view import TreeView
from ._model import ImageView, ModelView, TableView, grown_view

# What a split gains on pure noise, in nats: for choosing among cuts, and for each free parameter.
_CHANCE_GAIN = 5.0
_CHANCE_GAIN_PER_PARAMETER = 0.5


def _feature_gains(view: ModelView) -> list[Array]:
    """Return each tree's gains beyond chance, since deep trees make many splits on noise."""
    trees = view.trees
    if view.member.leaves_predict:  # or else they do not say how noisy their targets were
        n_posteriors = len(view.task.classes)
        if not n_posteriors and view.task.n_outputs > 1:
            trees = [tree.standardized() for tree in trees]
        gains = [tree.feature_gains(_chance_gains(tree, n_posteriors)) for tree in trees]
        if any(map(np.any, gains)):
            return gains
    return [tree.feature_gains() for tree in trees]


def _chance_gains(tree: TreeView, n_posteriors: int) -> Array:
    """Return the impurity that each split would remove from noise. A posterior sums to 1."""
    splits, n_samples = tree.splits, np.maximum(tree.n_samples[tree.splits.nodes], 1)
    n_values: Any = tree.width
    if not tree.has_values:
        n_values = np.count_nonzero(tree.tree.value[splits.nodes, 0], axis=1)
    n_parameters = n_values + splits.is_network * splits.n_weights
    nats = _CHANCE_GAIN + _CHANCE_GAIN_PER_PARAMETER * n_parameters
    if not tree.has_values:
        return nats / np.log(2) / n_samples
    # A Gaussian gains about `n / 2` nats for each free value, times the share of variance removed.
    n_terms = n_samples * max(tree.width - n_posteriors, 1)
    return 2 * nats / n_terms * tree.tree.impurity[splits.nodes]


def importances(model: Any) -> dict[str, float]:
    """Return each column's or channel's share of the impurity that splits removed, largest first.

    Unlike ``feature_importances_``, this leaves out what each split would gain by chance. So a
    column of noise ranks below a weak but real one, even if it has far more distinct values.

    Impurity is entropy, or a regressor's variance. A regressor's outputs count equally, whatever
    their units. For a classifier with several outputs it is the Gini impurity.

    A boosted model's shares are its ``feature_importances_``, with nothing left out for chance.
    """
    view = grown_view(model)
    totals: Counter[str] = Counter()
    if isinstance(view, TableView) and view.model.importances is not None:
        totals.update(dict(zip(view.titles, view.model.column_importances().tolist(), strict=True)))
        return dict(totals.most_common())
    by_tree = zip(view.feature_meanings(), _feature_gains(view), strict=True)
    for meaning, stage in groupby(by_tree, lambda pair: pair[0]):
        by_source = meaning.sum_by_source(np.sum([gains for _, gains in stage], axis=0))
        for name, gain in zip(meaning.sources, by_source.tolist(), strict=True):
            totals[name] += gain
    total = totals.total() or 1
    return {name: gain / total for name, gain in totals.most_common()}


def offset_importances(view: ImageView) -> Array:
    """Return a map that is centred on the pixel, with each box's share spread over the box."""
    stage_of_tree = [stage for stage in view.cascade.stages for _ in stage.trees]
    ratios = np.array(view.cascade.spacing.ratios)
    farthest = max((ratios * stage.boxes.reach).max() for stage in stage_of_tree)
    reach = np.ceil(farthest / ratios).astype(int)
    heat = np.zeros(2 * reach + 2)
    for stage, gains in zip(stage_of_tree, _feature_gains(view), strict=True):
        ends = stage.boxes.corners.reshape(-1, 2, len(reach)) + reach
        sizes = (ends[:, 1] - ends[:, 0]).prod(axis=1)
        density = gains.reshape(-1, stage.group_size).sum(axis=1) / sizes
        for corner in product((0, 1), repeat=len(reach)):
            places = tuple(ends[:, corner, range(len(reach))].T)
            np.add.at(heat, places, (-1) ** sum(corner) * density)
    for axis in range(heat.ndim):
        heat = np.delete(heat.cumsum(axis), -1, axis)
    heat = heat.clip(0)
    return heat / (heat.sum() or 1)
