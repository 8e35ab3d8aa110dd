"""The branch and bound: beams for a first answer, and then depth first within growing distances."""

from dataclasses import replace

import numpy as np

from ...clock import OutOfTime, check_time
from ...numerics import ROUNDING, SLACK, TIE, TINY, Array
from ...search import unfinished
from ...solvers import Result, Status
from ..axes import Axes
from ..finishing import finished
from ..query import Query
from ..results import NO_POINT, proved
from ..scenarios import points_in
from .budgets import Budgets
from .conditions import SideConditions
from .cuts import cuts_among, in_order
from .leaves import LeafFinder, Leaves, TooLarge
from .nodes import Assessment, CellNodes, Cuts, least_cost
from .sharing import Tolls

#: The share of the gap below which a nearer point is not worth finding. The rest is for the answer's margins.
_CUTOFF_SHARE = 0.5
#: The boxes in a beam, and the pairs in a batch.
_BEAM, _BATCH_PAIRS = 12, 40_000
#: The first distance at which leaves are listed, as a share of the farthest, and how far ahead of the search they are.
_FIRST_SHARE, _AHEAD = 2e-3, 1.6
#: The least distance that is searched, as a share of the farthest.
_LEAST_SHARE = 1e-6
#: From one search to the next, the distance grows by these factors: at first, in beams, and depth first.
_FIRST_GROWTH, _BEAM_GROWTH, _GROWTH = 1.05, 2.0, 1.5
#: A search within this share of an answer's distance is far cheaper than its proof, and leaves a bound.
_REHEARSAL = 0.75
#: No beam is sent among more leaves.
_MOST_BEAM_LEAVES = 100_000
#: After so many pairs, beams have fewer boxes, and a proof shares each move's cost among the trees.
_PLAIN_PAIRS, _NARROW_BEAM = 300_000, 3
#: The axes from which that pays. Its bound knows nothing of a region or of earlier answers, so with them it takes more.
_MANY_AXES, _MANY_WITH_CONDITIONS = 8, 20
#: Its work grows steeply, so its distances grow by less: in beams, and depth first. So near the answer, it leaps there.
_SHARING_BEAM_GROWTH, _SHARING_GROWTH, _LAST_LEAP = 1.5, 1.12, 1.08
#: To rank a box, this share of its own cost is taken off that bound: in a beam, which then dives, and depth first.
_BEAM_PROGRESS, _PROGRESS = 0.6, 0.15


def nearest_cell(query: Query, gap: float, least: float) -> Result | None:
    """The result, given that no answer is nearer than `least`. None where this search does not apply."""
    if not query.fits_axes or query.curved or not query.model.body.stepwise:
        return None
    with np.errstate(all="ignore"):
        axes = query.axes
        conditions = SideConditions.of(query, axes) if axes.count else None
        if conditions is not None and axes.is_empty:
            return NO_POINT
        finder = conditions and LeafFinder.of(query, axes)
        try:
            return _CellSearch(query, axes, finder, conditions, gap, least).run() if finder and conditions else None
        except TooLarge:
            return None


class _CellSearch:
    """No answer costs less than `bound`, but for those in boxes that were given up, which cost at least `dropped`."""

    def __init__(
        self, query: Query, axes: Axes, finder: LeafFinder, conditions: SideConditions, gap: float, least: float
    ):
        self.query, self.axes, self.finder, self.conditions = query, axes, finder, conditions
        self.gap = min(max(gap, SLACK), 1)
        self.bound, self.dropped = max(float(axes.cost_of(least)), float(axes.total(axes.start))), np.inf
        self.place: Array | None = None
        self.cost = self.cutoff = self._radius = np.inf
        requirement = query.requirement
        #: Leads at or below the floors fail, and those above `doubt` hold. In between the model itself is asked.
        self._doubt = query.doubt
        self._floors = np.where(requirement.strict, TIE * query.unit + ROUNDING * abs(requirement.limits), -self._doubt)
        self._base = np.tile(finder.base, (max(len(query.scenarios), 1), 1))
        self._farthest = axes.farthest
        self._smallest = max(self._grown(self._farthest, _LEAST_SHARE), TINY**0.5)
        self._budgets = Budgets(query, axes)
        #: By how much the query itself misses.
        self._shortfall = 0.0
        self._leaves: Leaves | None = None
        many = _MANY_WITH_CONDITIONS if query.earlier or query.realistic else _MANY_AXES
        may_share = self._base.size == 1 and axes.norm != np.inf and axes.count >= many
        #: The pairs that may still be searched without tolls.
        self._plain_pairs = _PLAIN_PAIRS if may_share else np.inf
        self._shares = False
        self._tolls: Tolls | None = None

    def run(self) -> Result:
        ending = Status.STOPPED
        try:
            self._find()
            self._prove()
            self._prove_by_sharing()
        except OutOfTime:
            ending = Status.OUT_OF_TIME
        except TooLarge:
            if self.place is None:
                raise
        bound = self.axes.distance_of(min(self.bound, self.cutoff, self.dropped))
        point = None if self.place is None else finished(self.query, self.axes.points(self.place[None])[0], self.gap)
        if point is None:
            return NO_POINT if bound == np.inf else unfinished(ending, bound=-bound)
        distance = float(self.query.distance.predict(point[None])[0, 0])
        if distance * (1 - self.gap) > bound:
            return unfinished(ending, point, -distance, -bound)
        return proved(point, distance, bound)

    def _grown(self, cost: float, factor: float) -> float:
        return float(self.axes.cost_of(self.axes.distance_of(cost) * factor))

    @property
    def _is_crowded(self) -> bool:
        return self._leaves is not None and len(self._leaves.groups) > _MOST_BEAM_LEAVES

    def _find(self) -> None:
        """Beams within growing distances, until one finds an answer."""
        radius = max(self._grown(self.bound, _FIRST_GROWTH), self._smallest)
        while self.place is None and self.bound < np.inf:
            exact = self._explore(radius, _BEAM if self._plain_pairs > 0 else _NARROW_BEAM)
            if not exact and (radius > self._farthest or self._is_crowded):
                return
            radius = self._grown(max(radius, self.bound), _BEAM_GROWTH)

    def _prove(self) -> None:
        """For as long as that stays cheap."""
        while self.bound < self.cutoff and self._plain_pairs > 0:
            radius = max(self._grown(self.bound, _GROWTH), self._smallest)
            if self.place is not None:
                rehearsal = self._grown(self.cutoff, _REHEARSAL)
                pays = self._grown(self.bound, _FIRST_GROWTH) < rehearsal and not self.query.earlier
                radius = rehearsal if pays else self.cutoff
            self._explore(radius, None)

    def _prove_by_sharing(self) -> None:
        self._shares, radius = True, max(self.bound, self._smallest)
        while max(self.bound, radius) < min(self.cutoff, self._farthest) and not self._is_crowded:
            radius = min(self._grown(max(self.bound, radius), _SHARING_BEAM_GROWTH), self.cutoff)
            self._explore(radius, _NARROW_BEAM)
        while self.bound < self.cutoff:
            growth = _GROWTH if self.place is None else _SHARING_GROWTH
            radius = max(self._grown(self.bound, growth), self._smallest)
            self._explore(radius if self._grown(radius, _LAST_LEAP) < self.cutoff else self.cutoff, None)

    def _root(self, radius: float) -> CellNodes:
        if self._leaves is None or self._leaves.beyond < min(radius, self.cutoff):
            limit = max(self._grown(radius, _AHEAD), self._grown(self._farthest, _FIRST_SHARE))
            self._leaves = self.finder.covering(min(radius, self.cutoff), limit)
            self._whole = CellNodes.root(self._leaves, self._base, self._budgets)
            self._least = least_cost(self._whole, self._leaves, self._floors[0] - self._doubt)
        if self._shares and (self._tolls is None or self._tolls.leaves is not self._leaves):
            self._tolls = Tolls(self._leaves)
        return self._whole

    def _explore(self, radius: float, beam: int | None) -> bool:
        """Search the places that cost less than `radius`. Says whether no box was left out."""
        check_time()
        root = self._root(radius)
        self.bound, exact = max(self.bound, self._least), True
        if self.bound >= min(radius, self.cutoff):
            return True
        stack, self._radius = [root], radius
        while stack and self.bound < self.cutoff:
            check_time()
            nodes = stack.pop().within(self._limit_now, self._budgets)
            if not len(nodes):
                continue
            self._plain_pairs -= len(nodes.leaves)
            if self._plain_pairs <= 0 and not beam and not self._shares:
                return False
            children, promise, whole = self._step(nodes, beam)
            exact &= whole
            count = 1 if beam else min(len(children.leaves) // _BATCH_PAIRS + 1, len(children))
            order = np.argsort(promise, kind="stable")
            stack += [children] if count <= 1 else [children.take(part) for part in np.array_split(order, count)[::-1]]
        if exact:
            self.bound = max(self.bound, np.inf if radius > self._farthest * (1 + SLACK) else radius)
        return exact

    @property
    def _limit_now(self) -> float:
        return min(self._radius, self.cutoff)

    def _may_hold(self, leads: Array) -> Array:
        return np.asarray((leads > self._floors).all(axis=(1, 2)))

    def _step(self, nodes: CellNodes, beam: int | None) -> tuple[CellNodes, Array, bool]:
        """Offer each box's best guess, and part those that may hold a nearer answer.

        Returns the parts, a key for their order, and whether all such boxes were parted.
        """
        leaves, conditions = self._leaves, self.conditions
        assert leaves is not None
        seen = Assessment(nodes, leaves)
        alive, valid = self._may_hold(seen.best), self._may_hold(seen.leads)
        bounds, guesses, urgent = conditions.project(nodes, alive, self._limit_now)
        alive &= bounds < self._limit_now
        costs, leads, holding = self.axes.total(guesses), seen.leads.copy(), np.empty(0, dtype=int)
        tried = alive & valid & (costs < self._limit_now)
        if len(moved := np.flatnonzero(tried & (guesses != nodes.places).any(axis=1))):
            leads[moved], holding = seen.at(moved, guesses[moved])
        refused = tried & ~self._may_hold(leads)
        self._offer(np.flatnonzero(tried & ~refused), guesses, costs, leads, refused)
        limit = self._limit_now
        alive &= bounds < limit

        shortfalls, shared = self._floors - seen.leads, None
        if self._tolls is not None:
            shared = self._tolls.share(nodes, seen, alive & ~valid, self._floors[0] - self._doubt, limit)
            nodes, bounds = replace(nodes, worths=shared.worths), np.maximum(bounds, nodes.costs + shared.added)
            if (nodes.ends[0] == self.axes.ends).all():  # The root.
                self.bound = max(self.bound, min(bounds[0], limit))
            alive &= bounds < limit
        self._shortfall = self._shortfall or max(float(shortfalls.max()), self._doubt)
        whole = beam is None or alive.sum() <= beam
        if not whole:
            # A beam keeps the boxes that have come farthest for what they spent.
            lags = (
                bounds - _BEAM_PROGRESS * nodes.costs
                if shared
                else shortfalls.max(axis=(1, 2)) + self._shortfall * bounds / limit / 2
            )
            alive[np.argsort(np.where(alive, lags, np.inf), kind="stable")[beam:]] = False

        spatial = alive & ~refused & (valid | urgent)
        failing = alive & ~valid & ~spatial
        if shared:
            parts = [Cuts(*(part[failing[shared.cuts.nodes]] for part in shared.cuts))]
        else:
            parts = [cuts_among(nodes, leaves, *seen.best_pairs(failing, shortfalls), limit)]
        if (alive & refused).any():
            parts.append(self._cuts_around(nodes, seen, alive & refused, holding))
        if spatial.any():
            cuts, given_up = conditions.cuts(nodes, np.flatnonzero(spatial), guesses, valid, limit, self.gap)
            self.dropped = bounds[given_up].min(initial=self.dropped)
            parts.append(cuts)
        cuts = in_order(parts)
        # A box that rounding leaves without a cut is given up, unless it is one cell that the model turned down.
        alive[cuts.nodes] = False
        self.dropped = bounds[alive & ~refused & ~spatial].min(initial=self.dropped)
        children = nodes.split(cuts, leaves, self._budgets, seen.base, seen.varies, limit)
        return (
            children,
            np.tile(bounds[cuts.nodes], 2) - _PROGRESS * children.costs if shared else children.costs,
            whole,
        )

    def _cuts_around(self, nodes: CellNodes, seen: Assessment, refused: Array, holding: Array) -> Cuts:
        """Part a refused guess from its box's place, or else that place's cell from another."""
        owners = nodes.owners
        others = refused.take(owners) & seen.varies & (nodes.misses > 0)
        holding = holding[others[holding]]
        others &= ~np.isin(owners, owners[holding])
        others[holding] = True
        pairs = np.flatnonzero(others)
        assert self._leaves is not None
        return cuts_among(nodes, self._leaves, owners[pairs], pairs, np.ones(len(pairs)), self._limit_now)

    def _offer(self, chosen: Array, guesses: Array, costs: Array, leads: Array, refused: Array) -> None:
        """Keep the nearest guess that is valid. Those that the model itself turns down become `refused`."""
        chosen = chosen[self.conditions.hold(guesses[chosen])] if len(chosen) else chosen
        for k in chosen[np.argsort(costs[chosen], kind="stable")]:
            if leads[k].min() <= self._doubt:
                refused[k] = not self.query.meets(points_in(self.query, self.axes.points(guesses[[k]]))).all()
            if not refused[k]:
                self.place, self.cost = guesses[k], float(costs[k])
                self.cutoff = self._grown(self.cost, 1 - _CUTOFF_SHARE * self.gap)
                return
