"""What each feature is, how it may change, and what a change costs."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..features import Feature
from ..numerics import Array


@dataclass(frozen=True)
class Attribute:
    """A number between `low` and `high`, or one of `levels`.

    Ordered levels have `positions`, to which the bounds and the range then refer. `limits` are the user's own
    bounds, which bind even a query outside them. `direction` is 1 or -1 where it may only rise or fall.
    """

    name: Hashable
    levels: tuple[Any, ...] | None = None
    positions: tuple[float, ...] | None = None
    integer: bool = False
    low: float = 0.0
    high: float = 0.0
    limits: tuple[float, float] = (-math.inf, math.inf)
    immutable: bool = False
    direction: int = 0
    weight: float = 1.0
    #: The levels that the model knows and the data lacks. Only a query may have one.
    unseen: tuple[Any, ...] = ()
    #: The user's own list of levels, which binds the query too.
    allowed: tuple[Any, ...] | None = None
    step: float = 0.0
    tolerance: float = 0.0
    #: A date or a time. It never changes, and only the model and the region read it.
    dated: bool = False

    @property
    def feature(self) -> Feature:
        return Feature(self.name, self.levels)

    def box(self, columns: Array) -> tuple[Array, Array]:
        """The bounds on the encoded columns, for a query with these columns."""
        if self.immutable:
            return columns, columns
        if self.levels is not None and self.allowed is not None:
            return np.zeros_like(columns), np.array([level in self.allowed for level in self.levels]) * 1.0
        if self.levels is not None and self.positions is None:
            return np.zeros_like(columns), np.maximum(columns, [level not in self.unseen for level in self.levels])
        value = columns[0] if self.positions is None else columns @ self.positions
        low = max(min(self.low, value), self.limits[0], value if self.direction > 0 else -math.inf)
        high = min(max(self.high, value), self.limits[1], value if self.direction < 0 else math.inf)
        if self.positions is None:
            return np.array([low]), np.array([high])
        return np.zeros_like(columns), ((low <= np.array(self.positions)) & (np.array(self.positions) <= high)) * 1.0

    def rates(self, columns: Array) -> Array:
        """For each encoded column, the change, before its weight, that one unit of it makes from `columns`."""
        span = (self.high - self.low) or 1.0
        if self.levels is None:
            return np.array([1 / span])
        return 1 - columns if self.positions is None else np.abs(self.positions - columns @ self.positions) / span
