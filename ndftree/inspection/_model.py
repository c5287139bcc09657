"""The models that can be inspected, and their trees in the user's terms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from sklearn.frozen import FrozenEstimator

from .._base import TableEstimator, grows_trees, model_of, read_rows
from .._core._tree import Tree
from .._image import NeuralDecisionForestSegmenter as Segmenter
from .._image import cascade_of
from .._input import Table
from .._interop._sklearn import CONVERTIBLE, from_sklearn
from .._model import Classes, MeanOfTrees, Task, TreeMember
from .._utils._parameters import check_parameters, integer
from .._utils._threads import count_threads
from .._view import TreeView
from ._inputs import ImageInputs, Inputs, TableInputs
from ._outputs import Outputs, outputs_of

Models = Mapping[str, Any] | Sequence[Any]
TABLES_ONLY = "A grown tree, a grown forest or a boosted model is needed, not a {}."


class ModelView(ABC):
    """A fitted estimator's grown trees, whether they read tables or images."""

    estimator: Any
    task: Task
    member: TreeMember
    # The trees again. Those of each stage after the first also read the outputs of the one before.
    stages: Sequence[Sequence[Tree]]

    @abstractmethod
    def inputs(self, stage: int) -> Inputs: ...

    @cached_property
    def trees(self) -> list[TreeView]:
        return list(map(TreeView, self.member.trees))

    def outputs(self, tree: TreeView | None = None) -> Outputs:
        """Return the meaning of a tree's leaves, or else of the first tree's."""
        return outputs_of(self.member, self.task, tree or self.trees[0])


class TableView(ModelView):
    def __init__(self, estimator: TableEstimator) -> None:
        self.estimator, self.model = estimator, model_of(estimator)
        self.task, self.member = self.model.task, self.model.only(TreeMember)
        self.stages, self.encoder = [self.member.trees], self.model.encoder
        self.titles = self.model.columns.titles

    def inputs(self, stage: int) -> Inputs:
        return TableInputs(self.model.columns)

    def read(self, X: Any) -> Table:
        return read_rows(self.estimator, X)

    @property
    def n_threads(self) -> int:
        return count_threads(self.estimator.n_jobs)


class ImageView(ModelView):
    def __init__(self, estimator: Segmenter) -> None:
        self.estimator, self.cascade = estimator, cascade_of(estimator)
        self.task, self.member = Classes([estimator.classes_]), MeanOfTrees(estimator.trees_)
        self.stages = [stage.trees for stage in self.cascade.stages]

    def inputs(self, stage: int) -> Inputs:
        return ImageInputs(self.cascade, self.estimator.classes_, stage)


class AnnotatedTree(TreeView):
    """A tree, with the meaning of its features and of its leaves."""

    def __init__(self, view: ModelView, number: int) -> None:
        trees = [(stage, tree) for stage, forest in enumerate(view.stages) for tree in forest]
        check_parameters({"tree": number}, {"tree": [integer(-len(trees), len(trees) - 1)]})
        stage, tree = trees[number]
        super().__init__(tree)
        self.inputs, self.outputs = view.inputs(stage), view.outputs(TreeView(tree))


def thawed(model: Any) -> Any:
    """Return the model within a FrozenEstimator, and any other as it is."""
    return thawed(model.estimator) if isinstance(model, FrozenEstimator) else model


def grown_view(model: Any) -> ModelView:
    if isinstance(thawed(model), Segmenter):
        return ImageView(thawed(model))
    refusal = "A grown tree, a grown forest, a boosted model or a segmenter is needed, not a {}."
    return table_view(model, refusal)


def table_view(model: Any, refusal: str = TABLES_ONLY) -> TableView:
    model = thawed(model)
    if not has_tables(model):
        raise TypeError(refusal.format(type(model).__name__))
    return TableView(from_sklearn(model) if isinstance(model, CONVERTIBLE) else model)


def has_tables(model: Any) -> bool:
    """Whether `table_view` will take an estimator once it is fitted."""
    return isinstance(model, CONVERTIBLE) or grows_trees(model)


def lacks_grown_trees(model: Any) -> bool:
    """Whether an estimator is ndftree's, but has no view. It can still be described and scored."""
    return isinstance(model, TableEstimator) and not grows_trees(model)


def segmenter_view(model: Any) -> ImageView:
    if not isinstance(model, Segmenter):
        raise TypeError(f"This plot needs a segmenter, not a {type(model).__name__}.")
    return ImageView(model)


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
