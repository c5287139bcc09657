"""Labelling the pixels of images."""

from ._segmenter import NeuralDecisionForestSegmenter

__all__ = ["NeuralDecisionForestSegmenter"]
