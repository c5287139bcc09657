"""A model as plain data: JSON's values and NumPy arrays. Files and pickles both carry this state.

Whatever reads a state checks it, since it may be damaged. doc/files.md describes the contents.
"""

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from .._core._tree import Tree
from .._utils._typing import Array
from .._view import TreeView
from ._migrations import FORMAT_VERSION, check_version, migrate
from ._migrations import State as State
from ._notes import Notes

# Each estimator class by its name in files. Importing ndftree fills it.
ESTIMATORS: dict[str, Any] = {}
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn whatever a malformed state provokes into a ValueError that names its source."""
    try:
        yield
    except _MALFORMED as e:
        problem = f"it lacks {e}" if isinstance(e, KeyError) else str(e).rstrip(".")
        raise ValueError(f"{source} is not a valid ndftree model: {problem}.") from e


def get(state: State, name: str, kind: type) -> Any:
    require(type(state[name]) is kind, f"its {name} has the wrong type")
    return state[name]


def get_array(
    state: State, name: str, dtype: type, *shape: int | None, finite: bool = True
) -> Array:
    """Return a copy of an array, whose lengths must be those of `shape` that are not None."""
    array = state[name]
    problem = f"its {name} has the wrong type or shape"
    require(isinstance(array, np.ndarray) and array.dtype.type is dtype, problem)
    require(array.ndim == len(shape), problem)
    require(all(wanted in (None, n) for wanted, n in zip(shape, array.shape, strict=True)), problem)
    require(not finite or np.isfinite(array).all(), f"its {name} is not finite")
    return np.array(array, dtype, order="C")


def get_texts(state: State, name: str) -> list[str]:
    require(all(type(text) is str for text in get(state, name, list)), f"its {name} is not text")
    return list(state[name])


def pack_trees(trees: Sequence[Tree]) -> State:
    """Put the trees' arrays end to end, where they compress better."""
    each = [TreeView(tree).arrays for tree in trees]
    names = list(each[0])
    return {
        "smoothings": np.array([tree.smoothing for tree in trees]),
        "lengths": np.array([[len(arrays[name]) for name in names] for arrays in each], np.int64),
        **{name: np.concatenate([arrays[name] for arrays in each]) for name in names},
    }


def unpack_trees(state: State, n_features: int, width: int) -> list[Tree]:
    """Undo `pack_trees`. The columns of "lengths" follow the order of the state's arrays."""
    names = [name for name in state if name not in ("smoothings", "lengths")]
    lengths = get_array(state, "lengths", np.int64, None, len(names))
    is_valid = 0 <= lengths.min() <= lengths.max() < 2**40
    is_whole = lengths.sum(axis=0).tolist() == [len(state[name]) for name in names]
    require(is_valid and is_whole, "its trees' arrays have the wrong lengths")
    ends = np.cumsum(lengths[:-1], axis=0)
    parts = {name: np.split(state[name], ends[:, k]) for k, name in enumerate(names)}
    return [
        Tree(n_features, width, {name: parts[name][number] for name in names}, smoothing)
        for number, smoothing in enumerate(get_array(state, "smoothings", np.float64, len(lengths)))
    ]


def pack_labels(labels: Array) -> State:
    labels = np.asarray(labels)
    if labels.dtype.kind in "biuf":
        return {"type": "numbers", "values": labels}
    if labels.dtype.kind == "S":
        return {"type": "bytes", "values": [label.decode("latin-1") for label in labels.tolist()]}
    kind = "objects" if labels.dtype == object else "text"
    return {"type": kind, "values": list(map(str, labels))}


def unpack_labels(state: State) -> Array:
    if state["type"] == "numbers":
        labels = get_array(state, "values", state["values"].dtype.type, None)
    elif state["type"] == "bytes":
        labels = np.array([text.encode("latin-1") for text in get_texts(state, "values")])
    else:
        dtype = {"objects": object, "text": str}[state["type"]]
        labels = np.array(get_texts(state, "values"), dtype)
    require(len(labels), "it has no classes")
    return labels


def pack_parameter(value: Any) -> Any:
    """Return a value as plain data, in which a function is True and a random generator None."""
    if isinstance(value, Mapping):
        pairs = [[pack_parameter(key), pack_parameter(item)] for key, item in value.items()]
        return {"dict": pairs}
    if isinstance(value, tuple):
        return {"tuple": list(map(pack_parameter, value))}
    if isinstance(value, np.generic):
        return pack_parameter(value.item())
    if isinstance(value, list | range) or hasattr(value, "__array__"):
        return list(map(pack_parameter, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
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

    # The estimator's name in files.
    _kind: ClassVar[str]
    # The attributes that `_export` covers.
    _fitted_attributes: tuple[str, ...]
    # What the command line knows of the training files. A new fit forgets it.
    _notes = Notes()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_kind" in vars(cls):
            ESTIMATORS.setdefault(cls._kind, cls)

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
        if "_notes" in vars(self):
            other._notes = self._notes.for_retrained()
        return other

    def __getstate__(self) -> State:
        others = {k: v for k, v in vars(self).items() if k not in self._fitted_attributes}
        if "_notes" in others:
            others["_notes"] = self._notes.pack()
        fitted = self._export() if self.__sklearn_is_fitted__() else None
        return {"format_version": FORMAT_VERSION, "attributes": others, "fitted": fitted}

    def __setstate__(self, state: State) -> None:
        check_version(state.get("format_version"), "The pickle")
        with reading("The pickle"):
            # The defaults stand in for parameters that are newer than the pickle.
            defaults = getattr(type(self).__init__, "__kwdefaults__", None) or {}
            self.__dict__.update(defaults | state["attributes"])
            if "_notes" in state["attributes"]:
                self._notes = Notes.unpack(state["attributes"]["_notes"])
            if state["fitted"] is not None:
                self._restore(migrate(self._kind, state["fitted"], state["format_version"]))
