"""Writes a model of tables as an ONNX graph.

`_graph` turns expressions on tensors into nodes. `_writer` then follows a row: from `_inputs`,
through the blocks' emitters in `_encoding`, to those of the members and the link in `_outputs`.
"""

from ._writer import export_onnx

__all__ = ["export_onnx"]
