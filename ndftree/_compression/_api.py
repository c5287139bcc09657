"""The public functions, which check their arguments and pick the method for the model."""

import copy
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._base import model_of
from .._fit._monotonic import read_directions
from .._format._files import to_bytes
from .._image import NeuralDecisionForestSegmenter as Segmenter
from .._image import cascade_of
from .._model import MeanOfTrees, Member, Model, SoftForest, SumOfSoftTrees, SumOfTrees
from .._utils._parameters import RUN_RULES, check_parameters, draw_seeds, integer
from .._utils._threads import count_threads
from .._utils._typing import Array, Seed
from .._view import TreeView
from . import _boosted, _grown, _narrowing, _segmenters, _soft_sums
from ._context import BudgetError, Context
from ._intervals import bytes_for_quantiles, with_quantiles
from ._lexicons import text_bytes
from ._original import Original

Estimator = TypeVar("Estimator")
_Compressor = Callable[[Original, int, Context], Any]

_SHARE_FOR_TEXT = 0.6
_COMPRESSORS: dict[type[Member], _Compressor] = {
    MeanOfTrees: _grown.compress,
    SumOfTrees: _boosted.compress,
    SoftForest: _narrowing.compress,
    SumOfSoftTrees: _soft_sums.compress,
}
_WHY_NOT_REFINED: dict[type[Member], str] = {
    SumOfTrees: "Each of its trees already corrects those before it. For a better model, use "
    "an ensemble, or boosting with more n_bags. For a smaller one, use compress.",
    SoftForest: "Its splits and leaves are trained together already.",
    SumOfSoftTrees: "Its splits and leaves are trained together already.",
}


def refine(
    model: Estimator,
    X: Any,
    y: Any,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> Estimator:
    """Return a model of the same shape, whose splits and leaves were trained together.

    The routing is softened for training and hardened again, so prediction is as fast as before.
    Small forests gain most. If training does not help on held-out data, the result is a copy.
    Leaves come to hold more classes, so the file may grow. A ``monotonic_cst`` still holds. A
    regressor keeps the total of y, but loses ``predict_quantiles``.

    Parameters
    ----------
    model : a fitted tree, grown forest or segmenter
        It is not changed. Of a segmenter, the last stage is refined. A boosted model is refused.
    X, y
        Training rows and targets, or images and masks.
    X_val, y_val : default=None
        Data that the model has not seen, to choose the method on. Without them, it is chosen on a
        clone that is regrown on part of X.
    sample_weight : array-like of shape (n_samples,), default=None
        For the rows of a table. A classifier's ``class_weight`` applies too.
    n_jobs, random_state, verbose
        As for `NeuralDecisionTreeClassifier`.
    """
    ctx = _start(model, X_val, y_val, sample_weight, n_jobs, random_state, verbose)
    if isinstance(model, Segmenter):
        images, held = _segmenters.read_images(model, X, y, X_val, y_val, ctx)
        _check_classes(model, np.flatnonzero(images.counted.totals))
        return _segmenters.refine(model, images, held, ctx)
    if reason := _WHY_NOT_REFINED.get(type(_checked_member(model, "refine"))):
        raise TypeError(f"refine does not take a {type(model).__name__}. {reason}")
    original = Original.read(model, X, y, sample_weight, X_val, y_val, ctx.n_threads)
    _check_classes(model, original.training.all_targets)
    return _grown.refine(original, ctx)


def compress(
    model: Estimator,
    X: Any,
    y: Any,
    *,
    max_bytes: int,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> Estimator:
    """Return the most accurate model found whose saved file has at most `max_bytes`.

    The result is an ordinary model of the same class. It has no out-of-bag scores, and its nodes'
    counts and its importances are rough. A model that already fits is copied. A ``monotonic_cst``
    still holds. A regressor keeps the total of y, and from 30,000 bytes for each output also
    ``predict_quantiles``. A boosted model or an ensemble becomes one bag, without learning curves,
    and may forget its rarer categories. An ensemble's may have one small soft forest beside it.
    Any model may forget the words that matter least.

    Parameters
    ----------
    model : a fitted ndftree estimator
        It is not changed.
    X, y
        Training rows and targets, or images and masks.
    max_bytes : int
    X_val, y_val, sample_weight, n_jobs, random_state, verbose
        As for `refine`.

    Raises
    ------
    ValueError
        If no model is that small. The message gives the smallest size.
    """
    check_parameters({"max_bytes": max_bytes}, {"max_bytes": [integer(0)]})
    ctx = _start(model, X_val, y_val, sample_weight, n_jobs, random_state, verbose)
    if isinstance(model, Segmenter):
        images, held = _segmenters.read_images(model, X, y, X_val, y_val, ctx)
        if len(to_bytes(model)) <= max_bytes:
            return copy.deepcopy(model)
        _check_classes(model, np.flatnonzero(images.counted.totals))
        result = _segmenters.compress(model, images, held, max_bytes, ctx)
        _warn_if_constant(model, result)
        return result

    member = _checked_member(model, "compress")
    original = Original.read(model, X, y, sample_weight, X_val, y_val, ctx.n_threads)
    if len(to_bytes(model)) <= max_bytes:
        return copy.deepcopy(model)
    compressor, result = _COMPRESSORS[type(member)], None
    if set_aside := bytes_for_quantiles(original, max_bytes):
        with suppress(BudgetError):
            small = _shrink(original, compressor, max_bytes - set_aside, ctx)
            result = with_quantiles(small, original, max_bytes, ctx)
    if result is None:
        result = _shrink(original, compressor, max_bytes, ctx)
    _warn_if_constant(model, result)
    return result


def _shrink(original: Original, compressor: _Compressor, max_bytes: int, ctx: Context) -> Any:
    """Return an estimator of at most so many bytes, without quantiles."""
    original = replace(original, model=replace(original.model, quantiles=None, out_of_bag=None))
    _check_classes(original.estimator, original.training.all_targets)
    in_text = text_bytes(original.model.encoder)
    if in_text and (size := original.size_of(original.model)) > max_bytes:
        spare = max_bytes - (size - in_text)
        original = original.with_fewer_terms(max(_SHARE_FOR_TEXT * max_bytes, 0.98 * spare))
    return compressor(original, max_bytes, ctx)


def _check_classes(model: Any, labels: Array) -> None:
    """Refuse data that lack a class. `labels` has the positions of those that they hold."""
    if hasattr(model, "classes_") and (absent := np.delete(model.classes_, labels).tolist()):
        raise ValueError(
            f"y lacks the classes {absent}, so the result would never predict them. Give examples "
            "of every class, or fit a new model on these."
        )


def _warn_if_constant(model: Any, result: Any) -> None:
    if _is_constant(result) and not _is_constant(model):
        output = "class" if hasattr(model, "classes_") else "value"
        warnings.warn(f"The result predicts one {output} only. Raise max_bytes.", stacklevel=3)


def _is_constant(model: Any) -> bool:
    if isinstance(model, Segmenter):
        return all(tree.node_count == 1 for tree in cascade_of(model).stages[-1].trees)
    return all(member.is_constant for member in model_of(model).members)


def _checked_member(estimator: Any, function: str) -> Member:
    hint = "ndftree.from_sklearn converts scikit-learn's trees and forests."
    model = model_of(estimator, f"{function} does not take a {{}}. {hint}")
    if len(model.task.classes) > 1:
        raise ValueError(
            f"{function} does not take a classifier of several outputs. Fit one for each output."
        )
    _check_constraint(model, estimator.get_params().get("monotonic_cst"))
    member = model.members[0] if model.candidates else model.only(Member)
    if type(member) not in _COMPRESSORS:
        raise TypeError(f"{function} has no method for the model's {member.type_name!r}.")
    return member


def _check_constraint(model: Model, monotonic_cst: Any) -> None:
    """Refuse networks that read a constrained column, whose leaves cannot be put in order."""
    directions = read_directions(monotonic_cst, model.columns)
    if directions is None:
        return
    inputs = [TreeView(tree).arrays["network_inputs"] for tree in model.grown_trees]
    if model.task.n_outputs > 1 or model.task.width > 2 or directions[np.hstack(inputs)].any():
        raise ValueError("The model's trees grew without its monotonic_cst. Fit it again first.")


def _start(
    model: Any, X_val: Any, y_val: Any, weights: Any, n_jobs: int | None, seed: Seed, verbose: int
) -> Context:
    check_parameters({"n_jobs": n_jobs, "random_state": seed, "verbose": verbose}, RUN_RULES)
    if (X_val is None) != (y_val is None):
        raise ValueError("Give both X_val and y_val, or neither.")
    if weights is not None and isinstance(model, Segmenter):
        raise ValueError("A segmenter takes no sample_weight. Its class_balance weighs the pixels.")
    return Context(np.random.default_rng(draw_seeds(seed, 1)), count_threads(n_jobs), verbose)
