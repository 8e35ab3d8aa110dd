"""The linear relaxation of a query within some cost, in the incremental form of piecewise-linear functions.

A *line* is an axis, or the argument of a neuron that bends. Knots part it into *segments*, on which the cost, the
network's terms and the distances from earlier answers are all linear. Each variable is the filled share of a segment.
The relaxation is exact where the segments of each line fill in order, and each axis has a value that it can take.
"""

from typing import NamedTuple

import numpy as np

from ...numerics import INTEGRALITY, ROUNDING, SLACK, TINY, Array
from ...predictors.network.folding import FoldedNetwork
from ...predictors.network.layers import dense
from ...solvers.warm import Vertex, WarmProgram
from ..axes import Axes
from ..query import Query

#: A flaw on which no dual puts a price still counts for this share of its size.
_UNPRICED = 1e-9


class Split(NamedTuple):
    """A line ends `below` on one side, and starts `above` on the other. The bound gains about `worth`."""

    line: int
    below: float
    above: float
    worth: float


class SegmentProgram:
    """A `box` has the least and the greatest value of each line, the axes first. Costs are in units of `spare`."""

    def __init__(self, query: Query, axes: Axes, form: FoldedNetwork, low: Array, high: Array, spare: float) -> None:
        self._axes = axes
        owners, left, right = _segments_of_axes(query, axes, low, high)
        bent = form.layers[:-1]
        least = np.concatenate([low, *(layer.lower for layer in bent)])
        most = np.concatenate([high, *(layer.upper for layer in bent)])
        neurons, zeros = np.arange(axes.count, len(least)), np.zeros(len(least) - axes.count)
        self.box = np.array([least, most])
        self._owners = np.append(owners, np.repeat(neurons, 2))
        self._left = np.append(left, np.column_stack([least[neurons], zeros]))
        self._right = np.append(right, np.column_stack([zeros, most[neurons]]))
        self._widths, self._strides = self._right - self._left, np.append(axes.strides[: axes.count], zeros)
        #: The segments that another follows on the same line.
        self._inner = np.flatnonzero(self._owners[1:] == self._owners[:-1])
        self._discrete = np.flatnonzero((self._strides > 0) & (least < most))

        # Each linear form has a factor for each segment, and then a constant.
        self._size = len(self._owners) + 1
        cost = self._form(
            axes.costs(owners, right) - axes.costs(owners, left), axes.total(low) - axes.total(axes.start)
        )
        self._cost, self._constant = cost[:-1] / spare, cost[-1] / spare
        self._step_costs = self._strides * np.append(axes.rates, zeros) / spare
        self._step_costs[axes.numbers : axes.count] = 1
        leads, equations = self._network(form, owners, low)
        forms = np.vstack([leads, *self._spacings(query, owners, low), equations])
        self._units = np.abs(forms[:, :-1]).max(axis=1)
        self._units[self._units == 0] = np.abs(forms[self._units == 0, -1]) + TINY
        self._matrix, sides = forms[:, :-1] / self._units[:, None], -forms[:, -1] / self._units
        self._floors = sides[: len(forms) - len(equations)]
        ceilings = np.append(np.full(len(self._floors), np.inf), sides[len(self._floors) :])

        order, count = np.zeros((len(self._inner), len(self._owners))), len(self._inner)
        order[np.arange(count), self._inner], order[np.arange(count), self._inner + 1] = 1, -1
        self._program = WarmProgram(
            self._cost,
            np.vstack([self._matrix, order]),
            np.append(sides, np.zeros(count)),
            np.append(ceilings, np.full(count, np.inf)),
        )

    def _form(self, factors: Array, constant: Array | float) -> Array:
        form = np.zeros(self._size)
        form[: len(factors)], form[-1] = factors, constant
        return form

    def _network(self, form: FoldedNetwork, owners: Array, low: Array) -> tuple[Array, Array]:
        """The leads, and the forms that are zero where each neuron's line equals its argument."""
        axes, each, values = self._axes, np.arange(len(owners)), np.zeros((len(form.lower), self._size))
        numbers, levels = each[owners < axes.numbers], each[owners >= axes.numbers]
        values[owners[numbers], numbers] = self._widths[numbers]
        values[: axes.numbers, -1] = (low - axes.start)[: axes.numbers]
        left_behind = axes.numbers + axes.offsets[owners[levels]] + self._left[levels].astype(int)
        values[left_behind, levels], values[left_behind + 1, levels] = -1, 1

        equations, first = [np.empty((0, self._size))], len(owners)
        for layer in form.layers:
            arguments = dense(layer.weights).T @ values
            arguments[:, -1] += layer.bias
            if layer is form.layers[-1]:
                break
            each = np.arange(len(layer.bias))
            activations = np.zeros(arguments.shape)
            activations[each, first + 2 * each + 1] = layer.upper
            arguments[each, first + 2 * each] = layer.lower
            arguments[:, -1] -= layer.lower
            equations.append(arguments - activations)
            values, first = np.vstack([values, activations]), first + 2 * len(each)
        return arguments, np.vstack(equations)

    def _spacings(self, query: Query, owners: Array, low: Array) -> list[Array]:
        """By how much the distance from each earlier answer exceeds the diversity."""
        if not query.earlier:
            return []
        count, places = len(owners), np.tile(low, (2 * len(owners) + 1, 1))
        places[np.arange(2 * count), np.tile(owners, 2)] = np.append(self._left[:count], self._right[:count])
        points = self._axes.points(places)
        distances = (distance.predict(points)[:, 0] for distance in query.from_earlier)
        return [
            self._form(own[count:-1] - own[:count], own[-1] - query.diversity * (1 - ROUNDING)) for own in distances
        ]

    def solve(self, box: Array) -> Vertex | None:
        """The value is the added cost."""
        vertex = self._program.solve(*self._filled(box))
        return vertex and vertex._replace(value=vertex.value + self._constant)

    def solve_with(self, box: Array, margins: Array) -> Vertex | None:
        """With a margin on each lead, and then on each distance from an earlier answer."""
        self._program.set_floors(self._floors + margins / self._units[: len(margins)])
        vertex = self.solve(box)
        self._program.set_floors(self._floors)
        return vertex

    def _filled(self, values: Array) -> Array:
        return np.minimum(np.maximum((values.take(self._owners, axis=-1) - self._left) / self._widths, 0), 1)

    def _values(self, vertex: Vertex) -> Array:
        return self.box[0] + np.bincount(self._owners, self._widths * vertex.point, self.box.shape[1])

    def split(self, vertex: Vertex, box: Array) -> Split | None:
        """At the flaw that the bound gains most from. None if the point has none."""
        shares, inner, owners = vertex.point, self._inner, self._owners
        values, best = np.minimum(np.maximum(self._values(vertex), box[0]), box[1]), None
        disorder = np.minimum(1 - shares[inner], shares[inner + 1])
        if disorder.max(initial=0) > INTEGRALITY:
            reduced = self._cost - vertex.duals[: len(self._matrix)] @ self._matrix
            gains = np.abs(np.bincount(owners, reduced * (shares - self._filled(values))))
            worths = (disorder > INTEGRALITY) * (gains[owners[inner]] + _UNPRICED * disorder)
            k = inner[worths.argmax()]
            best = Split(owners[k], self._right[k], self._right[k] + self._strides[owners[k]], worths.max())
        if len(lines := self._discrete):
            counts = (values[lines] - box[0, lines]) / self._strides[lines]
            misses = np.abs(counts - counts.round())
            worths = (misses > INTEGRALITY) * misses * (self._step_costs[lines] + _UNPRICED)
            if worths[k := worths.argmax()] > (best.worth if best else 0):
                below = box[0, lines[k]] + np.floor(counts[k]) * self._strides[lines[k]]
                best = Split(lines[k], below, below + self._strides[lines[k]], worths[k])
        return best

    def place(self, vertex: Vertex) -> Array:
        """The nearest place that the axes can take. A number that moves by the solver's rounding alone stays."""
        axes, (low, high) = self._axes, self.box[:, : self._axes.count]
        place = self._values(vertex)[: axes.count]
        for knots in low, high, axes.start:
            place = np.where(np.abs(place - knots) <= SLACK * (high - low), knots, place)
        return axes.at_most(np.arange(axes.count), np.clip(place, low, high) + axes.strides[: axes.count] / 2)


def _segments_of_axes(query: Query, axes: Axes, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Each segment's axis and its two ends. A number has knots at the start and at earlier answers."""
    count, earlier = axes.numbers, [point[axes.columns] for point in query.earlier]
    knots = np.sort(np.clip([low[:count], axes.start[:count], *earlier, high[:count]], low[:count], high[:count]).T)
    numbers, k = np.nonzero(knots[:, 1:] > knots[:, :-1])
    levels, ranks = np.nonzero(np.arange(high[count:].max(initial=0)) < high[count:, None])
    return (
        np.append(numbers, count + levels),
        np.append(knots[numbers, k], ranks),
        np.append(knots[numbers, k + 1], ranks + 1),
    )
