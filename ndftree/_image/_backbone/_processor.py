"""Finds the colours that a network expects, by giving flat images to its image processor."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._utils._typing import Array
from ._network import import_library, on_one_thread

PROCESSOR_FILES = ["preprocessor_config.json", "processor_config.json"]

_SIDE = 224
_TRIAL_COLOUR = (51, 102, 230)


class Colours(NamedTuple):
    """Planes from 0 to 1 are put in the network's order, and then standardised."""

    means: tuple[float, ...]
    deviations: tuple[float, ...]
    is_bgr: bool


_IMAGENET = Colours((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), is_bgr=False)


def measure_colours(folder: Path) -> Colours:
    """Return the colours that a network expects. Without a processor they are ImageNet's."""
    # A network from timm describes its processor in config.json.
    is_timm = "pretrained_cfg" in json.loads((folder / "config.json").read_bytes())
    if not (is_timm or any((folder / name).exists() for name in PROCESSOR_FILES)):
        return _IMAGENET
    try:
        processor = _load_processor(folder)
        black, white, trial = (
            _process(processor, colour) for colour in [(0, 0, 0), (255, 255, 255), _TRIAL_COLOUR]
        )
    except Exception as error:  # each processor fails in a way of its own
        raise ValueError(f"The image processor in {folder} cannot be used: {error}") from error
    if np.isfinite([black, white]).all() and (black < white).all():
        deviations = 1 / (white - black)
        levels = 255 * (trial - black) * deviations
        for is_bgr in (False, True):
            if np.allclose(levels[::-1] if is_bgr else levels, _TRIAL_COLOUR, atol=1):
                return Colours(_rounded(-black * deviations), _rounded(deviations), is_bgr)
    raise ValueError(
        f"The image processor in {folder} does more to colours than to scale and reorder them."
    )


def _load_processor(folder: Path) -> Any:
    transformers = import_library("transformers")
    options = {"trust_remote_code": False, "local_files_only": True}
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, **options)
    except (ImportError, ValueError):
        # Some, such as DINOv3's, need torchvision. The plain one can follow what they state.
        stated, _ = transformers.ImageProcessingMixin.get_image_processor_dict(folder, **options)
        if "auto_map" in stated or not {"image_mean", "image_std"} <= stated.keys():
            raise
        names = ["do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std"]
        settings = {name: stated[name] for name in names if stated.get(name) is not None}
        processor = transformers.ViTImageProcessor(**settings)
    # One that does not rescale, and whose means are fractions, takes values from 0 to 1.
    is_unscaled = not getattr(processor, "do_rescale", True)
    if is_unscaled and processor.do_normalize and 0 < np.max(processor.image_mean) <= 1:
        processor.do_rescale, processor.rescale_factor = True, 1 / 255
    return processor


def _process(processor: Any, colour: tuple[int, ...]) -> Array:
    with on_one_thread():
        outputs = processor(np.full((_SIDE, _SIDE, 3), colour, np.uint8), return_tensors="pt")
    (planes,) = outputs["pixel_values"].numpy()
    _, height, width = planes.shape
    return planes[:, height // 2, width // 2].astype(np.float64).reshape(3)


def _rounded(values: Array) -> tuple[float, ...]:
    """Drop the noise of single precision, which gives back a stated 0.485 exactly."""
    return tuple(float(f"{value:.5g}") for value in values)
