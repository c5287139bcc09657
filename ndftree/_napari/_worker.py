"""Keeps a prediction up to date with the strokes, on threads of its own."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ndftree import NeuralDecisionForestSegmenter

from .._utils._typing import Array
from ._examples import ChannelStack, LiveExample
from ._messages import Value, describe, run_reporting_warnings
from ._regions import Region, Regions
from ._training import StrokeSet, predict

_POLL_SECONDS = 0.01
# Slow work waits for so long a pause in the painting, to leave the processors to the draft.
_PAUSE_SECONDS = 0.4


class PredictionJob(NamedTuple):
    examples: tuple[LiveExample, ...] = ()
    image: ChannelStack | None = None
    backbone: str | None = None
    # A model from a file, which is used from its first job until the training set changes.
    opened: NeuralDecisionForestSegmenter | None = None


class PredictedImage(NamedTuple):
    """An image's labels and uncertainty. The worker writes into them while they are shown."""

    image: ChannelStack
    labels: Array
    uncertainty: Array


@dataclass(frozen=True)
class Status:
    text: str = ""
    error: str = ""
    warnings: tuple[str, ...] = ()
    # The final model of the present strokes, or the opened one.
    model: NeuralDecisionForestSegmenter | None = None
    result: PredictedImage | None = None
    # How many regions have been written, in all and within the view.
    n_written: int = 0
    n_written_in_view: int = 0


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
                self._update(text="", error=describe(error), result=None)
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
        if job.opened is not before.opened:
            self._update(model=job.opened, warnings=())
        elif training != self._training:
            self._update(model=None, warnings=())
        elif job.image == before.image:
            return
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
        if image is None:
            self._update(text="", result=None)
        elif model is None and training.n_classes < 2:
            self._update(text="Paint with at least two labels.", result=None)
        else:
            if model is None:
                model = self._latest_model = self._train(image)
                self._update(model=model)
            self._predict_all(model, image)
            count = len(training.painted)
            images = "images" if count > 1 else "image"
            origin = f"{training.n_classes} labels on {count} {images}"
            origin = "the opened model" if model is self._job.opened else origin
            self._update(text=f"Up to date, from {origin}.")

    def _train(self, image: ChannelStack) -> NeuralDecisionForestSegmenter:
        self._update(text="Drafting…")
        draft = self._training.fit_draft(self._latest_model, self._check)
        regions = Regions(image.labels_shape, image.has_frames)
        cancelled = self._cancelled

        def draft_view() -> None:
            while region := regions.next_in_view(self._view_of(image)):
                self._write(image, region, predict(draft, image, region), is_in_view=True)
                regions.finish(region)
                self._check()

        def check() -> None:
            if cancelled.is_set():
                raise CancelledError

        draft_view()
        self._update(text="Showing a draft. Training the final model…")
        self.postpone()
        return self._run_slowly(partial(self._training.fit, check), meanwhile=draft_view)

    def _predict_all(self, model: NeuralDecisionForestSegmenter, image: ChannelStack) -> None:
        regions = Regions(image.labels_shape, image.has_frames)
        while True:
            view = self._view_of(image)
            in_view = regions.next_in_view(view)
            if not (region := in_view or regions.next_block(view)):
                return
            self._update(text=f"Predicting: {regions.share_done:.0%}")
            values = self._run_slowly(partial(predict, model, image, region))
            self._write(image, region, values, is_in_view=bool(in_view))
            regions.finish(region)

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
        self, image: ChannelStack, region: Region, values: tuple[Array, Array], is_in_view: bool
    ) -> None:
        status = self.status
        labels, uncertainty = values
        # napari draws bytes the fastest.
        dtype = np.uint8 if labels.min() >= 0 and labels.max() <= 255 else np.int64
        result, shape = status.result, image.labels_shape
        if result is None or result.image != image:
            result = PredictedImage(image, np.zeros(shape, dtype), np.zeros(shape, np.float32))
        elif not np.can_cast(dtype, result.labels.dtype):
            result = result._replace(labels=result.labels.astype(dtype))
        result.labels[region], result.uncertainty[region] = labels, uncertainty
        self._update(
            result=result,
            n_written=status.n_written + 1,
            n_written_in_view=status.n_written_in_view + is_in_view,
        )
