"""Where the ascent starts: in which pieces, and where in them."""

from typing import Any, NamedTuple

import numpy as np

from ...clock import on_time, time_left
from ...geometry import norms
from ...geometry.neighbourhoods import Neighbourhoods
from ...geometry.unions import Union
from ...numerics import BALL_SLACK, TINY, Array
from ..state import Search
from .climbing import reaches, unblocked

#: Multiplications that one step of the ascent may spend. Costlier models climb from fewer points.
STEP_WORK = 2e10
#: With more free inputs than this, a problem is wide: float32 pays, and a polytope adds little to an ascent.
WIDE = 100
#: Entries in one batch of points: few enough to stay in cache.
_CHUNK_ENTRIES = 200_000
#: float32 serves no input that is more than this many ranges from zero, nor numbers outside these sizes.
_FLOAT32_OFFSET, _FLOAT32_SIZES = 100, (1e-6, 1e6)
#: The share of the time after which no more pieces are ranked.
_RANKING_SHARE = 0.4


class Starts(NamedTuple):
    """Points, each with the number of its piece in every region."""

    points: Array
    pieces: Array

    def take(self, chosen: Array | slice) -> "Starts":
        return Starts(self.points[chosen], self.pieces[chosen])

    def distinct(self, keys: Array) -> "Starts":
        """Of those with equal rows of `keys`, the first."""
        return self.take(np.sort(np.unique(keys, axis=0, return_index=True)[1]))


class Starter:
    def __init__(self, search: Search) -> None:
        self.search, self.presolved, self.graph = search, search.presolved, search.presolved.simulation
        self._seconds = time_left()
        # Points climb within their balls, so the balls' columns must be free.
        confined = np.concatenate([np.empty(0, dtype=int), *(union.balls.columns for union in self.presolved.unions)])
        if (self.graph.free != search.graph.free)[confined].any():
            self.graph = search.graph
        root = self.presolved.root
        # Variables without bounds climb within their units.
        scales = self.presolved.scales
        lower = np.where(np.isfinite(root.lower), root.lower, scales.centres - scales.units)
        upper = np.where(np.isfinite(root.upper), root.upper, scales.centres + scales.units)
        self.box = Neighbourhoods(lower, upper, root.integer)
        self.moving = (lower < upper)[0] & self.graph.free
        # float32 halves the time of wide problems, unless an offset leaves it too few digits.
        offset = np.maximum(np.abs(lower), np.abs(upper))[0] > _FLOAT32_OFFSET * (upper - lower)[0]
        sizes = np.append(scales.units[self.moving].max(initial=1), scales.objective or 1)
        moderate = not (offset & (scales.units > 0)).any() and (np.clip(sizes, *_FLOAT32_SIZES) == sizes).all()
        wide = self.moving.sum() > WIDE and moderate and not self.graph.stepwise
        self.kind: Any = np.float32 if wide else np.float64
        self.chunk = int(np.clip(min(_CHUNK_ENTRIES / lower.size, STEP_WORK / 10 / (self.graph.work + 1)), 2, 4096))

    def has_used(self, share: float) -> bool:
        """Whether this share is gone of the time that was left at the start."""
        return time_left() < (1 - share) * self._seconds

    def unions(self, pieces: Array) -> list[Union]:
        return [union.take(pieces[:, r]) for r, union in enumerate(self.presolved.unions)]

    def within(self, pieces: Array, scale: float = 1.0, slack: float = 0.0) -> Neighbourhoods:
        where = self.box.take(np.zeros(len(pieces), dtype=int))
        for union in on_time(self.unions(pieces)):
            where = union.scaled(self.presolved.inside(union, slack) if slack else scale).cut(where)
        return where

    def centres(self, pieces: Array) -> Array:
        points = np.repeat(self.box.middle.astype(self.kind), len(pieces), axis=0)
        for r, union in enumerate(self.presolved.unions):
            points[:, union.balls.index] = union.balls.centres[pieces[:, r]]
            points[:, union.held] = union.held_values[pieces[:, r]]
        return norms.clip(points, self.box.lower.astype(self.kind), self.box.upper.astype(self.kind))

    def jittered(self, starts: Starts) -> Array:
        """Only the decisions draw random numbers, so that auxiliary variables do not change the search."""
        where, steps = self.within(starts.pieces), np.zeros(starts.points.shape)
        steps[:, self.moving] = self.search.rng.uniform(-1, 1, (len(steps), self.moving.sum()))
        return where.project(starts.points + reaches(self.graph, where) * steps)

    def chosen(self, starts: Starts, count: int) -> Starts:
        """The best starts, and a few in the largest balls, which climb for longest."""
        if len(self.presolved.unions) != 1 or count < 8:
            return starts.take(slice(count))
        largest = np.argsort(-self.presolved.unions[0].balls.radii[starts.pieces[:, 0]], kind="stable")[: count // 4]
        return starts.take(np.union1d(np.arange(min(count, len(starts.points))), largest))

    def varied(self, starts: Starts, tries: int) -> Starts:
        """The starts, and others in the same pieces: moved as one of the best points was, or at random."""
        if tries == 1:
            return starts
        rng, others = self.search.rng, starts.take(np.tile(np.arange(len(starts.points)), tries - 1))
        count, centres = len(others.points), self.centres(others.pieces)
        leaders = starts.take(rng.integers(min(4, len(starts.points)), size=count))
        goals = np.select(
            [np.arange(count)[:, None] // len(starts.points) % 4 == k for k in range(3)],
            [centres + leaders.points - self.centres(leaders.pieces), centres, leaders.points],
            others.points,
        )
        share = rng.random((count, 1)) * (np.arange(count) >= len(starts.points))[:, None]
        points = goals + share * (self.jittered(others) - centres)
        return Starts(np.vstack([starts.points, points.astype(self.kind)]), np.vstack([starts.pieces, others.pieces]))

    def reassigned(self, starts: Starts, r: int, count: int) -> Starts:
        """The starts, and copies of them at the centres of up to `count` other pieces of region `r`."""
        union, rng = self.presolved.unions[r], self.search.rng
        pieces = rng.permutation(len(union))[:count]
        others = starts.take(rng.integers(len(starts.points), size=len(pieces)) // 2)
        others.pieces[:, r], columns = pieces, np.append(union.balls.columns, union.held)
        others.points[:, columns] = self.centres(others.pieces)[:, columns]
        return Starts(np.vstack([starts.points, others.points]), np.vstack([starts.pieces, others.pieces]))

    def first(self, count: int) -> Starts:
        presolved, rng = self.presolved, self.search.rng
        sizes = [len(union) for union in presolved.unions]
        if len(sizes) == 1 and sizes[0] > count:
            pieces = self._ranked(count)[:, None]
        elif len(sizes) == 1:
            pieces = (np.arange(min(count, max(sizes[0], count // 8))) % sizes[0])[:, None]
        else:
            count = min(count, max(32, _CHUNK_ENTRIES // self.box.lower.size))
            pieces = rng.integers(sizes, size=(count, len(sizes))) if sizes else np.empty((count, 0), dtype=int)
        starts = Starts(self.centres(pieces), pieces)
        # Points that share their pieces with an earlier one start elsewhere in them.
        repeats = np.ones(len(pieces), dtype=bool)
        repeats[np.unique(pieces, axis=0, return_index=True)[1] if sizes else 0] = False
        if repeats.any():
            starts.points[repeats] = self.jittered(starts.take(repeats))
        for membership in presolved.problem.memberships:
            if not membership.region.pieces.weights.any():
                rows = membership.region.points
                chosen = rng.permutation(np.resize(rng.permutation(len(rows)), len(pieces)))
                starts.points[:, membership.columns] = rows[chosen]
        return starts

    def _ranked(self, count: int) -> Array:
        """The pieces that look best by any of several estimates, each from one pass forward and back."""
        (union,), graph = self.presolved.unions, self.graph
        balls, order = union.balls, self.search.rng.permutation(len(union))
        lower, upper = (end[:, balls.index].astype(self.kind) for end in (self.box.lower, self.box.upper))
        values, rises, excess = [], [], []
        start = 0
        while start < len(union):
            # Batches double, so that a costly model shows its pace before one of them overruns the limit.
            size = int(np.clip(start, self.chunk // 4 + 1, 4 * self.chunk))
            pieces, start = order[start : start + size], start + size
            points = self.centres(pieces[:, None])
            value, gradient = graph.linearise(points)
            slope = gradient(np.tile(graph.cost.astype(self.kind), (len(points), 1)))[:, balls.index]
            slope = unblocked(slope, points[:, balls.index], lower, upper) / balls.weights.astype(self.kind)
            values.append(value)
            excess.append(graph.excess(points))
            rises.append(balls.radii[pieces] * norms.length(slope, norms.dual(balls.norm)))
            if self.has_used(_RANKING_SHARE):
                break
        value, rise, over = map(np.concatenate, (values, rises, excess))
        order = order[: len(value)]
        radius = balls.radii[order] / max(balls.radii.mean(), TINY)
        estimates = [value + rise, value + rise / 3, value + radius * np.maximum(rise.mean(), value.std()), radius]
        if over.shape[1]:
            # A centre may break a constraint and its ball still hold the best point, so this is one ranking of several.
            shortfall = np.maximum(over / (over.std(axis=0) + TINY), 0).sum(axis=1) / np.maximum(radius, BALL_SLACK)
            estimates += [
                -shortfall,
                estimates[0] - 3 * value.std() * shortfall,
                estimates[2] - value.std() * shortfall,
            ]
        places = np.min([np.argsort(np.argsort(-np.fmax(each, -np.inf), kind="stable")) for each in estimates], axis=0)
        return order[np.argsort(places, kind="stable")[:count]]
