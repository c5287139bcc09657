"""The estimator that labels every pixel of an image."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._core._tree import Tree
from .._format._files import to_bytes
from .._format._state import State, Stored
from .._utils._parameters import check_parameters, one_of
from .._utils._progress import progress_bar
from .._utils._sequences import Computed, as_sequence, check_same_length, is_single
from .._utils._threads import count_threads
from .._utils._typing import Array, Images, PathLike, Seed
from ..metrics import ObjectScores, SegmentationScores, object_scores, segmentation_scores
from ._cascade import Cascade
from ._input._geometry import lay_masks
from ._model import PixelModel
from ._objects._borders import as_border_masks
from ._objects._finding import check_label
from ._paper import VARIANTS
from ._predict._checkpoint import Checkpoint, digest
from ._predict._labelling import Labeller
from ._predict._outputs import check_no_overlap
from ._predict._predictor import Predictor
from ._rules import RULES
from ._train._training import SegmenterTrainer


class NeuralDecisionForestSegmenter(Stored, BaseEstimator):
    """Learns to label every pixel of an image or a volume, from full masks or a few strokes.

    It is a forest whose samples are pixels. `fit` takes images and their *masks*, which hold a
    class for each pixel, and `predict` returns a mask for each new image. You compute no features.
    Filters turn the image into *channels*, such as brightness, colour and edges, and a pixel's
    features are the means of those channels over *boxes* around it.

    Most fits need only `ignore_label` for strokes, and `spatial_ndim` for volumes. Where "auto" is
    "a to b" below, it is a up to 30,000 labelled pixels, and moves to b at 300,000. Masks are
    *dense* if they label 300,000 pixels or more, and at least half of all.

    Parameters
    ----------
    n_estimators : "auto" or int, default="auto"
        The trees in each stage. "auto" is 32 to 12, or for volumes 32 to 18. A stage that is
        cross-validated, as all but the last are, rounds it up to a multiple of 3.
    instances : bool, default=False
        Whether the masks number objects, on a background of 0. It then learns four classes, 0 to
        3: the background, and the objects' cores, borders and middles. Use `predict_objects`.
    spatial_ndim : {2, 3}, default=2
        With 3, each array is a volume of shape (Z, Y, X) or (Z, Y, X, channels).
    spacing : sequence of float, default=None
        The size of a pixel along each axis, in any one unit. None takes it from the first image's
        file, or else takes equal sizes. An image whose file states other sizes is resampled.
        Lengths such as `radius` count pixels of the finest axis.
    normalize : "auto" or bool, default="auto"
        True scales each image by its own values, and False takes them as they are. "auto" scales
        if the training images need it. Otherwise it corrects only an image that is exposed unlike
        all of them, and none whose values have a meaning, as CT's do.
    backbone : str or path, default=None
        A pretrained network that gives the forest further channels: a name on the Hugging Face
        hub, such as ``"facebook/dinov2-small"``, or a folder. It needs the extra ``backbone``.
        After `fit` it may be changed to a folder that holds the same weights.
    channels : {"auto", "raw", "derived"} or list of str, default="auto"
        "auto" is intensity, colour, edges and curvature at several scales. "raw" is the image's
        own channels, which may be features that you computed. "derived" is those of the 2014
        paper. A list names each as ``"filter:scale@plane"``, such as ``"gradient:2@grey"``.
    radius : "auto" or int, default="auto"
        How far a pixel looks: the greatest distance to a box's centre. "auto" tries several
        with small forests, and keeps the best on held-out pixels. With `instances` it is about
        an object's diameter.
    use_position : "auto" or bool, default="auto"
        Whether a pixel's place in its image is a feature. "auto" tries both if there are three
        labelled images or more, and is otherwise False, as it is with `instances`.
    n_boxes : int or None, default=64
        How many random boxes the trees choose from. Each reads 16 channels, and takes 32 bytes
        for each training pixel. With None, each node draws new boxes of one channel each, as in
        the paper, and every training image stays in memory. Volumes need a number.
    n_stages : "auto" or int, default="auto"
        How many forests run in turn. Each also reads the class probabilities of the one before,
        which is called auto-context. "auto" is 2 from 300,000 labelled pixels on, and else 1.
    max_pixels : int, default=400_000
        How many labelled pixels are drawn to train each stage.
    max_samples : float, default=None
        The share of those that each tree draws, without replacement. None is all.
    class_balance : float, default=0.5
        With 0, classes are drawn as often as they occur, and with 1 equally often. In between,
        they follow their frequency to the power ``1 - class_balance``.
    prior_correction : "auto" or float, default="auto"
        How far predictions undo that balance, from 0 to 1. "auto" aims at the mean Jaccard score:
        it undoes the balance between common classes and keeps it for rare ones, which it favours
        by up to twice as much again after under 160 dense masks. For dense volumes it then goes
        as far towards 1 as scores best on held-out voxels.
    mirror : bool, default=False
        Whether to train also on copies of the images with left and right swapped.
    lighting_jitter : "auto" or float, default="auto"
        Above 0, it also trains on copies with random brightness, contrast and tint, whose log
        factors have this standard deviation. With the default channels and under 160 masks,
        "auto" follows how much the images differ in brightness, if the masks are dense or their
        strokes mark one kind of thing that stands out. Otherwise it is 0.
    ignore_label : int, default=None
        The value of a mask's unlabelled pixels. By default every value is a class.
    max_classes : int, default=None
        None refuses masks that look like mistakes: those with over 100 labels or blended edges,
        and strokes without an `ignore_label`. A number accepts any masks with up to so many labels.
    check_scale : bool, default=True
        Whether to refuse an image whose values look like another intensity scale, such as 0..255
        beside 0..1. It may be changed after `fit`.
    grid_step : "auto" or int, default="auto"
        Above 1, prediction is faster, but can miss what is thinner than the step. The forest runs
        at every so many rows and columns, and between them only where the labels differ. The rest
        is interpolated. "auto" is 1, or for dense masks 2 or 4 if that costs no accuracy on the
        training images. It then runs between the lines wherever the label is in doubt, and in
        flat images skips trees where it is clear. It may be changed after `fit`.
    max_features : "auto" or int, default="auto"
        The features that a node reads, rounded up to whole boxes. "auto" is 16 to 80, with a
        backbone 32 to 80, and with ``n_boxes=None`` five for each channel.
    min_samples_split : "auto", int or float, default="auto"
        The fewest pixels that a node needs to be split. "auto" is 8 to 96, or for volumes 8 to 48.
    weight_price : "auto", float, pair of floats or None, default="auto"
        What a node's network must gain for each weight, to replace a threshold. "auto" is 5 to 0.3.
    max_depth, min_samples_leaf, min_weight_fraction_leaf, max_leaf_nodes, min_impurity_decrease
        These limit the size of a tree, as in scikit-learn, with pixels as samples.
    ccp_alpha, leaf_smoothing, inherit_features, n_draws, max_node_samples, topology
        As for `NeuralDecisionTreeClassifier`, but with the defaults of this signature.
    n_hidden_units, whiten, init, n_steps, l1, n_jobs, random_state, verbose
        Likewise.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    background_ : int or None
        The label that `predict_objects` leaves out: that with the largest connected region in the
        training images, where label 0 counts double. It is None in a model of release 0.1.0.
    channels_ : list of str
        The names of the channels in use.
    radius_, lighting_jitter_, grid_step_, spacing_ : int, float, int, tuple of float
        The values in use for those four parameters.
    n_channels_in_ : int
        The number of channels in each image, such as 3 for RGB.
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

    _rules = RULES
    _kind = "segmenter"
    _fitted_attributes = ("_model",)

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        instances: bool = False,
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
        self.instances = instances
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
        check_parameters(parameters, RULES)
        images, masks = _as_pairs(images, masks)
        self._model = SegmenterTrainer(images, masks, parameters, count_threads(self.n_jobs)).fit()
        self.__dict__.pop("_notes", None)
        return self

    def _export(self) -> State:
        return self._model.pack()

    def _restore(self, state: State) -> None:
        self._model = PixelModel.unpack(state)

    @property
    def classes_(self) -> Array:
        return pixel_model_of(self).classes

    @property
    def background_(self) -> int | None:
        model = pixel_model_of(self)
        return None if model.background is None else model.classes[model.background].item()

    @property
    def channels_(self) -> list[str]:
        return list(pixel_model_of(self).cascade.filter_bank.names)

    @property
    def radius_(self) -> int:
        return pixel_model_of(self).radius

    @property
    def lighting_jitter_(self) -> float:
        return pixel_model_of(self).lighting_jitter

    @property
    def spacing_(self) -> tuple[float, ...]:
        return pixel_model_of(self).cascade.spacing.sizes

    @property
    def grid_step_(self) -> int:
        automatic = pixel_model_of(self).grid_step
        check_parameters({"grid_step": self.grid_step}, RULES)
        return automatic if self.grid_step == "auto" else int(self.grid_step)

    @property
    def n_channels_in_(self) -> int:
        return pixel_model_of(self).cascade.filter_bank.intensities.n_channels

    @property
    def trees_(self) -> list[Tree]:
        return [tree for stage in pixel_model_of(self).cascade.stages for tree in stage.trees]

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

    def predict_objects(
        self,
        images: Images,
        label: int | None = None,
        *,
        region: Sequence[slice] | None = None,
        out: Images = None,
        tile_size: int | None = None,
    ) -> Images:
        """Find and number the objects. Touching ones are parted, and specks are dropped.

        Long, thin things such as vessels stay whole. What is a speck, and what is thin, is judged
        by the other objects in the image.

        Parameters
        ----------
        images, out, tile_size
            As for `predict`.
        label : int, default=None
            The class whose objects are wanted. None takes every class but `background_`.
        region : tuple of slices, default=None
            Find only the objects in this part of each image. Its sides cut them.

        Returns
        -------
        objects : int32 array of a mask's shape, or a list of them
            0, or an object's number. The numbers run from 1 to the count.
        """
        model, sequence = pixel_model_of(self), as_sequence(images, "images")
        check_label(model, label)
        outs = [None] * len(sequence) if out is None else as_sequence(out, "out")
        check_same_length(sequence, outs, "images and outputs")
        with progress_bar("Finding objects", len(sequence), self.verbose) as report:
            results = list(
                predictor_of(self).find_each(sequence, outs, label, report, region, tile_size)
            )
        return results[0] if is_single(images) else results

    def score(self, images: Images, masks: Images) -> float:
        """Return the mean Jaccard score over the classes, or with `instances` F1 over objects."""
        if pixel_model_of(self).has_instances:
            return self._object_scores(images, masks).f1
        return self._scores(images, masks).jaccard

    def _scores(
        self, images: Images, masks: Images, report: Callable[[float], None] = lambda done: None
    ) -> SegmentationScores:
        images, masks = _as_pairs(images, masks)
        masks = class_masks(self, masks)
        results = predictor_of(self).label_each(images, [None] * len(images), False, report)
        predictions = Computed(lambda index: next(results), len(images))  # which are read in order
        return segmentation_scores(
            masks, predictions, ignore_label=self.ignore_label, spatial_ndim=len(self.spacing_)
        )

    def _object_scores(
        self, images: Images, masks: Images, report: Callable[[float], None] = lambda done: None
    ) -> ObjectScores:
        images, masks = _as_pairs(images, masks)
        results = predictor_of(self).find_each(images, [None] * len(images), None, report)
        predictions = Computed(lambda index: next(results), len(images))
        return object_scores(
            masks, predictions, ignore_label=self.ignore_label, spatial_ndim=len(self.spacing_)
        )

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
        finished = None if checkpoint is None else Checkpoint(checkpoint, digest_of(self))
        with progress_bar("Labelling", len(sequence), self.verbose) as report:
            options = finished, region, tile_size
            results = list(
                predictor_of(self).label_each(sequence, outs, with_probabilities, report, *options)
            )
        if finished:
            finished.remove()
        return results[0] if is_single(images) else results

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")


def _as_pairs(images: Images, masks: Images) -> tuple[Sequence[Any], Sequence[Any]]:
    images, masks = as_sequence(images, "images"), as_sequence(masks, "masks")
    check_same_length(images, masks, "images and masks")
    return images, lay_masks(images, masks)


def pixel_model_of(segmenter: NeuralDecisionForestSegmenter) -> PixelModel:
    """Return a fitted segmenter's model, as the fit left it."""
    if not segmenter.__sklearn_is_fitted__():
        check_is_fitted(segmenter)
    return segmenter._model


def class_masks(segmenter: NeuralDecisionForestSegmenter, masks: Sequence[Any]) -> Sequence[Any]:
    """Return masks that hold a fitted segmenter's classes, given those that `fit` would take."""
    model = pixel_model_of(segmenter)
    if not model.has_instances:
        return masks
    return as_border_masks(masks, segmenter.ignore_label, model.cascade.spacing)


def with_pixel_model(
    segmenter: NeuralDecisionForestSegmenter, model: PixelModel
) -> NeuralDecisionForestSegmenter:
    """Return a new segmenter like this one, which holds another model."""
    other = segmenter._blank()
    if len(model.cascade.stages) != len(segmenter._model.cascade.stages):
        other.n_stages = len(model.cascade.stages)
    other._model = replace(model, classes=model.classes.copy())
    return other


def cascade_of(segmenter: NeuralDecisionForestSegmenter) -> Cascade:
    """Return a fitted segmenter's stages and all that feeds them, wherever its backbone is now."""
    cascade, backbone = pixel_model_of(segmenter).cascade, segmenter.backbone
    check_parameters({"backbone": backbone}, RULES)
    return cascade.with_weights_in(backbone) if backbone and os.path.isdir(backbone) else cascade


def labeller_of(segmenter: NeuralDecisionForestSegmenter) -> Labeller:
    """Return what predicts for a fitted segmenter, under its present parameters."""
    model, cascade = pixel_model_of(segmenter), cascade_of(segmenter)
    check_parameters({"n_jobs": segmenter.n_jobs}, RULES)
    step, n_threads = segmenter.grid_step_, count_threads(segmenter.n_jobs)
    least_lead = model.least_lead if segmenter.grid_step == "auto" else 0
    return Labeller(cascade, model.class_factors, step, least_lead, n_threads)


def digest_of(segmenter: NeuralDecisionForestSegmenter) -> bytes:
    """Return a checksum of the model, and of the parameters that can change its results."""
    plain = with_pixel_model(segmenter, segmenter._model).set_params(n_jobs=None, verbose=0)
    return digest(np.frombuffer(to_bytes(plain), np.uint8))


def predictor_of(segmenter: NeuralDecisionForestSegmenter) -> Predictor:
    return Predictor(pixel_model_of(segmenter), labeller_of(segmenter), segmenter.check_scale)
