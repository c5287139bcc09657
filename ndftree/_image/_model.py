"""All that fitting a segmenter makes, and its form as plain data."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from .._core.pixels._boxes import GROUP_SIZE, MAX_BOX_AREA
from .._format._state import (
    State,
    get,
    get_array,
    get_texts,
    pack_labels,
    pack_trees,
    require,
    unpack_labels,
    unpack_trees,
)
from .._utils._typing import Array
from ._backbone._embedding import Embedding
from ._backbone._head import Head
from ._backbone._network import MAX_STRIDE
from ._backbone._pretrained import Backbone
from ._backbone._processor import Colours
from ._cascade import MAX_STAGES, MAX_STEP, N_FOLDS, Cascade, Stage
from ._features._channels import FilterBank
from ._features._probes import MAX_RADIUS, Probes, count_groups
from ._input._exposure import Exposure
from ._input._intensities import Intensities
from ._input._pictures import PIXEL_TYPES
from ._input._spacing import MAX_RATIO, METRES, Spacing
from ._objects._borders import are_layers

GREATEST_JITTER = 0.5


@dataclass(frozen=True, eq=False)
class PixelModel:
    """What a fitted segmenter holds beside its parameters."""

    cascade: Cascade
    classes: Array
    # They multiply the forest's probabilities, to undo some of the sampling's balance.
    class_factors: Array
    radius: int
    lighting_jitter: float
    # The two that `Labeller` takes with grid_step="auto".
    grid_step: int
    least_lead: float
    # Whether its classes are the background, and the layers of objects.
    has_instances: bool
    # The position of the class that is no object, if that is known.
    background: int | None

    def pack(self) -> State:
        return {
            "classes": pack_labels(self.classes),
            "class_factors": self.class_factors,
            "radius": self.radius,
            "lighting_jitter": self.lighting_jitter,
            "automatic_step": self.grid_step,
            "least_lead": self.least_lead,
            "has_instances": self.has_instances,
            "background": self.background,
            **_pack_cascade(self.cascade),
        }

    @classmethod
    def unpack(cls, state: State) -> Self:
        classes, radius = unpack_labels(state["classes"]), get(state, "radius", int)
        factors = get_array(state, "class_factors", np.float32, len(classes))
        require(factors.min() > 0, "a class's factor is not positive")
        jitter = get(state, "lighting_jitter", float)
        require(0 <= jitter <= GREATEST_JITTER, "its jitter is out of range")
        step, least_lead = get(state, "automatic_step", int), get(state, "least_lead", float)
        require(1 <= step <= MAX_STEP, "the grid's step is out of range")
        is_halved = least_lead > 0 and step.bit_count() == 1
        require(least_lead == 0 or is_halved, "the grid cannot be refined by halves")
        cascade = _unpack_cascade(state, len(classes))
        has_instances = get(state, "has_instances", bool)
        require(not has_instances or are_layers(classes), "its classes are invalid")
        background = None if state["background"] is None else get(state, "background", int)
        require(background in (None, *range(len(classes))), "its background is not a class")
        return cls(
            cascade, classes, factors, radius, jitter, step, least_lead, has_instances, background
        )


def _pack_cascade(cascade: Cascade) -> State:
    filter_bank, intensities = cascade.filter_bank, cascade.filter_bank.intensities
    return {
        "pixel_type": intensities.pixel_type,
        "blacks": intensities.blacks,
        "whites": intensities.whites,
        "normalizes": intensities.normalizes,
        "magnitudes": np.array(intensities.magnitudes, np.float64),
        "exposure": intensities.exposure and intensities.exposure.pack(),
        "matches_exposure": intensities.matches_exposure,
        "spacing": np.array(cascade.spacing.sizes),
        "unit": cascade.spacing.unit,
        "knows_spacing": cascade.spacing.is_known,
        "lacks_depth": cascade.spacing.lacks_depth,
        "image_side": cascade.spacing.image_side,
        "channels": list(filter_bank.names),
        "centres": filter_bank.centres,
        "factors": filter_bank.factors,
        "context_step": cascade.context_step,
        "head": cascade.head and _pack_head(cascade.head),
        "stages": [
            {
                "probes": stage.probes,
                "group_size": stage.group_size,
                "trees": pack_trees(stage.trees),
            }
            for stage in cascade.stages
        ],
    }


def _pack_head(head: Head) -> State:
    backbone = asdict(head.embedding.backbone)
    backbone |= backbone.pop("colours")._asdict()
    backbone |= {name: np.array(backbone[name]) for name in ("fingerprint", "means", "deviations")}
    return {"backbone": backbone, "weights": head.weights, "power": head.power}


def _unpack_backbone(state: State) -> Backbone:
    name, revision, checksum = (get(state, key, str) for key in ("name", "revision", "checksum"))
    stride, width, zoom = (get(state, key, int) for key in ("stride", "width", "zoom"))
    fingerprint = tuple(get_array(state, "fingerprint", np.float64, None).tolist())
    means, deviations = (
        tuple(get_array(state, key, np.float64, 3).tolist()) for key in ("means", "deviations")
    )
    is_valid = name and re.fullmatch("([0-9a-f]{40})?", revision) and min(deviations) > 0
    is_valid = is_valid and zoom in (1, 2)
    require(is_valid and 1 <= stride <= MAX_STRIDE and width > 0, "its backbone is invalid")
    colours = Colours(means, deviations, get(state, "is_bgr", bool))
    return Backbone(name, revision, checksum, fingerprint, stride, width, colours, zoom)


def _unpack_head(state: State, bank: FilterBank, n_classes: int) -> Head:
    backbone = _unpack_backbone(get(state, "backbone", dict))
    weights = get_array(state, "weights", np.float32, None, backbone.width + 1, n_classes)
    power = get(state, "power", float)
    require(len(weights) in (1, 1 + N_FOLDS) and 0 <= power <= 1, "its backbone's head is invalid")
    return Head(Embedding(backbone, bank.intensities, bank.spacing.ndim), weights, power)


def _unpack_intensities(state: State) -> Intensities:
    blacks = get_array(state, "blacks", np.float64, None)
    whites = get_array(state, "whites", np.float64, len(blacks))
    require(len(blacks) and (blacks < whites).all(), "its intensity scale is invalid")
    pixel_type = state["pixel_type"]
    require(pixel_type in PIXEL_TYPES, "its pixel type is unknown")
    magnitudes = tuple(get_array(state, "magnitudes", np.float64, None).tolist())
    require(len(magnitudes) in (0, 2), "its magnitudes are invalid")
    exposure = None
    if state["exposure"] is not None:
        exposure = Exposure.unpack(state["exposure"], len(blacks))
    normalizes, matches = get(state, "normalizes", bool), get(state, "matches_exposure", bool)
    return Intensities(pixel_type, blacks, whites, normalizes, magnitudes, exposure, matches)


def _unpack_spacing(state: State) -> Spacing:
    sizes = get_array(state, "spacing", np.float64, None).tolist()
    require(len(sizes) in (2, 3) and state["unit"] in ("", *METRES), "its spacing is invalid")
    require(0 < max(sizes) <= MAX_RATIO * min(sizes), "its spacing is out of range")
    flags = get(state, "knows_spacing", bool), get(state, "lacks_depth", bool)
    side = get(state, "image_side", float)
    require(0 <= side < np.inf, "its images' side is out of range")
    return Spacing(tuple(sizes), state["unit"], *flags, side)


def _unpack_cascade(state: State, n_classes: int) -> Cascade:
    names = tuple(get_texts(state, "channels"))
    centres = get_array(state, "centres", np.float32, len(names))
    factors = get_array(state, "factors", np.float32, len(names))
    filter_bank = FilterBank(
        _unpack_intensities(state), _unpack_spacing(state), names, centres, factors
    )
    require(filter_bank.channels and factors.min() > 0, "its channels are invalid")
    step, stages = get(state, "context_step", int), get(state, "stages", list)
    require(1 <= step <= MAX_STEP and 1 <= len(stages) <= MAX_STAGES, "its stages are invalid")
    head = None if state["head"] is None else _unpack_head(state["head"], filter_bank, n_classes)
    bare = Cascade(filter_bank, n_classes, step, head=head)
    unpacked = (_unpack_stage(stage, bare, number) for number, stage in enumerate(stages))
    return replace(bare, stages=tuple(unpacked))


def _unpack_stage(state: State, cascade: Cascade, number: int) -> Stage:
    is_flat, n_channels = cascade.spacing.ndim == 2, cascade.n_channels(number)
    probes = get_array(state, "probes", np.int32, None, 5 if is_flat else 10)
    size, boxes = get(state, "group_size", int), Probes(probes.astype(np.int64))
    is_usual_size = size == GROUP_SIZE or (size == 1 and is_flat)
    require(len(probes) and is_usual_size, "a stage has no probes")
    require(np.isin(boxes.cells, 2 ** np.arange(10)).all(), "a box's cells are invalid")
    sides, reach = boxes.stops - boxes.starts, np.abs(boxes.corners).max()
    require(reach <= 3 * MAX_RADIUS and sides.min() > 0, "a box is out of range")
    require(sides.prod(axis=1).max() <= MAX_BOX_AREA, "a box is too large")
    depth = count_groups(n_channels) * size if size > 1 else n_channels
    is_within = boxes.channels.min() >= 0 and boxes.channels.max() + size <= depth
    require(is_within, "a box's channel is out of range")
    trees = unpack_trees(state["trees"], len(probes) * size, cascade.n_classes)
    return Stage(probes, size, tuple(trees))
