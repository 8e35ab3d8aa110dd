"""A network within one neighbourhood, with every neuron that is linear there folded into the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...numerics import Array
from ..function import Cell, Form
from .bounds import NetworkRelaxation
from .layers import Layer, dense

LARGEST_BIG_M = 1e9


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
        self.effort = 0.005 * 2 ** min(binaries / 7, 100)
        self.big_m = max(max(-layer.lower.min(), layer.upper.max()) for layer in self.layers[:-1])
        self.sound = self.big_m <= LARGEST_BIG_M


def fold(layers: Sequence[Layer], relaxation: NetworkRelaxation) -> Form:
    """Restrict the layers to the single neighbourhood of `relaxation`."""
    box = relaxation.where.lower[0], relaxation.where.upper[0]
    moving = box[0] < box[1]
    is_sparse = any(sparse.issparse(layer.weights) for layer in layers)

    def scaled(matrix: Any, factors: Array) -> Any:
        return sparse.csr_array(sparse.csr_array(matrix) * factors) if is_sparse else matrix * factors

    first = layers[0]
    weights, bias = (scaled(first.weights.T, moving).T, np.where(moving, 0, box[0]) @ first.weights + first.bias)
    folded = []
    for layer, following, (lower, upper) in zip(layers, layers[1:], relaxation.ranges, strict=False):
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
