"""OMLT's `NetworkDefinition`, with its scaling. Its bounds on the inputs hold, as they do on an `OmltBlock`."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from ...errors import UnsupportedError
from ...features import Features
from ...numerics import FLOAT32_PRECISION, Array
from ...predictors.domain import Domain
from ...predictors.predictor import Predictor
from ..check import check
from ..onnx.arithmetic import matmul
from ..onnx.assembly import network_of
from ..onnx.reader import before_link
from ..onnx.tensors import Tensor, add, largest
from ..onnx.unlabelled import positions, winners
from .operators import activated, apply, inputs, line


@dataclass(frozen=True, eq=False)
class _Original:
    network: Any
    link: Any

    def values(self, rows: pd.DataFrame) -> Array:
        return np.array(list(map(self._one, rows.to_numpy(dtype=float))))

    def labels(self, rows: pd.DataFrame) -> Array:
        return winners(self.values(rows), self.link)

    def _one(self, x: Array) -> Array:
        layers, scaling = list(self.network.layers), self.network.scaling_object
        x = _scaled(scaling and scaling.get_scaled_input_expressions, layers[0], x)
        for layer in layers:
            if layer.activation == "softplus":  # OMLT encodes it, but does not evaluate it.
                layer = copy.copy(layer)
                layer.activation = "linear"
                x = np.logaddexp(0, layer.eval_single_layer(x))
            else:
                x = layer.eval_single_layer(x)
        return _scaled(scaling and scaling.get_unscaled_output_expressions, layers[-1], x.ravel())


def _keys(layer: Any) -> list[Any]:
    return [index[0] if len(index) == 1 else index for index in layer.output_indexes]


def _scaled(method: Callable[[Any], Any] | None, layer: Any, x: Array) -> Array:
    if method is None:
        return x
    values = method(dict(zip(_keys(layer), x, strict=True)))
    return np.array([values[key] for key in _keys(layer)], dtype=float)


def _line(method: Callable[[Any], Any] | None, layer: Any) -> tuple[Array, Array]:
    """The slopes and the intercepts of a scaling. A long step keeps the slopes' digits beside a large offset."""
    intercepts = _scaled(method, layer, np.zeros(len(layer.output_indexes)))
    rough = _scaled(method, layer, np.ones_like(intercepts)) - intercepts
    step = 1 + np.abs(intercepts / np.where(rough, rough, 1))
    return (_scaled(method, layer, step) - intercepts) / step, intercepts


def read_omlt(network: Any) -> Predictor:
    layers, scaling = list(network.layers), network.scaling_object
    if any(list(network.predecessors(layer)) != layers[k - 1 : k] for k, layer in enumerate(layers) if k):
        raise UnsupportedError("The layers of the NetworkDefinition must form one chain.")
    slopes, intercepts = _line(scaling and scaling.get_scaled_input_expressions, layers[0])
    x = line(inputs((len(slopes),)), slopes, intercepts)
    for layer in layers:
        x = activated(_layer(layer, x.reshape((1, *layer.input_size))), layer.activation)
    if scaling is not None:
        x = line(x.ravel(), *_line(scaling.get_unscaled_output_expressions, layers[-1]))
    scores, link = before_link(x)
    domain = None
    if bounds := network.scaled_input_bounds:
        ends = np.array([bounds[key] for key in _keys(layers[0])], dtype=float)
        domain = Domain(*(np.where(np.isnan(ends), [-np.inf, np.inf], ends).T - intercepts) / slopes)
    predictor = Predictor(
        Features.positional(len(slopes)),
        network_of(scores),
        _Original(network, link),
        link=link,
        classes=positions(scores.size),
        probability="logits",
        precision=FLOAT32_PRECISION,
        shape=tuple(layers[0].input_size),
        domain=domain,
    )
    check(predictor, "NetworkDefinition")
    return predictor


def _layer(layer: Any, x: Tensor) -> Tensor:
    kind = type(layer).__name__
    if kind == "InputLayer":
        return x
    if kind == "DenseLayer":
        return add(matmul(x, np.asarray(layer.weights, dtype=float)), layer.biases)
    if kind == "ConvLayer2D":
        return apply("Conv", x, np.asarray(layer.kernel, dtype=float), strides=list(layer.strides))
    if kind == "PoolingLayer2D":  # OMLT's windows span all the channels, unlike those of ONNX.
        size = prod(layer.kernel_shape) * layer.kernel_depth
        windows = [[at for _, at in layer.kernel_index_with_input_indexes(*index)] for index in layer.output_indexes]
        places = np.array([(window * size)[:size] for window in windows])
        return largest(x[0][tuple(np.moveaxis(places, 2, 0))])
    raise UnsupportedError(f"The {kind} of the NetworkDefinition cannot be read.")
