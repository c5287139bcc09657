"""The estimator that labels every pixel of an image."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._core._tree import Tree
from .._fit._grown._growth import GROWTH_RULES
from .._format._files import to_bytes
from .._format._state import State, Stored, get, get_array, pack_labels, require, unpack_labels
from .._utils._parameters import (
    BOOLEAN,
    FRACTION,
    LABEL,
    N_TREES,
    NAMES,
    NONE,
    RUN_RULES,
    Allowed,
    Rules,
    check_parameters,
    integer,
    number,
    one_of,
)
from .._utils._progress import progress_bar
from .._utils._sequences import Computed, as_sequence, check_same_length, is_single
from .._utils._threads import count_threads
from .._utils._typing import Array, Images, PathLike, Seed
from ..metrics import SegmentationScores, segmentation_scores
from ._cascade import MAX_STAGES, MAX_STEP, Cascade, Stage
from ._features._probes import MAX_RADIUS
from ._input._geometry import lay_masks
from ._input._spacing import SPACING
from ._paper import VARIANTS
from ._predict._checkpoint import Checkpoint, digest
from ._predict._labelling import Labeller, Request
from ._predict._outputs import check_no_overlap, check_output, read_region
from ._model import pack_cascade, unpack_cascade
from ._train._training import SegmenterTrainer

_GREATEST_JITTER = 0.5
_MOST_BOXES = 100_000
_NAME_OR_FOLDER = Allowed(
    "a name on the Hugging Face hub or a folder",
    lambda v: isinstance(v, str | os.PathLike) and bool(v),
)

_RULES: Rules = {
    **RUN_RULES,
    **GROWTH_RULES,
    "n_estimators": [one_of("auto"), N_TREES],
    "spatial_ndim": [integer(2, 3)],
    "spacing": [NONE, SPACING],
    "normalize": [one_of("auto"), BOOLEAN],
    "backbone": [NONE, _NAME_OR_FOLDER],
    "channels": [one_of("auto", "raw", "derived"), NAMES],
    "radius": [one_of("auto"), integer(0, MAX_RADIUS)],
    "use_position": [one_of("auto"), BOOLEAN],
    "n_boxes": [NONE, integer(1, _MOST_BOXES)],
    "n_stages": [one_of("auto"), integer(1, MAX_STAGES)],
    "max_pixels": [integer(1)],
    "max_samples": [NONE, FRACTION],
    "class_balance": [number(0, 1)],
    "prior_correction": [one_of("auto"), number(0, 1)],
    "mirror": [BOOLEAN],
    "lighting_jitter": [one_of("auto"), number(0, _GREATEST_JITTER)],
    "ignore_label": [NONE, LABEL],
    "max_classes": [NONE, integer(1)],
    "check_scale": [BOOLEAN],
    "grid_step": [one_of("auto"), integer(1, MAX_STEP)],
    "max_features": [one_of("auto"), integer(1)],
    "min_samples_split": [one_of("auto"), integer(2), FRACTION],
    "tile_size": [NONE, integer(1)],
}


class NeuralDecisionForestSegmenter(Stored, BaseEstimator):
    """Labels every pixel of an image or a volume, learning from dense masks or from a few strokes.

    A pixel's features are the means of its image's channels over boxes around it. Parameters that
    are not listed here are those of `NeuralDecisionTreeClassifier`, with pixels as rows and
    the defaults of this signature. Where "auto" has two values below, it moves from the first at
    30,000 labelled pixels to the second at 300,000. Masks are dense if they label that many, and
    half of their pixels or more.

    Parameters
    ----------
    n_estimators : "auto" or int, default="auto"
        The trees in a stage: 32 or 12, and for volumes 32 or 18. A stage that is grown on three
        folds rounds it up to a multiple of 3.
    spatial_ndim : {2, 3}, default=2
        With 3, each array is a volume of shape (Z, Y, X) or (Z, Y, X, channels).
    spacing : sequence of float, default=None
        The distance between pixels along each axis, in any one unit. Boxes and filters follow it,
        and lengths such as `radius` count pixels of the finest axis. None takes that of the first
        image if its file states one, and otherwise equal distances. An image whose file states
        another is resampled.
    normalize : "auto" or bool, default="auto"
        Whether each image is scaled by its own values. "auto" does so if the training images need
        it. Otherwise it corrects an image that is exposed unlike all of them, unless their values
        have a meaning, as CT's do. False takes every image's values as they are.
    backbone : str or path, default=None
        A pretrained network whose features the forest also learns from: a name on the Hugging Face
        hub, such as ``"facebook/dinov2-small"``, or a folder. It needs the extra ``backbone``.
        After `fit` it may be changed to a folder that holds the same weights.
    channels : {"auto", "raw", "derived"} or list of str, default="auto"
        "auto" is intensity, colour, edges and curvature at several scales. "raw" is the image's
        own channels, which may be features that you computed. "derived" is the paper's stack. A
        list names each channel as ``"filter:scale@plane"``, such as ``"gradient:2@grey"``.
    radius : "auto" or int, default="auto"
        How far from the pixel a box's centre may lie. "auto" tries several with pilot trees, on
        held-out images or blocks.
    use_position : "auto" or bool, default="auto"
        Whether the coordinates, as shares of the image, are channels. "auto" tries both
        if there are three labelled images or more, and is otherwise False.
    n_boxes : int or None, default=64
        The size of the pool of boxes that nodes draw from. A box reads 16 channels, and takes 32
        bytes for each training pixel. With None, each node draws new boxes of one channel each, as
        in the paper, and every training image stays in memory. Volumes need a number.
    n_stages : "auto" or int, default="auto"
        Each stage after the first also reads the class probabilities of the one before, which is
        called auto-context. "auto" is 1 or 2.
    max_pixels : int, default=400_000
        The labelled pixels that are drawn for each stage.
    max_samples : float, default=None
        The share of those that each tree draws, without replacement. None is all.
    class_balance : float, default=0.5
        Classes are drawn in proportion to their frequency to the power ``1 - class_balance``.
    prior_correction : "auto" or float, default="auto"
        How far predictions undo that balance, from 0 to 1. "auto" undoes it between common
        classes and keeps it for rare ones, which suits the mean Jaccard score. After under 160
        densely labelled images, it favours rare classes by up to twice as much again. For dense
        volumes it then goes as far towards 1 as gives held-out voxels the best score.
    mirror : bool, default=False
        Whether pixels are also drawn from copies of the images with left and right swapped.
    lighting_jitter : "auto" or float, default="auto"
        Pixels are also drawn from copies with random brightness, contrast and tint. This is the
        standard deviation of the logarithm of their factors. "auto" follows how much the training
        images differ in brightness, if they are under 160, densely labelled, and get the default
        channels. Otherwise it is 0.
    ignore_label : int, default=None
        The value of a mask's unlabelled pixels. By default every value is a class.
    max_classes : int, default=None
        None refuses masks with over 100 labels or with blended edges, which are usually mistakes.
        It also refuses strokes without an `ignore_label`. A number is the only limit.
    check_scale : bool, default=True
        Whether to refuse an image whose values look like another intensity scale, such as 0..255
        beside 0..1. It may be changed after `fit`.
    grid_step : "auto" or int, default="auto"
        Predict at every so many rows and columns, and between them only where the labels differ.
        Elsewhere probabilities are interpolated. It is faster, but can miss what is thinner than
        the step. "auto" is 1, or for dense masks 2 or 4 if that costs no accuracy on tiles of the
        training images. It then predicts between the lines wherever the label is in doubt, and
        in flat images uses fewer trees where it is clear. It may be changed after `fit`.
    max_features : "auto" or int, default="auto"
        The inputs that a node reads, rounded up to whole boxes. "auto" is 16 (with a backbone 32)
        or 80, and with ``n_boxes=None`` five for each channel.
    min_samples_split : "auto", int or float, default="auto"
        "auto" is 8 or 96, and for volumes 8 or 48.
    weight_price : "auto", float, pair of floats or None, default="auto"
        "auto" is 5 or 0.3.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    channels_ : list of str
        The names of the channels in use.
    radius_ : int
    lighting_jitter_ : float
    grid_step_ : int
    spacing_ : tuple of float
        The four values in use.
    n_channels_in_ : int
        The number of channels in each image.
    trees_ : list of Tree
        The trees, stage after stage.

    Examples
    --------
    >>> import numpy as np
    >>> from ndftree import NeuralDecisionForestSegmenter
    >>> mask = np.indices((40, 40))[0] // 20
    >>> image = np.random.default_rng(0).normal(mask, 0.5)
    >>> NeuralDecisionForestSegmenter(random_state=0).fit(image, mask).score(image, mask) > 0.9
    True
    """

    _rules = _RULES
    _kind = "segmenter"
    _fitted_attributes = (
        *("_cascade", "classes_", "_class_factors"),
        *("radius_", "lighting_jitter_", "_automatic_step", "_least_lead"),
    )

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        spatial_ndim: int = 2,
        spacing: Sequence[float] | None = None,
        normalize: bool | str = "auto",
        backbone: PathLike | None = None,
        channels: str | Sequence[str] = "auto",
        radius: int | str = "auto",
        use_position: bool | str = "auto",
        n_boxes: int | None = 64,
        n_stages: int | str = "auto",
        max_pixels: int = 400_000,
        max_samples: float | None = None,
        class_balance: float = 0.5,
        prior_correction: float | str = "auto",
        mirror: bool = False,
        lighting_jitter: float | str = "auto",
        ignore_label: int | None = None,
        max_classes: int | None = None,
        check_scale: bool = True,
        grid_step: int | str = "auto",
        max_depth: int | None = None,
        min_samples_split: int | float | str = "auto",
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        leaf_smoothing: float = 10.0,
        max_features: int | str = "auto",
        inherit_features: bool = True,
        n_draws: int = 1,
        max_node_samples: int | None = 4096,
        topology: str = "auto",
        n_hidden_units: int = 8,
        weight_price: float | tuple[float, float] | str | None = "auto",
        whiten: str = "diagonal",
        init: str = "means",
        n_steps: int = 20,
        l1: float = 0.5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.spatial_ndim = spatial_ndim
        self.spacing = spacing
        self.normalize = normalize
        self.backbone = backbone
        self.channels = channels
        self.radius = radius
        self.use_position = use_position
        self.n_boxes = n_boxes
        self.n_stages = n_stages
        self.max_pixels = max_pixels
        self.max_samples = max_samples
        self.class_balance = class_balance
        self.prior_correction = prior_correction
        self.mirror = mirror
        self.lighting_jitter = lighting_jitter
        self.ignore_label = ignore_label
        self.max_classes = max_classes
        self.check_scale = check_scale
        self.grid_step = grid_step
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.leaf_smoothing = leaf_smoothing
        self.max_features = max_features
        self.inherit_features = inherit_features
        self.n_draws = n_draws
        self.max_node_samples = max_node_samples
        self.topology = topology
        self.n_hidden_units = n_hidden_units
        self.weight_price = weight_price
        self.whiten = whiten
        self.init = init
        self.n_steps = n_steps
        self.l1 = l1
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_paper(cls, variant: str, *, channels: str = "raw", **parameters: Any) -> Self:
        """Return an unfitted segmenter with the settings of the 2014 paper's section 5.

        Its nodes draw their boxes afresh, so it holds every training image's integral in memory.

        Parameters
        ----------
        variant : {"rf", "p", "mlp", "mlpc", "mlpc-l1"}
            The baseline of 300 one-box tests a node, or one of the four kinds of network.
        channels : {"raw", "derived"}, default="raw"
        **parameters
            Any other parameters, such as `ignore_label`. They override the paper's.
        """
        rules = {"variant": [one_of(*VARIANTS)], "channels": [one_of("raw", "derived")]}
        check_parameters({"variant": variant, "channels": channels}, rules)
        settings: dict[str, Any] = {**VARIANTS[variant], "channels": channels, **parameters}
        return cls(**settings)

    def fit(self, images: Images, masks: Images) -> Self:
        """Fit the model. If this fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        images : array, or a sequence of arrays
            Each has `spatial_ndim` axes, and perhaps a last one of channels. Sizes may differ, but
            not the type or the channels. A sequence may load an image each time that it is indexed.
        masks : array, or a sequence of arrays
            Each has a whole number for each pixel of its image.

        Returns
        -------
        self
        """
        parameters = self.get_params()
        check_parameters(parameters, _RULES)
        images, masks = as_sequence(images, "images"), as_sequence(masks, "masks")
        check_same_length(images, masks, "images and masks")
        masks = lay_masks(images, masks)
        fitted = SegmenterTrainer(images, masks, parameters, count_threads(self.n_jobs)).fit()
        self._cascade, self.classes_, self._class_factors = fitted[:3]
        self.radius_, self.lighting_jitter_, self._automatic_step, self._least_lead = fitted[3:]
        self.__dict__.pop("_notes", None)
        return self

    def _with_stages(self, stages: Sequence[Stage]) -> Self:
        """Return a new model like this one, but with other stages."""
        other = self._blank()
        if len(stages) != len(self._cascade.stages):
            other.n_stages = len(stages)
        other._cascade, other.radius_ = replace(self._cascade, stages=tuple(stages)), self.radius_
        other.classes_, other._class_factors = self.classes_.copy(), self._class_factors
        other.lighting_jitter_, other._automatic_step = self.lighting_jitter_, self._automatic_step
        other._least_lead = self._least_lead
        return other

    def _export(self) -> State:
        return {
            "classes": pack_labels(self.classes_),
            "class_factors": self._class_factors,
            "radius": self.radius_,
            "lighting_jitter": self.lighting_jitter_,
            "automatic_step": self._automatic_step,
            "least_lead": self._least_lead,
            **pack_cascade(self._cascade),
        }

    def _restore(self, state: State) -> None:
        self.classes_, self.radius_ = unpack_labels(state["classes"]), get(state, "radius", int)
        self._class_factors = get_array(state, "class_factors", np.float32, len(self.classes_))
        require(self._class_factors.min() > 0, "a class's factor is not positive")
        self.lighting_jitter_ = get(state, "lighting_jitter", float)
        require(0 <= self.lighting_jitter_ <= _GREATEST_JITTER, "its jitter is out of range")
        self._automatic_step = get(state, "automatic_step", int)
        require(1 <= self._automatic_step <= MAX_STEP, "the grid's step is out of range")
        self._least_lead = get(state, "least_lead", float)
        is_halved = self._least_lead > 0 and self._automatic_step.bit_count() == 1
        require(self._least_lead == 0 or is_halved, "the grid cannot be refined by halves")
        self._cascade = unpack_cascade(state, len(self.classes_))

    @property
    def channels_(self) -> list[str]:
        check_is_fitted(self)
        return list(self._cascade.filter_bank.names)

    @property
    def spacing_(self) -> tuple[float, ...]:
        check_is_fitted(self)
        return self._cascade.spacing.sizes

    @property
    def grid_step_(self) -> int:
        check_is_fitted(self)
        check_parameters({"grid_step": self.grid_step}, _RULES)
        return self._automatic_step if self.grid_step == "auto" else int(self.grid_step)

    @property
    def n_channels_in_(self) -> int:
        check_is_fitted(self)
        return self._cascade.filter_bank.intensities.n_channels

    @property
    def trees_(self) -> list[Tree]:
        check_is_fitted(self)
        return [tree for stage in self._cascade.stages for tree in stage.trees]

    def predict(
        self,
        images: Images,
        *,
        region: Sequence[slice] | None = None,
        out: Images = None,
        tile_size: int | None = None,
        checkpoint: PathLike | None = None,
    ) -> Images:
        """Label every pixel.

        Parameters
        ----------
        images : array, or a sequence of arrays
            An array is always one image. A memory map, Zarr or HDF5 array is read tile by tile.
        region : tuple of slices, default=None
            Label only this part of each image, such as ``np.s_[:100, 50:]``. The result is that
            part of the whole result, which a cropped image would not give.
        out : array, or a sequence of arrays, default=None
            Where to write each result, such as a memory map.
        tile_size : int, default=None
            The longest side of a tile. It changes memory and time, but never the result.
        checkpoint : str or path, default=None
            A file that lists the finished tiles, and is removed at the end. After an interruption,
            the same call skips those that `out` still holds.

        Returns
        -------
        labels : array of a mask's shape, or a list of them
            The values are those of the training masks.
        """
        return self._predict_all(images, region, out, tile_size, checkpoint, False)

    def predict_proba(
        self,
        images: Images,
        *,
        region: Sequence[slice] | None = None,
        out: Images = None,
        tile_size: int | None = None,
        checkpoint: PathLike | None = None,
    ) -> Images:
        """Like `predict`, but return float32 arrays with a last axis of classes."""
        return self._predict_all(images, region, out, tile_size, checkpoint, True)

    def score(self, images: Images, masks: Images) -> float:
        """Return the mean Jaccard score over the classes, from 0 to 1."""
        return self._scores(images, masks).jaccard

    def _scores(
        self, images: Images, masks: Images, report: Callable[[float], None] = lambda done: None
    ) -> SegmentationScores:
        images, masks = as_sequence(images, "images"), as_sequence(masks, "masks")
        check_same_length(images, masks, "images and masks")
        masks = lay_masks(images, masks)
        each = self._predict_each(images, [None] * len(images), None, False, report)
        predictions = Computed(lambda index: next(each), len(images))  # which are read in order
        return segmentation_scores(
            masks, predictions, ignore_label=self.ignore_label, spatial_ndim=len(self.spacing_)
        )

    def _located_cascade(self) -> Cascade:
        check_parameters({"backbone": self.backbone}, _RULES)
        if self.backbone and os.path.isdir(self.backbone):
            return self._cascade.with_weights_in(self.backbone)
        return self._cascade

    def _labeller(self, tile_size: int | None) -> Labeller:
        check_is_fitted(self)
        check_parameters({"n_jobs": self.n_jobs, "tile_size": tile_size}, _RULES)
        n_threads = count_threads(self.n_jobs)
        least_lead = self._least_lead if self.grid_step == "auto" else 0
        cascade = self._located_cascade()
        return Labeller(cascade, self._class_factors, self.grid_step_, least_lead, n_threads)

    def _predict_all(
        self,
        images: Images,
        region: Sequence[slice] | None,
        out: Images,
        tile_size: int | None,
        checkpoint: PathLike | None,
        with_probabilities: bool,
    ) -> Images:
        check_is_fitted(self)
        sequence = as_sequence(images, "images")
        outs = [None] * len(sequence) if out is None else as_sequence(out, "out")
        check_same_length(sequence, outs, "images and outputs")
        if out is not None and isinstance(sequence, list | tuple):
            check_no_overlap(outs, sequence)
        if checkpoint is not None and out is None:
            raise ValueError("checkpoint needs out, an array that outlasts the interruption.")
        tiles = None if checkpoint is None else Checkpoint(checkpoint, self._digest())
        with progress_bar("Labelling", len(sequence), self.verbose) as report:
            options = tile_size, with_probabilities, report, tiles, region
            results = list(self._predict_each(sequence, outs, *options))
        if tiles:
            tiles.remove()
        return results[0] if is_single(images) else results

    def _digest(self) -> bytes:
        plain = self._with_stages(self._cascade.stages).set_params(n_jobs=None, verbose=0)
        return digest(np.frombuffer(to_bytes(plain), np.uint8))

    def _predict_each(
        self,
        images: Sequence[Any],
        outs: Sequence[Any],
        tile_size: int | None,
        with_probabilities: bool,
        report: Callable[[float], None],
        checkpoint: Checkpoint | None = None,
        region: Sequence[slice] | None = None,
    ) -> Iterator[Array]:
        """Images are loaded on this thread, and only a few ahead."""
        labeller = self._labeller(tile_size)
        classes = None if with_probabilities else self.classes_

        def request(index: int) -> Request:
            picture = self._cascade.filter_bank.accept(images, index, self.check_scale)
            window, out = read_region(region, picture), outs[index]
            if out is not None:
                last_axis = (len(self.classes_),) if with_probabilities else ()
                check_output(out, picture, (*window.shape, *last_axis), classes)
            return Request(picture, window, out)

        requests = map(request, range(len(images)))
        return labeller.fill(requests, classes, tile_size, report, checkpoint)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_cascade")


def cascade_of(segmenter: NeuralDecisionForestSegmenter) -> Cascade:
    """Return a fitted segmenter's stages, and all that feeds them."""
    check_is_fitted(segmenter)
    return segmenter._cascade
