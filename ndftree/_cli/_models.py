"""Makes, loads and saves the commands' models."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from .._format._files import load, save
from .._format._state import ESTIMATORS
from .._image import NeuralDecisionForestSegmenter as Segmenter
from .._image._paper import VARIANTS
from .._utils._parameters import check_parameters
from .._view import view_of
from ..inspection._text import in_bytes
from ._messages import say
from ._options import CHANGEABLE


def is_regressor(model: Any) -> bool:
    return view_of(model).classes is None


def needs_counts(model: Any) -> bool:
    """Whether the model cannot learn from a negative target."""
    return bool(model.__sklearn_tags__().target_tags.positive_only)


def regressor_named(name: str) -> Any:
    """Return the class that does regression for an --estimator, or None."""
    return ESTIMATORS.get(f"{name}_regressor")


def new_model(name: str, for_numbers: bool = False) -> Any:
    if name in VARIANTS:
        return Segmenter.from_paper(name)
    return regressor_named(name)() if for_numbers else ESTIMATORS[name]()


def needs_regressor(name: str, settings: Iterable[str]) -> bool:
    """Whether some setting is a parameter that only the regressor has."""
    if not regressor_named(name):
        return False
    classifier, regressor = (new_model(name, own).get_params() for own in (False, True))
    return any(own in regressor and own not in classifier for own in settings)


def configure(model: Any, settings: dict[str, Any]) -> Any:
    if unknown := settings.keys() - model.get_params().keys():
        name = min(unknown)
        advice = f"it has {', '.join(model.get_params())}"
        if needs_regressor(model._kind, [name]):
            advice = "that needs --task regression"
        raise click.UsageError(f"{type(model).__name__} has no parameter {name!r}: {advice}.")
    check_parameters(settings, model._rules)
    return model.set_params(**settings)


def load_model(path: Path, jobs: int | None, settings: dict[str, Any]) -> Any:
    if fixed := settings.keys() - CHANGEABLE:
        raise click.UsageError(
            f"{min(fixed)} cannot change after the fit: only {', '.join(CHANGEABLE)} can."
        )
    return configure(load(path), {"n_jobs": jobs, "verbose": 0} | settings)


def save_model(model: Any, path: Path, is_quiet: bool) -> None:
    save(model, path)
    if not is_quiet:
        say(f"Wrote {path} ({in_bytes(path.stat().st_size)}).")
