"""What `fit` does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from .._format._notes import Notes
from .._image import NeuralDecisionForestSegmenter as Segmenter
from ..io._images._reading import SUFFIXES
from ..io._volumes._opening import is_container
from ._images import _labelled as _images
from ._messages import about, show_scores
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
from ._tables._scores import score_rows
from ._tables._targets import CLASSIFICATION, REGRESSION


@dataclass(frozen=True)
class Fit:
    """The options of `fit`, and the steps that carry it out."""

    data: Data
    output: Path
    force: bool
    seed: int
    task: str | None
    left_out: Sequence[str]
    categorical: Sequence[str]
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
        return self.estimator or ("segmenter" if self._has_images else "forest")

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

    def _fit_table(self, only_counts: bool) -> None:
        data = self.data
        rows, notes = _tables.read_training_rows(
            data, self.left_out, self.categorical, self._task, self.max_classes, only_counts
        )
        model = self._new_model(rows.has_numbers)
        if not self.quiet:
            _tables.summarise(rows, data.path, str(notes.target))
        rows, held = self._split(rows)
        with about(data.path):
            _tables.fit(model, rows)
        self._save(model, notes)
        if held:
            with about(data.path):
                show_scores(score_rows(model, [held], data.path), self.as_json)

    def _fit_images(self, model: Any) -> None:
        data = self.data
        refuse_options("to images", drop=self.left_out, categorical=self.categorical)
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
            _images.summarise(samples, data, model.max_classes, self.quiet)
        notes = Notes(masks=samples.convention.pack(), **_images.remember_axes(data, samples))
        samples, held = self._split(samples)
        with about(data.path):
            model.fit(samples.X, samples.y)
        self._save(model, notes)
        if held:
            with about(data.path):
                show_scores(_images.score(model, held, self.quiet), self.as_json)

    def _split(self, samples: Any) -> tuple[Any, Any]:
        if not self.holdout:
            return samples, None
        return samples.split(self.holdout, self.seed, self.data.path)

    def _save(self, model: Any, notes: Notes) -> None:
        """Save a model with its notes, but with no choice of threads or of progress."""
        model._notes = notes
        save_model(model.set_params(n_jobs=None, verbose=0), self.output, self.quiet)
        model.set_params(n_jobs=self.jobs)
