"""Labelling the pixels of images."""

from ._segmenter import NeuralDecisionForestSegmenter, cascade_of

__all__ = ["NeuralDecisionForestSegmenter", "cascade_of"]
