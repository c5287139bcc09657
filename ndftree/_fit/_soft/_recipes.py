"""The kinds of network in a soft forest whose leaves hold scores.

Which one suits a table differs widely, above all in how finely it should cut its numbers. So a few
are fitted, and their held-out rows weigh them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

# A block's rows lie so many floats apart, and a large power of two would crowd them in the cache.
_BATCH_SIZES = 32, 48, 64, 96, 160, 224
_FEWEST_EPOCHS = 12
_IDLE_SHARE, _LEAST_IDLE_EPOCHS = 0.25, 6
# The parameters that users may set for every recipe.
_SHARED = (
    *("n_estimators", "depth", "hidden_layer_sizes", "max_iter", "batch_size", "learning_rate"),
    *("weight_decay", "input_noise", "n_iter_no_change", "tol"),
)


@dataclass(frozen=True)
class Recipe:
    n_estimators: int
    hidden_layer_sizes: tuple[int, ...]
    # The spread of the waves' first frequencies, in turns for each standard deviation.
    frequency: float
    weight_decay: float
    dropout: float
    # The epochs make about so many steps, but are at most `max_iter`.
    n_steps: int
    max_iter: int
    learning_rate: float = 0.01
    # As shares of the weights' decay and of their rate.
    gain_decay: float = 0.0
    wave_rate: float = 1.0
    # As a share of the distance between neighbouring rows, unless `input_noise` is given.
    noise_share: float = 0.0
    input_noise: float = 0.0
    depth: int = 3
    batch_size: int = 128
    n_iter_no_change: int = 10
    tol: float = 1e-4

    def for_fit(self, given: Mapping[str, Any], n_rows: int, n_scores: int) -> "Recipe":
        """Fit it to a table's size, and let the user's parameters overrule it."""
        fixed = {name: given[name] for name in _SHARED if given.get(name, "auto") != "auto"}
        batch_size = min(_BATCH_SIZES, key=lambda size: abs(size - 1.6 * math.sqrt(n_rows)))
        n_batches = math.ceil(n_rows / fixed.get("batch_size", batch_size))
        n_epochs = min(max(round(self.n_steps / n_batches), _FEWEST_EPOCHS), self.max_iter)
        n_idle = math.ceil(_IDLE_SHARE * fixed.get("max_iter", n_epochs))
        automatic = {
            "depth": max(self.depth, (n_scores - 1).bit_length() - 1),
            "batch_size": batch_size,
            "max_iter": n_epochs,
            "n_iter_no_change": max(n_idle, _LEAST_IDLE_EPOCHS),
            "noise_share": 0.0 if "input_noise" in fixed else self.noise_share,
        }
        return replace(self, **automatic | fixed)


RECIPES = {
    "deep soft trees": Recipe(16, (64, 64), 0.5, 0.2, 0.1, 6000, 128),
    "smooth soft trees": Recipe(32, (64,), 0.05, 0.5, 0.2, 5000, 64, gain_decay=0.2),
    "wide soft trees": Recipe(8, (128, 128, 128), 0.8, 0.1, 0.1, 4000, 48, 0.012, wave_rate=0.3),
    "fine soft trees": Recipe(48, (), 3.0, 0.5, 0.0, 4000, 64, gain_decay=0.3),
}
# Many rows repay longer training more than they do variety.
FOR_MANY_ROWS = {
    "deep soft trees": replace(RECIPES["deep soft trees"], n_steps=10_000),
    "long soft trees": Recipe(8, (160, 160, 160), 0.3, 0.1, 0.05, 11_000, 96, 0.005, wave_rate=0.3),
    "smooth soft trees": RECIPES["smooth soft trees"],
}
# For many columns or classes of one kind, such as pixels, where waves would only learn noise.
FOR_MEASUREMENTS = {
    "noisy soft trees": Recipe(8, (256, 256), 0, 0.05, 0.05, 8000, 100, 0.003, noise_share=0.7),
}
