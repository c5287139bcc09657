"""Makes, loads and saves the commands' models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from .._format._files import load, save
from .._format._state import ESTIMATORS
from .._image import NeuralDecisionForestSegmenter as Segmenter
from .._image._paper import VARIANTS
from .._utils._parameters import check_parameters
from ..inspection._text import in_bytes
from ._messages import say
from ._options import CHANGEABLE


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


def _takes(model: Any, name: str, value: Any) -> bool:
    if name not in model.get_params():
        return False
    try:
        check_parameters({name: value}, model._rules)
    except ValueError:
        return False
    return True


def needs_regressor(name: str, settings: Mapping[str, Any]) -> bool:
    """Whether some setting is a parameter, or a value of one, that only the regressor takes."""
    if not regressor_named(name):
        return False
    classifier, regressor = new_model(name), new_model(name, True)
    return any(
        (key in regressor.get_params() and key not in classifier.get_params())
        or (_takes(regressor, key, value) and not _takes(classifier, key, value))
        for key, value in settings.items()
    )


def _is_of_forests(name: str) -> bool:
    return any(
        name in new_model("forest", for_numbers).get_params() for for_numbers in (False, True)
    )


def configure(model: Any, settings: dict[str, Any]) -> Any:
    if unknown := settings.keys() - model.get_params().keys():
        name = min(unknown)
        advice = f"it has {', '.join(model.get_params())}"
        if needs_regressor(model._kind, {name: settings[name]}):
            advice = "that needs --task regression"
        elif model._kind.startswith("boosting") and _is_of_forests(name):
            advice = f"add --estimator forest, or set one of {', '.join(model.get_params())}"
        raise click.UsageError(f"{type(model).__name__} has no parameter {name!r}: {advice}.")
    for name, value in settings.items():
        if not _takes(model, name, value) and needs_regressor(model._kind, {name: value}):
            raise click.UsageError(f"{name}={value} needs --task regression.")
    if "loss" in settings and regressor_named(model._kind):
        # The task may yet change, so a misspelt loss is answered with those of both tasks.
        both = [*model._rules["loss"], *regressor_named(model._kind)._rules["loss"]]
        check_parameters(settings, {"loss": both})
    check_parameters(settings, model._rules)
    # The library ignores a quantile under any other loss, which would predict the mean unnoticed.
    if (settings.get("loss") == "quantile") != (settings.get("quantile") is not None):
        raise click.UsageError(
            "A quantile needs both settings, as in --set loss=quantile --set quantile=0.9."
        )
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
