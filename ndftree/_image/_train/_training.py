"""Fits a segmenter: the channels, the radius, and then one stage after another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.grow._likelihood import Likelihood
from ..._core.pixels._boxes import GROUP_SIZE
from ..._fit._grown._growth import GrowthJob, core_settings
from ..._fit._grown._sampling import Sampler
from ..._utils._parameters import draw_seeds
from ..._utils._progress import progress_bar
from ..._utils._sequences import read_mask, spread
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window, added
from .._backbone._pretrained import open_backbone
from .._cascade import N_FOLDS, Cascade, Stage, without_unused_probes
from .._features._channels import fit_filter_bank, name_channels
from .._features._probes import draw_pool, draw_singles
from .._input._pictures import Picture, read_picture
from .._input._spacing import Spacing, choose_spacing
from .._model import PixelModel
from .._objects._borders import (
    BACKGROUND,
    CLASS_NAMES,
    are_layers,
    as_border_masks,
    measure_diameter,
)
from .._predict._labelling import Labeller
from ._background import choose_background
from ._brightness import fit_intensities
from ._class_counts import count_classes
from ._copies import count_copies, measure_jitter, with_copies
from ._defaults import BOXES_PER_NODE, choose_class_factors, choose_defaults, measure_size_factor
from ._drawing import TrainingImages, masks_on_grid, read_pair
from ._flanks import with_flanks
from ._grid import LEAST_LEAD, choose_grid_step
from ._head_training import fit_head
from ._priors import tune_class_factors
from ._samples import Pixels, blank_channels, read_pixels
from ._search import candidate_radii, search
from ._strokes import refuse_strokes

_MOST_IMAGES_FOR_SCALES = 16
_PIXELS_FOR_SCALES = 2**16
_CELLS_PER_PATCH = 2**24
_MOST_CONTEXT_STEP = 4
_LEAST_RADIUS_FOR_OBJECTS = 8
_RADIUS_PER_CONTEXT_STEP = {2: 12, 3: 8}


def patch_sides(n_channels: int, spacing: Spacing) -> Sizes:
    return spacing.sides(_CELLS_PER_PATCH / (n_channels + 2 * GROUP_SIZE))


class SegmenterTrainer:
    def __init__(
        self,
        images: Sequence[Any],
        masks: Sequence[Any],
        parameters: Mapping[str, Any],
        n_threads: int,
    ) -> None:
        self.n_threads = n_threads
        self.rng = np.random.default_rng(draw_seeds(parameters["random_state"], 1))
        ndim = parameters["spatial_ndim"]
        if ndim == 3 and parameters["n_boxes"] is None:
            raise ValueError("n_boxes=None keeps every image in memory, and needs spatial_ndim=2.")
        first = read_picture(images, 0, ndim)
        spacing = choose_spacing(parameters["spacing"], first.pixels, ndim)
        sides = patch_sides(first.n_channels, spacing)
        ignored, max_classes = parameters["ignore_label"], parameters["max_classes"]
        if parameters["instances"]:
            masks, max_classes = as_border_masks(masks, ignored, spacing), len(CLASS_NAMES)
        counted = count_classes(masks_on_grid(images, masks, spacing), ignored, max_classes, sides)
        if parameters["instances"] and not are_layers(counted.classes):
            raise ValueError(
                "With instances=True the masks need a background of 0, and numbered objects that "
                "are at least three pixels wide."
            )
        if ignored is None and max_classes is None:
            refuse_strokes(images, masks, spacing, counted)

        def read(index: int) -> tuple[Picture, Array, list[Window]]:
            picture, mask = read_pair(images, masks, index, spacing)
            if picture.model_shape:
                return picture, read_mask(masks, index, ndim), []
            return picture, mask, counted.windows_to_sample(index)

        some = map(read, spread(counted.images, _MOST_IMAGES_FOR_SCALES))
        intensities = fit_intensities(some, counted.classes, parameters)
        check_scale, balance = parameters["check_scale"], parameters["class_balance"]
        self.training = TrainingImages(
            images, masks, intensities, spacing, counted, check_scale, balance, self.rng, n_threads
        )
        if parameters["n_boxes"] is not None and not parameters["instances"]:
            self.training = with_flanks(self.training, ignored, sides)
        self.size_factor = measure_size_factor(int(self.training.counted.counts.sum()))
        self.parameters = choose_defaults(parameters, self.size_factor)
        for unlabelled in sorted(set(range(len(images))) - set(counted.images)):
            self.training.load(unlabelled)  # nothing else would check it

    def fit(self) -> PixelModel:
        p, counted = self.parameters, self.training.counted
        backbone = None if p["backbone"] is None else open_backbone(p["backbone"])
        cascade, radius, pilot_loss = self._choose_channels_and_radius()
        if backbone:
            with progress_bar("Running the backbone", 1, p["verbose"]) as report:
                head = fit_head(self.training, backbone, pilot_loss, report)
            cascade = replace(cascade, head=head).keeping_logits()
        step = radius // _RADIUS_PER_CONTEXT_STEP[cascade.spacing.ndim]
        cascade = replace(cascade, context_step=min(max(step, 1), _MOST_CONTEXT_STEP))
        # Strokes do not show how thin the things are that they mark.
        is_dense = self.size_factor == 1 and counted.is_dense
        jitter, originals = self._choose_jitter(is_dense), self.training
        self.training = with_copies(originals, jitter, p["mirror"])
        # To favour the layers, which are rare, would make objects too wide.
        factors = choose_class_factors(counted, p, is_dense and not p["instances"])
        # How sure the trees are of a rare class differs widely between kinds of volume.
        is_tuned = is_dense and cascade.spacing.ndim == 3 and p["prior_correction"] == "auto"
        for number in range(1, p["n_stages"] + 1):
            is_last = number == p["n_stages"]
            stage, pixels = self._fit_stage(cascade, radius, by_fold=is_tuned or not is_last)
            cascade = replace(cascade, stages=(*cascade.stages, without_unused_probes(stage)))
            if is_tuned and is_last:
                exact = choose_class_factors(counted, p | {"prior_correction": 1}, is_dense)
                judges = stage.trees, pixels, counted.totals, self.n_threads
                factors = tune_class_factors(factors, exact, *judges)
            del pixels  # the next stage's take as much memory

        factors = factors.astype(np.float32)
        labeller = Labeller(cascade, factors, 1, LEAST_LEAD, self.n_threads)
        grid_step = choose_grid_step(originals, labeller) if is_dense else 1
        background = BACKGROUND if p["instances"] else choose_background(originals, labeller)
        return PixelModel(
            cascade=cascade.keeping_logits(0),
            classes=counted.classes,
            class_factors=factors,
            radius=radius,
            lighting_jitter=jitter,
            grid_step=grid_step,
            least_lead=LEAST_LEAD,
            has_instances=bool(p["instances"]),
            background=background,
        )

    def _choose_jitter(self, is_dense: bool) -> float:
        p, counted = self.parameters, self.training.counted
        if p["lighting_jitter"] != "auto":
            return float(p["lighting_jitter"])
        # Strokes show how an image is lit only where they mark one kind of thing, which stands out.
        shows_light = is_dense or (self.training.added is not None and len(counted.classes) == 2)
        if not shows_light or p["channels"] != "auto" or not count_copies(counted):
            return 0.0
        return measure_jitter(self.training, spread(counted.images, _MOST_IMAGES_FOR_SCALES))

    def _scale_windows(self) -> Iterator[tuple[Picture, Window]]:
        loaded, picture, sides = -1, None, self.training.spacing.sides(_PIXELS_FOR_SCALES)
        for patch in spread(self.training.counted.patches, _MOST_IMAGES_FOR_SCALES):
            if picture is None or patch.image != loaded:
                loaded, (picture, _) = patch.image, self.training.load(patch.image)
            start = tuple((np.subtract(added(*patch.window), sides) // 2).tolist())
            yield picture, Window.whole(sides).moved(start).within(picture.shape)

    def _new_cascade(self, position: bool) -> Cascade:
        intensities, spacing = self.training.intensities, self.training.spacing
        preset = self.parameters["channels"]
        names = name_channels(preset, intensities.n_channels, position, spacing.ndim)
        filter_bank = fit_filter_bank(names, intensities, spacing, self._scale_windows())
        return Cascade(filter_bank, len(self.training.counted.classes), 1)

    def _choose_channels_and_radius(self) -> tuple[Cascade, int, float]:
        """Return a cascade without stages, the radius, and the pilot trees' loss or NaN."""
        p, counted = self.parameters, self.training.counted
        radii, positions = [p["radius"]], [p["use_position"]]
        if p["radius"] == "auto":
            spacing = self.training.spacing
            sides = np.multiply([patch.window.stop for patch in counted.patches], spacing.ratios)
            radii = candidate_radii(sides.max(), self.size_factor, spacing)
        if p["radius"] == "auto" and p["instances"]:
            # A pixel must see the whole of its object. Further out, it would learn these images.
            patches = spread(counted.patches, _MOST_IMAGES_FOR_SCALES)
            masks = (self.training.load(image)[1][window.slices] for image, window, *_ in patches)
            diameter = measure_diameter(map(np.asarray, masks), self.training.spacing)
            radii = [min(max(round(diameter), _LEAST_RADIUS_FOR_OBJECTS), max(radii))]
        if p["use_position"] == "auto":
            # Within one image position always helps, so only whole images can judge it.
            positions = (
                [False, True] if len(counted.images) >= N_FOLDS and not p["instances"] else [False]
            )
        cascade = self._new_cascade(positions[-1])
        if len(radii) == len(positions) == 1 and p["backbone"] is None:
            return cascade, int(radii[0]), np.nan
        with progress_bar("Choosing the radius", 1, p["verbose"]) as report:
            radius, position, loss = search(self.training, cascade, radii, positions, p, report)
        if position != positions[-1]:
            cascade = self._new_cascade(position)
        return cascade, int(radius), loss

    def _fit_stage(self, cascade: Cascade, radius: int, by_fold: bool) -> tuple[Stage, Pixels]:
        p, number = self.parameters, len(cascade.stages)
        n_channels, spacing = cascade.n_channels(number), cascade.spacing
        if p["n_boxes"] is None:
            stage = Stage(draw_singles(radius, n_channels, spacing, self.rng), 1, ())
        else:
            probes = draw_pool(p["n_boxes"], radius, n_channels, spacing, self.rng)
            stage = Stage(probes, GROUP_SIZE, ())
        title = f"Stage {number + 1} of {p['n_stages']}: " if p["n_stages"] > 1 else ""
        with progress_bar(f"{title}Reading images", 1, p["verbose"]) as report:
            pixels = read_pixels(self.training, cascade, stage, p["max_pixels"], report)
        n_inputs = BOXES_PER_NODE * n_channels if p["max_features"] == "auto" else p["max_features"]
        size = stage.group_size
        n_inputs = min(-(-n_inputs // size), len(stage.probes)) * size
        settings = core_settings(p | {"max_features": n_inputs}, len(pixels.samples), size)
        samplers = self._draw_samplers(pixels, by_fold)
        criterion = Likelihood(cascade.n_classes)
        grow = GrowthJob(settings, pixels.source, criterion, lambda seed: samplers[seed](seed)).grow
        seeds, trees = np.array(list(samplers)), np.empty(len(samplers), object)
        blind = self._choose_trees_without_head(cascade, len(seeds))
        with progress_bar(f"{title}Growing trees", len(seeds), p["verbose"]) as report:
            trees[~blind] = grow(seeds[~blind].tolist(), self.n_threads, report)
            if blind.any():
                blank_channels(pixels.source.levels, stage.boxes, cascade.head_channels)
                trees[blind] = grow(
                    seeds[blind].tolist(), self.n_threads, lambda n: report(n + sum(~blind))
                )
        return replace(stage, trees=tuple(trees)), pixels

    def _choose_trees_without_head(self, cascade: Cascade, n_trees: int) -> Array:
        """Mark the trees that may not read the head. A poor one lets them memorise strokes."""
        share = 0.0
        if cascade.head and self.parameters["n_boxes"] is not None:
            share = (1 - self.size_factor - cascade.head.power) / 2
        # They are spread out, since a prediction may stop after the first few trees.
        return np.diff(np.floor(share * np.arange(n_trees + 1))) > 0

    def _draw_samplers(self, pixels: Pixels, by_fold: bool) -> dict[int, Sampler]:
        """Return each tree's seed and sampler. `by_fold` hides fold t % N_FOLDS from tree t."""
        p = self.parameters
        n_trees = N_FOLDS * -(-p["n_estimators"] // N_FOLDS) if by_fold else p["n_estimators"]
        seeds = self.rng.choice(2**31, n_trees, replace=False).tolist()
        folds = range(N_FOLDS) if by_fold else [None]
        samplers = [pixels.sampler(p["max_samples"] or 1, fold) for fold in folds]
        return {seed: samplers[t % len(samplers)] for t, seed in enumerate(seeds)}
