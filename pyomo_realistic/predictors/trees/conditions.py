"""Each leaf's conditions on the inputs, and where those of different trees' leaves conflict."""

from typing import NamedTuple

import numpy as np

from ...geometry.neighbourhoods import Balls, Neighbourhoods
from ...numerics import TINY, Array
from .descent import Descent

#: What a cut gains on one side alone counts for this share of a gain on both.
_ONE_SIDED = 0.02
#: A half that uses up a ball's radius loses about this share of all that the trees could lose.
_BALL_LOSS = 0.3


class Conflicts(NamedTuple):
    """For each box and column: how much its best cut would lower both halves' bounds, and that cut."""

    scores: Array
    positions: Array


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

    def conflicts(self, where: Neighbourhoods, owners: Array, leaves: Array, losses: Array) -> Conflicts:
        """The bound of box `owners[k]` falls by about `losses[k]` if a cut takes `leaves[k]` out of its reach."""
        scores, positions = np.zeros_like(where.lower), where.middle.copy()
        which, conditions = self.open_in(where, owners, leaves)
        if not len(which):
            return Conflicts(scores, positions)
        # One sort of plain integers orders the conditions by box, then column, then threshold.
        shift, count = len(leaves).bit_length(), len(self._limit)
        keys = np.sort((owners.take(which) * count + conditions) << shift | which)
        which = keys & (2**shift - 1)
        owner = owners.take(which)
        conditions = (keys >> shift) - owner * count
        cuts, loss = conditions >> 1, losses.take(which)
        entries = owner * scores.shape[1] + self.column.take(cuts)
        starts = np.flatnonzero(np.diff(entries, prepend=-1))
        sizes = np.diff(starts, append=len(entries))
        to_right = loss * (conditions & 1)
        to_left = loss - to_right
        lefts, rights = np.cumsum(to_left), np.cumsum(to_right)
        lost_on_right = lefts - np.repeat((lefts - to_left)[starts], sizes)
        lost_on_left = np.repeat(rights[starts + sizes - 1], sizes) - rights + to_right
        for ball in where.balls:
            extra = _BALL_LOSS * np.bincount(owners, losses).take(owner) * self._shares(where, ball, owner, cuts)
            lost_on_right, lost_on_left = lost_on_right + extra[0], lost_on_left + extra[1]
        merit = np.sqrt(np.abs(lost_on_left * lost_on_right)) + _ONE_SIDED * (lost_on_left + lost_on_right)
        best = np.maximum.reduceat(merit, starts)
        chosen = np.flatnonzero(merit == np.repeat(best, sizes))
        scores.flat[entries[starts]], positions.flat[entries[chosen]] = best, self.threshold[cuts[chosen]]
        return Conflicts(scores, positions)

    def _shares(self, where: Neighbourhoods, ball: Balls, owner: Array, cuts: Array) -> Array:
        """The shares of what is left of the ball that it takes to get right, and left, of each cut."""
        column, threshold, power = self.column.take(cuts), self.threshold.take(cuts), min(ball.norm, 2)
        entries = owner * len(where.integer) + column
        (centres, used), weights = np.zeros((2, *where.lower.shape)), np.zeros(len(where.integer))
        centres[:, ball.columns], weights[ball.columns] = ball.centres, ball.weights
        used[:, ball.columns] = np.abs(ball.gaps(where.lower, where.upper)) ** power
        spare = np.maximum(ball.radii**power - used.sum(axis=1), TINY)
        centre = centres.take(entries)
        is_left = threshold < centre
        nearest = np.where(where.integer[column], np.floor(threshold) + ~is_left, threshold)
        needed = np.abs((nearest - centre) * weights[column]) ** power - used.take(entries)
        share = np.minimum(np.maximum(needed, 0), spare.take(owner)) / spare.take(owner)
        return np.array([share * ~is_left, share * is_left])
