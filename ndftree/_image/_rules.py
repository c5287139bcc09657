"""The values that each of the segmenter's parameters may take."""

import os

from .._fit._grown._growth import GROWTH_RULES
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
    integer,
    number,
    one_of,
)
from ._cascade import MAX_STAGES, MAX_STEP
from ._features._probes import MAX_RADIUS
from ._input._spacing import SPACING
from ._model import GREATEST_JITTER

_MOST_BOXES = 100_000
_NAME_OR_FOLDER = Allowed(
    "a name on the Hugging Face hub or a folder",
    lambda v: isinstance(v, str | os.PathLike) and bool(v),
)

RULES: Rules = {
    **RUN_RULES,
    **GROWTH_RULES,
    "n_estimators": [one_of("auto"), N_TREES],
    "instances": [BOOLEAN],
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
    "lighting_jitter": [one_of("auto"), number(0, GREATEST_JITTER)],
    "ignore_label": [NONE, LABEL],
    "max_classes": [NONE, integer(1)],
    "check_scale": [BOOLEAN],
    "grid_step": [one_of("auto"), integer(1, MAX_STEP)],
    "max_features": [one_of("auto"), integer(1)],
    "min_samples_split": [one_of("auto"), integer(2), FRACTION],
    "tile_size": [NONE, integer(1)],
}
