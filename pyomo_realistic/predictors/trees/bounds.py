"""Bounds on a tree ensemble from the leaves that a neighbourhood reaches, and the margins within a cell."""

import numpy as np

from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import FLOAT32_STEP, TINY, Array
from ..function import Relaxation
from .descent import Descent, reach

#: A split at the end of a range has this share of the merit of one in the middle.
_END_MERIT = 0.1


def inside(
    lower: Array,
    upper: Array,
    box_lower: Array,
    box_upper: Array,
    integer: Array,
    share: float,
    step: float = FLOAT32_STEP,
) -> tuple[Array, Array]:
    """Cells cut by a box, with each side that is a threshold moved inwards, so that rounding cannot cross it.

    The margin is `share` of the box's width plus `step` of the value, and never over a third of the cell.
    """
    low, high = np.maximum(lower, box_lower), np.minimum(upper, box_upper)
    room, width = np.maximum(high - low, 0) / 3, share * (box_upper - box_lower)
    raised = low + (lower >= box_lower) * np.minimum(width + step * np.abs(low), room)
    lowered = high - (upper < box_upper) * np.minimum(width + step * np.abs(high), room)
    return np.where(integer, np.ceil(low), raised), np.where(integer, np.floor(high), lowered)


class TreeRelaxation(Relaxation):
    """Each tree at its best and at its worst reachable leaf."""

    def __init__(self, nodes: Descent, base: Array, where: Neighbourhoods) -> None:
        count, width = where.lower.shape
        best = np.full((2, len(nodes.values), count * len(nodes.roots)), -np.inf)
        self._scores, top = np.zeros((2, count * width))
        self._position: Array = where.middle.ravel().copy()
        for depth, owner, node, straddles in reach(nodes, where):
            leaf = nodes.is_leaf[node]
            slot = owner[leaf] * len(nodes.roots) + nodes.tree[node[leaf]]
            for j, (values, _) in enumerate(nodes.values):
                np.maximum.at(best[0, j], slot, -values[node[leaf]])
                np.maximum.at(best[1, j], slot, values[node[leaf]])
            node = node[straddles]
            entry, effect = (owner[straddles] * width + nodes.column[node], nodes.effect[node] / (1 + depth) + TINY)
            np.add.at(self._scores, entry, effect)
            # Prefer a strong split that is near the middle of the range.
            off = np.abs(nodes.threshold[node] - where.middle.take(entry)) / (where.half.take(entry) + TINY)
            merit = effect * (1 + _END_MERIT - np.minimum(off, 1))
            np.maximum.at(top, entry, merit)
            chosen = merit == top[entry]
            self._position[entry[chosen]] = nodes.threshold[node[chosen]]
        self._scores, self._position = self._scores.reshape(count, width), self._position.reshape(count, width)
        best = best.reshape(2, len(nodes.values), count, len(nodes.roots))
        # A neighbourhood that reaches no leaf of some tree is empty.
        empty = np.isinf(best[0, 0]).any(axis=1, keepdims=True)
        below, above = np.sum([np.where(empty, 0, best[:, j]) @ own for j, (_, own) in enumerate(nodes.values)], axis=0)
        super().__init__(where, np.where(empty, np.inf, base - below), np.where(empty, -np.inf, base + above))

    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        return self._scores * np.abs(weights).max(axis=1, keepdims=True), self._position
