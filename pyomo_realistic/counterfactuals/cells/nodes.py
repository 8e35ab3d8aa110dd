"""A batch of boxes, each with the leaves that it reaches for less than the best answer's cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...numerics import ROUNDING, Array
from .budgets import Budgets
from .leaves import Leaves


class Cuts(NamedTuple):
    """Box `nodes[k]` is parted where the values of `directions[k]` reach `firsts[k]`, which its place lies before."""

    nodes: Array
    directions: Array
    firsts: Array


@dataclass(frozen=True, eq=False)
class CellNodes:
    """Each box has `ends`, its nearest place and that one's cost. `base` has the leads without the listed leaves, of
    shape (boxes, scenarios, inequalities). `worths` are where the steps of `sharing` start, or zero.

    A *pair* is a box and a leaf, in the order of both: `sizes` counts each box's. The nearest place that they share
    costs `totals`, differs from the box's on `misses` axes, and has one of `uses` for each budget.
    """

    places: Array
    ends: Array
    costs: Array
    base: Array
    worths: Array
    sizes: Array
    leaves: Array
    totals: Array
    misses: Array
    uses: list[Array]

    @classmethod
    def root(cls, leaves: Leaves, base: Array, budgets: Budgets) -> "CellNodes":
        axes, each = leaves.axes, np.arange(len(leaves.groups))
        nearest, start = leaves.places(each, np.tile(axes.start, (len(each), 1))), axes.start[None]
        uses = [use.sum(axis=1) for use in budgets.uses(np.arange(axes.count), nearest)]
        pairs = each, axes.total(nearest), (nearest != start).sum(axis=1).astype(np.int16), uses
        return cls(start, axes.ends[None], axes.total(start), base[None], np.zeros(1), np.array([len(each)]), *pairs)

    def __len__(self) -> int:
        return len(self.costs)

    @property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self)), self.sizes)

    def pairs_of(self, chosen: Array) -> Array:
        sizes = self.sizes[chosen]
        return np.arange(sizes.sum()) + np.repeat(np.cumsum(self.sizes)[chosen] - np.cumsum(sizes), sizes)

    def take(self, chosen: Array) -> "CellNodes":
        return CellNodes(*self._boxes(chosen), self.sizes[chosen], *self._pairs(self.pairs_of(chosen)))

    def _boxes(self, chosen: Array) -> tuple[Array, Array, Array, Array, Array]:
        return self.places[chosen], self.ends[chosen], self.costs[chosen], self.base[chosen], self.worths[chosen]

    def _pairs(self, at: Array) -> tuple[Array, Array, Array, list[Array]]:
        return self.leaves.take(at), self.totals.take(at), self.misses.take(at), [use.take(at) for use in self.uses]

    def within(self, cutoff: float, budgets: Budgets) -> "CellNodes":
        """Without the pairs that cost or use too much, and the boxes whose own place does."""
        kept = self.totals < cutoff
        for use, limit in zip(self.uses, budgets.limits(cutoff), strict=True):
            kept &= use <= limit
        if kept.all() and (self.costs < cutoff).all():
            return self
        owners, alive = self.owners, self.costs < cutoff
        alive[owners[~kept & (self.misses == 0)]] = False
        at = np.flatnonzero(kept & alive.take(owners))
        return CellNodes(
            *self._boxes(alive), np.bincount(owners.take(at), minlength=len(self))[alive], *self._pairs(at)
        )

    def split(
        self, cuts: Cuts, leaves: Leaves, budgets: Budgets, base: Array, varies: Array, cutoff: float
    ) -> "CellNodes":
        """Both sides of each cut, the far ones first. They keep the pairs in `varies`: `base` counts the others."""
        axes, (chosen, directions, firsts) = leaves.axes, cuts
        count, each = len(chosen), np.arange(len(chosen))
        axis, signs = directions % axes.count, np.where(directions < axes.count, 1.0, -1.0)
        here, there = self.places[chosen, axis], signs * firsts
        places, ends = np.tile(self.places[chosen], (2, 1)), np.tile(self.ends[chosen], (2, 1))
        places[each, axis], ends[each, (directions + axes.count) % (2 * axes.count)] = there, -firsts
        ends[count + each, directions] = axes.at_most(directions, np.nextafter(firsts, -np.inf))

        number = np.full(len(self), -1)
        number[chosen] = each
        owner = np.repeat(number, self.sizes)
        at = np.flatnonzero(varies & (owner >= 0))
        owner, leaf = owner.take(at), self.leaves.take(at)
        on, sign, start, first = (part.take(owner) for part in (axis, signs, here, firsts))
        old, new = leaves.nearest(leaf, on, start), leaves.nearest(leaf, on, sign * first)
        near = np.flatnonzero(sign * old < first)
        far = np.flatnonzero((sign * new >= first) & (sign * new <= ends[each, directions].take(owner)))
        on, old, new, far_at = on.take(far), old.take(far), new.take(far), at.take(far)
        added = axes.costs(on, new) - (axes.costs(on, old) if axes.norm != np.inf else 0)
        totals = axes.combine(self.totals.take(far_at), added)
        misses = self.misses.take(far_at) - (old != start.take(far)) + (new != there.take(owner.take(far)))
        # A box's own leaves cost what it does, whatever the rounding.
        kept = np.flatnonzero((totals < cutoff) | (misses == 0))

        pairs = self._pairs(np.append(far_at.take(kept), at.take(near)))
        pairs[1][: len(kept)], pairs[2][: len(kept)] = totals.take(kept), misses.take(kept)
        on, old, new = on.take(kept), old.take(kept), new.take(kept)
        for use, before, after in zip(pairs[3], budgets.uses(on, old), budgets.uses(on, new), strict=True):
            use[: len(kept)] += after - before
        sizes = [np.bincount(owner.take(side), minlength=count) for side in (far.take(kept), near)]
        base, worths = np.tile(base[chosen], (2, 1, 1)), np.tile(self.worths[chosen], 2)
        return CellNodes(places, ends, axes.total(places), base, worths, np.concatenate(sizes), *pairs)


class Assessment:
    """Each box's `leads` at its place, and the `best` that it may reach, in the shape of `CellNodes.base`.

    A *run* is the pairs of one box and one group. `base` also counts the runs whose leaves are all worth the same.
    """

    def __init__(self, nodes: CellNodes, leaves: Leaves) -> None:
        self.nodes, owners, groups = nodes, nodes.owners, leaves.groups.take(nodes.leaves)
        is_start = np.ones(len(groups), dtype=bool)
        is_start[1:] = (groups[1:] != groups[:-1]) | (owners[1:] != owners[:-1])
        self._starts = starts = np.flatnonzero(is_start)
        self._sizes = np.diff(starts, append=len(groups))
        self.owners, self._leaves = owners.take(starts), leaves
        self._scenarios = leaves.scenarios.take(nodes.leaves.take(starts))
        self._own = self._values(np.flatnonzero(nodes.misses == 0))
        self._tops = np.tile(starts, (len(leaves.values), 1))
        varies = self._values(starts)[0] > self._values(starts + self._sizes - 1)[0]
        for k in range(1, len(leaves.values) if len(starts) else 0):
            values = leaves.values[k].take(nodes.leaves)
            tops = np.flatnonzero(values == np.repeat(np.maximum.reduceat(values, starts), self._sizes))
            self._tops[k] = tops[np.searchsorted(tops, starts)]
            varies |= values.take(self._tops[k]) > np.minimum.reduceat(values, starts)
        self._gains = np.take_along_axis(leaves.values, nodes.leaves.take(self._tops), axis=1) - self._own
        self.leads, self.base = self._summed(self._own), self._summed(self._own * ~varies)
        self.best, self.varies = self._summed(self._own + self._gains), np.repeat(varies, self._sizes)

    def _values(self, pairs: Array) -> Array:
        return self._leaves.values.take(self.nodes.leaves.take(pairs), axis=1)

    def _summed(self, values: Array) -> Array:
        base, slots = self.nodes.base, self.owners * self.nodes.base.shape[1] + self._scenarios
        return base + np.transpose([np.bincount(slots, row, base[..., 0].size) for row in values]).reshape(base.shape)

    def best_pairs(self, wanted: Array, shortfalls: Array) -> tuple[Array, Array, Array]:
        """In the `wanted` boxes, the leaves that do most for the largest shortfall: their boxes, pairs and gains."""
        scenario, row = np.divmod(shortfalls.reshape(len(wanted), -1).argmax(axis=1), shortfalls.shape[2])
        runs = np.flatnonzero(wanted.take(self.owners) & (self._scenarios == scenario.take(self.owners)))
        rows = row.take(self.owners.take(runs))
        gains = self._gains[rows, runs]
        runs, rows, gains = runs[gains > 0], rows[gains > 0], gains[gains > 0]
        return self.owners.take(runs), self._tops[rows, runs], gains

    def at(self, chosen: Array, places: Array) -> tuple[Array, Array]:
        """The leads at another affordable place of each chosen box, and the pairs that hold those places."""
        nodes, pairs = self.nodes, self.nodes.pairs_of(chosen)
        position = np.repeat(np.arange(len(chosen)), nodes.sizes[chosen])
        for axis in np.flatnonzero((places != nodes.places[chosen]).any(axis=0)):
            value = places[:, axis].take(position)
            kept = self._leaves.nearest(nodes.leaves.take(pairs), np.full(len(pairs), axis), value) == value
            pairs, position = pairs[kept], position[kept]
        kept = (self._leaves.places(nodes.leaves.take(pairs), places[position]) == places[position]).all(axis=1)
        pairs, leads = pairs[kept], nodes.base[chosen].copy()
        np.add.at(leads, (position[kept], self._leaves.scenarios[nodes.leaves[pairs]]), self._values(pairs).T)
        return leads, pairs


def least_cost(root: CellNodes, leaves: Leaves, floor: float) -> float:
    """The least cost at which each tree's best affordable leaf would take the first lead above the floor."""
    order = np.lexsort((root.totals, leaves.groups))
    values, groups = leaves.values[0][order], leaves.groups[order]
    distinct, ranks = np.unique(values, return_inverse=True)
    best = distinct[np.maximum.accumulate(groups * len(distinct) + ranks) % len(distinct)]
    gains = np.where(np.diff(groups, prepend=-1), best, np.diff(best, prepend=0))
    totals, scenarios, least = root.totals[order], leaves.scenarios[order], 0.0
    for k, base in enumerate(root.base[0, :, 0]):
        own = np.flatnonzero(scenarios == k)
        own = own[np.argsort(totals[own], kind="stable")]
        ends = np.diff(totals[own], append=np.inf) > 0
        enough = ends & (base + np.cumsum(gains[own]) > floor)
        least = max(least, totals[own][enough].min(initial=leaves.beyond))
    return min(least, leaves.beyond) * (1 - ROUNDING * leaves.axes.count)
