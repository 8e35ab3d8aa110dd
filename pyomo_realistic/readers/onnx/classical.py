"""The scalers and linear models of the ai.onnx.ml domain."""

import numpy as np

from ...errors import UnsupportedError
from ...numerics import Array
from .arithmetic import matmul
from .operation import Labels, Operation, operator
from .tensors import Tensor, activate, add, cast, concatenate, scale


@operator("ai.onnx.ml.Scaler")
def _scaler(op: Operation) -> Tensor:
    return cast(scale(add(op.tensor(), -op.array("offset", 0.0)), op.array("scale", 1.0)), np.float32)


@operator("ai.onnx.ml.Imputer")
def _imputer(op: Operation) -> Tensor:
    if not np.isnan(replaced := op.setting("replaced_value_float", default=0.0)):
        raise UnsupportedError(f"it replaces the value {replaced}, and only NaN is supported.")
    return op.tensor()


@operator("ai.onnx.ml.FeatureVectorizer")
def _feature_vectorizer(op: Operation) -> Tensor:
    if [value.size for value in op.inputs] != op.setting("inputdimensions"):
        raise UnsupportedError("it pads or cuts its inputs.")
    return concatenate(op.inputs).reshape((1, -1))


@operator("ai.onnx.ml.Normalizer")
def _normalizer(op: Operation) -> Tensor:
    x = op.tensor()
    if op.setting("norm") != "L1" or x.vector.kind != "softmax" or x.size != x.vector.size:
        raise UnsupportedError("it divides by a norm that depends on the graph's input.")
    return x


@operator("ai.onnx.ml.LinearRegressor")
def _linear_regressor(op: Operation) -> Tensor:
    scores = _linear(op, op.array("coefficients").reshape(op.setting("targets", default=1), -1))
    return transformed(scores, op.setting("post_transform", default="NONE"))


@operator("ai.onnx.ml.LinearClassifier")
def _linear_classifier(op: Operation) -> list[Labels | Tensor]:
    classes, transform = class_labels(op), op.setting("post_transform", default="NONE")
    weights, intercepts = op.array("coefficients").reshape(-1, op.tensor().size), op.array("intercepts")
    if len(weights) != len(classes):
        raise UnsupportedError(f"it has {len(weights)} row(s) of coefficients for {len(classes)} classes.")
    scores = _linear(op, weights)
    if transform == "LOGISTIC" and len(classes) == 2 and not weights.sum(axis=0).any() and not intercepts.sum():
        shown = binary_probabilities(scores[:, 1:])
    else:
        shown = transformed(scores, transform)
    return [Labels(classes, shown, op.output_names[1]), shown]


def _linear(op: Operation, weights: Array) -> Tensor:
    return add(matmul(op.tensor().reshape((1, -1)), weights.T), op.array("intercepts", 0.0))


def class_labels(op: Operation) -> Array:
    return next(op.array(name) for name in op.attributes if name.startswith("classlabels_"))


def binary_probabilities(logit: Tensor) -> Tensor:
    """`[sigmoid(-z), sigmoid(z)] = softmax([0, z])`."""
    return activate(concatenate([np.zeros(1), logit]).reshape((1, 2)), "softmax")


def transformed(scores: Tensor, transform: str) -> Tensor:
    if transform == "NONE":
        return scores
    if transform not in ("LOGISTIC", "SOFTMAX"):
        raise UnsupportedError(f"its post_transform is {transform}.")
    return activate(scores, "sigmoid" if transform == "LOGISTIC" else "softmax")
