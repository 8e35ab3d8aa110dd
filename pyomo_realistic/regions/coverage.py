"""The least threshold at which a share of held-out rows is realistic."""

import math
from collections.abc import Callable, Sequence

from ..errors import InputError
from ..numerics import Array

#: The range of the thresholds that are tried, and the share to which the least is found.
_LEAST, _MOST, _PRECISION = 0.5, 1e6, 1e-5

#: Whether a region holds each of some points at a threshold, and the points that it has not seen.
Fold = tuple[Callable[[Array, float], Array], Array]


def least_threshold(folds: Sequence[Fold], share: float) -> float:
    """Bisect: the region grows with the threshold, so each step settles some held-out rows for good."""
    if not folds:
        raise InputError("The data has too few distinct rows to hold some out. Give a threshold instead.")
    total = sum(len(unseen) for _, unseen in folds)
    low, high, settled = _LEAST, math.inf, 0
    while high > low * (1 + _PRECISION):
        trial = 2 * low if high == math.inf else math.sqrt(low * high)
        verdicts = [holds(unseen, trial) for holds, unseen in folds]
        count = settled + sum(int(verdict.sum()) for verdict in verdicts)
        enough = count / total >= share
        if enough:
            high = trial
        elif trial > _MOST:
            raise InputError(
                f"No threshold reaches coverage={share:g}: {1 - count / total:.1%} of held-out rows have "
                "a category or held value that is too rare. Lower coverage, or match fewer columns."
            )
        else:
            low, settled = trial, count
        folds = [(holds, unseen[held == enough]) for (holds, unseen), held in zip(folds, verdicts, strict=True)]
        folds = [(holds, unseen) for holds, unseen in folds if len(unseen)]
    return high
