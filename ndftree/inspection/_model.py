"""Views of the models that can be inspected."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from sklearn.frozen import FrozenEstimator

from .._base import TableEstimator, grows_trees, model_of, read_rows
from .._image import NeuralDecisionForestSegmenter as Segmenter
from .._image import cascade_of, pixel_model_of
from .._input import Table
from .._interop._sklearn import CONVERTIBLE, from_sklearn
from .._model import Classes, MeanOfTrees, Member, SumOfTrees, Task, TreeMember
from .._utils._parameters import RUN_RULES, check_parameters
from .._utils._threads import count_threads
from .._view import TreeView
from ._inputs import BoxFeatures, ColumnFeatures, FeatureMeaning
from ._outputs import ClassLeaves, LeafMeaning, NumberLeaves, ScoreLeaves
from ._text import counted, printable

Models = Mapping[str, Any] | Sequence[Any]
TABLES_ONLY = "A grown tree, a grown forest, a boosted model or an ensemble is needed, not a {}."
_TREES_ONLY = (
    "A grown tree, a grown forest, a boosted model, an ensemble or a segmenter is needed, not a {}."
)


class ModelView(ABC):
    """A fitted estimator, whether it reads tables or images."""

    estimator: Any
    task: Task
    member_type: type[Member]
    # Only a model of grown trees has one. `grown_view` and `table_view` refuse any other.
    member: TreeMember

    @abstractmethod
    def describe_inputs(self) -> str: ...

    @abstractmethod
    def feature_meanings(self) -> Sequence[FeatureMeaning]:
        """Return one for each tree. Trees that read the same features share theirs."""

    @cached_property
    def trees(self) -> list[TreeView]:
        return list(map(TreeView, self.member.trees))

    def leaf_meaning(self, tree: TreeView | None = None) -> LeafMeaning:
        """Return that of a tree, or else of the first."""
        tree = tree or self.trees[0]
        if not self.member.leaves_predict:
            return ScoreLeaves(tree, self.task)
        return ClassLeaves(tree, self.task) if self.task.classes else NumberLeaves(tree, self.task)


class TableView(ModelView):
    def __init__(self, estimator: TableEstimator) -> None:
        self.estimator = estimator
        self.model = model_of(estimator)
        self.task, self.encoder = self.model.task, self.model.encoder
        is_blend = bool(self.model.candidates)
        self.member_type = type(self.model.members[0] if is_blend else self.model.only(Member))
        self.titles = self.model.columns.titles

    @cached_property
    def member(self) -> TreeMember:  # type: ignore[override]
        """The grown trees. Those of an ensemble's members are weighted, and joined as one sum."""
        if not self.model.candidates:
            return self.model.only(TreeMember)
        sums = [member for member in self.model.members if isinstance(member, SumOfTrees)]
        bags = [bag.times(member.weight) for member in sums for bag in member.bags]
        return SumOfTrees(bags, sums[0].baseline)

    @property
    def soft_members(self) -> list[Member]:
        return [member for member in self.model.members if not isinstance(member, TreeMember)]

    def describe_inputs(self) -> str:
        text = f"{len(self.titles):,} columns, {len(self.encoder.categories):,} categorical"
        if self.encoder.texts:
            text += f", {len(self.encoder.texts):,} of those read as text"
        if self.encoder.pairs:
            text += f", {counted(len(self.encoder.pairs), 'pair')} of categorical columns"
        return text

    def feature_meanings(self) -> list[ColumnFeatures]:
        return [ColumnFeatures(self.encoder, self.titles)] * len(self.member.trees)

    def read(self, X: Any) -> Table:
        return read_rows(self.estimator, X)

    @cached_property
    def n_threads(self) -> int:
        check_parameters({"n_jobs": self.estimator.n_jobs}, RUN_RULES)
        return count_threads(self.estimator.n_jobs)


class ImageView(ModelView):
    member_type = MeanOfTrees

    def __init__(self, estimator: Segmenter) -> None:
        self.estimator = estimator
        self.cascade = cascade_of(estimator)
        self.task = Classes([estimator.classes_])
        self.member = MeanOfTrees(estimator.trees_)

    def describe_inputs(self) -> str:
        model, spacing = self.estimator, self.cascade.spacing
        source = f"the volume, spacing {spacing}" if spacing.ndim == 3 else "the image"
        if head := self.cascade.head:
            source += f", backbone {printable(head.embedding.backbone.name)}"
        return (
            f"{len(model.channels_)} channels from {model.n_channels_in_} in {source}, radius "
            f"{model.radius_}, {len(self.cascade.stages)} stage(s), grid step {model.grid_step_}"
        )

    def feature_meanings(self) -> list[BoxFeatures]:
        meanings = []
        for number, stage in enumerate(self.cascade.stages):
            meanings += [BoxFeatures(self.cascade, self.task.classes[0], number)] * len(stage.trees)
        return meanings


def thawed(model: Any) -> Any:
    """Return the model within a FrozenEstimator, and any other as it is."""
    return thawed(model.estimator) if isinstance(model, FrozenEstimator) else model


def has_instances(model: Any) -> bool:
    """Whether it is a segmenter that was fitted on masks of numbered objects."""
    return is_segmenter(model) and pixel_model_of(thawed(model)).has_instances


def is_segmenter(model: Any) -> bool:
    return isinstance(thawed(model), Segmenter)


def refuse_pixel_weights(sample_weight: Any) -> None:
    if sample_weight is not None:
        raise ValueError("sample_weight weighs the rows of a table, and does not apply to images.")


def has_tables(model: Any) -> bool:
    """Whether `table_view` will take an estimator once it is fitted."""
    return isinstance(model, CONVERTIBLE) or grows_trees(model)


def any_view(model: Any) -> ModelView:
    """Return the view of a model that need not have grown trees."""
    model = thawed(model)
    return TableView(model) if isinstance(model, TableEstimator) else grown_view(model)


def grown_view(model: Any) -> ModelView:
    return segmenter_view(model) if is_segmenter(model) else table_view(model, _TREES_ONLY)


def table_view(model: Any, refusal: str = TABLES_ONLY) -> TableView:
    model = thawed(model)
    if not has_tables(model):
        raise TypeError(refusal.format(type(model).__name__))
    return TableView(from_sklearn(model) if isinstance(model, CONVERTIBLE) else model)


def segmenter_view(model: Any) -> ImageView:
    if not is_segmenter(model):
        raise TypeError(f"This plot needs a segmenter, not a {type(model).__name__}.")
    return ImageView(thawed(model))


def by_name(models: Models) -> dict[str, Any]:
    """Return models by their names. Those of a list are named by their classes."""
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
