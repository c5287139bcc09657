"""The segmenter on volumes, beside the same one on their slices."""

from itertools import chain
from typing import Any

import numpy as np
from scipy import ndimage

from ndftree import NeuralDecisionForestSegmenter

from .data import FOLDER, sized
from .features import require
from .image_data import IGNORED, Images
from .peers import THREADS

REAL = sorted(path.name for path in FOLDER.glob("volumes/*")) if FOLDER else []
MODELS = ["3-D", "slices"]


def draw_cells(side: int, seed: int) -> tuple[Any, Any]:
    """Draw noisy blobs with a dark rim. Copies of the volume fit together without a seam."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.standard_normal((side,) * 3), 4, mode="wrap")
    mask = np.digitize(field / field.std(), [0.5, 0.9]).astype(np.uint8)
    return rng.normal(np.array([130, 90, 150])[mask], 30).clip(0, 255).astype(np.uint8), mask


def read(name: str, split: str, model: str) -> tuple[Images, Images, Any]:
    if FOLDER and name in REAL:
        files = list(map(np.load, sorted((FOLDER / "volumes" / name / split).glob("*.npz"))))
        volumes, masks = ([file[key] for file in files] for key in ("image", "labels"))
        spacing = files[0]["spacing"]
    else:
        volume, mask = draw_cells(max(sized(80), 16), split == "test")
        volumes, masks, spacing = [volume], [mask], None
    if model == "3-D":
        return volumes, masks, spacing
    return list(chain(*volumes)), list(chain(*masks)), None


def fit(volumes: Images, masks: Images, spacing: Any) -> Any:
    options = {"ignore_label": IGNORED, "n_jobs": THREADS, "random_state": 0}
    model = NeuralDecisionForestSegmenter(spatial_ndim=masks[0].ndim, spacing=spacing, **options)
    return model.fit(volumes, masks)


class Fit:
    params = (["generated", *REAL], MODELS)
    param_names = ("data", "model")
    timeout = 600

    def setup(self, name: str, model: str) -> None:
        require("ndftree.io:read_volume")
        self.training = read(name, "train", model)

    def time_fit(self, name: str, model: str) -> None:
        fit(*self.training)

    def peakmem_fit(self, name: str, model: str) -> None:
        fit(*self.training)


class Fitted:
    params, param_names, timeout = Fit.params, Fit.param_names, Fit.timeout

    def setup(self, name: str, model: str) -> None:
        require("ndftree.io:read_volume")
        self.model, self.test = fit(*read(name, "train", model)), read(name, "test", model)[:2]

    def time_predict(self, name: str, model: str) -> None:
        self.model.predict(self.test[0])

    def track_jaccard(self, name: str, model: str) -> float:
        return float(self.model.score(*self.test))
