"""A model as plain data: JSON's values and NumPy arrays. Files and pickles both carry this state.

Whatever reads a state checks it, since it may be damaged. doc/files.md describes the contents.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.base import clone

from ._core._layout import DTYPES
from ._core._tree import Tree
from ._typing import Array

FORMAT_VERSION = 1

State: TypeAlias = dict[str, Any]


class DamagedError(ValueError):
    """A state that does not describe a model."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise DamagedError(problem)


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn whatever a malformed state provokes into a ValueError that names its source."""
    try:
        yield
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as e:
        problem = f"it lacks {e}" if isinstance(e, KeyError) else str(e).rstrip(".")
        raise ValueError(f"{source} is not a valid ndftree model: {problem}.") from e


def check_version(version: object, source: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"{source} is not a valid ndftree model: its version is {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version}, but this ndftree reads only up to "
            f"{FORMAT_VERSION}. Upgrade ndftree to open it, unless it is damaged."
        )


def get(state: State, name: str, kind: type) -> Any:
    require(type(state[name]) is kind, f"its {name} has the wrong type")
    return state[name]


def get_array(
    state: State, name: str, dtype: type, *shape: int | None, finite: bool = True
) -> Array:
    """Return a copy of an array, whose lengths must be those of `shape` that are not None."""
    array = state[name]
    require(
        isinstance(array, np.ndarray)
        and array.dtype.type is dtype
        and array.ndim == len(shape)
        and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        ),
        f"its {name} has the wrong type or shape",
    )
    require(not finite or np.isfinite(array).all(), f"its {name} is not finite")
    return np.array(array, dtype, order="C")


def get_texts(state: State, name: str) -> list[str]:
    require(all(type(text) is str for text in get(state, name, list)), f"its {name} is not text")
    return list(state[name])


def pack_trees(trees: Sequence[Tree]) -> State:
    """Join the trees' arrays, which compress better together."""
    each = [tree._arrays for tree in trees]
    return {
        "smoothings": np.array([tree.smoothing for tree in trees]),
        "lengths": np.array([[len(arrays[name]) for name in DTYPES] for arrays in each], np.int64),
        **{name: np.concatenate([arrays[name] for arrays in each]) for name in DTYPES},
    }


def unpack_trees(state: State, n_features: int, n_classes: int) -> list[Tree]:
    smoothings = get_array(state, "smoothings", np.float64, None)
    lengths = get_array(state, "lengths", np.int64, len(smoothings), len(DTYPES))
    require(len(smoothings) and 0 <= lengths.min() <= lengths.max() < 2**40, "it has no trees")
    ends, parts = np.cumsum(lengths, axis=0), {}
    for name, own_ends in zip(DTYPES, ends.T, strict=True):
        require(len(state[name]) == own_ends[-1], f"its {name} has the wrong length")
        parts[name] = np.split(state[name], own_ends[:-1])
    return [
        Tree(n_features, n_classes, {name: parts[name][t] for name in DTYPES}, smoothing)
        for t, smoothing in enumerate(smoothings)
    ]


def pack_labels(labels: Array) -> State:
    labels = np.asarray(labels)
    if labels.dtype.kind in "biuf":
        return {"type": "numbers", "values": labels}
    if labels.dtype.kind == "S":
        return {"type": "bytes", "values": [label.decode("latin-1") for label in labels.tolist()]}
    return {
        "type": "objects" if labels.dtype == object else "text",
        "values": list(map(str, labels)),
    }


def unpack_labels(state: State) -> Array:
    if state["type"] == "numbers":
        labels = get_array(state, "values", state["values"].dtype.type, None)
    elif state["type"] == "bytes":
        labels = np.array([text.encode("latin-1") for text in get_texts(state, "values")])
    else:
        labels = np.array(
            get_texts(state, "values"), {"objects": object, "text": str}[state["type"]]
        )
    require(len(labels), "it has no classes")
    return labels


def pack_parameter(value: Any) -> Any:
    """A function becomes True and a random generator None, since neither is plain data."""
    if isinstance(value, Mapping):
        return {
            "dict": [[pack_parameter(key), pack_parameter(item)] for key, item in value.items()]
        }
    if isinstance(value, tuple):
        return {"tuple": list(map(pack_parameter, value))}
    if isinstance(value, np.generic):
        return pack_parameter(value.item())
    if isinstance(value, list | range) or hasattr(value, "__array__"):
        return list(map(pack_parameter, value))
    if isinstance(value, str | int | float):
        return value
    return True if callable(value) else None


def unpack_parameter(value: Any) -> Any:
    if isinstance(value, dict) and "tuple" in value:
        return tuple(map(unpack_parameter, value["tuple"]))
    if isinstance(value, dict):
        return {unpack_parameter(key): unpack_parameter(item) for key, item in value["dict"]}
    return list(map(unpack_parameter, value)) if isinstance(value, list) else value


def pack_parameters(parameters: Mapping[str, Any]) -> State:
    return {name: pack_parameter(value) for name, value in parameters.items()}


def unpack_parameters(state: State) -> dict[str, Any]:
    return {name: unpack_parameter(value) for name, value in state.items()}


class Stored:
    """Makes an estimator's pickles carry the same checked, versioned state as its files."""

    # The attributes that `_export` covers.
    _fitted_attributes: tuple[str, ...]
    # What the command line knows of the training files. A new fit forgets it.
    _notes: Mapping[str, Any] = MappingProxyType({})

    @abstractmethod
    def __sklearn_is_fitted__(self) -> bool: ...

    @abstractmethod
    def _export(self) -> State:
        """Return all that fitting made."""

    @abstractmethod
    def _restore(self, state: State) -> None:
        """Check a state, and set the fitted attributes from it."""

    def _blank(self) -> Self:
        """Return an unfitted clone, for a model that is made from this one."""
        other = clone(self)
        if self._notes:
            other._notes = self._notes
        return other

    def __getstate__(self) -> State:
        others = {k: v for k, v in vars(self).items() if k not in self._fitted_attributes}
        fitted = self._export() if self.__sklearn_is_fitted__() else None
        return {"format_version": FORMAT_VERSION, "attributes": others, "fitted": fitted}

    def __setstate__(self, state: State) -> None:
        check_version(state.get("format_version"), "The pickle")
        with reading("The pickle"):
            # The defaults stand in for parameters that are newer than the pickle.
            defaults = getattr(type(self).__init__, "__kwdefaults__", None) or {}
            self.__dict__.update(defaults | state["attributes"])
            if state["fitted"] is not None:
                self._restore(state["fitted"])
