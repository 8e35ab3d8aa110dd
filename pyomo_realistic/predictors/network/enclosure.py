"""The lines that enclose one hidden layer over a batch of neighbourhoods, and what is free to tighten them.

An undecided ReLU's lower line may have any slope in [0, 1] (alpha-CROWN: Xu and others, 2021). A neuron that a branch
holds on one side of zero is linear, and its condition enters the bound with a multiplier (beta-CROWN: Wang and
others, 2021). Any such slopes and multipliers give a valid bound.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from ...numerics import TINY, Array
from .layers import Layer

#: The share of the earlier steps that a neuron's direction remembers.
_MEMORY = 0.4
#: The lower slope is 1 from this share of a range above zero. A half leaves the least area, but takes more nodes.
_MOSTLY_ACTIVE = 0.6
#: A multiplier's step grows with its neuron's weight, and by these shares with itself and the layer's mean weight.
_OWN_SHARE, _MEAN_SHARE = 0.5, 0.2


#: The size of a neuron's sign where a branch chose it, and where bounds proved it.
CHOSEN, PROVED = 1, 2


class Neurons(NamedTuple):
    """For each neighbourhood and hidden neuron, what earlier bounds and branches have left.

    `signs` is positive where only points with `z >= 0` count, negative for `z <= 0`, and else 0. `duals` is the
    multiplier of a chosen sign, or else the lower slope, or NaN at first. An `idle` neuron is not worth refining.
    """

    signs: Array
    duals: Array
    idle: Array

    @classmethod
    def unknown(cls, count: int, width: int) -> "Neurons":
        shape = count, width
        return cls(np.zeros(shape, np.int8), np.full(shape, np.nan, np.float32), np.zeros(shape, bool))


class Enclosure:
    """`lower_slope * z + below <= activation(z) <= slope * z + above`, for `lower <= z <= upper`.

    `reach` is how far each moving input moves each neuron, roughly.
    """

    def __init__(self, layer: Layer, lower: Array, upper: Array, reach: Array, start: Neurons | None) -> None:
        self.layer, self.lower, self.upper, self.reach = layer, lower, upper, reach
        self.slope, self.below, self.above = layer.rule.lines(lower, upper)
        self._is_relu = layer.activation == "relu"
        self.undecided = (self.above > 0) & (layer.leak != 1) & self._is_relu
        #: The lower slope that serves for any weights.
        self.plain_slope = self.lower_slope = (
            (self.slope > _MOSTLY_ACTIVE).astype(float) if self._is_relu else self.slope
        )
        self._signs: Array | None = None
        self._multipliers: Array | None = None
        self._heading: Array | None = None
        if start is not None:
            known = self.undecided & (start.duals >= 0)
            self.lower_slope = self.plain_slope + known * (np.fmin(start.duals, 1) - self.plain_slope)
            if (chosen := np.abs(start.signs) == CHOSEN).any():
                self._signs = (start.signs * chosen).astype(float)
                self._multipliers = np.fmax(start.duals, 0, dtype=float) * chosen

    @property
    def signs(self) -> Array:
        proved = PROVED * ((self.lower >= 0).view(np.int8) - ((self.upper <= 0) & (self.lower < 0)).view(np.int8))
        return proved if self._signs is None else np.where(self._signs, self._signs.astype(np.int8), proved)

    @property
    def duals(self) -> Array:
        if self._signs is None or self._multipliers is None:
            return self.lower_slope
        return self._multipliers + (self._signs == 0) * self.lower_slope

    def backward(self, weights: Array, sizes: Array) -> tuple[Array, Array, Array]:
        """Slopes on `z` and intercepts that bound `weights . h`, and the weights on the activation.

        Multipliers count in `sizes`, so that they stay right as the weights on the scores grow.
        """
        layer = self.layer
        bent = layer.mix(0, weights)
        # A positive weight takes the upper line and a negative one the lower. np.where would be slower.
        slopes = np.maximum(bent, 0)
        falling = bent - slopes
        intercepts = np.einsum("ij,ij->i", slopes, self.above)
        if not self._is_relu:
            intercepts += np.einsum("ij,ij->i", falling, self.below)
        slopes *= self.slope
        falling *= self.lower_slope
        slopes += falling
        if layer.leaks:
            slopes += layer.leak * weights
        if self._signs is not None:
            slopes += self._multipliers * self._signs * sizes
        return slopes, intercepts, bent

    def forward(self, z: Array, bent: Array) -> Array:
        """The layer's values on the lines that `backward` took."""
        lowest = self.lower_slope * z
        if not self._is_relu:
            lowest += self.below
        values = self.slope * z
        values += self.above
        values -= lowest
        values *= bent > 0
        values += lowest
        return self.layer.mix(z, values)

    def tighten(self, z: Array, bent: Array, sizes: Array, rate: float) -> None:
        """Lower the bound at `z`: slopes lean towards it, and a multiplier grows while it breaks its condition."""
        if not self._is_relu:
            return
        if self._heading is None:
            self._heading, self._travel = z.copy(), np.abs(z) + TINY
        else:
            self._heading *= _MEMORY
            self._heading += z
            self._travel *= _MEMORY
            self._travel += np.abs(z)
        steps = self._heading / self._travel
        steps *= rate
        slopes = steps * self.undecided
        slopes += self.lower_slope
        self.lower_slope = slopes.clip(0, 1, out=slopes)
        if self._signs is not None and self._multipliers is not None:
            scales = np.abs(bent) / sizes
            scales += _OWN_SHARE * self._multipliers + _MEAN_SHARE * scales.mean(axis=1, keepdims=True)
            steps *= self._signs
            steps *= scales
            self._multipliers = np.fmax(self._multipliers - steps, 0)

    def take(self, chosen: Array) -> Self:
        taken = copy(self)
        vars(taken).update((name, part[chosen]) for name, part in vars(self).items() if isinstance(part, np.ndarray))
        return taken
