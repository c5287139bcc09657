"""The settings of the 2014 paper's section 5."""

from typing import Any

_STATED = {"n_estimators": 8, "radius": 30, "max_node_samples": 30_000, "n_boxes": None}
_WITHOUT_ADDITIONS = {
    "n_stages": 1,
    "grid_step": 1,
    "normalize": False,
    "lighting_jitter": 0.0,
    "use_position": False,
    "weight_price": None,
    "inherit_features": False,
    "init": "random",
    "whiten": "symmetric",
    "leaf_smoothing": 0.0,
    "max_samples": None,
}
# The paper leaves these open. They are the same for every variant.
_CHOSEN = {
    "max_pixels": 300_000,
    "class_balance": 1.0,
    "prior_correction": 0.25,
    # A network parts any few pixels perfectly, so full-grown trees end in leaves of noise.
    "min_samples_split": 80,
    "n_draws": 2,
    "n_steps": 45,
}

_BY_VARIANT: dict[str, dict[str, Any]] = {
    "rf": {"topology": "threshold", "max_features": 300},
    "p": {"topology": "perceptron"},
    "mlp": {"topology": "mlp"},
    "mlpc": {"topology": "mlpc"},
    "mlpc-l1": {"topology": "mlpc", "l1": 3.0},
}
VARIANTS: dict[str, dict[str, Any]] = {
    name: {**_STATED, **_WITHOUT_ADDITIONS, **_CHOSEN, "l1": 0.0, **settings}
    for name, settings in _BY_VARIANT.items()
}
