"""A near point for a model that is known through its values alone, in a few calls: each call of such a model is dear.

The first batch has moves of one feature, and the way to the nearest valid rows. Each later one has variations of the
best points so far. A point that is no nearer than the answer is never sent to the model.
"""

import numpy as np

from ..clock import OutOfTime, check_time
from ..numerics import SLACK, TINY, Array
from ..search import unfinished
from ..solvers import Result, Status
from .axes import Axes
from .query import Query
from .scenarios import points_in

#: Shares of the way to a bound at which one number is tried, and of the way to a real row.
_RAYS, _WAYS = np.geomspace(0.004, 1, 7), np.array([0.3, 0.55, 0.8, 1])
#: The real rows that are tried, the points in a later batch, and the valid and the failing points that are varied.
_ROWS, _BATCH, _ELITE = 20, 128, 6
#: The least and the most batches. In between, the search ends after two that together gain less than this share.
_LEAST_ROUNDS, _MOST_ROUNDS, _LEAST_GAIN = 5, 24, 0.03
#: A space of at most so many points is left to the general search, which can try them all.
_FEW_POINTS = 50_000
#: Variations are drawn for this many batches, since most cost too much or were tried.
_SPARE_DRAWS = 6
#: A variation's kind is drawn from 0 to 1. Up to these, it shrinks a change, mixes two parents, or adds a change.
_SHRINKING, _MIXING, _ADDING = 0.45, 0.6, 0.85
#: A change shrinks by up to this share. A first change is about this share of its range.
_MOST_SHRUNK, _FIRST_JUMP = 1.6, 0.1
#: Under l-infinity, the kind from which a variation is a corner, and the share of its signs that are its own parent's.
_CORNERS, _OWN_SIGNS = 0.75, 0.8
#: A variation costs up to this share less than the answer, and is stretched at most so many times to get there.
_MOST_SAVED, _MOST_STRETCH = 0.6, 4


def nearest_blindly(query: Query) -> Result | None:
    """None where the general search does better, or where this one finds nothing."""
    if (
        not query.model.obstacles
        or query.constraints is not None
        or (query.realistic and query.realistic.region.n_targets)
    ):
        return None
    with np.errstate(all="ignore"):
        axes = query.axes
        if axes.is_empty or axes.sizes.prod() <= _FEW_POINTS:
            return None
        search, ending = _BlindSearch(query, axes), Status.STOPPED
        try:
            search.run()
        except OutOfTime:
            ending = Status.OUT_OF_TIME
    if not search.valid.any():
        return None
    point = axes.points(search.places[search.valid][[search.costs[search.valid].argmin()]])[0]
    distance = float(query.distance.predict(point[None])[0, 0])
    if not distance:
        return Result(Status.OPTIMAL, point, 0.0, value=0.0, message="The row meets the target as it is.")
    result = unfinished(ending, point, -distance, 0.0)
    reason = f"No proof is possible, because only the values of {' and '.join(query.model.obstacles)} are known."
    return Result(result.status, point, 0.0, value=-distance, message=f"{result.message} {reason}")


class _BlindSearch:
    """`places` are all that were tried. Ties in their cost, as under the l0 distance, go by the l1 distance."""

    def __init__(self, query: Query, axes: Axes) -> None:
        self.query, self.axes, self._rng = query, axes, np.random.default_rng(0)
        self.places, self.costs = np.empty((0, axes.count)), np.empty(0)
        self.leads, self.valid = np.empty(0), np.empty(0, dtype=bool)
        self._tried: set[bytes] = set()
        self._lower, self._upper = -axes.ends[axes.count :], axes.ends[: axes.count]
        self._spans = np.maximum(self._upper - self._lower, TINY)
        self._is_level = np.arange(axes.count) >= axes.numbers

    @property
    def best(self) -> float:
        return float(self.costs.min(where=self.valid, initial=np.inf))

    def run(self) -> None:
        self._try(np.vstack([self.axes.start, self._rays(), self._towards_rows()]), None)
        history = [self.best]
        while len(history) < _MOST_ROUNDS and self.best > 0:
            if len(history) >= _LEAST_ROUNDS and not history[-1] < history[-3] * (1 - _LEAST_GAIN):
                return
            check_time()
            self._try(self._variations(), _BATCH)
            history.append(self.best)

    def _try(self, places: Array, most: int | None) -> None:
        query, axes, each = self.query, self.axes, np.arange(self.axes.count)
        places = np.clip(places, self._lower, self._upper)
        signs = np.where(places < axes.start, -1.0, 1.0)
        places = signs * axes.at_least(each + axes.count * (signs < 0), signs * places)
        sizes = np.where(self._is_level, places != axes.start, np.abs(places - axes.start) / self._spans)
        costs = axes.total(places) + SLACK * (axes.norm not in (1, 2)) * sizes.sum(axis=1)
        kept = costs < self.best
        if query.max_changes is not None:
            kept &= axes.changes(each, places).sum(axis=1) <= query.max_changes
        if query.earlier or query.realistic:
            kept[kept] = query.allows(axes.points(places[kept]))
        chosen = np.flatnonzero(kept)[_first_new(places[kept], self._tried, most)]
        places, costs = places[chosen], costs[chosen]
        if len(places):
            met, leads = query.judged(points_in(query, axes.points(places)), clearly=True)
            met, leads = met.reshape(-1, len(places)).min(axis=0), leads.reshape(-1, len(places)).min(axis=0)
            self.places, self.costs = np.vstack([self.places, places]), np.append(self.costs, costs)
            self.leads, self.valid = np.append(self.leads, np.fmax(leads, -np.inf)), np.append(self.valid, met)

    def _rays(self) -> Array:
        start, moves = self.axes.start, []
        for axis, (low, high) in enumerate(zip(self._lower, self._upper, strict=True)):
            ways = np.outer([low - start[axis], high - start[axis]], _RAYS).ravel()
            values = np.arange(high + 1) if self._is_level[axis] else start[axis] + ways
            moves.append(np.where(np.arange(len(start)) == axis, values[:, None], start))
        return np.vstack(moves)

    def _towards_rows(self) -> Array:
        """Each row with its own categories, and with the query's."""
        query, axes, population = self.query, self.axes, self.query.population
        rows = population.rows[query.requirement.lead(population.scores) > 0]
        rows = np.where(np.isnan(rows), query.point, rows)
        rows = rows[np.argsort(query.distance.predict(rows)[:, 0], kind="stable")[:_ROWS]]
        ranks = [(rows[:, levels.columns] @ (2 * levels.values - 1).T).argmax(axis=1) for levels in axes.levels]
        places = np.column_stack([rows[:, axes.columns], *ranks])
        ways = [np.where(self._is_level, axes.start, axes.start + way * (places - axes.start)) for way in _WAYS]
        return np.vstack([places, *ways])

    def _parents(self) -> Array:
        """Valid points with different changed features, and the failing ones that gain most for their cost."""
        start = self.axes.start
        valid = np.flatnonzero(self.valid)[np.argsort(self.costs[self.valid], kind="stable")]
        valid = valid[_first_new(np.sign(self.places[valid] - start), set(), _ELITE)]
        gains = (self.leads - np.median(self.leads[:1])) / (self.costs + min(self.best, 1) / 4 + TINY)
        gains[self.valid | (self.costs >= self.best) | ~(gains > 0)] = -np.inf
        failing = np.argsort(-gains, kind="stable")[: min(_ELITE, np.isfinite(gains).sum())]
        parents = np.concatenate([np.repeat(valid[:1], _ELITE), valid, failing])
        return self.places[parents] if len(parents) else start[None]

    def _variations(self) -> Array:
        axes, rng, count, parents = self.axes, self._rng, _SPARE_DRAWS * _BATCH, self._parents()
        steps, others = parents[rng.integers(len(parents), size=(2, count))] - axes.start
        kind, draws = rng.random((count, 1)), rng.random(steps.shape)

        one = draws * (steps != 0) == np.maximum((draws * (steps != 0)).max(axis=1, keepdims=True), TINY)
        kept = np.where(self._is_level, 0, np.maximum(1 - _MOST_SHRUNK * rng.random((count, 1)) ** 2, 0))
        steps = np.where(one & (kind < _SHRINKING), steps * kept, steps)

        mixed = np.where(self._is_level, np.where(draws < 0.5, steps, others), steps + draws * others)
        steps = np.where((kind >= _SHRINKING) & (kind < _MIXING), mixed, steps)

        new = (draws == draws.min(axis=1, keepdims=True)) & (kind >= _MIXING) & (kind < _ADDING)
        size = (np.abs(steps) / self._spans * ~self._is_level).sum(axis=1, keepdims=True)
        jumps = rng.standard_normal((count, 1)) * np.where(size > 0, size / 2, _FIRST_JUMP) * self._spans
        steps = np.where(new, np.where(self._is_level, rng.random((count, 1)) * self._spans, steps + jumps), steps)

        if axes.norm == np.inf:  # The best points are the corners of its balls.
            signs = np.sign(np.where(draws < _OWN_SIGNS, steps, others))
            corners = signs / np.where(axes.rates > 0, axes.rates, np.inf)
            steps = np.where((kind >= _CORNERS) & (axes.rates > 0), corners * min(self.best, 1), steps)
        return self._pulled_in(steps, may_stretch=kind[:, 0] >= _SHRINKING)

    def _pulled_in(self, steps: Array, *, may_stretch: Array) -> Array:
        """The places of these steps, scaled most often to just below the answer's cost."""
        axes, shares = self.axes, 1 - _MOST_SAVED * self._rng.random(len(steps)) ** 2
        if axes.norm and self.best < np.inf:
            fixed = axes.total(axes.start + steps * self._is_level) * (axes.norm != np.inf)
            numbers = axes.total(np.clip(axes.start + steps * ~self._is_level, self._lower, self._upper))
            fitting = (np.maximum(self.best - fixed, 0) / (numbers + TINY)) ** (0.5 if axes.norm == 2 else 1)
            shares = np.where((fitting <= 1) | may_stretch, np.minimum(fitting, _MOST_STRETCH) * shares, 1)
        return axes.start + steps * np.where(self._is_level, 1, shares[:, None])


def _first_new(places: Array, seen: set[bytes], most: int | None) -> Array:
    """The positions of the first places that are not in `seen`, to which they are added."""
    found = []
    for k, place in enumerate(places + 0.0):  # Minus zero has other bytes.
        if (key := place.tobytes()) not in seen:
            seen.add(key)
            found.append(k)
            if len(found) == most:
                break
    return np.array(found, dtype=int)
