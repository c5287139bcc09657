"""A cascade as plain data."""

import numpy as np

from .._core._boxes import GROUP_SIZE, MAX_BOX_AREA
from .._format._state import State, get, get_array, get_texts, pack_trees, require, unpack_trees
from ._cascade import MAX_STAGES, MAX_STEP, Cascade, Stage
from ._channels import FilterBank
from ._pictures import PIXEL_TYPES, Intensities
from ._probes import MAX_RADIUS, count_groups


def pack_cascade(cascade: Cascade) -> State:
    filter_bank, intensities = cascade.filter_bank, cascade.filter_bank.intensities
    return {
        "pixel_type": intensities.pixel_type,
        "blacks": intensities.blacks,
        "whites": intensities.whites,
        "display_colours": intensities.has_display_colours,
        "channels": list(filter_bank.names),
        "centres": filter_bank.centres,
        "factors": filter_bank.factors,
        "context_step": cascade.context_step,
        "stages": [
            {
                "probes": stage.probes,
                "group_size": stage.group_size,
                "trees": pack_trees(stage.trees),
            }
            for stage in cascade.stages
        ],
    }


def unpack_cascade(state: State, n_classes: int) -> Cascade:
    blacks = get_array(state, "blacks", np.float64, None)
    whites = get_array(state, "whites", np.float64, len(blacks))
    require(len(blacks) and (blacks < whites).all(), "its intensity scale is invalid")
    require(state["pixel_type"] in PIXEL_TYPES, "its pixel type is unknown")
    has_display_colours = get(state, "display_colours", bool)
    intensities = Intensities(state["pixel_type"], blacks, whites, has_display_colours)

    names = tuple(get_texts(state, "channels"))
    centres = get_array(state, "centres", np.float32, len(names))
    factors = get_array(state, "factors", np.float32, len(names))
    filter_bank = FilterBank(intensities, names, centres, factors)
    require(filter_bank.channels and factors.min() > 0, "its channels are invalid")
    step, stages = get(state, "context_step", int), get(state, "stages", list)
    require(1 <= step <= MAX_STEP and 1 <= len(stages) <= MAX_STAGES, "its stages are invalid")
    n_channels = Cascade(filter_bank, n_classes, step).n_channels
    unpacked = (_unpack_stage(stage, n_channels(s), n_classes) for s, stage in enumerate(stages))
    return Cascade(filter_bank, n_classes, step, tuple(unpacked))


def _unpack_stage(state: State, n_channels: int, n_classes: int) -> Stage:
    probes, size = get_array(state, "probes", np.int32, None, 5), get(state, "group_size", int)
    require(len(probes) and size in (1, GROUP_SIZE), "a stage has no probes")
    boxes, channels = probes[:, :4].astype(np.int64), probes[:, 4].astype(np.int64)
    sides, depth = boxes[:, 2:] - boxes[:, :2], n_channels
    if size > 1:
        depth = count_groups(n_channels) * size
    require(np.abs(boxes).max() <= 2 * MAX_RADIUS and sides.min() > 0, "a box is out of range")
    require(sides.prod(axis=1).max() <= MAX_BOX_AREA, "a box is too large")
    is_within = channels.min() >= 0 and channels.max() + size <= depth
    require(is_within, "a box's channel is out of range")
    return Stage(probes, size, tuple(unpack_trees(state["trees"], len(probes) * size, n_classes)))
