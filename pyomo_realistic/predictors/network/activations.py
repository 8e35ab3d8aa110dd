"""Activation functions, each with its derivative and the lines that enclose it over an interval."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from ...numerics import FLOAT64_STEP, TINY, Array

#: GELU's usual approximation is `z * sigmoid(GELU_RATE * z * (1 + GELU_CUBIC * z ** 2))`.
GELU_RATE, GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
#: The reach and the size of a smooth activation's table of slopes, and the range below which a secant is mere noise.
_FLAT_BEYOND, _TABLE, _NARROW = 20, 8001, 1e-6


class Lines(NamedTuple):
    """`slope * z + below <= activation(z) <= slope * z + above`."""

    slope: Array
    below: Array
    above: Array


class Activation(ABC):
    @abstractmethod
    def value(self, z: Array) -> Array: ...

    @abstractmethod
    def derivative(self, z: Array, value: Array) -> Array:
        """The derivative, given the activation's value there too."""

    @abstractmethod
    def lines(self, lower: Array, upper: Array) -> Lines: ...


class Relu(Activation):
    def value(self, z: Array) -> Array:
        return np.maximum(z, 0)

    def derivative(self, z: Array, value: Array) -> Array:
        return value > 0

    def lines(self, lower: Array, upper: Array) -> Lines:
        low, high = np.minimum(lower, 0), np.maximum(upper, 0)
        slope = high / (high - low + TINY)
        return Lines(slope, np.zeros_like(slope), -low * slope)


class Tanh(Activation):
    """`shift + size * tanh(rate * z)`, which is the logistic function when all three are 1/2."""

    def __init__(self, shift: float, size: float, rate: float) -> None:
        self.shift, self.size, self.rate = shift, size, rate

    def value(self, z: Array) -> Array:
        return self.shift + self.size * np.tanh(self.rate * z)

    def derivative(self, z: Array, value: Array) -> Array:
        return self.size * self.rate * (1 - ((value - self.shift) / self.size) ** 2)

    def lines(self, lower: Array, upper: Array) -> Lines:
        steepest = self.size * self.rate
        slope = np.clip((self.value(upper) - self.value(lower)) / (upper - lower + TINY), 0, steepest)
        # The distance from the secant is extreme at an end, or where the derivative equals its slope.
        turn = np.arctanh(np.minimum(np.sqrt(1 - slope / steepest), 1 - FLOAT64_STEP)) / self.rate
        places = np.stack([lower, upper, np.clip(turn, lower, upper), np.clip(-turn, lower, upper)])
        distances = self.value(places) - slope * places
        return Lines(slope, distances.min(axis=0), distances.max(axis=0))


class Smooth(Activation):
    """A ramp that is convex from `-bend` to `bend`, and concave beyond."""

    def __init__(self, value: Callable[[Array], Array], slope: Callable[[Array], Array], bend: float = np.inf) -> None:
        self._value, self._slope = value, slope
        edges = [-np.inf, np.inf] if np.isinf(bend) else [-np.inf, -bend, bend, np.inf]
        #: For each piece, its ends and a table from slopes to where it has them.
        self._pieces = []
        for start, stop in pairwise(edges):
            z = np.linspace(max(start, -_FLAT_BEYOND), min(stop, _FLAT_BEYOND), _TABLE)
            slopes, first = np.unique(slope(z), return_index=True)
            self._pieces.append((start, stop, slopes, z[first]))

    def value(self, z: Array) -> Array:
        return self._value(z)

    def derivative(self, z: Array, value: Array) -> Array:
        return self._slope(z)

    def lines(self, lower: Array, upper: Array) -> Lines:
        """In a piece, the distance from the secant is extreme at an end, or where the slope is the secant's.

        The table gives that place roughly, and the tangent there covers what it misses.
        """
        wide = upper - lower > _NARROW
        slope = np.where(wide, (self.value(upper) - self.value(lower)) / (upper - lower + TINY), self._slope(lower))
        distances = [self.value(end) - slope * end for end in (lower, upper)]
        for start, stop, slopes, places in self._pieces:
            low, high = np.clip(start, lower, upper), np.clip(stop, lower, upper)
            z = np.clip(np.interp(slope, slopes, places), low, high)
            distance, drift = self.value(z) - slope * z, self._slope(z) - slope
            moves = drift * (low - z), drift * (high - z)
            convex = (start < 0) == (stop > 0)
            distances += [self.value(low) - slope * low, distance + (np.minimum if convex else np.maximum)(*moves)]
        return Lines(slope, np.min(distances, axis=0), np.max(distances, axis=0))


def _elu(z: Array) -> Array:
    return np.maximum(z, 0) + np.expm1(np.minimum(z, 0))


def _silu_slope(z: Array) -> Array:
    return expit(z) * (1 + z * expit(-z))


def _gelu_slope(z: Array) -> Array:
    return ndtr(z) + z * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _tanh_gelu_slope(z: Array) -> Array:
    share = expit(GELU_RATE * z * (1 + GELU_CUBIC * z * z))
    return share * (1 + z * (1 - share) * GELU_RATE * (1 + 3 * GELU_CUBIC * z * z))


ACTIVATIONS: dict[str, Activation] = {
    "relu": Relu(),
    "tanh": Tanh(0, 1, 1),
    "sigmoid": Tanh(0.5, 0.5, 0.5),
    "softplus": Smooth(lambda z: np.logaddexp(0, z), expit),
    "elu": Smooth(_elu, lambda z: np.exp(np.minimum(z, 0))),
    "silu": Smooth(lambda z: z * expit(z), _silu_slope, bend=2.3993572805154675),
    "gelu": Smooth(lambda z: z * ndtr(z), _gelu_slope, bend=math.sqrt(2)),
    "tanh_gelu": Smooth(
        lambda z: z * expit(GELU_RATE * z * (1 + GELU_CUBIC * z * z)), _tanh_gelu_slope, bend=1.4185040087908278
    ),
}
