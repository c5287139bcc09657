"""Checks parameter values, with errors that list what is allowed, and reads counts and seeds."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from ._typing import Seed


class Allowed(NamedTuple):
    """One kind of value that a parameter may take."""

    description: str
    accepts: Callable[[Any], bool]


Rules = Mapping[str, Sequence[Allowed]]


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _extent(least: float, most: float) -> str:
    return f"of at least {least}" if most == math.inf else f"from {least} to {most}"


def integer(least: int, most: float = math.inf) -> Allowed:
    description = f"an integer {_extent(least, most)}"
    return Allowed(description, lambda v: _is_number(v, Integral) and least <= v <= most)


def number(least: float, most: float = math.inf) -> Allowed:
    description = f"a number {_extent(least, most)}"
    return Allowed(
        description, lambda v: _is_number(v, Real) and least <= v <= most and v < math.inf
    )


def one_of(*options: str) -> Allowed:
    return Allowed(", ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options)


NAMES = Allowed(
    "a list of names",
    lambda v: isinstance(v, list | tuple) and bool(v) and all(isinstance(x, str) for x in v),
)
N_TREES = integer(1, 10**6)
NONE = Allowed("None", lambda v: v is None)
BOOLEAN = Allowed("True, False", lambda v: isinstance(v, bool | np.bool_))
LABEL = Allowed("an integer", lambda v: isinstance(v, Integral | np.bool_))
POSITIVE = Allowed("a number above 0", lambda v: number(0).accepts(v) and v > 0)
CALLABLE = Allowed("a function", callable)
SPLITS = Allowed(
    "a splitter or a list of splits",
    lambda v: not isinstance(v, str) and (hasattr(v, "split") or hasattr(v, "__iter__")),
)
MAPPING = Allowed("a dict", lambda v: isinstance(v, Mapping))
FRACTION = Allowed(
    "a float above 0.0 and at most 1.0",
    lambda v: isinstance(v, Real) and not isinstance(v, Integral) and 0 < float(v) <= 1,
)

RUN_RULES: Rules = {
    "n_jobs": [NONE, Allowed("an integer other than 0", lambda v: _is_number(v, Integral) and v)],
    "random_state": [
        NONE,
        integer(0, 2**32 - 1),
        Allowed(
            "a NumPy random generator",
            lambda v: isinstance(v, np.random.RandomState | np.random.Generator),
        ),
    ],
    "verbose": [BOOLEAN, integer(0)],
}


def check_parameters(values: Mapping[str, Any], rules: Rules) -> None:
    """Raise ValueError for the first value that its rule does not allow."""
    for name, value in values.items():
        if name in rules and not any(allowed.accepts(value) for allowed in rules[name]):
            *others, last = (allowed.description for allowed in rules[name])
            choices = f"{', '.join(others)} or {last}" if others else last
            raise ValueError(f"{name} must be {choices}, but it is {value!r:.200}.")


def count_of(value: float, total: int, rounding: Callable[[float], int] = math.ceil) -> int:
    """Return an integer as it is, and a fraction as that share of `total`."""
    return int(value) if isinstance(value, Integral) else rounding(float(value) * total)


def draw_seeds(random_state: Seed, count: int) -> list[int]:
    """Draw seeds, of which the first do not depend on how many follow."""
    if isinstance(random_state, np.random.Generator):
        return random_state.integers(2**31, size=count).tolist()
    return check_random_state(random_state).randint(2**31 - 1, size=count).tolist()
