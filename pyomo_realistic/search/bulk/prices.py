"""The prices of the shared constraints, by Dantzig-Wolfe decomposition over buckets of parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ...clock import check_time, time_left
from ...numerics import SOLVER_GAP, Array
from ...problem.parts import Parts
from ...problem.presolve import Presolved
from .batch import Batch
from .cells import Cells

#: More buckets take fewer passes over the cells, and a larger linear program.
_FEWEST_BUCKETS, _BUCKETS_PER_CONSTRAINT = 24, 8
_MOST_PASSES = 60
#: The price of breaking a shared constraint, in spreads of the objective for each of its own.
_PENALTY = 1e6
#: A weight in the mixture below this is none.
_LEAST_WEIGHT = 1e-9


class Mixture(NamedTuple):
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
    def __init__(self, presolved: Presolved, parts: Parts, batches: Sequence[Batch]) -> None:
        self.parts, self._prices = parts, [batch.family.prices for batch in batches]
        self.box = presolved.root.lower[0, parts.loose], presolved.root.upper[0, parts.loose]
        self.units, self.centres = presolved.scales.sizes[parts.loose], presolved.scales.centres[parts.loose]
        #: The terms of the loose variables, and the constants: for the objective, and for the room in each constraint.
        self.terms = sparse.csr_array(sparse.vstack([sparse.csr_array(parts.cost[None]), -parts.shared]))[
            :, parts.loose
        ]
        self.constants = np.append(parts.constant, parts.limits)
        size, count = len(self.constants), sum(map(len, self._prices))
        self._count = min(max(_FEWEST_BUCKETS, _BUCKETS_PER_CONSTRAINT * (size - 1)), count)
        order = np.argsort(np.concatenate([own[:, :2].sum(axis=1) for own in self._prices]), kind="stable")
        self._buckets = np.split(np.argsort(order) * self._count // count, np.cumsum(list(map(len, self._prices)))[:-1])
        spreads = abs(self.terms) @ self.units
        for batch in batches:
            family = batch.family
            own = np.einsum(
                "its,is->it",
                np.abs(family.weights[:, : family.prices.shape[1]]),
                presolved.scales.sizes[family.variables],
            )
            spreads = spreads + np.bincount(family.prices.ravel(), own.ravel(), size + 1)[:-1]
        self._spreads = np.where(spreads > 0, spreads, 1) / self._count
        self.free = np.eye(1, size + 1)[0]

    def bound(self, prices: Array, tops: float) -> float:
        """No solution is better, given the sum of the parts' bounds at these prices."""
        slopes, sizes = prices[:-1] @ self.terms, prices[:-1] @ abs(self.terms)
        ends = np.where(slopes > 0, self.box[1], self.box[0])
        # A linear program's prices cancel the slope of an unbounded variable only up to its tolerance.
        ends = np.where(np.isinf(ends) & (np.abs(slopes) <= SOLVER_GAP / 100 * sizes), self.centres, ends)
        return float(tops + prices[:-1] @ self.constants + slopes @ ends)

    def mixture(self, options: Sequence[Cells], prices: Array, tolerance: float) -> Mixture | None:
        """Starting from `prices`, and to within `tolerance`. Each copy needs an option. None if the solver fails."""
        passes, columns, sources, best, base = [], [], [], None, None
        for number in range(_MOST_PASSES):
            check_time()
            chosen, totals = self._choose(options, prices)
            passes.append(chosen)
            if base is None:
                base, new = totals, np.arange(self._count)
                if len(self.constants) == 1:
                    ends = np.where(
                        self.terms.toarray()[0] > 0,
                        self.box[1],
                        np.where(self.terms.toarray()[0] < 0, self.box[0], self.centres),
                    )
                    return Mixture(
                        prices,
                        self.bound(prices, totals.sum()),
                        ends,
                        *self._weighed(passes, np.ones((1, self._count))),
                    )
            else:
                gains = (totals - base) @ prices[:-1] + best.eqlin.marginals * self._spreads[0]  # type: ignore[union-attr]
                if np.maximum(gains, 0).sum() <= tolerance:
                    break
                new = np.flatnonzero(gains > tolerance / self._count / 2)
            columns.append((totals - base)[new])
            sources.append((np.full(len(new), number), new))
            numbers, buckets = map(np.concatenate, zip(*sources, strict=True))
            if (best := self._solved(sparse.vstack(columns), buckets, base.sum(axis=0))).status:
                return None
            prices = np.concatenate(
                [[1], np.maximum(-best.ineqlin.marginals, 0) * self._spreads[0] / self._spreads[1:], [0]]
            )
        assert best is not None and base is not None
        shares, loose, lacks = np.split(best.x, [len(buckets), len(buckets) + len(self.units)])
        weights = np.zeros((len(passes), self._count))
        weights[numbers, buckets] = shares
        value = self.constants[0] + base.sum(axis=0)[0] + (self.terms @ self.centres)[0] - best.fun * self._spreads[0]
        loose = self.centres + self.units * loose
        return Mixture(
            prices, value if lacks.max() <= _LEAST_WEIGHT else -np.inf, loose, *self._weighed(passes, weights)
        )

    def _choose(self, options: Sequence[Cells], prices: Array) -> tuple[list[Array], Any]:
        """Each copy's best option, and the totals of their terms for each bucket."""
        chosen, entries = [], []
        for cells, own, buckets in zip(options, self._prices, self._buckets, strict=True):
            values, corners = cells.best(prices[own])
            chosen.append(leaders := cells.leaders(values, len(own)))
            terms = cells.take(leaders).terms(corners[leaders])[:, : own.shape[1]]
            entries.append((terms.ravel(), np.repeat(buckets, own.shape[1]), own.ravel()))
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        return chosen, sparse.csr_array((values, places), shape=(self._count, len(prices)))[:, :-1]

    def _solved(self, columns: Any, buckets: Array, base: Array) -> Any:
        """Over the columns' weights, the loose variables and each constraint's shortfall, all of about unit size."""
        count = len(self.constants) - 1
        shortfalls = sparse.vstack([np.full((1, count), -_PENALTY), sparse.eye_array(count)])
        terms = sparse.hstack(
            [sparse.diags_array(1 / self._spreads) @ sparse.hstack([columns.T, self.terms * self.units]), shortfalls]
        ).tocsr()
        room = (self.constants + base + self.terms @ self.centres)[1:] / self._spreads[1:]
        one_each = sparse.csr_array(
            (np.ones(len(buckets)), (buckets, np.arange(len(buckets)))), (self._count, terms.shape[1])
        )
        bounds = np.tile([0, np.inf], (terms.shape[1], 1))
        bounds[len(buckets) : len(buckets) + len(self.units)] = ((np.array(self.box) - self.centres) / self.units).T
        options = {"time_limit": float(np.clip(time_left(), 0, 1e6)), "presolve": False}
        return linprog(
            -terms[[0]].toarray()[0],
            -terms[1:],
            room,
            one_each,
            np.ones(self._count),
            bounds,
            "highs-ds",
            options=options,
        )

    def _weighed(self, passes: list[list[Array]], weights: Array) -> tuple[list[Array], list[Array]]:
        used = np.flatnonzero((weights > _LEAST_WEIGHT).any(axis=1))
        weights = np.where(weights > _LEAST_WEIGHT, weights, 0)[used]
        return [np.array(own)[used] for own in zip(*passes, strict=True)], [
            weights[:, buckets] for buckets in self._buckets
        ]
