"""How far a prediction may be off: `low, high = mean -+ factor * (spread + floor)`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..errors import InputError
from ..numerics import INTEGRALITY, Array

#: The mean absolute deviation of normal values times this is their standard deviation.
DEFAULT_FACTOR = 1.25
LOW, HIGH = -1, 1


def conformal_quantile(values: Array, level: Any) -> Array:
    """The value that a share `level` of new ones stays below, along the first axis."""
    if len(values) < _rows_needed(_checked(level)):
        raise InputError(f"level={level} needs at least {_rows_needed(level)} held-out rows, not {len(values)}.")
    return np.sort(values, axis=0)[min(math.ceil((len(values) + 1) * level - INTEGRALITY), len(values)) - 1]


def _checked(level: Any) -> float:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise InputError(f"level must be above 0 and below 1, not {level!r}.")
    return float(level)


def _rows_needed(level: float | np.floating) -> int:
    return math.ceil(level / (1 - level) - INTEGRALITY)


@dataclass(frozen=True, eq=False)
class Caution:
    """The `errors` (truth less mean) and `spreads` at any held-out rows, each of shape (rows, outputs)."""

    errors: Array | None = None
    spreads: Array | None = None
    classifies: bool = False
    #: Whether the spread is the standard deviation of a normal error, as a Gaussian process has it.
    normal: bool = False

    @property
    def floors(self) -> Array | float:
        """The median spread. Members that never disagree have none, and then any positive number serves."""
        if self.spreads is None:
            return 0.0
        medians, means = np.median(self.spreads, axis=0), self.spreads.mean(axis=0)
        return np.where(medians > 0, medians, np.where(means > 0, means, 1.0))

    def knows(self, level: float) -> bool:
        """Whether it can give a range at this level."""
        return self.normal or (self.errors is not None and len(self.errors) >= _rows_needed(level))

    def factors(self, side: int, level: float | None) -> Array | float:
        """For each output, the signed factor. Without a `level` it is on the spread alone."""
        if level is None:
            return side * DEFAULT_FACTOR
        if self.classifies:
            raise InputError("A classifier's range takes no level, because labels do not show the true probability.")
        if self.normal:
            return side * float(ndtri(_checked(level)))
        if self.errors is None or self.spreads is None:
            raise InputError("level needs held-out rows. Call the committee's calibrate(X, y) before you use it.")
        return side * conformal_quantile(side * self.errors / (self.spreads + self.floors), level)

    def end(self, side: int, level: float | None, means: Array, spreads: Array) -> Array:
        return means + self.factors(side, level) * (spreads + (level is not None) * self.floors)
