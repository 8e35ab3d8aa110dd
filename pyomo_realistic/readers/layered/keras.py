"""Keras 3 models, on any backend."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, UnsupportedError
from ...features import Features
from ...numerics import FLOAT32_PRECISION, Array
from ...predictors.function import Function
from ...predictors.links import Link
from ...predictors.opaque import Opaque
from ...predictors.predictor import Predictor
from ..check import check, gist
from ..onnx.arithmetic import matmul
from ..onnx.assembly import network_of
from ..onnx.reader import before_link
from ..onnx.tensors import Tensor, add, concatenate, relu, scale
from ..onnx.unlabelled import positions, winners
from .operators import activated, apply, inputs, line

#: What `Normalization` takes for a deviation of zero.
_LEAST_DEVIATION = 1e-7
_IDLE = ("InputLayer", "Identity", "ActivityRegularization", "GaussianNoise")


@dataclass(frozen=True, eq=False)
class _Original:
    model: Any
    shapes: list[tuple[int, ...]]
    link: Link = "identity"

    def __call__(self, points: Array) -> Array:
        import keras

        parts = np.split(points, np.cumsum(list(map(prod, self.shapes)))[:-1], axis=1)
        given = [part.reshape(len(points), *shape) for part, shape in zip(parts, self.shapes, strict=True)]
        structure = getattr(self.model, "_inputs_struct", given[0])  # A model with several inputs may name them.
        outputs = self.model(keras.tree.pack_sequence_as(structure, given), training=False)
        arrays = map(keras.ops.convert_to_numpy, keras.tree.flatten(outputs))
        return np.hstack([array.reshape(len(points), -1) for array in arrays]).astype(float)

    def values(self, rows: pd.DataFrame) -> Array:
        return self(rows.to_numpy(dtype=float))

    def labels(self, rows: pd.DataFrame) -> Array:
        return winners(self.values(rows), self.link)


def read_keras(model: Any) -> Predictor:
    shapes = _shapes(model)
    try:
        flat, ends = inputs((sum(map(prod, shapes)),)), np.cumsum([0, *map(prod, shapes)])
        given = [
            flat[:, start:stop].reshape((1, *own)) for start, stop, own in zip(ends, ends[1:], shapes, strict=False)
        ]
        scores, link = before_link(concatenate(_through(model, given)))
        check(predictor := _predictor(model, shapes, network_of(scores), link), "Keras model")
    except UnsupportedError as error:
        call, count = _Original(model, shapes), sum(map(prod, shapes))
        function = Opaque(call, count, call(np.zeros((1, count))).shape[1], f"a Keras model ({gist(error)})")
        return _predictor(model, shapes, function, "identity")
    return predictor


def _shapes(model: Any) -> list[tuple[int, ...]]:
    if not model.built:
        raise InputError(f"The {type(model).__name__} is not built. Train it first.")
    declared = getattr(model, "inputs", None) or []
    shapes = [each.shape for each in declared] or [(model.get_build_config() or {}).get("input_shape", (None, None))]
    if any(size is None for shape in shapes for size in shape[1:]):
        raise InputError(f"The {type(model).__name__} leaves its input's shape open. Start it with `keras.Input`.")
    return [tuple(shape[1:]) for shape in shapes]


def _predictor(model: Any, shapes: list[tuple[int, ...]], function: Function, link: Link) -> Predictor:
    last = model.layers[-1].get_config().get("activation") if function.obstacle else None
    shares = last == "softmax" or (last and type(model.layers[-1]).__name__ == "Softmax")
    chance = last == "sigmoid"
    return Predictor(
        Features.positional(function.n_inputs),
        function,
        _Original(model, shapes, "sigmoid" if chance else link),
        link=link,
        classes=positions(function.n_outputs),
        probability="shares" if shares else None if chance else "logits",
        threshold=0.5 * (chance and function.n_outputs == 1),
        precision=FLOAT32_PRECISION,
        shape=shapes[0] if len(shapes) == 1 else (function.n_inputs,),
    )


def _through(model: Any, given: list[Tensor]) -> list[Tensor]:
    """Each of a model's tensors records the call that made it."""
    if type(model).__name__ not in ("Sequential", "Functional") or not model.inputs:
        raise UnsupportedError(f"the `call` of {type(model).__name__}")
    known = dict(zip(map(id, model.inputs), given, strict=True))

    def value(tensor: Any) -> Tensor:
        if id(tensor) not in known:
            layer, call, _ = tensor._keras_history
            node = layer._inbound_nodes[call]
            results = _layer(layer, list(map(value, node.input_tensors)))
            known.update(zip(map(id, node.output_tensors), results, strict=True))
        return known[id(tensor)]

    return list(map(value, model.outputs))


def _layer(layer: Any, given: list[Tensor]) -> list[Tensor]:
    kind = type(layer).__name__
    if hasattr(layer, "layers"):
        return _through(layer, given)
    own = type(layer).__module__.startswith("keras.src.layers") and not getattr(layer, "quantization_mode", None)
    if own and (kind in _IDLE or "Dropout" in kind):
        return given
    if not own or kind not in _RULES:
        raise UnsupportedError(f"the layer {kind}")
    config = layer.get_config()
    return [activated(_RULES[kind](layer, config, *given), config.get("activation", "linear"))]


def _numbers(value: Any) -> Array:
    import keras

    return np.asarray(0.0 if value is None else keras.ops.convert_to_numpy(value), dtype=float)


def _batch_normalization(layer: Any, config: dict[str, Any], x: Tensor) -> Tensor:
    shape = np.where(np.arange(x.ndim) == config["axis"] % x.ndim, -1, 1)
    slope = (_numbers(layer.gamma) if config["scale"] else 1) / np.sqrt(_numbers(layer.moving_variance) + layer.epsilon)
    return line(x, slope.reshape(shape), (_numbers(layer.beta) - slope * _numbers(layer.moving_mean)).reshape(shape))


def _normalization(layer: Any, config: dict[str, Any], x: Tensor) -> Tensor:
    mean = _numbers(layer.mean)
    deviation = np.maximum(np.sqrt(_numbers(layer.variance)), _LEAST_DEVIATION)
    return line(x, deviation, mean) if config["invert"] else line(x, 1 / deviation, -mean / deviation)


def _rectifier(layer: Any, config: dict[str, Any], x: Tensor) -> Tensor:
    if config["threshold"]:
        raise UnsupportedError("a ReLU with a threshold")
    y = relu(x, config["negative_slope"])
    return y if config["max_value"] is None else add(y, scale(relu(add(x, -config["max_value"])), -1))


def _window(layer: Any, config: dict[str, Any], x: Tensor) -> Tensor:
    """A convolution or a pooling. ONNX has the channels first."""
    kind, last = type(layer).__name__[:-2], config["data_format"] == "channels_last"
    x = x.transpose([0, x.ndim - 1, *range(1, x.ndim - 1)]) if last else x
    if kind.startswith("Global"):
        y = apply(kind.removesuffix("ing"), x)
        if not config["keepdims"]:
            return y.reshape((1, -1))
    elif config["padding"] not in ("valid", "same"):
        raise UnsupportedError(f"{config['padding']} padding")
    else:
        settings = {
            "strides": list(config["strides"]),
            "auto_pad": "VALID" if config["padding"] == "valid" else "SAME_UPPER",
        }
        if kind == "Conv":
            kernel = _numbers(layer.kernel).transpose([-1, -2, *range(x.ndim - 2)])
            settings |= {"dilations": list(config["dilation_rate"]), "group": config["groups"]}
            y = apply("Conv", x, kernel, _numbers(layer.bias) + np.zeros(len(kernel)), **settings)
        else:
            y = apply(kind.removesuffix("ing"), x, kernel_shape=list(config["pool_size"]), **settings)
    return y.transpose([0, *range(2, y.ndim), 1]) if last else y


_WINDOWS = ("Conv", "MaxPooling", "AveragePooling", "GlobalMaxPooling", "GlobalAveragePooling")
_RULES: dict[str, Any] = {
    "Dense": lambda layer, config, x: add(matmul(x, _numbers(layer.kernel)), _numbers(layer.bias)),
    "Activation": lambda layer, config, x: x,
    "BatchNormalization": _batch_normalization,
    "Normalization": _normalization,
    "Rescaling": lambda layer, config, x: line(x, _numbers(layer.scale), _numbers(layer.offset)),
    "ReLU": _rectifier,
    "LeakyReLU": lambda layer, config, x: relu(x, config["negative_slope"]),
    "PReLU": lambda layer, config, x: relu(x, _numbers(layer.alpha)),
    "ELU": lambda layer, config, x: apply("Elu", x, alpha=layer.alpha),
    "Softmax": lambda layer, config, x: apply("Softmax", x, axis=config["axis"]),
    "Flatten": lambda layer, config, x: x.reshape((1, -1)),
    "Reshape": lambda layer, config, x: x.reshape((1, *config["target_shape"])),
    "Permute": lambda layer, config, x: x.transpose([0, *config["dims"]]),
    "Concatenate": lambda layer, config, *given: concatenate(given, config["axis"]),
    **{
        kind: lambda layer, config, *given, operator=operator: apply(operator, *given)
        for kind, operator in {
            "Add": "Sum",
            "Average": "Mean",
            "Subtract": "Sub",
            "Maximum": "Max",
            "Minimum": "Min",
        }.items()
    },
    **{f"{kind}{axes}D": _window for kind in _WINDOWS for axes in (1, 2, 3)},
}
