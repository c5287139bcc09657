"""The models that can be inspected, and their trees in the user's terms."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.frozen import FrozenEstimator

from .._core._tree import Tree
from .._image._cascade import Cascade
from .._input import Columns
from .._interop._sklearn import CONVERTIBLE, from_sklearn
from .._utils._parameters import check_parameters, integer
from .._view import ModelView, TreeView, family_of, view_of
from ._inputs import ImageInputs, Inputs, TableInputs
from ._outputs import outputs_of

Models = Mapping[str, Any] | Sequence[Any]

TABLES_ONLY = "A grown tree, a grown forest or a boosted model is needed, not a {}."


class AnnotatedTree(TreeView):
    """A tree, with the meaning of its features and of its leaves."""

    def __init__(self, tree: Tree, inputs: Inputs, model: ModelView[Any]) -> None:
        super().__init__(tree)
        self.inputs, self.outputs = inputs, outputs_of(model, TreeView(tree))


def inputs_of(view: ModelView[Any], stage: int) -> Inputs:
    return ImageInputs(view, stage) if view.has_images else TableInputs(view.inputs)


def annotated_tree(view: ModelView[Any], tree: int) -> AnnotatedTree:
    trees = [(number, own) for number, stage in enumerate(view.stages) for own in stage]
    check_parameters({"tree": tree}, {"tree": [integer(-len(trees), len(trees) - 1)]})
    stage, own = trees[tree]
    return AnnotatedTree(own, inputs_of(view, stage), view)


def thawed(model: Any) -> Any:
    """Return the model within a FrozenEstimator, and any other as it is."""
    return thawed(model.estimator) if isinstance(model, FrozenEstimator) else model


def _as_ndftree(model: Any) -> Any:
    model = thawed(model)
    return from_sklearn(model) if isinstance(model, CONVERTIBLE) else model


def grown_view(model: Any) -> ModelView[Any]:
    model = _as_ndftree(model)
    refusal = "A grown tree, a grown forest, a boosted model or a segmenter is needed, not a {}."
    return view_of(model, ["grown", "boosted", "segmenter"], refusal)


def table_view(model: Any) -> ModelView[Columns]:
    model = _as_ndftree(model)
    return view_of(model, ["grown", "boosted"], TABLES_ONLY)


def has_tables(model: Any) -> bool:
    """Whether `table_view` will take an estimator once it is fitted."""
    return isinstance(model, CONVERTIBLE) or family_of(model) in ("grown", "boosted")


def segmenter_view(model: Any) -> ModelView[Cascade]:
    return view_of(model, ["segmenter"], "This plot needs a segmenter, not a {}.")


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
