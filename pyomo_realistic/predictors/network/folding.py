"""A network within one neighbourhood, with every neuron that is linear there folded into the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...clock import on_time
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import LOOSEST_BOUNDS, Array
from ..function import Cell, Form
from .bounds import NetworkRelaxation
from .layers import Layer, dense

#: A guess at a solve's seconds: this many with no binary, doubled by each `_DOUBLING` of them.
_BASE_EFFORT, _DOUBLING = 0.005, 7


@dataclass(frozen=True, eq=False)
class FoldedLayer:
    """`activation(earlier @ weights + bias)`, where `earlier` joins the inputs and all earlier layers.

    `lower` and `upper` bound the value before the activation.
    """

    weights: Any
    bias: Array
    lower: Array
    upper: Array
    activation: str


@dataclass(eq=False)
class FoldedNetwork(Form):
    """Layers over the box `lower <= x <= upper`. The last has the activation "linear" and gives the scores."""

    lower: Array
    upper: Array
    layers: list[FoldedLayer]

    def __post_init__(self) -> None:
        binaries = sum(len(layer.bias) for layer in self.layers[:-1])
        self.effort = _BASE_EFFORT * 2 ** min(binaries / _DOUBLING, 100)
        self.size = sum(layer.weights.size for layer in self.layers)

    def is_sound(self, outputs: Neighbourhoods, units: Array) -> bool:
        return bool((self.layers[-1].upper - self.layers[-1].lower <= LOOSEST_BOUNDS * units).all())


def fold(layers: Sequence[Layer], relaxation: NetworkRelaxation) -> Form:
    """Restrict the layers to the single neighbourhood of `relaxation`."""
    box = relaxation.where.lower[0], relaxation.where.upper[0]
    moving = box[0] < box[1]
    is_sparse = any(sparse.issparse(layer.weights) for layer in layers)

    def scaled(matrix: Any, factors: Array) -> Any:
        return sparse.csr_array(sparse.csr_array(matrix) * factors) if is_sparse else matrix * factors

    first = layers[0]
    weights = scaled(first.weights.T, moving).T
    bias = np.where(moving, 0, box[0]) @ first.weights + first.bias
    folded = []
    for layer, following, (lower, upper) in on_time(zip(layers, layers[1:], relaxation.ranges, strict=False)):
        lower, upper = lower[0], upper[0]
        relu = layer.activation == "relu"
        bends = (layer.leak != 1) & ((lower < 0) & (upper > 0) | (not relu))
        kept = np.flatnonzero(bends)
        if len(kept):
            folded.append(FoldedLayer(weights[:, kept], bias[kept], lower[kept], upper[kept], layer.activation))
        gain = layer.mix(1, ~bends & (lower >= 0)).astype(float)
        passing = np.flatnonzero(gain)
        passed = scaled(weights[:, passing], gain[passing]) @ following.weights[passing]
        activated = scaled(following.weights[kept].T, 1 - layer.leak[kept]).T
        if is_sparse:
            weights = sparse.vstack([sparse.csr_array(passed), activated], format="csr")
        else:
            weights = np.vstack([passed, activated])
        bias = (bias * gain) @ following.weights + following.bias
    if not folded:
        return Cell(*box, dense(weights), bias)
    last = FoldedLayer(weights, bias, relaxation.lower[0], relaxation.upper[0], "linear")
    return FoldedNetwork(*box, [*folded, last])
