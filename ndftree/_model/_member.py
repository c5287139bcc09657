"""What every member of a model can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from .._core._source import FeatureSource
from .._core._tree import Tree
from .._core.predict._predict import Predictor
from .._format._state import State
from .._utils._typing import Array
from ._links import Calibration, Identity, Link
from ._tasks import Task

# Each kind of member by its name in files. Defining a subclass adds it.
MEMBERS: dict[str, type["Member"]] = {}


@dataclass(frozen=True, eq=False)
class Member(ABC):
    """Turns features into a row of scores."""

    type_name: ClassVar[str]

    # Its scores are multiplied by this, and added to those of the other members.
    weight: float = field(default=1.0, kw_only=True)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "type_name" in vars(cls):
            MEMBERS[cls.type_name] = cls

    @classmethod
    def links_for(cls, task: Task) -> Sequence[type[Link]]:
        """Return the links that its scores suit. Unless it says otherwise, they are predictions."""
        return [Calibration] if task.classes else [Identity]

    @abstractmethod
    def write_scores(self, source: FeatureSource, out: Array, n_threads: int) -> None: ...

    def write_best(
        self, source: FeatureSource, out: Array, link: Link, n_scores: int, n_threads: int
    ) -> None:
        """Write the position of each row's likeliest class. Some members know a quicker way."""
        scores = np.empty((len(out), n_scores))
        self.write_scores(source, scores, n_threads)
        out[:] = link(scores).argmax(axis=1)

    @property
    @abstractmethod
    def is_constant(self) -> bool:
        """Whether it has no split that tells rows apart."""

    @abstractmethod
    def pack(self) -> State: ...

    @classmethod
    @abstractmethod
    def unpack(cls, state: State, task: Task, n_features: int, n_scores: int) -> Self:
        """Check a state, and return the member that it holds."""


@dataclass(frozen=True, eq=False)
class TreeMember(Member):
    """A member of grown trees. Inspection needs no more of it than this."""

    # Whether a leaf predicts its rows' targets. Otherwise it only adds to their scores.
    leaves_predict: ClassVar[bool]

    trees: list[Tree]

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.trees)

    @property
    @abstractmethod
    def divisor(self) -> int:
        """What the sum of the trees is divided by."""

    @property
    def n_bags(self) -> int | None:
        return None

    @property
    def is_constant(self) -> bool:
        return all(tree.node_count == 1 for tree in self.trees)
