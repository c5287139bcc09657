"""The public functions, which check their arguments and pick the method for the model."""

import copy
import warnings
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._fit._grown._leaves import read_directions
from .._format._files import to_bytes
from .._utils._parameters import RUN_RULES, check_parameters, draw_seeds, integer
from .._utils._threads import count_threads
from .._utils._typing import Seed
from .._view import Family, ModelView, family_of, view_of
from . import _boosted, _segmenters
from ._context import Context
from ._grown import _search as _tables
from ._narrowing import narrow
from ._segmenters import read_images
from ._validation import read_rows

Model = TypeVar("Model")


def refine(
    model: Model,
    X: Any,
    y: Any,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> Model:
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
    view = _checked_view(model, "refine", ["grown", "segmenter"])
    ctx = _start(model, X_val, y_val, sample_weight, n_jobs, random_state, verbose)
    if view.has_images:
        return _segmenters.refine(model, *read_images(model, X, y, X_val, y_val, ctx), ctx)
    training, held = read_rows(view.estimator, X, y, sample_weight, X_val, y_val, ctx)
    return _tables.refine(view.estimator, training, held, ctx)


def compress(
    model: Model,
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
) -> Model:
    """Return the most accurate model found whose saved file has at most `max_bytes`.

    The result is an ordinary model of the same class. It has no out-of-bag scores, and its nodes'
    counts and its importances are rough. A model that already fits is copied. A ``monotonic_cst``
    still holds. A regressor keeps the total of y, but loses ``predict_quantiles``. A boosted model
    becomes one bag, without learning curves, and may forget its rarer categories.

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
    view = _checked_view(model, "compress", ["grown", "boosted", "soft", "segmenter"])
    check_parameters({"max_bytes": max_bytes}, {"max_bytes": [integer(0)]})
    ctx = _start(model, X_val, y_val, sample_weight, n_jobs, random_state, verbose)
    shrink: Any
    training: Any
    held: Any
    if view.has_images:
        training, held = read_images(model, X, y, X_val, y_val, ctx)
        shrink, present = _segmenters.compress, np.flatnonzero(training.counted.totals)
    else:
        training, held = read_rows(view.estimator, X, y, sample_weight, X_val, y_val, ctx)
        shrink, present = narrow if view.soft else _tables.compress, training.all_targets
    if view.boosting:
        shrink = _boosted.compress
    # A regressor may fit once its summaries for quantiles are gone.
    whole = _tables.plain_copy(model) if view.classes is None and not view.boosting else model
    if len(to_bytes(whole)) <= max_bytes:
        return copy.deepcopy(whole)
    result = shrink(model, training, held, max_bytes, ctx)
    if view.classes is not None and (absent := np.delete(view.classes, present).tolist()):
        warnings.warn(
            f"y lacks the classes {absent}, so the result may have lost them.", stacklevel=2
        )
    if _is_constant(view_of(result)) and not _is_constant(view):
        output = "value" if view.classes is None else "class"
        warnings.warn(f"The result predicts one {output} only. Raise max_bytes.", stacklevel=2)
    return result


def _is_constant(view: ModelView[Any]) -> bool:
    if view.soft:
        return not view.soft.forest.splits.any()
    return all(tree.node_count == 1 for tree in view.output_trees)


def _checked_view(model: Any, function: str, families: list[Family]) -> ModelView[Any]:
    hint = "ndftree.from_sklearn converts scikit-learn's trees and forests."
    if family_of(model) == "soft":
        hint = "Its splits and leaves are trained together already."
    if family_of(model) == "boosted":
        hint = (
            "Each of its trees already corrects those before it. For a better model, fit it with "
            "more n_bags or a lower learning_rate. For a smaller one, use compress."
        )
    view = view_of(model, families, f"{function} does not take a {{}}. {hint}")
    if len(view.output_classes) > 1:
        raise ValueError(
            f"{function} does not take a classifier of several outputs. Fit one for each output."
        )
    if family_of(model) in ("grown", "boosted"):
        _check_constraint(view)
    return view


def _check_constraint(view: ModelView[Any]) -> None:
    """Leaves can be put in order only if no network reads a constrained column."""
    directions = read_directions(view.estimator.monotonic_cst, view.inputs)
    if directions is not None and (
        view.n_outputs > 1
        or view.width > 2
        or any(directions[tree.arrays["network_inputs"]].any() for tree in view.trees)
    ):
        raise ValueError("The model's trees grew without its monotonic_cst. Fit it again first.")


def _start(
    model: Any, X_val: Any, y_val: Any, weights: Any, n_jobs: int | None, seed: Seed, verbose: int
) -> Context:
    check_parameters({"n_jobs": n_jobs, "random_state": seed, "verbose": verbose}, RUN_RULES)
    if (X_val is None) != (y_val is None):
        raise ValueError("Give both X_val and y_val, or neither.")
    if weights is not None and family_of(model) == "segmenter":
        raise ValueError("A segmenter takes no sample_weight. Its class_balance weighs the pixels.")
    return Context(np.random.default_rng(draw_seeds(seed, 1)), count_threads(n_jobs), verbose)
