"""Where the best leaves of different trees cannot all be reached, column by column."""

import numpy as np

from ...geometry.neighbourhoods import Balls, Neighbourhoods
from ...numerics import TINY, Array
from .conditions import Conditions

#: What a cut gains on one side alone counts for this share of a gain on both.
_ONE_SIDED = 0.02
#: A half that uses up a ball's radius loses about this share of all that the trees could lose.
_BALL_LOSS = 0.3


class Conflicts:
    """The bound of box `owners[k]` falls by about `losses[k]` once `leaves[k]` is out of its reach.

    The conditions that those leaves still need are sorted into runs, one for each box and column.
    """

    def __init__(self, conditions: Conditions, where: Neighbourhoods, owners: Array, leaves: Array, losses: Array):
        self._where, self._totals = where, np.bincount(owners, losses)
        which, needed = conditions.open_in(where, owners, leaves)
        # One sort of plain integers orders them by box, then column, then threshold.
        shift, count = len(leaves).bit_length(), 2 * len(conditions.column)
        keys = np.sort((owners.take(which) * count + needed) << shift | which)
        which = keys & (2**shift - 1)
        self._owner, self._loss = owners.take(which), losses.take(which)
        needed = (keys >> shift) - self._owner * count
        self._column = conditions.column.take(needed >> 1)
        self._threshold = conditions.threshold.take(needed >> 1)
        self._wants_right, self._entries = needed & 1, self._owner * len(where.integer) + self._column
        self._starts = np.flatnonzero(np.diff(self._entries, prepend=-1))
        self._sizes = np.diff(self._starts, append=len(keys))
        to_right = self._loss * self._wants_right
        to_left = self._loss - to_right
        lefts, rights = np.cumsum(to_left), np.cumsum(to_right)
        #: What is lost on each side of each condition's threshold.
        self._on_right = lefts - np.repeat(lefts[self._starts] - to_left[self._starts], self._sizes)
        self._on_left = np.repeat(rights[self._starts + self._sizes - 1], self._sizes) - rights + to_right

    def cuts(self) -> tuple[Array, Array]:
        """For each box and column: how much its best cut would lower the bounds of both halves, and that cut."""
        on_right, on_left = self._on_right, self._on_left
        for ball in self._where.balls:
            extra = _BALL_LOSS * self._totals.take(self._owner) * self._shares(ball)
            on_right, on_left = on_right + extra[0], on_left + extra[1]
        merits = np.sqrt(np.abs(on_left)) * np.sqrt(np.abs(on_right)) + _ONE_SIDED * (on_left + on_right)
        chosen = self._best(merits)
        scores = np.zeros_like(self._where.lower)
        positions = self._where.middle.copy()
        scores.put(self._entries[chosen], merits[chosen])
        positions.put(self._entries[chosen], self._threshold[chosen])
        return scores, positions

    def compromise(self) -> tuple[Array, Array]:
        """In each box, the range between two thresholds that loses the least, for each column."""
        entries, threshold = self._entries, self._threshold
        chosen = self._best(self._loss - self._on_left - self._on_right)
        ends = self._where.lower.copy(), self._where.upper.copy()
        chosen = chosen[np.diff(entries[chosen], append=-1) != 0]
        # The range starts at a condition that wants the right, and ends at one that wants the left.
        below = chosen - 1 + self._wants_right[chosen]
        for end, places in zip(ends, (below, below + 1), strict=True):
            places = places[np.append(entries, -1)[places] == entries[chosen]]
            end.put(entries[places], threshold[places])
        return ends

    def _best(self, merits: Array) -> Array:
        """The conditions that have the most merit in their runs."""
        return np.flatnonzero(merits == np.repeat(np.maximum.reduceat(merits, self._starts), self._sizes))

    def _shares(self, ball: Balls) -> Array:
        """The shares of what is left of the ball that it takes to get right, and left, of each threshold."""
        where, power = self._where, min(ball.norm, 2)
        (centres, used), weights = np.zeros((2, *where.lower.shape)), np.zeros(len(where.integer))
        centres[:, ball.columns], weights[ball.columns] = ball.centres, ball.weights
        used[:, ball.columns] = np.abs(ball.gaps(where.lower, where.upper)) ** power
        spare = np.maximum(ball.radii**power - used.sum(axis=1), TINY).take(self._owner)
        centre, threshold = centres.take(self._entries), self._threshold
        is_left = threshold < centre
        if where.integer.any():
            threshold = np.where(where.integer[self._column], np.floor(threshold) + ~is_left, threshold)
        needed = np.abs((threshold - centre) * weights.take(self._column)) ** power - used.take(self._entries)
        share = np.minimum(np.maximum(needed, 0), spare) / spare
        return np.array([share * ~is_left, share * is_left])
