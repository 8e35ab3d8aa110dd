"""The prices of the shared constraints, by Dantzig-Wolfe decomposition over buckets of parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...clock import check_time
from ...numerics import SOLVER_GAP, Array
from ...problem.parts import Parts
from ...problem.presolve import Presolved
from .batch import Batch
from .cells import Cells
from .master import Master

#: More buckets take fewer passes over the cells, and a larger linear program.
_FEWEST_BUCKETS, _BUCKETS_PER_CONSTRAINT = 24, 8
_MOST_PASSES = 60
#: A weight in the mixture below this is none.
_LEAST_WEIGHT = 1e-9
#: A linear program's prices cancel the slope of an unbounded variable only up to this share of its terms.
_CANCELLED = SOLVER_GAP / 100


class Mix(NamedTuple):
    """The best mixture of the parts' choices, and its `prices`: the objective's 1, the shared constraints', and a 0.

    For each batch, copy `k` takes its option `choices[c, k]` with the weight `weights[c, k]`. `value` is minus infinity
    where no mixture meets the shared constraints.
    """

    prices: Array
    value: float
    loose: Array
    choices: list[Array]
    weights: list[Array]


class Market:
    """The master problem. Its row 0 is the objective, and the others are the room left in each shared constraint."""

    def __init__(self, presolved: Presolved, parts: Parts, batches: Sequence[Batch]) -> None:
        self.parts, self._prices = parts, [batch.family.prices for batch in batches]
        root, sizes, loose = presolved.root, presolved.scales.sizes, parts.loose
        self.box = root.lower[0, loose], root.upper[0, loose]
        self.units, self.centres = sizes[loose], presolved.scales.centres[loose]
        #: Each row's factors on the loose variables, and its constant.
        self.terms = sparse.vstack([sparse.csr_array(parts.cost[None]), -parts.shared], format="csr")[:, loose]
        self.constants = np.append(parts.constant, parts.limits)
        #: The prices at which the shared constraints cost nothing.
        self.free = np.eye(1, len(self.constants) + 1)[0]

        # Parts that share their first constraint go into the same bucket.
        order = np.argsort(np.concatenate([own[:, :2].sum(axis=1) for own in self._prices]), kind="stable")
        self._count = min(max(_FEWEST_BUCKETS, _BUCKETS_PER_CONSTRAINT * len(parts.limits)), len(order))
        ends = np.cumsum(list(map(len, batches)))[:-1]
        self._buckets = np.split(np.argsort(order) * self._count // len(order), ends)
        spreads = abs(self.terms) @ self.units
        for family in (batch.family for batch in batches):
            own = np.einsum("its,is->it", np.abs(family.weights[:, : family.prices.shape[1]]), sizes[family.variables])
            spreads = spreads + np.bincount(family.prices.ravel(), own.ravel(), len(self.free))[:-1]
        #: How far one bucket typically moves each row.
        self._spreads = np.where(spreads > 0, spreads, 1) / self._count

    def bound(self, prices: Array, tops: float) -> float:
        """No solution is better, given the sum of the parts' bounds at these prices."""
        return float(tops + prices[:-1] @ self.constants + prices[:-1] @ self.terms @ self._best_loose(prices))

    def _best_loose(self, prices: Array) -> Array:
        slopes, sizes = prices[:-1] @ self.terms, prices[:-1] @ abs(self.terms)
        ends = np.where(slopes > 0, self.box[1], self.box[0])
        return np.where(np.isinf(ends) & (np.abs(slopes) <= _CANCELLED * sizes), self.centres, ends)

    def mixture(self, options: Sequence[Cells], prices: Array, tolerance: float) -> Mix | None:
        """Starting from `prices`, and to within `tolerance`. Each copy needs an option. None if the solver fails.

        A column is one bucket's choices in one pass, counted from those of the first.
        """
        chosen, base = self._choose(options, prices)
        if not len(self.parts.limits):
            whole = self._weighed([chosen], np.ones((1, self._count)))
            return Mix(prices, self.bound(prices, base.sum()), self._best_loose(prices), *whole)
        start, scaling = self.constants + base.sum(axis=0) + self.terms @ self.centres, 1 / self._spreads
        box = (np.array(self.box) - self.centres) / self.units
        master = Master((self.terms * self.units).T * scaling, box[0], box[1], (start * scaling)[1:], self._count)
        passes, numbers, buckets = [chosen], np.zeros(self._count, dtype=int), np.arange(self._count)
        master.add_columns(buckets, 0 * base)
        while True:
            check_time()
            if (best := master.solve()) is None:
                return None
            prices = np.concatenate([[1], best.prices * scaling[1:] / scaling[0], [0]])
            chosen, totals = self._choose(options, prices)
            changes = totals - base
            gains = changes @ prices[:-1] - best.floors / scaling[0]
            if np.maximum(gains, 0).sum() <= tolerance or len(passes) == _MOST_PASSES:
                break
            new = np.flatnonzero(gains > tolerance / self._count / 2)
            master.add_columns(new, changes[new] * scaling)
            numbers, buckets = np.append(numbers, np.full(len(new), len(passes))), np.append(buckets, new)
            passes.append(chosen)
        weights = np.zeros((len(passes), self._count))
        weights[numbers, buckets] = best.weights
        value = start[0] + best.value / scaling[0] if best.shortfalls.max() <= _LEAST_WEIGHT else -np.inf
        return Mix(prices, value, self.centres + self.units * best.loose, *self._weighed(passes, weights))

    def _choose(self, options: Sequence[Cells], prices: Array) -> tuple[list[Array], Any]:
        """Each copy's best option, and the totals of their terms for each bucket."""
        chosen, entries = [], []
        for cells, own, buckets in zip(options, self._prices, self._buckets, strict=True):
            values, corners = cells.best(prices[own])
            chosen.append(leaders := cells.leaders(values, len(own)))
            terms = cells.terms(corners[leaders], leaders)[:, : own.shape[1]]
            entries.append((terms.ravel(), np.repeat(buckets, own.shape[1]), own.ravel()))
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        return chosen, sparse.csr_array((values, places), shape=(self._count, len(prices)))[:, :-1]

    def _weighed(self, passes: list[list[Array]], weights: Array) -> tuple[list[Array], list[Array]]:
        """For each batch, its copies' choices and weights in the passes that count."""
        used = np.flatnonzero((weights > _LEAST_WEIGHT).any(axis=1))
        weights = np.where(weights > _LEAST_WEIGHT, weights, 0)[used]
        choices = [np.array(own)[used] for own in zip(*passes, strict=True)]
        return choices, [weights[:, buckets] for buckets in self._buckets]
