"""The branch and bound: best first, within growing distances. It gives way wherever it cannot finish a proof."""

import heapq

import numpy as np

from ...clock import Clock, OutOfTime, check_time, time_left
from ...errors import SolverError
from ...numerics import LEAST_PRECISION, LOOSEST_BOUNDS, SLACK, SOLVER_GAP, SOLVER_SLACK, Array
from ...predictors.network import Network
from ...solvers import Result
from ...solvers.warm import Vertex
from ..axes import Axes
from ..query import Query
from ..results import NO_POINT, proved
from .moves import Moves
from .program import SegmentProgram

#: The most columns, the most neurons that bend, and the most programs that are solved for one answer.
_MOST_COLUMNS, _MOST_BENT, _MOST_NODES = 300, 45, 600
#: The share of the time left that it may take, and of the gap below which a nearer point is not worth finding.
_TIME_SHARE, _CUTOFF_SHARE = 0.5, 0.5
#: The range of the first cost that is searched, as shares of the farthest.
_LEAST_SHARE, _MOST_SHARE = 1e-5, 0.05
#: The least factor by which that cost exceeds a known bound, and the factor by which it grows.
_AHEAD, _GROWTH = 1.25, 1.5
#: Bounds within this share of the gap count as equal in the order of the nodes.
_EQUAL_SHARE = 0.1


class _GivesWay(Exception):
    """The general search is to take over."""


def nearest_by_segments(query: Query, gap: float, least: float) -> Result | None:
    """The proved result, given that no answer is nearer than `least`. None where there is no proof to be had here."""
    if not _applies(query):
        return None
    with np.errstate(all="ignore"), Clock(_TIME_SHARE * time_left()).running():
        axes = query.axes
        if not axes.count or axes.is_empty or not axes.farthest > axes.total(axes.start):
            return None
        try:
            return _SegmentSearch(query, axes, gap, least).run()
        except (_GivesWay, OutOfTime, SolverError):
            return None


def _applies(query: Query) -> bool:
    model = query.model
    if not isinstance(model.body, Network) or model.body.degree != 1 or not model.ends_linearly or query.curved:
        return False
    if not query.fits_axes or query.realistic or query.scenarios or query.max_changes is not None:
        return False
    if query.is_coarse:  # Only the general search repairs an answer that rounding spoils.
        return False
    return query.distance.norm == 1 and bool(query.distance.weights.all()) and len(query.point) <= _MOST_COLUMNS


class _SegmentSearch:
    """Each cost here is what a place adds to that of the start. No answer costs less than `bound`."""

    def __init__(self, query: Query, axes: Axes, gap: float, least: float) -> None:
        self.query, self.axes, self.gap, self.moves = query, axes, min(gap, 1), Moves(query, axes)
        self._base = float(axes.total(axes.start))
        self.bound, self.cutoff, self._nodes = max(float(axes.cost_of(least)) - self._base, 0), np.inf, 0
        self.point: Array | None = None
        spacing = query.diversity * 10 * SOLVER_SLACK
        self._margins = np.repeat([2 * query.doubt, spacing], [len(query.requirement.limits), len(query.earlier)])

    def run(self) -> Result:
        query, axes, farthest = self.query, self.axes, self.axes.farthest - self._base
        self._offer(axes.start)
        if query.earlier:
            guess = float(axes.cost_of(query.distance.predict(query.earlier[0][None])[0, 0] + query.diversity))
            spare = max(guess - self._base, self.bound * _AHEAD, _LEAST_SHARE * farthest)
        else:
            spare = max(self.moves.first_guess(_MOST_SHARE * farthest), self.bound * _AHEAD, _LEAST_SHARE * farthest)
        while self.bound < self.cutoff:
            self._explore(spare)
            self.bound = max(self.bound, np.inf if spare > farthest * (1 + SLACK) else spare)
            spare *= _GROWTH
        if self.point is None:
            return NO_POINT
        distance = float(query.distance.predict(self.point[None])[0, 0])
        return proved(self.point, distance, axes.distance_of(self._base + min(self.bound, self.cutoff)))

    def _relaxed(self, spare: float) -> SegmentProgram | None:
        """None if no move costs so little."""
        low, high = self.moves.reach(spare)
        if (low == high).all():
            return None
        form = self.moves.folded(low, high, spare)
        last, bent = form.layers[-1], sum(len(layer.bias) for layer in form.layers[:-1])
        if bent > _MOST_BENT or not (last.upper - last.lower <= LOOSEST_BOUNDS * self.query.unit).all():
            raise _GivesWay
        return SegmentProgram(self.query, self.axes, form, low, high, spare)

    def _explore(self, spare: float) -> None:
        """Search the places that cost less than `spare`."""
        segments = self._relaxed(spare)
        if segments is None:
            if not self._start_fails():
                raise _GivesWay
            return
        heap, dropped = [(0.0, 0, segments.box)], np.inf
        while heap and max(heap[0][0], self.bound) < min(spare, self.cutoff):
            check_time()
            box, self._nodes = heapq.heappop(heap)[2], self._nodes + 1
            if self._nodes > _MOST_NODES:
                raise _GivesWay
            vertex = segments.solve(box)
            if vertex is None or (bound := max((vertex.value - SOLVER_GAP) * spare, self.bound)) >= min(
                spare, self.cutoff
            ):
                continue
            split = segments.split(vertex, box)
            if split is None:
                self._try(segments, vertex, box)
                dropped = min(dropped, bound)
                continue
            below, above = box.copy(), box.copy()
            below[1, split.line], above[0, split.line] = split.below, split.above
            # Among equal bounds the latest goes first.
            key = bound - bound % ((_EQUAL_SHARE * self.gap + SLACK) * spare)
            heapq.heappush(heap, (key, -2 * self._nodes, below))
            heapq.heappush(heap, (key, -2 * self._nodes - 1, above))
        if dropped < self.cutoff:
            raise _GivesWay

    def _start_fails(self) -> bool:
        query, point = self.query, self.axes.points(self.axes.start[None])
        return bool(query.judged(point)[1][0] < -query.doubt or not query.allows(point)[0])

    def _try(self, segments: SegmentProgram, vertex: Vertex, box: Array) -> None:
        """A vertex lies on a tie, unless all that moves is discrete."""
        inside = segments.solve_with(box, self._margins)
        if inside is None or not self._offer(segments.place(inside)):
            self._offer(segments.place(vertex))

    def _offer(self, place: Array) -> bool:
        """Keep the place if it is valid and the nearest so far."""
        query, point = self.query, self.axes.points(place[None])
        cutoff = float(self.axes.total(place)) * (1 - _CUTOFF_SHARE * self.gap) - self._base
        if cutoff >= self.cutoff or not (query.meets(point, clearly=True)[0] and query.allows(point)[0]):
            return False
        # A model of less precision may round by more than the margin.
        if query.requirement.predictor.precision > LEAST_PRECISION and not query.confirms(point):
            raise _GivesWay
        self.point, self.cutoff = point[0], cutoff
        return True
