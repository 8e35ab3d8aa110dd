"""Activation functions, each with its derivative and the lines that enclose it over an interval."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ...numerics import FLOAT64_STEP, TINY, Array


class Lines(NamedTuple):
    """`slope * z + below <= activation(z) <= slope * z + above`."""

    slope: Array
    below: Array
    above: Array


class Activation(ABC):
    @abstractmethod
    def value(self, z: Array) -> Array: ...

    @abstractmethod
    def derivative(self, value: Array) -> Array:
        """The derivative, given the activation's value."""

    @abstractmethod
    def lines(self, lower: Array, upper: Array) -> Lines: ...


class Relu(Activation):
    def value(self, z: Array) -> Array:
        return np.maximum(z, 0)

    def derivative(self, value: Array) -> Array:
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

    def derivative(self, value: Array) -> Array:
        return self.size * self.rate * (1 - ((value - self.shift) / self.size) ** 2)

    def lines(self, lower: Array, upper: Array) -> Lines:
        steepest = self.size * self.rate
        slope = np.clip((self.value(upper) - self.value(lower)) / (upper - lower + TINY), 0, steepest)
        # The distance from the secant is extreme at an end, or where the derivative equals its slope.
        turn = np.arctanh(np.minimum(np.sqrt(1 - slope / steepest), 1 - FLOAT64_STEP)) / self.rate
        places = np.stack([lower, upper, np.clip(turn, lower, upper), np.clip(-turn, lower, upper)])
        distances = self.value(places) - slope * places
        return Lines(slope, distances.min(axis=0), distances.max(axis=0))


ACTIVATIONS: dict[str, Activation] = {"relu": Relu(), "tanh": Tanh(0, 1, 1), "sigmoid": Tanh(0.5, 0.5, 0.5)}
