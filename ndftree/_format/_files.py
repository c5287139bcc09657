"""Saving and loading models."""

import os
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .._utils._atomic import open_atomically
from .._utils._typing import PathLike
from ._container import decode, encode
from ._migrations import migrate
from ._notes import Notes
from ._state import ESTIMATORS, Stored, get, pack_parameters, reading, require, unpack_parameters


def to_bytes(model: Any) -> bytes:
    """Return the contents of a model's file."""
    if not isinstance(model, Stored):
        raise TypeError(
            f"Only ndftree's own estimators can be saved, not a {type(model).__name__}. "
            "ndftree.from_sklearn converts scikit-learn's trees and forests."
        )
    check_is_fitted(model)
    names = ESTIMATORS[model._kind]().get_params()
    parameters = pack_parameters({name: getattr(model, name) for name in names})
    state = {"estimator": model._kind, "parameters": parameters, "fitted": model._export()}
    if notes := model._notes.pack():
        state["notes"] = notes
    return encode(state)


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to one file, which every later version of ndftree can open.

    The file holds no pickle. If saving fails, an older file of that name stays as it was.

    Parameters
    ----------
    model : a fitted ndftree estimator
    path : str or path
        The usual suffix is ``.ndf``.
    """
    contents = to_bytes(model)
    with open_atomically(path) as file:
        file.write(contents)


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. No code from the file runs.

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or comes from a newer version of ndftree.
    """
    source = f"The file {os.fspath(path)}"
    with open(path, "rb") as file:
        state, version = decode(file, source)
    with reading(source):
        kind = get(state, "estimator", str)
        require(kind in ESTIMATORS, f"its estimator {kind!r} needs a newer ndftree")
        model = ESTIMATORS[kind](**unpack_parameters(get(state, "parameters", dict)))
        model._restore(migrate(kind, get(state, "fitted", dict), version))
        if "notes" in state:
            model._notes = Notes.unpack(get(state, "notes", dict))
    return model
