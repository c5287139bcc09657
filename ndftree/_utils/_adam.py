"""The steps of Adam, for the kernel that takes them."""

import math

_MEAN_PACE, _SQUARE_PACE = 0.1, 0.01
_WARM_UP_SHARE = 0.05


def adam_step(
    number: int, rate: float, decay: float = 0.0, epsilon: float = 1e-8
) -> dict[str, float]:
    """Describe the step of this number, from 1. The decay acts apart from the gradient."""
    unbiased = math.sqrt(1 - (1 - _SQUARE_PACE) ** number) / (1 - (1 - _MEAN_PACE) ** number)
    return {
        "rate": rate * unbiased,
        "kept": math.exp(-rate * decay),
        "epsilon": epsilon,
        "mean_pace": _MEAN_PACE,
        "square_pace": _SQUARE_PACE,
    }


def rate_share(progress: float) -> float:
    """Rise quickly to 1, and then fall to 0 along a cosine, as progress runs from 0 to 1."""
    return min(progress / _WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)
