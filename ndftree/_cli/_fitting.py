"""What `fit` does."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.utils.validation import has_fit_parameter

from .._format._notes import Notes
from .._image import NeuralDecisionForestSegmenter as Segmenter
from ..inspection._scores import are_mostly_zeros
from ..io._images._reading import SUFFIXES
from ..io._tables._containers import STANDARD_INPUT
from ..io._volumes._opening import is_container
from ._images import _labelled as _images
from ._messages import about, say, show_image_scores
from ._models import (
    configure,
    needs_counts,
    needs_regressor,
    new_model,
    save_model,
)
from ._options import Data, refuse_options
from ._overwriting import MODEL, check_output, protect_inputs
from ._tables import _training as _tables
from ._tables._recognition import take_fingerprint
from ._tables._scores import score_held_rows
from ._tables._summary import summarise
from ._tables._targets import CLASSIFICATION, REGRESSION

_MOST_COUNT = 100


def name_model(data_path: Path) -> Path:
    """Return the output of a fit that names none."""
    name = "" if data_path == STANDARD_INPUT else data_path.absolute().name
    for _ in range(2):  # as in .csv.gz
        name = re.sub(r"(?i)\.[a-z][a-z0-9]*$", "", name)
    return Path(f"{name.strip('.') or 'model'}.ndf")


@dataclass(frozen=True)
class Fit:
    """The options of `fit`, and the steps that carry it out."""

    data: Data
    roles: _tables.ColumnRoles
    output: Path
    force: bool
    seed: int
    task: str | None
    holdout: float | None
    estimator: str | None
    settings: dict[str, Any]
    max_classes: int | None
    as_json: bool
    jobs: int | None
    quiet: bool

    @property
    def _has_images(self) -> bool:
        data = self.data
        is_folder = data.path.is_dir() and not data.parts
        is_image = data.path.suffix.lower() in SUFFIXES or is_container(data.path)
        return data.masks is not None or is_folder or is_image

    @property
    def _name(self) -> str:
        return self.estimator or ("segmenter" if self._has_images else "boosting")

    @property
    def _task(self) -> str | None:
        return self.task or (CLASSIFICATION if self.max_classes else None)

    def _new_model(self, for_numbers: bool) -> Any:
        usual = {"random_state": self.seed, "n_jobs": self.jobs, "verbose": int(not self.quiet)}
        return configure(new_model(self._name, for_numbers), usual | self.settings)

    def run(self) -> None:
        self._check_estimator()
        # A mistake in the settings shows before any long reading, though the task may yet change.
        model = self._new_model(
            self._task == REGRESSION if self._task else needs_regressor(self._name, self.settings)
        )
        check_output(self.output, MODEL, self.force, self.data.paths)
        refuse_options("without --holdout", json=self.as_json and not self.holdout)
        if self._has_images:
            self._fit_images(model)
        else:
            self._check_grouping(model)
            self._fit_table(needs_counts(model))

    def _check_estimator(self) -> None:
        name, has_images = self._name, self._has_images
        if isinstance(new_model(name), Segmenter) != has_images:
            given = "images" if has_images else "a table"
            raise click.UsageError(f"The estimator {name} does not take {given}.")
        if self.task == REGRESSION:
            refuse_options("to a regression", max_classes=self.max_classes)
            if has_images:
                raise click.UsageError("--task regression does not apply to images.")

    def _check_grouping(self, model: Any) -> None:
        groups, time = self.roles.groups, self.roles.time
        if groups is not None and time is not None:
            raise click.UsageError("--groups and --time both say which rows to hold out. Give one.")
        if (groups or time) and not has_fit_parameter(model, "groups"):
            reason = f"the {self._name} cannot be told which rows belong together"
            if not self.holdout:
                refuse_options(f"without --holdout, since {reason}", groups=groups, time=time)
            option = "--groups" if groups else "--time"
            warnings.warn(f"{option} only chooses the holdout, since {reason}.", stacklevel=1)

    def _fit_table(self, only_counts: bool) -> None:
        path = self.data.path
        rows, notes = _tables.read_training_rows(
            self.data, self.roles, self._task, self.max_classes, only_counts, self.quiet
        )
        model = self._new_model(rows.has_numbers)
        if not self.quiet:
            summarise(rows, path, notes)
        if rows.has_numbers and are_mostly_zeros(rows.y):
            self._suit_zeros(model, rows)
        is_held = np.zeros(len(rows.y), bool)
        if self.holdout:
            is_held = rows.hold_out(self.holdout, self.seed, path)
            is_random = rows.times is None and rows.groups is None
            if is_random and _tables.find_order_of_time(rows) is not None:
                say(
                    f"{path} is a series in time, where random rows are easier than later ones. To "
                    "score a forecast, name its dates in --time."
                )
        with about(path):
            _tables.fit(model, rows.take(np.flatnonzero(~is_held)) if self.holdout else rows)
            fingerprint = take_fingerprint(rows.X, rows.y, is_held)
        self._save(model, replace(notes, fingerprint=fingerprint))
        if self.holdout:
            with about(path):
                score_held_rows(model, rows.take(np.flatnonzero(is_held)), path).show(self.as_json)

    def _suit_zeros(self, model: Any, rows: _tables.LabelledRows) -> None:
        """Prepare for a target like claims, where squared error would predict some below 0."""
        advice = []
        if "loss" in model.get_params() and "loss" not in self.settings:
            # Under the Poisson loss, a few large amounts are learned by heart.
            are_counts = rows.y.max() <= _MOST_COUNT and (rows.y % 1 == 0).all()
            model.set_params(loss="poisson" if are_counts else "tweedie")
            advice.append(
                f"It is mostly 0 and never less, so the fit uses --set loss={model.loss}."
            )
        # Only the user knows whether the target is an amount, or has been divided already.
        exposures = [name for name in rows.X.columns if re.fullmatch("(?i)expo(sures?)?", name)]
        if exposures and rows.weights is None:
            advice.append(
                f"If it is a rate for each unit of exposure, add --weights {exposures[0]}."
            )
        if not self.quiet:
            for line in advice:
                say(f"  {line}")

    def _fit_images(self, model: Any) -> None:
        data, roles = self.data, self.roles
        refuse_options("to images", drop=roles.left_out, categorical=roles.categorical)
        refuse_options("to images", keep=roles.kept, groups=roles.groups, time=roles.time)
        if "spatial_ndim" not in self.settings and self._name == "segmenter":
            model.spatial_ndim = (
                3 if len(model.spacing or ()) == 3 else _images.count_stated_axes(data)
            )
        samples = _images.read_pairs(data, None, model.spatial_ndim)
        protect_inputs([self.output], samples.paths)
        if data.ignore is None:
            samples = replace(samples, ignore_label=model.ignore_label)
        limit = self.max_classes or model.max_classes
        model.set_params(ignore_label=samples.ignore_label, max_classes=limit)
        with about(data.masks or data.path):
            _images.summarise(samples, data, model, self.quiet)
        notes = Notes(masks=samples.convention.pack(), **_images.remember_axes(data, samples))
        held = None
        if self.holdout:
            samples, held = samples.split(self.holdout, self.seed, data.path)
        with about(data.path):
            model.fit(samples.X, samples.y)
        self._save(model, notes)
        if held:
            with about(data.path):
                show_image_scores(_images.score(model, held, self.quiet), self.as_json)

    def _save(self, model: Any, notes: Notes) -> None:
        """Save a model with its notes, but with no choice of threads or of progress."""
        model._notes = notes
        save_model(model.set_params(n_jobs=None, verbose=0), self.output, self.quiet)
        model.set_params(n_jobs=self.jobs)
