"""Keras models and OMLT's networks. Their layers are applied to the ONNX reader's symbolic tensors."""

from typing import Any

from ...predictors.predictor import Predictor
from .keras import read_keras
from .omlt import read_omlt

__all__ = ["read_layered"]


def read_layered(model: Any) -> Predictor:
    return read_omlt(model) if hasattr(model, "scaling_object") else read_keras(model)
