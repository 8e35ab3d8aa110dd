"""ONNX graphs, read by running them on symbolic tensors.

`signature` makes the inputs, `interpreter` applies the operators, and `reader` turns the outputs into a
predictor. `runtime` runs the file itself, for verification.
"""

from .reader import load_onnx, read_onnx

__all__ = ["load_onnx", "read_onnx"]
