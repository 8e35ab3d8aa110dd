"""With one free column, the realistic values are intervals that can be found before any search."""

import numpy as np

from ..numerics import Array
from .base import Region

_CELLS, _PARTS, _LEVELS, _MOST_DOUBTFUL = 512, 8, 7, 2000


def trimmed(region: Region, point: Array, column: int, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Intervals of one column of `point`, without the parts that are proved to hold no realistic value.

    A cell with an end that is not realistic is dropped if the region excludes it, and else cut into smaller ones.
    """

    def along(values: Array) -> Array:
        points = np.repeat(point[None], values.size, axis=0)
        points[:, column] = values.ravel()
        return points

    kept, parts = [], max(_CELLS // len(starts), _PARTS)
    for _ in range(_LEVELS):
        cuts = np.linspace(starts, ends, parts + 1, axis=1)
        holds = region.holds(along(cuts)).reshape(cuts.shape)
        sure = (holds[:, :-1] & holds[:, 1:]).ravel()
        starts = cuts[:, :-1].ravel()
        ends = cuts[:, 1:].ravel()
        kept.append((starts[sure], ends[sure]))
        doubtful = np.flatnonzero(~sure)
        if len(doubtful):
            doubtful = doubtful[~region.excludes(along(starts[doubtful]), along(ends[doubtful]))]
        starts, ends, parts = starts[doubtful], ends[doubtful], _PARTS
        if not 0 < len(doubtful) <= _MOST_DOUBTFUL:
            break
    return np.concatenate([starts, *(low for low, _ in kept)]), np.concatenate([ends, *(high for _, high in kept)])
