"""Bounds on a tree ensemble from the leaves that a neighbourhood reaches, and the margins within a cell."""

from typing import Protocol

import numpy as np

from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import FLOAT32_STEP, Array
from ..function import Relaxation
from .conditions import Conditions
from .conflicts import Conflicts
from .descent import Descent, reach
from .leaf_sets import LeafSets

#: Trees that could lose less than this share of the mean do not count in the choice of a cut.
_LEAST_LOSS = 0.5


def inside(
    lower: Array,
    upper: Array,
    box_lower: Array,
    box_upper: Array,
    integer: Array,
    share: float,
    step: float = FLOAT32_STEP,
) -> tuple[Array, Array]:
    """Cells cut by a box, with each side that is a threshold moved inwards, so that rounding cannot cross it.

    The margin is `share` of the box's width plus `step` of the value, and never over a third of the cell.
    """
    low, high = np.maximum(lower, box_lower), np.minimum(upper, box_upper)
    room, width = np.maximum(high - low, 0) / 3, share * (box_upper - box_lower)
    raised = low + (lower >= box_lower) * np.minimum(width + step * np.abs(low), room)
    lowered = high - (upper < box_upper) * np.minimum(width + step * np.abs(high), room)
    return np.where(integer, np.ceil(low), raised), np.where(integer, np.floor(high), lowered)


class Trees(Protocol):
    """An ensemble, which makes each of its tables at the first use."""

    base: Array

    @property
    def nodes(self) -> Descent: ...

    @property
    def sets(self) -> LeafSets | None: ...

    @property
    def conditions(self) -> Conditions: ...


class TreeRelaxation(Relaxation):
    """Each tree at its best and at its worst reachable leaf."""

    def __init__(self, trees: Trees, where: Neighbourhoods) -> None:
        self._trees, nodes = trees, trees.nodes
        #: The leaves of least and of greatest rank, of shape (neighbourhoods, 2, rankings, trees).
        self._ends, empty = _extreme_leaves(trees, where)
        lower, upper = np.tile(trees.base, (2, len(where), 1))
        for k, ranking in enumerate(nodes.rankings):
            for values, owners in ranking.values:
                first, last = values.take(self._ends[:, 0, k]), values.take(self._ends[:, 1, k])
                lower += np.minimum(first, last) @ owners
                upper += np.maximum(first, last) @ owners
        lower[empty], upper[empty] = np.inf, -np.inf
        super().__init__(where, lower, upper)

    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        """A good cut parts the best leaves of some trees from those of others, so that both halves lose some."""
        return self._conflicts(weights, _LEAST_LOSS).cuts()

    def guess(self, weights: Array) -> tuple[Array, Array]:
        return self._conflicts(weights, 0).compromise()

    def _conflicts(self, weights: Array, least_loss: float) -> Conflicts:
        first, last = self._ends[:, 0], self._ends[:, 1]
        rises = np.zeros(first.shape)
        for k, ranking in enumerate(self._trees.nodes.rankings):
            for values, owners in ranking.values:
                rises[:, k] += (values.take(last[:, k]) - values.take(first[:, k])) * (weights @ owners.T)
        losses = np.abs(rises)
        loose = np.flatnonzero(losses > least_loss * losses.mean(axis=(1, 2), keepdims=True))
        best = np.where(rises > 0, last, first).take(loose)
        return Conflicts(self._trees.conditions, self.where, loose // rises[0].size, best, losses.take(loose))


def _extreme_leaves(trees: Trees, where: Neighbourhoods) -> tuple[Array, Array]:
    """Also says which neighbourhoods reach no leaf of some tree, and so are empty."""
    nodes, count = trees.nodes, len(trees.nodes.roots)
    if trees.sets is not None and len(nodes.rankings) == 1:
        # Only the box counts here. Ruling out each leaf that misses a ball saves fewer nodes than it costs.
        words = trees.sets.reached(where.lower, np.maximum(where.lower, where.upper))
        ends = np.stack([trees.sets.first(words), trees.sets.last(words)], axis=1)
        return ends[:, :, None], np.zeros(len(where), dtype=bool)
    least = np.full((len(nodes.rankings), len(where) * count), nodes.first_ranks[-1] - 1)
    most = np.full_like(least, -1)
    for _, owner, node, _ in reach(nodes, where):
        leaf = nodes.is_leaf[node]
        slots = owner[leaf] * count + nodes.tree[node[leaf]]
        for k, ranking in enumerate(nodes.rankings):
            np.minimum.at(least[k], slots, ranking.ranks[node[leaf]])
            np.maximum.at(most[k], slots, ranking.ranks[node[leaf]])
    leaves = np.array([ranking.leaves[[least[k], most[k]]] for k, ranking in enumerate(nodes.rankings)])
    ends = leaves.reshape(len(least), 2, len(where), count).transpose(2, 1, 0, 3)
    return ends, (most[0].reshape(len(where), count) < 0).any(axis=1)
