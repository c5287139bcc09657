"""From the members' scores to a model's outputs: numbers, or every class's probability."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, Self

import numpy as np

from .._core.predict._exp import exp
from .._format._state import State, get, get_array, require
from .._utils._typing import Array
from ._tasks import Task

GREATEST_POWER = 8
_AGAINST_EACH_CLASS = np.array([1.0, -1.0])


@dataclass(frozen=True)
class Link(ABC):
    type_name: ClassVar[str]

    @abstractmethod
    def __call__(self, scores: Array) -> Array:
        """Return a row of outputs for each row of scores."""

    def n_scores(self, task: Task) -> int:
        return task.width

    @property
    def calibration(self) -> "Calibration":
        """What it does to scores that are probabilities already. Most links do nothing."""
        return Calibration()

    def pack(self) -> State:
        return {}

    @classmethod
    def unpack(cls, state: State, task: Task) -> Self:
        return cls()


class Identity(Link):
    type_name = "identity"

    def __call__(self, scores: Array) -> Array:
        return scores


class Exp(Link):
    type_name = "exp"

    def __call__(self, scores: Array) -> Array:
        return exp(scores)


class Logistic(Link):
    """The one score is the log-odds of the second class."""

    type_name = "logistic"

    def __call__(self, scores: Array) -> Array:
        return 1 / (1 + exp(scores * _AGAINST_EACH_CLASS))

    def n_scores(self, task: Task) -> int:
        return 1


class Softmax(Link):
    type_name = "softmax"

    def __call__(self, scores: Array) -> Array:
        powers = exp(scores - scores.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)


def sharpen(probabilities: Array, power: float) -> Array:
    """Raise rows of probabilities to a power of at least 1, and make them sum to 1 again.

    Square roots and products round alike on every machine and in exported C. `pow` does not.
    """
    if power == 1:
        return probabilities
    root = probabilities.T.copy()  # NumPy is slow to reduce short rows
    root /= root.max(axis=0)
    raised, (fraction, whole) = root.copy(), math.modf(power)
    for _ in range(1, int(whole)):
        raised *= root
    while fraction:
        np.sqrt(root, out=root)
        fraction, digit = math.modf(2 * fraction)
        if digit:
            raised *= root
    raised /= reduce(np.add, raised)  # in order, unlike `sum`
    return np.ascontiguousarray(raised.T)


@dataclass(frozen=True)
class Doubt:
    """The chance that a new row is unlike every training row, and so may have any class.

    Trees that all agree are still no proof, and a probability of 0 would claim one.
    """

    chance: float
    # Equal for the classes of an output that have training rows, and 0 for any other.
    shares: Array

    def add_to(self, probabilities: Array) -> Array:
        return probabilities + self.chance * (self.shares - probabilities)

    def pack(self) -> State:
        return {"chance": self.chance, "shares": self.shares}

    @classmethod
    def unpack(cls, state: State, n_classes: list[int]) -> "Doubt":
        chance = get(state, "chance", float)
        shares = get_array(state, "shares", np.float64, sum(n_classes))
        totals = [part.sum() for part in np.split(shares, np.cumsum(n_classes)[:-1])]
        are_shares = shares.min() >= 0 and np.allclose(totals, 1, rtol=1e-12, atol=0)
        require(0 < chance < 1 and are_shares, "its doubt is invalid")
        return cls(chance, shares)


@dataclass(frozen=True)
class Calibration(Link):
    """The scores are probabilities. They are raised to a power, and then get some doubt."""

    type_name = "calibration"

    power: float = 1.0
    doubt: Doubt | None = None

    def __call__(self, scores: Array) -> Array:
        sharpened = sharpen(scores, self.power)
        return self.doubt.add_to(sharpened) if self.doubt else sharpened

    @property
    def calibration(self) -> Self:
        return self

    def pack(self) -> State:
        return {"power": self.power, "doubt": self.doubt and self.doubt.pack()}

    @classmethod
    def unpack(cls, state: State, task: Task) -> Self:
        power, greatest = get(state, "power", float), GREATEST_POWER if task.n_outputs == 1 else 1
        require(1 <= power <= greatest, "its probability_power is out of range")
        doubt = None if state["doubt"] is None else Doubt.unpack(state["doubt"], task.widths)
        return cls(power, doubt)


def plain_link(task: Task) -> Link:
    """Return the link that leaves a member's predictions as they are."""
    return Calibration() if task.classes else Identity()
