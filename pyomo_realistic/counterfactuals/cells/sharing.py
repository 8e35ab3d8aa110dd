"""A Lagrangian bound that shares the cost of each move among the trees that need it.

Without it each tree may spend the whole distance on features of its own, which is hopeless with many features.

A *toll* is a tree, a direction and a coordinate in it. A leaf pays each toll of its tree that it lies at or beyond. If
the tolls up to any coordinate add up to no more than the move to it costs, a place costs at least what its leaves pay.
With a `worth` of a unit of cost in leads, that is at least

    (shortfall - sum over trees of max over leaves (value - worth * paid)) / worth.

Each stretch of a direction divides its cost among the tolls at or beyond it. Exponentiated gradient steps shift it to
those that are used most, and the bound nears that of the linear relaxation. Any number of steps gives a true bound.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...clock import on_time
from ...numerics import SLACK, TINY, Array
from .leaves import Leaves
from .nodes import Assessment, CellNodes, Cuts

#: The steps for each batch, their size, and the share of each that carries over to the next.
_STEPS, _STEP_SIZE, _MOMENTUM = 12, 0.3, 0.5
#: A tree's choice of leaf is soft at this share of a typical tree's range. A use far below the second counts as none.
_TEMPERATURE, _LEAST_USE = 0.1, 0.1
#: The most by which the logarithm of the worth changes in a step, and the least one of a leaf's chance.
_WORTH_STEP, _LEAST_EXPONENT = 0.2, -600
#: A cut favours moves that the relaxation makes nearly in full, by this power of their shares.
_POWER = 2.5


class TollBound(NamedTuple):
    """For each box: a bound on the cost that an answer adds to its place's, and the worth to start from next."""

    added: Array
    worths: Array
    cuts: Cuts


class _Runs:
    """Consecutive equal labels."""

    def __init__(self, labels: Array) -> None:
        self.starts = np.flatnonzero(np.diff(labels, prepend=-1))
        self.sizes = np.diff(self.starts, append=len(labels))
        self._numbers = np.repeat(np.arange(len(self.sizes)), self.sizes)

    def spread(self, values: Array) -> Array:
        return values.take(self._numbers)

    def sums(self, values: Array) -> Array:
        return np.bincount(self._numbers, values)

    def maxima(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts)

    def first_maxima(self, values: Array) -> Array:
        at = np.flatnonzero(values >= self.spread(self.maxima(values)))
        return at[at.searchsorted(self.starts)]

    def up_to(self, values: Array) -> Array:
        """Running sums within each run."""
        sums = values.cumsum()
        return sums - self.spread(sums.take(self.starts) - values.take(self.starts))

    def onwards(self, values: Array) -> Array:
        """The same from the end of each run."""
        sums = values.cumsum()
        return self.spread(sums.take(self.starts + self.sizes - 1)) - sums + values


class Tolls:
    """For the leaves of one scenario and one inequality. The tolls are in the order of direction and coordinate."""

    def __init__(self, leaves: Leaves) -> None:
        self.leaves, axes, count = leaves, leaves.axes, len(leaves.groups)
        nearest = leaves.places(np.arange(count), np.broadcast_to(axes.start, (count, axes.count)))
        leaf, axis = np.nonzero(nearest != axes.start)
        values = nearest[leaf, axis]
        directions = axis + axes.count * (values < axes.start[axis])
        needs, trees = np.where(directions < axes.count, values, -values), leaves.groups[leaf]

        # Within one tree and direction, a leaf pays from the first toll up to its own.
        order = np.lexsort((needs, trees, directions))
        lanes = (directions * (leaves.groups.max() + 1) + trees)[order]
        is_new = (np.diff(lanes, prepend=-1) != 0) | (np.diff(needs[order], prepend=np.inf) != 0)
        own, runs = np.cumsum(is_new) - 1, _Runs(lanes)
        counts = own - runs.spread(own[runs.starts]) + 1
        paid = np.arange(counts.sum()) + np.repeat(own + 1 - np.cumsum(counts), counts)

        tolls = order[is_new]
        ranked = np.lexsort((needs[tolls], directions[tolls]))
        tolls, entries = tolls[ranked], (np.repeat(leaf[order], counts), np.argsort(ranked)[paid])
        self._paid = sparse.csr_array((np.ones(len(paid), dtype=bool), entries), shape=(count, len(tolls)))
        self._directions, self._needs = directions[tolls], needs[tolls]
        self._costs = axes.costs(axis[tolls], values[tolls])
        runs = _Runs(leaves.groups)
        ranges = runs.maxima(leaves.values[0]) + runs.maxima(-leaves.values[0])
        self._temperature = _TEMPERATURE * ranges.sum() / max(np.count_nonzero(ranges), 1)

    def share(self, nodes: CellNodes, seen: Assessment, wanted: Array, floor: float, limit: float) -> TollBound:
        """For the `wanted` boxes, whose places have leads of at most `floor`. Answers cost less than `limit`."""
        axes, count = self.leaves.axes, len(nodes)
        pairs = np.flatnonzero(seen.varies & np.repeat(wanted, nodes.sizes))
        owners, leaves = nodes.owners.take(pairs), nodes.leaves.take(pairs)
        paid, boxes, tolls = self._unpaid(nodes, owners, leaves)
        if not len(tolls):
            return TollBound(np.zeros(count), nodes.worths, Cuts(boxes, tolls, np.empty(0)))
        directions = self._directions.take(tolls)
        lanes, on = _Runs(boxes * 2 * axes.count + directions), directions % axes.count
        moves = self._costs.take(tolls) - axes.costs(on, nodes.places[boxes, on])
        stretches = np.diff(moves, prepend=0)
        stretches[lanes.starts] = moves[lanes.starts]

        trees = _Runs(owners * (self.leaves.groups[-1] + 1) + self.leaves.groups.take(leaves))
        values, lane_boxes = self.leaves.values[0].take(leaves), boxes[lanes.starts]
        shortfalls = floor - seen.base[:, 0, 0]
        guess = (seen.best - seen.leads)[:, 0, 0] / (limit - nodes.costs)
        worths = np.where(nodes.worths > 0, nodes.worths, guess)
        regrets = (values - trees.spread(trees.maxima(values))) / self._temperature
        logarithms, pace, used = np.zeros(len(tolls)), np.zeros(len(tolls)), paid.T
        firsts = _Runs(owners).starts
        live = owners[firsts]
        for step in on_time(range(_STEPS + 1)):
            weights = np.exp(logarithms)
            claims = lanes.onwards(weights)
            prices = np.maximum(weights * lanes.up_to(stretches / claims), 0)
            bills = worths.take(owners) * (paid @ prices)
            chances = np.exp(np.maximum(regrets - bills / self._temperature, _LEAST_EXPONENT))
            chances /= trees.spread(trees.sums(chances))
            uses = used @ chances
            if step < _STEPS:
                pace = _MOMENTUM * pace + np.log(uses + _LEAST_USE)
                logarithms += _STEP_SIZE * pace
                gained, spent = (np.add.reduceat(chances * each, firsts) for each in (values, bills))
                worths[live] *= np.exp(_WORTH_STEP * np.clip(2 * (gained - shortfalls[live]) / (spent + TINY), -1, 1))

        # Whatever rounding let the tolls charge too much is given back.
        excess = np.bincount(lane_boxes, np.maximum(lanes.maxima(lanes.up_to(prices) - moves), 0), count)
        profits = np.bincount(owners[trees.starts], trees.maxima(values - bills), count)
        added = (shortfalls - profits) / worths - excess - SLACK * limit
        added = np.where(wanted & (added > 0), added, 0)

        # The direction in which the relaxation spends most is cut where it still goes nearly in full.
        shares = np.clip(lanes.onwards(weights * uses) / claims, 0, 1)
        chosen = _Runs(lane_boxes).first_maxima(lanes.sums(stretches * shares**_POWER))
        at = lanes.first_maxima(moves * shares**_POWER * (1 + SLACK - shares))[chosen]
        return TollBound(added, worths, Cuts(boxes[at], directions[at], self._needs.take(tolls[at])))

    def _unpaid(self, nodes: CellNodes, owners: Array, leaves: Array) -> tuple[sparse.csr_array, Array, Array]:
        """The tolls beyond each box's place: a matrix of which pair pays which, and each one's box and number."""
        paid, count = self._paid[leaves], len(self._needs)
        boxes, places = np.repeat(owners, np.diff(paid.indptr)), self.leaves.axes.signed(nodes.places)
        ahead = self._needs.take(paid.indices) > places.take(
            boxes * places.shape[1] + self._directions.take(paid.indices)
        )
        codes = (boxes * count + paid.indices)[ahead]
        distinct = np.sort(codes)
        distinct = distinct[np.diff(distinct, prepend=-1) > 0]
        starts = np.append(0, np.cumsum(ahead)).take(paid.indptr)
        entries = np.ones(len(codes)), distinct.searchsorted(codes), starts
        return sparse.csr_array(entries, shape=(len(leaves), len(distinct))), *np.divmod(distinct, max(count, 1))
