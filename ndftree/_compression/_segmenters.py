"""Refines and compresses segmenters."""

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from .._core._tree import Tree
from .._format._files import to_bytes
from .._image import NeuralDecisionForestSegmenter as Segmenter
from .._image import cascade_of, class_masks, pixel_model_of, with_pixel_model
from .._image._cascade import N_FOLDS, Stage, without_unused_probes
from .._image._input._geometry import lay_masks
from .._image._train._class_counts import count_classes
from .._image._train._copies import with_copies
from .._image._train._drawing import TrainingImages, masks_on_grid
from .._image._train._flanks import with_flanks
from .._image._train._samples import Folds, read_pixels
from .._image._train._training import patch_sides
from .._utils._sequences import Computed, as_sequence, check_same_length, read_mask, spread
from .._utils._typing import Array
from ._context import Context, check_budget
from ._distillation import Dataset
from ._search import Trial, search
from ._trees._joint import Schedule, count_steps, train_jointly
from ._trees._shrinking import bare_root, shrink

Candidate = TypeVar("Candidate", bound=Hashable)

_JOINT = Schedule(rate=0.03, sharpness=(2.5, 6), variance_weight=1.5)
_REFINEMENTS = (_JOINT, replace(_JOINT, rate=0, sharpness=(4, 4)), None)
_MOST_JUDGED_IMAGES = 24
_UNLABELLED = -1


@dataclass(frozen=True)
class ImageSet:
    images: Sequence[Any]
    masks: Sequence[Any]

    def select(self, indices: Sequence[int]) -> "ImageSet":
        def part(items: Sequence[Any]) -> Computed:
            return Computed(lambda at: items[indices[at]], len(indices))

        return ImageSet(part(self.images), part(self.masks))


def read_images(
    model: Any, X: Any, y: Any, X_val: Any, y_val: Any, ctx: Context
) -> tuple[TrainingImages, ImageSet | None]:
    training = _read(model, _pair(model, as_sequence(X, "X"), as_sequence(y, "y")), ctx)
    if X_val is None:
        return training, None
    held = _pair(model, as_sequence(X_val, "X_val"), as_sequence(y_val, "y_val"))
    check_same_length(held.images, held.masks, "validation images and masks")
    return training, held


def _pair(model: Segmenter, images: Any, masks: Any) -> ImageSet:
    return ImageSet(images, class_masks(model, lay_masks(images, masks)))


def _read(model: Segmenter, pairs: ImageSet, ctx: Context) -> TrainingImages:
    check_same_length(pairs.images, pairs.masks, "images and masks")
    bank, classes = cascade_of(model).filter_bank, model.classes_
    sides = patch_sides(model.n_channels_in_, bank.spacing)
    masks = masks_on_grid(pairs.images, pairs.masks, bank.spacing)
    counted = count_classes(masks, model.ignore_label, model.max_classes, sides)
    if new := np.setdiff1d(counted.classes, classes).tolist():
        raise ValueError(f"The masks hold the labels {new}, which the fitted model does not have.")
    counts = np.zeros((len(counted.patches), len(classes)), counted.counts.dtype)
    counts[:, np.searchsorted(classes, counted.classes)] = counted.counts
    counted = replace(counted, classes=classes, counts=counts)
    drawing = model.check_scale, model.class_balance, ctx.rng, ctx.n_threads
    training = TrainingImages(
        pairs.images, pairs.masks, bank.intensities, bank.spacing, counted, *drawing
    )
    if (
        model.n_boxes is not None
        and not pixel_model_of(model).has_instances
        and counts.any(axis=0).all()
    ):
        training = with_flanks(training, model.ignore_label, sides)
    return with_copies(training, model.lighting_jitter_, model.mirror)


def _with_stages(segmenter: Segmenter, stages: Sequence[Stage]) -> Segmenter:
    model = pixel_model_of(segmenter)
    cascade = replace(model.cascade, stages=tuple(stages))
    return with_pixel_model(segmenter, replace(model, cascade=cascade))


def _validation_fold(
    model: Segmenter, training: TrainingImages, ctx: Context
) -> tuple[Segmenter, TrainingImages, ImageSet] | None:
    """Regrow a clone without one fold of the images, or of the blocks if images are few."""
    labelled, folds = training.counted.images, Folds(training.counted.images)

    def part(is_held: bool) -> ImageSet:
        def mask_of(index: int) -> Array:
            mask = np.asarray(read_mask(training.masks, index, training.spacing.ndim))
            rows, columns = np.arange(mask.shape[-2])[:, None], np.arange(mask.shape[-1])
            fold = folds(index, mask.shape, rows, columns)
            is_wanted = ((fold == 0) == is_held) & np.isin(mask, model.classes_)
            return np.where(is_wanted, np.searchsorted(model.classes_, mask), _UNLABELLED)

        chosen = labelled
        if len(labelled) >= N_FOLDS:
            chosen = [at for rank, at in enumerate(labelled) if (rank % N_FOLDS == 0) == is_held]
        return ImageSet(training.images, Computed(mask_of, len(training.masks))).select(chosen)

    seen, held = part(False), part(True)
    for pairs in seen, held:
        if not any((mask != _UNLABELLED).any() for mask in pairs.masks):
            return None
    head = cascade_of(model).head
    other = clone(model).set_params(
        instances=False,
        spatial_ndim=training.spacing.ndim,
        backbone=head and head.embedding.backbone.name,
        radius=model.radius_,
        channels=model.channels_,
        use_position=False,
        lighting_jitter=model.lighting_jitter_,
        n_stages=len(cascade_of(model).stages),
        ignore_label=_UNLABELLED,
        max_classes=len(model.classes_),
        n_jobs=ctx.n_threads,
        random_state=ctx.seeds(1)[0],
        verbose=ctx.verbose,
    )
    other.fit(seen.images, seen.masks)
    return other, _read(other, seen, ctx), held


class SegmenterCompressor:
    """Builds candidates for one model and its images, and reads each set of pixels once."""

    def __init__(self, model: Segmenter, training: TrainingImages, ctx: Context) -> None:
        self.model, self.training, self.ctx = model, training, ctx
        self.cascade = cascade_of(model).keeping_logits()
        self._last_read: tuple[list[Stage], Dataset] | None = None

    def dataset(self, earlier: list[Stage]) -> Dataset:
        """Draw pixels for the model's stage that follows these."""
        if self._last_read and list(map(id, self._last_read[0])) == list(map(id, earlier)):
            return self._last_read[1]
        self._last_read = None  # the next pixels take as much memory
        before, stage = (
            replace(self.cascade, stages=tuple(earlier)),
            self.cascade.stages[len(earlier)],
        )
        with self.ctx.bar("Reading images") as report:
            pixels = read_pixels(self.training, before, stage, self.model.max_pixels, report)
        samples = pixels.samples[np.argsort(pixels.samples["row"])]
        dataset = Dataset(pixels.source, samples["label"], samples["weight"], before.n_classes)
        self._last_read = list(earlier), dataset
        return dataset

    def refine(self, schedule: Schedule | None) -> Segmenter:
        if schedule is None:
            return self.model
        *earlier, last = self.cascade.stages
        dataset = self.dataset(earlier)
        schedule = replace(schedule, n_steps=count_steps(len(dataset.weights)))
        trees = train_jointly(last.trees, dataset, schedule, self.ctx)
        return _with_stages(self.model, [*earlier, replace(last, trees=tuple(trees))])

    def smallest(self) -> Segmenter:
        first, totals = self.cascade.stages[0], self.training.counted.totals
        weights = totals ** (1.0 - self.model.class_balance) * (totals > 0)
        root = bare_root(first.trees[0].n_features, weights)
        return _with_stages(self.model, [without_unused_probes(replace(first, trees=(root,)))])

    def compress(self, n_stages: int, max_bytes: int) -> Segmenter:
        """Keep the first trees of the first stages. The last gets twice the bytes of another."""
        model, smallest = self.model, self.smallest()
        stages: list[Stage] = []
        least = len(to_bytes(smallest))
        kept_share = math.sqrt(min(4 * max_bytes / len(to_bytes(model)), 1))
        for number, stage in enumerate(self.cascade.stages[:n_stages], 1):

            def finished(trees: list[Tree], stage: Stage = stage) -> Stage:
                return without_unused_probes(replace(stage, trees=tuple(trees)))

            def measure(trees: list[Tree]) -> int:
                return len(to_bytes(_with_stages(model, [*stages, finished(trees)])))

            dataset, count = self.dataset(stages), math.ceil(kept_share * len(stage.trees))
            budget = float(max_bytes)
            schedules = [replace(_JOINT, n_steps=count_steps(len(dataset.weights)))]
            if number < n_stages:
                # The next stage learns from trees that have not seen its pixels' fold.
                count = N_FOLDS * max(count // N_FOLDS, 1)
                schedules = []
                budget = least + (max_bytes - least) * number / (n_stages + 1)
            trees = shrink(stage.trees[:count], dataset, measure, budget, schedules, self.ctx)
            stages.append(finished(trees))
        result = _with_stages(model, stages)
        return result if len(to_bytes(result)) <= max_bytes else smallest


def _build_best(
    compressor: SegmenterCompressor,
    held: ImageSet | None,
    candidates: Sequence[Candidate],
    build: Callable[[SegmenterCompressor, Candidate], Segmenter],
) -> Segmenter:
    trial, ctx = compressor, compressor.ctx
    needs_fold = len(candidates) > 1 and held is None
    if needs_fold and (found := _validation_fold(compressor.model, compressor.training, ctx)):
        trial, held = SegmenterCompressor(*found[:2], ctx), found[2]
    if len(candidates) == 1 or held is None:
        return build(compressor, candidates[0])
    judged = held.select(spread(range(len(held.images)), _MOST_JUDGED_IMAGES))

    def judge(candidate: Segmenter) -> Array:
        # The masks hold classes by now.
        other = with_pixel_model(candidate, replace(pixel_model_of(candidate), has_instances=False))
        other.set_params(n_jobs=ctx.n_threads)
        return -np.array([other.score(judged.images, judged.masks)])

    build_trial = cache(partial(build, trial))
    (best,) = search([candidates], [Trial(build_trial, judge)], ctx)
    if trial is compressor:
        return build_trial(best)
    del trial, build_trial  # their pixels take as much memory as a fit's
    return build(compressor, best)


def refine(model: Any, training: TrainingImages, held: ImageSet | None, ctx: Context) -> Any:
    compressor = SegmenterCompressor(model, training, ctx)
    result = _build_best(compressor, held, _REFINEMENTS, SegmenterCompressor.refine)
    return copy.deepcopy(model) if result is model else result


def compress(
    model: Any, training: TrainingImages, held: ImageSet | None, max_bytes: int, ctx: Context
) -> Any:
    compressor = SegmenterCompressor(model, training, ctx)
    check_budget(max_bytes, len(to_bytes(compressor.smallest())))
    depths = sorted({1, len(cascade_of(model).stages)})
    return _build_best(
        compressor, held, depths, partial(SegmenterCompressor.compress, max_bytes=max_bytes)
    )
