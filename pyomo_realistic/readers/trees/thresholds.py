"""Thresholds as the largest float64 that a model sends left, exact to the last bit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...numerics import Array

_INFINITY = np.float64(np.inf).view(np.int64)
_SIGN = np.iinfo(np.int64).min


@dataclass(frozen=True, eq=False)
class Scaler:
    """`(x - subtract) / divide * multiply + add`, in this order, after a cast of `x` to `dtype`.

    Each operand is a number, or an array with one for each column. The defaults change no bit, so this
    one form repeats the rounding of every affine scaler.
    """

    subtract: Any = 0.0
    divide: Any = 1.0
    multiply: Any = 1.0
    add: Any = 0.0
    dtype: Any = np.float64

    def __call__(self, x: Array) -> Array:
        return (x.astype(self.dtype, copy=False) - self.subtract) / self.divide * self.multiply + self.add

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.subtract, self.divide, self.multiply, self.add

    @property
    def slope(self) -> Any:
        return self.multiply / self.divide

    @property
    def direction(self) -> Any:
        return np.where(self.slope < 0, -1, 1)

    def take(self, columns: Any) -> "Scaler":
        """The scaler of some columns."""
        arrays = (np.asarray(operand, dtype=self.dtype) for operand in self.operands)
        subtract, divide, multiply, add = (array[columns] if array.ndim else array for array in arrays)
        return Scaler(subtract, divide, multiply, add, self.dtype)


def largest_left(threshold: Any, *, strict: Any = False, dtype: Any = np.float64) -> Array:
    """The largest float64 `x` with `dtype(x) <= threshold`, or `<` where `strict`."""
    threshold = np.asarray(threshold, dtype=float)
    with np.errstate(over="ignore", invalid="ignore"):
        low = threshold.astype(dtype)
        too_high = np.where(strict, low >= threshold, low > threshold)
        low = np.where(too_high, np.nextafter(low, -np.inf, dtype=dtype), low)
        if low.dtype == np.float64:
            return np.where(np.isinf(threshold), threshold, low)
        # The cast rounds to the nearest value, and a tie goes to whichever neighbour is even.
        middle = (low.astype(float) + np.nextafter(low, np.inf, dtype=dtype)) / 2
        edge = np.where(middle.astype(dtype) == low, middle, np.nextafter(middle, -np.inf))
    return np.where(np.isinf(middle), middle, edge)


def unscale(threshold: Array, column: Array, scalers: Sequence[Scaler]) -> tuple[Array, Array]:
    """Turn the tests `scaled(x) <= threshold` into `x <= result`.

    The second array is true where the scaler decreases, so that the new test is the old one's negation.
    """
    steps = [scaler.take(column) for scaler in scalers]
    flipped = np.zeros(len(threshold), dtype=bool)
    for step in steps:
        flipped ^= step.slope < 0

    edge = edges(threshold, *steps, flipped=flipped)
    return np.where(np.isinf(threshold), np.where(flipped, -threshold, threshold), edge), flipped


def edges(threshold: Array, *steps: Callable[[Array], Array], flipped: Array | bool = False) -> Array:
    """The largest `x` that monotone steps take to at most `threshold`, or where they are `flipped`, above it."""
    # Rounding is monotone and floats are ordered as their ranks are, so 64 bisections find the edge.
    low, high = np.full(len(threshold), -_INFINITY), np.full(len(threshold), _INFINITY)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(64):
            middle = (low & high) + ((low ^ high) >> 1)
            x = _from_rank(middle)
            for step in steps:
                x = step(x)
            below = -((x <= threshold) ^ flipped).astype(np.int64)  # A mask: far quicker than np.where.
            low ^= (low ^ middle) & below
            high ^= (high ^ middle) & ~below
    return np.where(high == _INFINITY, np.inf, _from_rank(low))


def _from_rank(rank: Array) -> Array:
    return (np.abs(rank) | (rank & _SIGN)).view(np.float64)
