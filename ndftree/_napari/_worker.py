"""Keeps a prediction up to date with the strokes, on threads of its own."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ndftree import NeuralDecisionForestSegmenter

from .._utils._typing import Array
from ._examples import ChannelStack, Frame, LiveExample
from ._messages import Value, count_of, describe, run_reporting_warnings
from ._regions import Region, Regions
from ._training import StrokeSet, find_objects, predict

_POLL_SECONDS = 0.01
# Slow work waits for so long a pause in the painting, to leave the processors to the draft.
_PAUSE_SECONDS = 0.4


class PredictionJob(NamedTuple):
    examples: tuple[LiveExample, ...] = ()
    image: ChannelStack | None = None
    backbone: str | None = None
    # A model from a file, which is used from its first job until the training set changes.
    opened: NeuralDecisionForestSegmenter | None = None
    # The labels of the classes whose probability and whose objects are wanted.
    shaded: int | None = None
    counted: int | None = None
    is_paused: bool = False


class PredictedImage(NamedTuple):
    """An image's results, by their layers' names. The worker writes into them as they are shown."""

    image: ChannelStack
    arrays: Mapping[str, Array]
    # When each was last written, by `Status.n_written`.
    versions: Mapping[str, int]


@dataclass(frozen=True)
class Status:
    text: str = ""
    error: str = ""
    warnings: tuple[str, ...] = ()
    # The final model of the present strokes, or the opened one.
    model: NeuralDecisionForestSegmenter | None = None
    # The labels of those strokes, or of that model.
    classes: Sequence[int] = ()
    result: PredictedImage | None = None
    # The measurements of each frame whose objects that model has found so far.
    tables: Mapping[int, Mapping[str, Array]] = field(default_factory=dict)
    # How many regions have been written, in all and within the view.
    n_written: int = 0
    n_written_in_view: int = 0


def _raise_if_set(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise CancelledError


class PredictionWorker:
    """Predicts the view with a draft, and then the view and the rest with the final model.

    Trees cannot be cancelled while they grow. So the final model works on a second thread, and a
    new draft does not wait for it. Nothing calls back: the window reads `status`.
    """

    def __init__(self) -> None:
        self.status = Status()
        self.is_busy = self._is_closed = False
        self._lock = threading.Lock()
        self._pause_end = 0.0
        self._submitted: PredictionJob | None = None
        self._view: tuple[ChannelStack, Region] | None = None
        self._job = PredictionJob()
        self._training = StrokeSet()
        self._is_stale = True
        # What the final model has yet to predict. It outlasts a pause.
        self._regions: Regions | None = None
        self._cancelled = threading.Event()
        self._latest_model: NeuralDecisionForestSegmenter | None = None
        self._quick = ThreadPoolExecutor(1, "ndftree-draft")
        self._slow = ThreadPoolExecutor(1, "ndftree-final")

    def submit(self, job: PredictionJob) -> None:
        """Replace the job. Work goes on undisturbed if that turns out to change nothing."""
        with self._lock:
            self._submitted = job
            if not self.is_busy and not self._is_closed:
                self.is_busy = True
                self._quick.submit(self._run)

    def set_view(self, image: ChannelStack, view: Region) -> None:
        self._view = image, view

    def postpone(self) -> None:
        self._pause_end = time.monotonic() + _PAUSE_SECONDS

    def close(self) -> None:
        self._is_closed = True
        self._cancelled.set()
        for executor in (self._quick, self._slow):
            executor.shutdown(wait=False)

    def _update(self, **changes: Any) -> None:
        with self._lock:
            self.status = replace(self.status, **changes)

    def warn(self, text: str) -> None:
        if text not in self.status.warnings:
            self._update(warnings=(*self.status.warnings, text))

    def _run(self) -> None:
        while True:
            with self._lock:
                if self._is_closed or not (self._submitted or self._is_stale):
                    self.is_busy = False
                    return
            try:
                run_reporting_warnings(self._work, self.warn)
            except CancelledError:
                continue
            except Exception as error:
                self._cancelled.set()
                self._regions = None
                self._update(text="", error=describe(error), result=None, tables={})
            self._is_stale = False

    def _check(self) -> None:
        """Take up the latest job, and raise if it makes the present work stale."""
        if self._is_closed:
            raise CancelledError
        with self._lock:
            job, self._submitted = self._submitted, None
        if job is None:
            return
        training = StrokeSet.read(job.examples, job.backbone)
        before, self._job = self._job, job
        is_new = True
        if job.opened is not None and job.opened is not before.opened:
            self._update(model=job.opened, classes=job.opened.classes_.tolist(), warnings=())
        elif training != self._training:
            self._update(model=None, classes=training.classes, warnings=())
        elif job._replace(examples=before.examples) == before:
            return
        else:
            is_new = job.image != before.image
        if is_new or job.shaded != before.shaded:
            self._regions = None
        if is_new or job.counted != before.counted:
            self._update(tables={})
        self._training, self._is_stale = training, True
        self._cancelled.set()
        raise CancelledError

    def _work(self) -> None:
        self._check()
        if not self._is_stale:
            return
        self._cancelled = threading.Event()
        self._update(error="")
        image, model, training = self._job.image, self.status.model, self._training
        self._drop_unwanted()
        if image is None:
            self._update(text="")
        elif self._job.is_paused:
            self._update(text="Paused. The results do not follow your strokes.")
        elif model is None and len(training.classes) < 2:
            self._update(text="Paint with at least two labels.", result=None)
        else:
            if model is None:
                model = self._latest_model = self._train(image)
                self._update(model=model)
            self._predict_all(model, image)
            origin = f"{len(training.classes)} labels on {count_of(len(training.painted), 'image')}"
            origin = "the opened model" if model is self._job.opened else origin
            self._update(text=f"Up to date, from {origin}.")

    def _drop_unwanted(self) -> None:
        job, status = self._job, self.status
        if status.result is None or status.result.image != job.image:
            self._update(result=None)
            return
        arrays = dict(status.result.arrays)
        for name, label in [("probability", job.shaded), ("objects", job.counted)]:
            if label not in status.classes:
                arrays.pop(name, None)
        self._update(result=status.result._replace(arrays=arrays))

    def _train(self, image: ChannelStack) -> NeuralDecisionForestSegmenter:
        self._update(text="Drafting…")
        draft = self._training.fit_draft(self._latest_model, self._check)
        regions = Regions(image.labels_shape, image.has_frames)

        def draft_view() -> None:
            while region := regions.next_in_view(self._view_of(image)):
                self._write(image, region, predict(draft, image, region, self._job.shaded), True)
                regions.finish(region)
                self._check()

        draft_view()
        self._update(text="Showing a draft. Training the final model…")
        self.postpone()
        fit = partial(self._training.fit, partial(_raise_if_set, self._cancelled))
        return self._run_slowly(fit, meanwhile=draft_view)

    def _predict_all(self, model: NeuralDecisionForestSegmenter, image: ChannelStack) -> None:
        """Predict the view and count its frame, and then predict and count the rest."""
        regions = self._regions = self._regions or Regions(image.labels_shape, image.has_frames)
        n_frames = image.n_frames if self._job.counted in self.status.classes else 0
        while True:
            view = self._view_of(image)
            in_view = regions.next_in_view(view)
            shown = view[0].start if image.has_frames else 0
            uncounted = set(range(n_frames)) - self.status.tables.keys()
            if shown in uncounted and not in_view:
                self._count(model, image, shown, is_in_view=True)
            elif region := in_view or regions.next_block(view):
                self._update(text=f"Predicting: {regions.share_done:.0%}")
                values = self._run_slowly(partial(predict, model, image, region, self._job.shaded))
                self._write(image, region, values, is_in_view=bool(in_view))
                regions.finish(region)
            elif uncounted:
                self._count(model, image, min(uncounted), is_in_view=False)
            else:
                return

    def _count(
        self,
        model: NeuralDecisionForestSegmenter,
        image: ChannelStack,
        index: int,
        is_in_view: bool,
    ) -> None:
        assert self._job.counted is not None
        share = len(self.status.tables) / image.n_frames
        self._update(text=f"Counting: {share:.0%}" if image.has_frames else "Counting…")
        frame = Frame(image, index, partial(_raise_if_set, self._cancelled))
        objects, columns = self._run_slowly(partial(find_objects, model, frame, self._job.counted))
        self._write(image, frame.key, {"objects": objects}, is_in_view)
        self._update(tables={**self.status.tables, index: columns})

    def _run_slowly(
        self, work: Callable[[], Value], meanwhile: Callable[[], None] = lambda: None
    ) -> Value:
        while time.monotonic() < self._pause_end:
            time.sleep(_POLL_SECONDS)
            self._check()
            meanwhile()
        future = self._slow.submit(run_reporting_warnings, work, self.warn)
        try:
            while not wait([future], _POLL_SECONDS).done:
                self._check()
                meanwhile()
            self._check()
            return future.result()
        finally:
            future.cancel()

    def _view_of(self, image: ChannelStack) -> Region:
        view = self._view
        if view and view[0] == image:
            return view[1]
        return tuple(slice(0, length) for length in image.labels_shape)

    def _write(
        self, image: ChannelStack, place: Any, values: Mapping[str, Array], is_in_view: bool
    ) -> None:
        status = self.status
        result = status.result or PredictedImage(image, {}, {})
        arrays = dict(result.arrays)
        versions = {**result.versions, **dict.fromkeys(values, status.n_written)}
        for name, part in values.items():
            if name not in arrays:
                arrays[name] = np.zeros(image.labels_shape, part.dtype)
            elif not np.can_cast(part.dtype, arrays[name].dtype):
                arrays[name] = arrays[name].astype(np.result_type(part, arrays[name]))
            arrays[name][place] = part
        self._update(
            result=PredictedImage(image, arrays, versions),
            n_written=status.n_written + 1,
            n_written_in_view=status.n_written_in_view + is_in_view,
        )
