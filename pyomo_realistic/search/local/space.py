"""The decisions of a problem, and how to move any values of them towards those that are allowed.

None of this calls a predictor: it uses the bounds, the regions' pieces and the constraints on the decisions alone.
"""

import math
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from ...geometry.neighbourhoods import Neighbourhoods
from ...geometry.unions import Union
from ...numerics import BALL_SLACK, ROUNDING, SLACK, Array
from ...problem.presolve import Presolved
from ...regions.neighbours import index_rows

#: With more variables than this that no function or region depends on, a solver moves them and the search does not.
MOST_LOOSE = 30
#: Steps towards the linear constraints, the most constraints in one step, and what keeps its equations regular.
_PROJECTIONS, _MOST_ACTIVE, _RIDGE = 6, 32, 1e-12
#: The nearest centres among which a point's piece is chosen, and the weight of a held column in that search.
_NEAR_PIECES, _HELD_WEIGHT = 12, 100
#: Integers in equations are rounded in at most this many turns, with the others adjusted after each.
_ROUNDING_TURNS = 6


class PieceFinder:
    """For points of all variables, a piece of one union that holds them or is near."""

    def __init__(self, union: Union, units: Array) -> None:
        balls = union.balls
        self.union, self.columns = union, union.columns
        held_weights = _HELD_WEIGHT * max(balls.radii.max(), 1) / np.where(units > 0, units, 1)[union.held]
        self.centres = centres = np.hstack([balls.centres, union.held_values])
        self._weights, self._origin = np.append(balls.weights, held_weights), centres[0]
        self._index = index_rows((centres - self._origin) * self._weights, balls.norm)

    def near(self, points: Array, rng: np.random.Generator) -> Array:
        """The choice for a point outside them all is partly random, so that each corner of the union is tried."""
        coordinates = (points[:, self.columns] - self._origin) * self._weights
        distances, pieces = self._index.query(coordinates, min(_NEAR_PIECES, len(self.union)))
        gaps = (distances - self.union.balls.radii[pieces]) * rng.uniform(1, 2, pieces.shape)
        return pieces[np.arange(len(points)), gaps.argmin(axis=1)]


class Space:
    """`columns` are the variables that the search moves. Those of one category share a number in `features`.

    `box` is finite: a variable without a bound is drawn within its unit, and may leave it later.
    """

    def __init__(self, presolved: Presolved) -> None:
        self._presolved = presolved
        graph = presolved.simulation
        root = presolved.root
        scales = presolved.scales
        moving = root.half[0] > 0
        decided = moving & graph.free
        if (decided & presolved.loose).sum() > MOST_LOOSE:
            decided &= presolved.feeds
        self._categories = [each for each in _categories(presolved, moving) if decided[each].any()]
        owner, self.one_hot = np.arange(len(moving)), np.zeros(len(moving), dtype=bool)
        for each in self._categories:
            owner[each], decided[each], self.one_hot[each] = each[0], True, True
        self.columns = np.flatnonzero(decided)
        self.features = np.unique(owner[decided], return_inverse=True)[1]
        self.dimension = int(self.features.max(initial=-1)) + 1
        lower = np.where(np.isfinite(root.lower), root.lower, np.minimum(scales.centres, root.upper) - scales.units)
        upper = np.where(np.isfinite(root.upper), root.upper, np.maximum(scales.centres, lower) + scales.units)
        self.box = Neighbourhoods(lower, upper, root.integer)
        self.units = np.where(scales.units > 0, scales.units, 1)[self.columns]
        self._whole = root.integer[self.columns] & ~self.one_hot[self.columns]

        matrix, shifts = graph.reduced(graph.matrix)
        own = np.flatnonzero((abs(matrix) @ ~graph.free == 0) & (abs(matrix) @ (decided & ~self.one_hot) > 0))
        self._matrix, self._limits = matrix[own], (graph.limits - shifts)[own]
        self._normals = self._matrix[:, self.columns].toarray() * self.units * ~self.one_hot[self.columns]
        self._lengths = np.linalg.norm(self._normals, axis=1)
        self._normals /= self._lengths[:, None]
        self._undefined = decided | ~moving

    @cached_property
    def _finders(self) -> list[PieceFinder]:
        """A piece can only draw in the variables that nothing else defines."""
        unions = [union for union in self._presolved.unions if len(union.columns)]
        units = self._presolved.scales.units
        return [PieceFinder(union, units) for union in unions if self._undefined[union.balls.columns].all()]

    def listed(self, most: int) -> Array | None:
        """Every point, if all free variables are discrete and there are no more than `most`."""
        presolved, root, whole = self._presolved, self._presolved.root, self.columns[self._whole]
        counts = [*(2 * root.half[0, whole] + 1), *map(len, self._categories)]
        free = presolved.causal.free & (root.half[0] > 0)
        if (free & ~(root.integer & np.isin(np.arange(len(free)), self.columns))).any() or math.prod(counts) > most:
            return None
        choices = np.array(list(product(*(range(int(count)) for count in counts))), dtype=int)
        points = presolved.points_with(whole, root.lower[0, whole] + choices[:, : len(whole)])
        for each, levels in zip(self._categories, choices[:, len(whole) :].T, strict=True):
            points[:, each] = np.eye(len(each))[levels]
        return points

    def rounded(self, points: Array) -> Array:
        """Points within the bounds, with whole integers and one level of each category."""
        root, points = self._presolved.root, self._with_categories(points)
        return np.clip(np.where(root.integer, np.round(points), points), root.lower, root.upper)

    def centres(self, point: Array, count: int, rng: np.random.Generator) -> Array:
        """Copies of the point at the centres of up to `count` different pieces."""
        points = np.tile(point, (min(max((len(finder.union) for finder in self._finders), default=0), count), 1))
        for finder in self._finders:
            pieces = np.resize(rng.permutation(len(finder.union)), len(points))
            points[:, finder.columns] = finder.centres[pieces]
        return points

    def repaired(self, points: Array, homes: Array, rng: np.random.Generator) -> Array:
        """As `rounded`, and also drawn into pieces near their `homes` and onto the constraints."""
        root = self._presolved.root
        points = self._with_categories(points)
        points = np.clip(points, root.lower, root.upper)
        for finder in self._finders:
            points = self._in_pieces(points, finder.union.take(finder.near(homes, rng)))
        points = self._with_categories(points) if self._finders else points
        movable = np.tile(~self.one_hot[self.columns], (len(points), 1))
        self._project(points, movable)
        whole = rng.permutation(np.flatnonzero(self._whole))
        turns = min(len(whole), _ROUNDING_TURNS if self._normals[:, whole].any() else 1)
        for turn in np.split(whole, len(whole) - 2 ** np.arange(turns - 1)[::-1].clip(max=len(whole))) if turns else ():
            if len(turn):
                points[:, self.columns[turn]], movable[:, turn] = np.round(points[:, self.columns[turn]]), False
                self._project(points, movable)
        return points

    def _with_categories(self, points: Array) -> Array:
        for each in self._categories:
            points[:, each] = points[:, each].argmax(axis=1)[:, None] == np.arange(len(each))
        return points

    def _in_pieces(self, points: Array, union: Union) -> Array:
        """The points drawn into their own pieces. Their categories stay, unless the piece holds them."""
        root = self._presolved.root
        union = union.scaled(self._presolved.inside(union, BALL_SLACK))
        kept = self.one_hot.copy()
        kept[union.held] = False
        boxes = Neighbourhoods(np.where(kept, points, root.lower), np.where(kept, points, root.upper), root.integer)
        reached = union.meets(boxes.lower, boxes.upper)[:, None]
        lower = np.where(reached, boxes.lower, root.lower)
        upper = np.where(reached, boxes.upper, root.upper)
        return union.cut(Neighbourhoods(lower, upper, root.integer)).project(points)

    def _project(self, points: Array, movable: Array) -> None:
        """Move the points onto the constraints that they break, in place. A variable that meets a bound stays there."""
        root, columns = self._presolved.root, self.columns
        waiting, movable = np.arange(len(points) if len(self._limits) else 0), movable.copy()
        for _ in range(_PROJECTIONS if len(waiting) else 0):
            excess = ((self._matrix @ points[waiting].T).T - self._limits) / self._lengths
            rounding = ROUNDING * np.abs(self._limits) / self._lengths + SLACK / 1000
            broken = (excess > rounding).any(axis=1)
            waiting, excess = waiting[broken], excess[broken]
            if not len(waiting):
                return
            worst = np.argsort(-excess, axis=1)[:, :_MOST_ACTIVE]
            excess = np.take_along_axis(excess, worst, axis=1)
            active = excess > -SLACK - rounding[worst]
            count = active.sum(axis=1).max()
            normals = self._normals[worst[:, :count]] * active[:, :count, None] * movable[waiting, None]
            products = normals @ normals.transpose(0, 2, 1) + _RIDGE * np.eye(count)
            weights = np.linalg.solve(products, (excess * active)[:, :count, None])
            moved = points[np.ix_(waiting, columns)] - (weights * normals).sum(axis=1) * self.units
            clipped = np.clip(moved, root.lower[:, columns], root.upper[:, columns])
            points[np.ix_(waiting, columns)] = clipped
            movable[waiting] &= clipped == moved


def _categories(presolved: Presolved, moving: Array) -> list[Array]:
    """Disjoint sets of binaries of which exactly one is 1."""
    (matrix, lower, upper), root = presolved.constraints, presolved.root
    binary = root.integer & (root.lower[0] == 0) & (root.upper[0] == 1)
    equations = sparse.csr_array(matrix[np.flatnonzero((lower == 1) & (upper == 1))])
    found, taken = [], np.zeros(len(moving), dtype=bool)
    for first, last in zip(equations.indptr[:-1], equations.indptr[1:], strict=True):
        variables = equations.indices[first:last]
        members = variables[moving[variables]]
        plain = (equations.data[first:last] == 1).all() and not root.lower[0, variables].any()
        if plain and len(members) > 1 and binary[members].all() and not taken[members].any():
            found.append(members)
            taken[members] = True
    return found
