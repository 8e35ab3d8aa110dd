"""A region of l2 balls, under the l1 distance."""

import numpy as np
from scipy.spatial.distance import cdist

from ...geometry import norms
from ...geometry.unions import Pieces
from ...numerics import BALL_SLACK, SLACK, SOLVER_SLACK, TINY, Array
from ..axes import Axes
from ..realism import Realistic

#: Pairs of a box and a ball that are screened at once.
_MOST_PAIRS = 500_000


class BallCondition:
    """In the balls' coordinates, from the query. The numbers that move have `centres`; other columns use up radius."""

    def __init__(self, realistic: Realistic, axes: Axes) -> None:
        self._realistic, self._axes, pieces = realistic, axes, realistic.region.pieces
        columns, rates = realistic.view.matrix[axes.columns].toarray(), axes.rates[: axes.numbers]
        self._weights = columns @ np.where(np.isinf(pieces.weights), 0, pieces.weights)
        self._seen, own = self._weights > 0, columns.argmax(axis=1)
        self._lower = np.where(self._seen, pieces.lower[own], -np.inf)
        self._upper = np.where(self._seen, pieces.upper[own], np.inf)
        #: The cost of a unit of the balls' coordinates on each axis, and the reverse for each direction.
        self._prices = rates / np.where(self._seen, self._weights, 1)
        self.emphasis = np.tile(np.append(self._weights / rates + TINY, np.zeros(len(axes.levels))), 2)

        matrix = realistic.view.matrix
        groups = [np.unique(matrix[levels.columns].nonzero()[1]) for levels in axes.levels]
        fixed = np.setdiff1d(np.flatnonzero(~columns.any(axis=0)), np.concatenate([own[:0], *groups]))
        start = realistic.view(axes.points(axes.start[None]))[0]
        left = pieces.radii**2 - _used(pieces, slice(None), fixed, start[fixed])
        self._kept = np.flatnonzero(left >= 0)
        self._left, self._groups = left[self._kept], groups
        self._centres = (pieces.centres[np.ix_(self._kept, own)] - axes.start[: axes.numbers]) * self._weights
        self._by_level: dict[tuple[int, float], Array] = {}
        self._by_levels: dict[bytes, tuple[Array, Array, Array]] = {}

    @staticmethod
    def fit(realistic: Realistic, axes: Axes) -> bool:
        pieces, moved = realistic.region.pieces, realistic.view.matrix[axes.columns].nonzero()[1]
        return pieces.anchors is not None and pieces.norm == 2 and bool(np.isfinite(pieces.weights[moved]).all())

    def hold(self, points: Array) -> Array:
        return self._realistic.holds(points)

    def _for_levels(self, ranks: Array) -> tuple[Array, Array, Array]:
        """For each ball that remains at these levels: the least cost of reaching it, its centre and its radius."""
        if (key := ranks.tobytes()) not in self._by_levels:
            axes, realistic = self._axes, self._realistic
            place, left = np.append(axes.start[: axes.numbers], ranks)[None], self._left
            point = realistic.view(axes.points(place))[0]
            for level, columns in zip(enumerate(ranks), self._groups, strict=True):
                if level not in self._by_level:
                    self._by_level[level] = _used(realistic.region.pieces, self._kept, columns, point[columns])
                left = left - self._by_level[level]
            centres, radii = self._centres[left >= 0], np.sqrt(left[left >= 0])
            rooms = (axes.ends - axes.signed(axes.start)).reshape(2, -1)[:, : axes.numbers].reshape(1, -1)
            costs = axes.total(place) + self._projected(centres, radii, *self._box(place, rooms))[0]
            order = np.argsort(costs, kind="stable")
            self._by_levels[key] = costs[order], centres[order], radii[order]
        return self._by_levels[key]

    def _box(self, places: Array, rooms: Array) -> tuple[Array, Array, Array]:
        """Each place, and the ends of its box within the region's own box."""
        axes, (up, down) = self._axes, np.split(rooms, 2, axis=1)
        here = places[:, : axes.numbers]
        lower, upper = np.maximum(here - down, self._lower), np.minimum(here + up, self._upper)
        return tuple((each - axes.start[: axes.numbers]) * self._weights for each in (here, lower, upper))

    def _projected(self, centres: Array, radii: Array, here: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        """A bound on the cost from `here` into each ball within its box, and a point just inside that attains it."""
        start = norms.clip(here, lower, upper)
        far, near = start - centres, norms.clip(centres, lower, upper) - centres
        added, points = np.full(len(radii), np.inf), np.zeros(centres.shape)
        at = np.flatnonzero((norms.length(near, 2) <= radii * (1 + BALL_SLACK)) & (lower <= upper).all(axis=1))
        sides, sizes = np.sign(far[at]), np.abs(far[at])
        prices = np.broadcast_to(self._prices, sizes.shape)
        bound, left = norms.maximise(prices, np.abs(near[at]), sizes, radii[at] * (1 + BALL_SLACK), 2)
        entering = np.broadcast_to(np.abs(start - here) @ self._prices, added.shape)[at]
        added[at] = entering + np.maximum(sizes @ self._prices - bound, 0)
        moved = left < sizes
        left = np.maximum(left - moved * SOLVER_SLACK * radii[at, None], np.abs(near[at]))
        points[at] = np.where(moved, centres[at] + sides * left, np.broadcast_to(start, centres.shape)[at])
        return added, points

    def project(self, places: Array, rooms: Array, spare: Array) -> tuple[Array, Array]:
        added, moves = np.full(len(places), np.inf), np.zeros((len(places), self._axes.numbers))
        here, lower, upper = self._box(places, rooms)
        ranks, groups = np.unique(places[:, self._axes.numbers :], axis=0, return_inverse=True)
        for k, own in enumerate(ranks):
            (least, centres, radii), members = self._for_levels(own), np.flatnonzero(groups.ravel() == k)
            count = np.searchsorted(least, (self._axes.total(places[members[0]]) + spare[members[0]]) * (1 + SLACK))
            centres, radii = centres[:count], radii[:count]
            for part in np.array_split(members, len(members) * len(radii) // _MOST_PAIRS + 1) if len(radii) else ():
                deficits = cdist(here[part], centres) - radii if centres.size else np.zeros((len(part), len(radii)))
                inside = (deficits.min(axis=1) <= 0) & ((lower <= here) & (here <= upper))[part].all(axis=1)
                added[part[inside]] = 0
                part, deficits = part[~inside], deficits[~inside]
                cheapest = self._prices.min(where=self._seen, initial=np.inf)
                box, ball = np.nonzero(deficits * cheapest < spare[part, None])
                box = part[box]
                costs, points = self._projected(centres[ball], radii[ball], here[box], lower[box], upper[box])
                np.minimum.at(added, box, costs)
                best = np.flatnonzero((costs == added[box]) & (costs < np.inf))
                moves[box[best]] = (points[best] - here[box[best]]) / np.where(self._seen, self._weights, 1)
        return added, moves

    def excludes(self, places: Array, rooms: Array) -> Array:
        """For each box, whether the region's own score rules it out."""
        lower, upper = places.copy(), places.copy()
        upper[:, : self._axes.numbers] += rooms[:, : self._axes.numbers]
        lower[:, : self._axes.numbers] -= rooms[:, self._axes.numbers :]
        return self._realistic.region.excludes(
            *(self._realistic.view(self._axes.points(end)) for end in (lower, upper))
        )


def _used(pieces: Pieces, chosen: Array | slice, columns: Array, values: Array) -> Array:
    """The squared radius of each chosen piece that these values use, or infinity where the piece rules them out."""
    weights, room = pieces.weights[columns], SOLVER_SLACK * np.abs(values)
    held, gaps = np.isinf(weights), np.abs(pieces.centres[:, columns][chosen] - values)
    tolerances = np.zeros(len(pieces.weights))
    tolerances[np.isinf(pieces.weights)] = pieces.tolerances
    fits = (gaps[:, held] <= tolerances[columns[held]]).all(axis=1)
    fits &= ((pieces.lower[columns] - room <= values) & (values <= pieces.upper[columns] + room)).all()
    return np.where(fits, gaps[:, ~held] ** 2 @ weights[~held] ** 2 * (1 - BALL_SLACK), np.inf)
