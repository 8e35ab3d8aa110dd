"""Steps 1 to 3: rank the balls, climb in ever fewer of them for ever longer, and finish with the solver."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import norms
from ..features import Array
from ..neighbourhoods import Neighbourhoods
from ..regions.union import Union
from .climbing import Landscape, climb, reaches, unblocked
from .incumbent import Check
from .polytopes import walk
from .state import Search


class Round(NamedTuple):
    """Climb in the `count` best balls, from `tries` points each, in steps that shrink from `first` to `last` radii."""

    count: int
    tries: int
    steps: int
    first: float
    last: float


#: For an answer that must stand alone, and for one that a proof will follow and may improve.
THOROUGH = (
    Round(2048, 1, 5, 0.35, 0.25),
    Round(512, 1, 10, 0.35, 0.15),
    Round(96, 4, 20, 0.4, 0.05),
    Round(16, 10, 35, 0.5, 0.03),
    Round(6, 14, 40, 0.5, 0.02),
    Round(4, 1, 60, 0.1, 0.001),
)
QUICK = (Round(384, 1, 3, 0.5, 0.3), Round(48, 1, 6, 0.4, 0.1), Round(6, 3, 14, 0.3, 0.003))
#: Multiplications that the first round may spend on one step. Costlier models climb from fewer points.
_STEP_WORK = 2e10
#: Entries in one batch of points: few enough to stay in cache.
_CHUNK_ENTRIES = 200_000
#: With more free inputs than this, a polytope costs more than it can add to a verified ascent.
_MOST_POLISHED = 100


class Starts(NamedTuple):
    """Points, each with the number of its piece in every region."""

    points: Array
    pieces: Array

    def take(self, rows: Array | slice) -> "Starts":
        return Starts(self.points[rows], self.pieces[rows])


class LocalSearch:
    def __init__(self, search: Search) -> None:
        self.search, self.space, self.graph = search, search.space, search.space.graph
        root = self.space.root
        # Variables without bounds climb within a box as wide as the widest other.
        width = (root.upper - root.lower)[np.isfinite(root.upper - root.lower)].max(initial=1.0)
        lower = np.where(np.isfinite(root.lower), root.lower, np.minimum(root.upper, 0) - width)
        upper = np.where(np.isfinite(root.upper), root.upper, np.maximum(lower, 0) + width)
        self.box = Neighbourhoods(lower, upper, root.integer)
        self.moving = (lower < upper)[0] & self.graph.free
        # float32 halves the time of wide problems, unless an offset leaves it too few digits.
        offset = np.maximum(np.abs(lower), np.abs(upper))[0] > 100 * (upper - lower)[0]
        wide = (
            self.moving.sum() > _MOST_POLISHED
            and not (offset & self.moving).any()
            and not self.graph.stepwise
        )
        self.kind = np.float32 if wide else np.float64
        self.chunk = int(
            np.clip(min(_CHUNK_ENTRIES / lower.size, _STEP_WORK / 10 / (self.graph.work + 1)), 2, 4096)
        )

    def run(self, rounds: Sequence[Round], walks: int) -> Starts:
        """Returns the best points found, best first, whether or not they are valid."""
        search = self.search
        search.begin("ascend")
        thinning = min(1.0, _STEP_WORK / (self.graph.work + 1) / rounds[0].count)
        counts = [max(int(each.count * thinning), 2) for each in rounds]
        starts = self._starts(counts[0])
        sample = self._jittered(starts.take(search.rng.integers(len(starts.points), size=min(64, counts[0]))))
        self.graph.evaluate(sample)
        landscape = Landscape.around(self.graph, sample)
        # A hull's rows are in it, and climbing would leave it.
        for each, count in zip([Round(0, 1, 0, 1, 1)] if self.space.shaped else rounds, counts, strict=False):
            tries = self._varied(self._chosen(starts, count), max(round(each.tries * thinning), 1))
            starts = self._climb(landscape, tries, np.geomspace(each.first, each.last, each.steps))
            if any(len(union) > count for union in self.space.unions):
                starts = starts.take(np.sort(np.unique(starts.pieces, axis=0, return_index=True)[1]))
            self._offer(starts.take(slice(8)))
        verdict = self._offer(starts)
        if verdict is Check.UNREALISTIC and not self.space.shaped:
            self._retreat(landscape, starts.take(slice(4)), rounds[-1])
        if (
            self.moving.sum() <= _MOST_POLISHED
            or len(self.graph.limits)
            or search.incumbent.point is None
            or self.space.shaped
        ):
            search.begin("polytopes")
            for k, (point, pieces) in enumerate(zip(*starts, strict=True)):
                if search.closed or k >= walks * (1 if search.incumbent.point is not None else 4):
                    break
                walk(search, point.astype(float), self.unions(pieces[None]), steps=3 * walks)
        return starts

    def unions(self, pieces: Array) -> list[Union]:
        return [union.take(pieces[:, r]) for r, union in enumerate(self.space.unions)]

    def _within(self, pieces: Array, scale: float | Array = 1.0) -> Neighbourhoods:
        where = self.box.take(np.zeros(len(pieces), dtype=int))
        for union in self.unions(pieces):
            where = union.scaled(scale).cut(where)
        return where

    def centres(self, pieces: Array) -> Array:
        points = np.repeat(self.box.middle.astype(self.kind), len(pieces), axis=0)
        for r, union in enumerate(self.space.unions):
            points[:, union.balls.index] = union.balls.centres[pieces[:, r]]
            points[:, union.held] = union.held_values[pieces[:, r]]
        return norms.clip(points, self.box.lower.astype(self.kind), self.box.upper.astype(self.kind))

    def _jittered(self, starts: Starts) -> Array:
        where = self._within(starts.pieces)
        return where.project(
            starts.points + reaches(self.graph, where) * self.search.rng.uniform(-1, 1, starts.points.shape)
        )

    def _chosen(self, starts: Starts, count: int) -> Starts:
        """The best starts, and a few in the largest balls, which climb for longest."""
        if len(self.space.unions) != 1 or count < 8:
            return starts.take(slice(count))
        largest = np.argsort(-self.space.unions[0].balls.radii[starts.pieces[:, 0]], kind="stable")[
            : count // 4
        ]
        return starts.take(np.union1d(np.arange(min(count, len(starts.points))), largest))

    def _varied(self, starts: Starts, tries: int) -> Starts:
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
        points = goals + share * (self._jittered(others) - centres)
        return Starts(
            np.vstack([starts.points, points.astype(self.kind)]), np.vstack([starts.pieces, others.pieces])
        )

    def _starts(self, count: int) -> Starts:
        space, rng = self.space, self.search.rng
        sizes = [len(union) for union in space.unions]
        if len(sizes) == 1 and sizes[0] > count:
            pieces = self._ranked(count)[:, None]
        elif len(sizes) == 1:
            pieces = (np.arange(min(count, max(sizes[0], count // 8))) % sizes[0])[:, None]
        else:
            count = min(count, max(32, _CHUNK_ENTRIES // self.box.lower.size))
            pieces = (
                rng.integers(sizes, size=(count, len(sizes))) if sizes else np.empty((count, 0), dtype=int)
            )
        starts = Starts(self.centres(pieces), pieces)
        # Points that share their pieces with an earlier one start elsewhere in them.
        repeats = np.ones(len(pieces), dtype=bool)
        repeats[np.unique(pieces, axis=0, return_index=True)[1] if sizes else 0] = False
        if repeats.any():
            starts.points[repeats] = self._jittered(starts.take(repeats))
        for membership in space.problem.memberships:
            if not membership.region.pieces.weights.any():
                rows = membership.region.points
                chosen = rng.permutation(np.resize(rng.permutation(len(rows)), len(pieces)))
                starts.points[:, membership.columns] = rows[chosen]
        return starts

    def _ranked(self, count: int) -> Array:
        """The pieces that look best by any of several estimates, each from one pass forward and back."""
        (union,), graph, clock = self.space.unions, self.graph, self.search.clock
        balls, order = union.balls, self.search.rng.permutation(len(union))
        lower, upper = (end[:, balls.index].astype(self.kind) for end in (self.box.lower, self.box.upper))
        values, rises, excess = [], [], []
        for start in range(0, len(union), 4 * self.chunk):
            pieces = order[start : start + 4 * self.chunk]
            points = self.centres(pieces[:, None])
            value, gradient = graph.linearise(points)
            slope, at = (
                gradient(graph.lagrangian(np.zeros((len(points), len(graph.limits))), self.kind))[
                    :, balls.index
                ],
                points[:, balls.index],
            )
            slope = unblocked(slope, at, lower, upper) / balls.weights.astype(self.kind)
            values.append(value), excess.append(graph.excess(points))  # type: ignore[func-returns-value]
            rises.append(balls.radii[pieces] * norms.length(slope, norms.dual(balls.norm)))
            if clock.elapsed > 0.4 * clock.limit:
                break
        value, rise, over = map(np.concatenate, (values, rises, excess))
        order = order[: len(value)]
        radius = balls.radii[order] / max(balls.radii.mean(), 1e-300)
        estimates = [
            value + rise,
            value + rise / 3,
            value + radius * np.maximum(rise.mean(), value.std()),
            radius,
        ]
        if over.shape[1]:
            # A centre may break the rows and its ball still hold the best point, so this is one ranking among others.
            shortfall = np.maximum(over / (over.std(axis=0) + 1e-300), 0).sum(axis=1) / np.maximum(
                radius, 1e-9
            )
            estimates += [
                -shortfall,
                estimates[0] - 3 * value.std() * shortfall,
                estimates[2] - value.std() * shortfall,
            ]
        places = np.min(
            [np.argsort(np.argsort(-np.fmax(each, -np.inf), kind="stable")) for each in estimates], axis=0
        )
        return order[np.argsort(places, kind="stable")[:count]]

    def _climb(self, landscape: Landscape, starts: Starts, strides: Array, scale: float = 1.0) -> Starts:
        search, results = self.search, []
        chunks = [starts.take(slice(k, k + self.chunk)) for k in range(0, len(starts.points), self.chunk)]
        seeds = search.rng.integers(2**32, size=len(chunks))
        # Costly models take few steps between looks at the clock.
        burst = max(1, int(_STEP_WORK / (self.graph.work + 1) / min(self.chunk, len(starts.points))))
        for k in range(0, len(chunks), search.workers.count):
            batch = chunks[k : k + search.workers.count]
            wheres = [self._within(chunk.pieces, scale).astype(self.kind) for chunk in batch]
            points = [where.project(chunk.points) for where, chunk in zip(wheres, batch, strict=True)]
            for first in range(0, max(len(strides), 1), burst):
                tasks = [
                    (landscape, *task, strides[first : first + burst], seed)
                    for *task, seed in zip(wheres, points, seeds[k:], strict=False)
                ]
                climbed = search.workers.map(climb, tasks)
                points = [each for each, _ in climbed]
                if search.clock.elapsed > 0.9 * search.clock.limit:
                    break
            results += climbed
            if search.clock.elapsed > 0.7 * search.clock.limit:
                break
        points, merits = map(np.concatenate, zip(*results, strict=True))
        return Starts(points, starts.pieces[: len(points)]).take(np.argsort(-merits, kind="stable"))

    def _offer(self, starts: Starts) -> Check:
        """Offer the points in float64, inside their balls."""
        points = starts.points.astype(float)
        if not self.space.shaped:
            points = self._within(starts.pieces, 1 - 1e-9).project(points)
        verdict = self.search.incumbent.offer(points)
        self.search.clock.check()
        return verdict

    def _retreat(self, landscape: Landscape, starts: Starts, each: Round) -> None:
        """The true LOF rejects the best point: climb again in smaller balls, until it passes or gains nothing."""
        for scale in (0.99, 0.975, 0.95, 0.92, 0.88, 0.8, 0.7, 0.5):
            starts = self._climb(
                landscape, starts, np.geomspace(each.first, each.last, each.steps // 2), scale
            )
            if self._offer(starts) is not Check.UNREALISTIC:
                return
