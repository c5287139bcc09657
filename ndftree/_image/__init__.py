"""Labelling the pixels of images.

`_input` reads an image at the model's pixel size and intensity scale. `_features` and `_backbone`
turn it into channels, whose means over boxes the forests of a `Cascade` read. `_train` makes a
`PixelModel`, which is all that a segmenter holds and saves, and `_predict` runs it tile by tile.
`_objects` turns its probabilities into numbered objects.
"""

from ._segmenter import (
    NeuralDecisionForestSegmenter,
    cascade_of,
    class_masks,
    digest_of,
    labeller_of,
    pixel_model_of,
    predictor_of,
    with_pixel_model,
)

__all__ = [
    "NeuralDecisionForestSegmenter",
    "cascade_of",
    "class_masks",
    "digest_of",
    "labeller_of",
    "pixel_model_of",
    "predictor_of",
    "with_pixel_model",
]
