"""What a place uses up beside its cost. Each use adds up over the axes, and grows with every move from the query."""

import numpy as np

from ...numerics import SLACK, Array
from ..axes import Axes
from ..query import Query


class Budgets:
    """The features that change, and the overlap with each earlier answer `e`: the way that both go from the query.

    Under the l1 distance, `|x - e| = |x| + |e| - 2 overlap`. So an answer that costs little may overlap little.
    """

    def __init__(self, query: Query, axes: Axes) -> None:
        self._axes, self._most = axes, [] if query.max_changes is None else [query.max_changes]
        earlier = np.reshape(query.earlier, (-1, len(query.point)))
        steps = np.pad((earlier - query.point)[:, axes.columns], ((0, 0), (0, len(axes.levels))))
        self._low, self._high = np.minimum(steps, 0), np.maximum(steps, 0)
        self._spare = axes.cost_of(query.distance.predict(earlier)[:, 0] - query.diversity)

    def limits(self, cutoff: float) -> Array:
        """The most of each that a place can use, if it costs less than `cutoff`."""
        return np.append(self._most, (cutoff * (1 + SLACK) + self._spare) / 2)

    def uses(self, axes: Array, values: Array) -> list[Array]:
        uses = [self._axes.changes(axes, values) for _ in self._most]
        if len(self._spare):
            steps, rates = values - self._axes.centre.take(axes), self._axes.rates.take(axes)
            for low, high in zip(self._low, self._high, strict=True):
                uses.append(np.abs(np.minimum(np.maximum(steps, low.take(axes)), high.take(axes))) * rates)
        return uses
