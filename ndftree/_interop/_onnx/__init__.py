"""Writes a model of tables as an ONNX graph."""

from ._writer import export_onnx

__all__ = ["export_onnx"]
