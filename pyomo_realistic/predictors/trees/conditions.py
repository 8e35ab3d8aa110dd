"""Each leaf's conditions on the inputs."""

import numpy as np

from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import Array
from .descent import Descent


class Conditions:
    """Condition `2 * c` is `x[column[c]] <= threshold[c]` and `2 * c + 1` its opposite, for the cuts `c` in order.

    `of_node[n]` lists the conditions of node `n`, the tightest for each side of a column, and is padded with -1.
    """

    def __init__(self, nodes: Descent) -> None:
        splits = np.flatnonzero(~nodes.is_leaf)
        splits = splits[np.lexsort((nodes.threshold[splits], nodes.column[splits]))]
        column, threshold = nodes.column[splits], nodes.threshold[splits]
        is_new = (np.diff(column, prepend=-1) != 0) | (np.diff(threshold, prepend=np.nan) != 0)
        self.column, self.threshold = column[is_new], threshold[is_new]
        cut = np.zeros(len(nodes.column), dtype=np.int32)
        cut[splits] = np.cumsum(is_new) - 1
        #: For each condition, its entry among a box's upper and negated lower ends, and the value above which it cuts.
        self._side = np.append(2 * self.column[:, None] + [0, 1], 0).astype(np.int32)
        self._limit = np.append(np.column_stack([self.threshold, -np.nextafter(self.threshold, np.inf)]), np.inf)
        width = min(len(nodes.levels), 2 * len(np.unique(self.column)))
        table, counts = np.full((len(cut), width), -1, dtype=np.int32), np.zeros(len(cut), dtype=int)
        for depth, level in enumerate(nodes.levels):
            rows = table[level, : depth + 1]
            sides = np.where(rows < 0, -1, self._side[rows])
            for side, children in enumerate(nodes.children[level].T):
                same = sides == 2 * nodes.column[level, None] + side
                is_known = same.any(axis=1)
                table[children, : depth + 1], counts[children] = rows, counts[level] + ~is_known
                table[children, np.where(is_known, same.argmax(axis=1), counts[level])] = 2 * cut[level] + side
        self.of_node = table[:, : counts.max(initial=0)].copy()

    def open_in(self, where: Neighbourhoods, owners: Array, leaves: Array) -> tuple[Array, Array]:
        """The conditions of `leaves[k]` that a part of the box `owners[k]` breaks, each with its `k`."""
        ends = np.stack([where.upper, -where.lower], axis=2)
        conditions = self.of_node.take(leaves, axis=0).astype(np.intp)
        entries = self._side.take(conditions) + (owners * ends[0].size)[:, None]
        found = np.flatnonzero(ends.take(entries) > self._limit.take(conditions))
        return found // conditions.shape[1], conditions.take(found)
