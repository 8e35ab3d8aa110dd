"""What an answer must meet beside the model: the region, and the distance from earlier answers.

Each gives a bound on the cost of meeting it within a box, with only numbers moving, and a guess at where.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ...numerics import Array
from ..axes import Axes
from ..query import Query
from .balls import BallCondition
from .nodes import CellNodes, Cuts
from .spacing import Spacing

#: A box is given up once its sides cost less than this share of the gap.
_LEAST_SIDE = 0.02


class Condition(Protocol):
    def project(self, places: Array, rooms: Array, spare: Array) -> tuple[Array, Array]:
        """A bound on the cost that it adds to each place, and each number's move. `rooms` are for each direction."""

    def hold(self, points: Array) -> Array: ...


class Projection(NamedTuple):
    """For each box: a bound on the cost of a place that meets the conditions, and a guess at that place.

    It is `urgent` where the region takes most of the spare cost, so a step towards it tightens the trees' bound too.
    """

    bounds: Array
    guesses: Array
    urgent: Array


class SideConditions:
    def __init__(
        self, axes: Axes, balls: BallCondition | None, spacing: Spacing | None, most_changes: int | None
    ) -> None:
        self._axes, self._balls, self._most_changes = axes, balls, most_changes
        self._each: list[Condition] = [each for each in (spacing, balls) if each is not None]
        self._directions = np.append(np.arange(axes.numbers), axes.count + np.arange(axes.numbers))
        self._rates = np.tile(axes.rates[: axes.numbers], 2)

    @classmethod
    def of(cls, query: Query, axes: Axes) -> "SideConditions | None":
        """None where they are of a kind that this search does not take."""
        if (query.realistic or query.earlier) and (axes.norm != 1 or not axes.rates[: axes.numbers].all()):
            return None
        if query.realistic is not None and not BallCondition.fit(query.realistic, axes):
            return None
        balls = BallCondition(query.realistic, axes) if query.realistic else None
        return cls(axes, balls, Spacing(query, axes) if query.earlier else None, query.max_changes)

    def hold(self, places: Array) -> Array:
        met = np.ones(len(places), dtype=bool)
        if self._each and self._most_changes is not None:
            met = self._axes.changes(np.arange(self._axes.count), places).sum(axis=1) <= self._most_changes
        for each in self._each:
            if met.any():
                met[met] = each.hold(self._axes.points(places[met]))
        return met

    def _rooms(self, nodes: CellNodes, chosen: Array, limit: float) -> Array:
        """How far each number may go in each direction, at a cost below the limit."""
        axes, directions, places = self._axes, self._directions, nodes.places[chosen]
        here = axes.signed(places)[:, directions]
        ends = np.minimum(nodes.ends[chosen][:, directions], here + (limit - nodes.costs[chosen, None]) / self._rates)
        rooms = axes.at_most(np.broadcast_to(directions, ends.shape), ends) - here
        if self._most_changes is not None:
            changes = axes.changes(np.arange(axes.count), places)
            full = changes.sum(axis=1, keepdims=True) >= self._most_changes
            rooms *= ~full | np.tile(changes[:, : axes.numbers] > 0, 2)
        return rooms

    def _open_levels(self, nodes: CellNodes, chosen: Array, limit: float) -> Array:
        """For each box and category, whether a later level is within reach."""
        axes = self._axes
        on, ranks = np.arange(axes.numbers, axes.count), nodes.places[chosen, axes.numbers :]
        added = axes.costs(on, ranks + 1) - axes.costs(on, ranks)
        return (ranks < nodes.ends[chosen][:, on]) & (nodes.costs[chosen, None] + added < limit)

    def project(self, nodes: CellNodes, alive: Array, limit: float) -> Projection:
        axes, chosen, urgent = self._axes, np.flatnonzero(alive), np.zeros(len(nodes), dtype=bool)
        if not self._each or not len(chosen):
            return Projection(nodes.costs, nodes.places, urgent)
        rooms, spare = self._rooms(nodes, chosen, limit), limit - nodes.costs[chosen]
        added, moves = np.zeros(len(chosen)), np.zeros((len(chosen), axes.numbers))
        unsettled = self._open_levels(nodes, chosen, limit).any(axis=1)
        for each in self._each:
            own, steps = each.project(nodes.places[chosen], rooms, spare)
            moves[own > added], added = steps[own > added], np.maximum(added, own)
            if each is self._balls:
                urgent[chosen] = np.where(unsettled, own > 0, 2 * own > spare)
        bounds, guesses = nodes.costs.copy(), nodes.places.copy()
        # Another level may meet them at less, so such a box has no bound until its level is settled.
        bounds[chosen] += np.where(unsettled, 0, added)
        directions, signs = np.arange(axes.numbers) + axes.count * (moves < 0), np.where(moves < 0, -1, 1)
        wanted = signs * (guesses[chosen, : axes.numbers] + moves)
        ends = np.take_along_axis(nodes.ends[chosen], directions, axis=1)
        guesses[chosen, : axes.numbers] = signs * np.minimum(axes.at_least(directions, wanted), ends)
        return Projection(bounds, guesses, urgent)

    def cuts(
        self, nodes: CellNodes, chosen: Array, guesses: Array, valid: Array, limit: float, gap: float
    ) -> tuple[Cuts, Array]:
        """Cuts that bring the boxes' bounds and guesses together, and the boxes that are too small to go on with.

        In a `valid` box the model is not what stands in the way.
        """
        axes, each, places = self._axes, np.arange(len(chosen)), nodes.places[chosen]
        here, there = axes.signed(places), axes.signed(guesses[chosen])
        rooms, rates = np.zeros(here.shape), np.tile(axes.rates, 2)
        rooms[:, self._directions] = self._rooms(nodes, chosen, limit)
        levels, least = self._open_levels(nodes, chosen, limit), _LEAST_SIDE * gap * limit
        moved, coarse = np.minimum(there - here, rooms) * rates, axes.strides * rates
        emphasis = self._balls.emphasis if self._balls else 1
        # In order: settle a level; reach the guess on a coarse axis; go half way to it; halve the widest side.
        choices = [
            (np.pad(levels, ((0, 0), (axes.numbers, axes.count))) * 1.0, here + 1),
            ((moved > 0) * coarse * (coarse > least) * valid[chosen, None], np.minimum(there, here + rooms)),
            (
                moved * (~valid[chosen, None] | (2 * moved >= (limit - nodes.costs[chosen, None]))) * (moved > least),
                (here + there) / 2,
            ),
            (rooms * rates * emphasis * (rooms * rates > least), here + rooms / 2),
        ]
        directions, firsts = np.full(len(chosen), -1), np.zeros(len(chosen))
        for merits, values in reversed(choices):
            best = merits.argmax(axis=1)
            taken = merits[each, best] > 0
            directions[taken], firsts[taken] = best[taken], values[each, best][taken]
        kept, given_up = directions >= 0, (directions < 0) & (rooms > 0).any(axis=1)
        if self._balls and len(at := np.flatnonzero(valid[chosen] & ~levels.any(axis=1))):
            excluded = at[self._balls.excludes(places[at], rooms[at][:, self._directions])]
            kept[excluded] = given_up[excluded] = False
        firsts = np.maximum(firsts[kept], np.nextafter(here[each, directions][kept], np.inf))
        return Cuts(chosen[kept], directions[kept], axes.at_least(directions[kept], firsts)), chosen[given_up]
