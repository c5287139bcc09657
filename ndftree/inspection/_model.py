"""One view of every kind of model: its trees, and what their features mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core._layout import LEAF, NETWORK
from .._core._tree import Tree
from .._grown import GrownClassifier
from .._image import NeuralDecisionForestSegmenter
from .._interop._sklearn import CONVERTIBLE, from_sklearn
from .._utils._parameters import check_parameters, integer
from .._utils._typing import Array
from ._inputs import ImageInputs, Inputs, TableInputs

Models = Mapping[str, Any] | Sequence[Any]


@dataclass(frozen=True)
class TreeView:
    """A tree, with the statistics that it would otherwise compute at each access."""

    tree: Tree
    inputs: Inputs
    classes: Array

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return self.tree._arrays

    @cached_property
    def right(self) -> Array:
        return self.tree.children_right

    @cached_property
    def depths(self) -> Array:
        return self.tree.compute_node_depths() - 1

    @cached_property
    def n_samples(self) -> Array:
        return self.tree.n_node_samples

    @cached_property
    def shares(self) -> Array:
        return self.tree.value[:, 0]

    @cached_property
    def influence(self) -> Array:
        return self.tree._influence()

    @cached_property
    def is_leaf(self) -> Array:
        return self.arrays["kinds"] == LEAF

    @cached_property
    def is_network(self) -> Array:
        return self.arrays["kinds"] == NETWORK

    @cached_property
    def layer_shapes(self) -> tuple[Array, Array]:
        """Each network's inputs and units in each layer, with zeros for the layers it lacks."""
        inputs = self.arrays["network_widths"].astype(np.int64)
        units = np.maximum(np.pad(inputs[:, 1:], [(0, 0), (0, 1)]), 1)
        return inputs, units * (inputs > 0)


@dataclass(frozen=True)
class ModelView:
    estimator: Any
    trees: list[TreeView]

    @property
    def is_segmenter(self) -> bool:
        return isinstance(self.estimator, NeuralDecisionForestSegmenter)

    def tree(self, number: int) -> TreeView:
        check_parameters(
            {"tree": number}, {"tree": [integer(-len(self.trees), len(self.trees) - 1)]}
        )
        return self.trees[number]


def view_of(model: Any) -> ModelView:
    if isinstance(model, CONVERTIBLE):
        model = from_sklearn(model)
    if not isinstance(model, GrownClassifier | NeuralDecisionForestSegmenter):
        raise TypeError(
            f"A grown tree, a grown forest or a segmenter is needed, not a {type(model).__name__}."
        )
    check_is_fitted(model)
    forests: list[tuple[Sequence[Tree], Inputs]]
    if isinstance(model, GrownClassifier):
        names = getattr(model, "feature_names_in_", None)
        forests = [(model._trees(), TableInputs(model._encoder, names))]
    else:
        forests = [
            (stage.trees, ImageInputs(model._cascade, number, model.classes_))
            for number, stage in enumerate(model._cascade.stages)
        ]
    views = [TreeView(tree, inputs, model.classes_) for trees, inputs in forests for tree in trees]
    return ModelView(model, views)


def segmenter_view(model: Any) -> ModelView:
    if not isinstance(model, NeuralDecisionForestSegmenter):
        raise TypeError(f"This plot needs a segmenter, not a {type(model).__name__}.")
    return view_of(model)


def by_name(models: Models) -> dict[str, Any]:
    """Name the models of a list by their classes."""
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        listed = [models] if hasattr(models, "fit") else list(models)
        kinds = [type(model).__name__ for model in listed]
        named = {
            kind if kinds.count(kind) == 1 else f"{kind} {number}": model
            for number, (kind, model) in enumerate(zip(kinds, listed, strict=True))
        }
    if not named:
        raise ValueError("models is empty.")
    return named
