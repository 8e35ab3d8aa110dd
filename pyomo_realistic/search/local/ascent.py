"""Rank the balls, climb in ever fewer of them for ever longer, and finish with the solver."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...clock import check_time
from ...numerics import BALL_SLACK, Array
from ..incumbent import Check
from ..state import Search
from .climbing import Spreads, climb
from .polytopes import walk
from .starts import STEP_WORK, WIDE, Starter, Starts


class Round(NamedTuple):
    """Climb in the `size` best balls, from `tries` points each, in steps that shrink from `first` to `last` radii."""

    size: int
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
#: The most regions whose pieces are changed in turn, and how often.
_MOST_SWEPT, _SWEEPS = 32, 3
#: The factor on the walks while there is no answer, and the steps of one for each that is asked for.
_MORE_WALKS, _WALK_STEPS = 4, 3
#: Points from which the spreads are measured, that are offered after each round, and that retreat from the true LOF.
_SPREAD_POINTS, _OFFERED, _RETREATING = 64, 8, 4
#: Shares of the radii in which they climb again.
_SHRUNK = (0.99, 0.975, 0.95, 0.92, 0.88, 0.8, 0.7, 0.5)
#: The shares of the time after which no new batch starts, and after which a batch is cut short.
_LAST_START, _LAST_STEP = 0.7, 0.9


class Ascent:
    def __init__(self, search: Search) -> None:
        self.search, self.presolved, self.starter = search, search.presolved, Starter(search)
        self.graph = self.starter.graph

    def run(self, rounds: Sequence[Round], walks: int) -> Starts:
        """Returns the best points found, best first, whether or not they are valid."""
        search = self.search
        search.begin("ascend")
        thinning = min(1.0, STEP_WORK / (self.graph.work + 1) / rounds[0].size)
        counts = [max(int(each.size * thinning), 2) for each in rounds]
        starts = self.starter.first(counts[0])
        sample = self.starter.jittered(
            starts.take(search.rng.integers(len(starts.points), size=min(_SPREAD_POINTS, counts[0])))
        )
        self.graph.evaluate(sample)
        spreads = Spreads.around(self.graph, sample)
        if 1 < len(self.presolved.unions) <= _MOST_SWEPT and not self.presolved.shaped:
            starts = self._swept(spreads, starts, counts[0] // 2, rounds[0])
        # A hull's rows are in it, and climbing would leave it.
        for each, count in zip([Round(0, 1, 0, 1, 1)] if self.presolved.shaped else rounds, counts, strict=False):
            tries = self.starter.varied(self.starter.chosen(starts, count), max(round(each.tries * thinning), 1))
            starts = self._climb(spreads, tries, np.geomspace(each.first, each.last, each.steps))
            if any(len(union) > count for union in self.presolved.unions):
                starts = starts.distinct(starts.pieces)
            self._offer(starts.take(slice(_OFFERED)))
        check = self._offer(starts)
        if check is Check.UNREALISTIC and not self.presolved.shaped:
            self._retreat(spreads, starts.take(slice(_RETREATING)), rounds[-1])
        if (
            self.starter.moving.sum() <= WIDE
            or len(self.graph.limits)
            or search.incumbent.point is None
            or self.presolved.shaped
        ):
            search.begin("polytopes")
            for k, (point, pieces) in enumerate(zip(*starts.distinct(np.hstack(starts)), strict=True)):
                if search.closed or k >= walks * (1 if search.incumbent.point is not None else _MORE_WALKS):
                    break
                walk(search, point.astype(float), self.starter.unions(pieces[None]), steps=_WALK_STEPS * walks)
        return starts

    def _swept(self, spreads: Spreads, starts: Starts, count: int, each: Round) -> Starts:
        """Several regions have too many combinations of pieces, so change one region's piece at a time."""
        strides = np.geomspace(each.first, each.last, each.steps)
        starts = self._climb(spreads, starts, strides)
        for r in np.tile(np.arange(len(self.presolved.unions)), _SWEEPS):
            if self.starter.has_used(_LAST_START):
                break
            starts = self._climb(spreads, self.starter.reassigned(starts.take(slice(_OFFERED)), r, count), strides)
        return starts

    def _climb(self, spreads: Spreads, starts: Starts, strides: Array, scale: float = 1.0) -> Starts:
        search, results = self.search, []
        chunks = [
            starts.take(slice(k, k + self.starter.chunk)) for k in range(0, len(starts.points), self.starter.chunk)
        ]
        seeds = search.rng.integers(2**32, size=len(chunks))
        # Costly models take few steps between looks at the clock.
        burst = max(1, int(STEP_WORK / (self.graph.work + 1) / min(self.starter.chunk, len(starts.points))))
        for k in range(0, len(chunks), search.workers.count):
            batch = chunks[k : k + search.workers.count]
            wheres = [self.starter.within(chunk.pieces, scale).astype(self.starter.kind) for chunk in batch]
            points = [where.project(chunk.points) for where, chunk in zip(wheres, batch, strict=True)]
            for first in range(0, max(len(strides), 1), burst):
                tasks = [
                    (self.graph, spreads, *task, strides[first : first + burst], seed)
                    for *task, seed in zip(wheres, points, seeds[k:], strict=False)
                ]
                climbed = search.workers.map(climb, tasks)
                points = [each for each, _ in climbed]
                if self.starter.has_used(_LAST_STEP):
                    break
            results += climbed
            if self.starter.has_used(_LAST_START):
                break
        tops, merits = map(np.concatenate, zip(*results, strict=True))
        return Starts(tops, starts.pieces[: len(tops)]).take(np.argsort(-merits, kind="stable"))

    def _offer(self, starts: Starts) -> Check:
        """Offer the points in float64, inside their balls."""
        points = starts.points.astype(float)
        if not self.presolved.shaped:
            points = self.starter.within(starts.pieces, slack=BALL_SLACK).project(points)
        check = self.search.incumbent.offer(points)
        check_time()
        return check

    def _retreat(self, spreads: Spreads, starts: Starts, each: Round) -> None:
        """The true LOF rejects the best point: climb again in smaller balls, until it passes or gains nothing."""
        for scale in _SHRUNK:
            starts = self._climb(spreads, starts, np.geomspace(each.first, each.last, each.steps // 2), scale)
            if self._offer(starts) is not Check.UNREALISTIC:
                return
