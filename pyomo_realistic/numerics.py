"""Each tolerance that a claim rests on, with its unit. Numbers that only tune speed stand beside their code."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: One float32 step, as a share of the value.
FLOAT32_STEP = float(np.finfo(np.float32).eps)


def robust_spans(values: Array) -> Array:
    """For each column, the span from the 1st to the 99th percentile, or the range where that is zero.

    The percentiles are rounded inwards to a row, so that one outlier stretches nothing in a small table either.
    """
    low, high = np.percentile(values, 1, axis=0, method="higher"), np.percentile(values, 99, axis=0, method="lower")
    return np.where(high > low, high - low, np.ptp(values, axis=0))


def held_tolerances(values: Array) -> Array:
    """For each column that a region holds at one of its `values`, how near counts as equal.

    A value may differ by a cast to float32, but never by enough to confuse two of the values or two whole numbers.
    """
    steps = np.diff(np.sort(values, axis=0), axis=0)
    apart = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf)
    apart = np.where((values % 1).any(axis=0), apart, np.minimum(apart, 1))
    return np.maximum(np.minimum(FLOAT32_STEP * np.abs(values).max(axis=0), apart / 1000), 1e-100)
