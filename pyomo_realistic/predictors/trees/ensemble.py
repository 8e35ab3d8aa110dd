"""Tree ensembles: `scores = base + the sum over trees of the value at the leaf reached`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...features import BLANK
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import FLOAT32_STEP, SLACK, TINY, Array
from ..function import Cell, Form, Function, Trace
from .bounds import TreeRelaxation, inside
from .conditions import Conditions
from .descent import Descent, reach, right_of
from .leaf_sets import LeafSets
from .tracing import traced

#: Point-tree pairs that descend at once: few enough to stay in cache.
_CHUNK_PAIRS = 40_000
#: Leaf sets are not made for fewer points than this.
_FEWEST_FOR_SETS = 64
#: A column of the sets and a level of a descent have the same overhead: that of this many pairs in a level.
_PAIRS_PER_CALL = 2000
#: With leaf sets, bounds cost as much as this many multiplications for each tree, and for each word looked up.
_TREE_COST, _WORD_COST = 60, 0.3
#: A guess at a solve's seconds: this many for each leaf, and twice that by `_MANY_LEAVES`.
_LEAF_EFFORT, _MANY_LEAVES = 2e-4, 1000


@dataclass(eq=False)
class ReachableTrees(Form):
    """The splits and leaves that a neighbourhood reaches, with the leaves numbered from left to right.

    Tree t owns the leaves from `starts[t]` to `starts[t + 1]`. Split s leads to the leaves from `first[s]`
    to `middle[s]` when `x[column[s]] <= threshold[s]`, and else to those from `middle[s]` to `last[s]`.
    """

    lower: Array
    upper: Array
    integer: Array
    base: Array
    value: Array
    starts: Array
    column: Array
    threshold: Array
    first: Array
    middle: Array
    last: Array

    def __post_init__(self) -> None:
        self.effort = _LEAF_EFFORT * len(self.value) * (1 + len(self.value) / _MANY_LEAVES)
        self.size = int((self.last - self.first).sum())


@dataclass(eq=False, kw_only=True)
class _TreeCell(Cell):
    whole: Cell

    def without_margins(self) -> Cell:
        return self.whole


class TreeEnsemble(Function):
    """All trees' nodes in flat arrays. A point goes left exactly when `point[column] <= threshold`.

    The comparison is in float64: readers move each threshold to the largest float64 that the original
    model sends left. `column` is -1 at a leaf, where `left`, `right` and `threshold` mean nothing. `value`
    has shape (nodes, outputs), is already divided or shrunk as the model does it, and counts at leaves only.
    `blank_left` says where a blank goes.
    """

    stepwise, degree = True, 1

    def __init__(
        self,
        *,
        n_inputs: int,
        roots: Array,
        column: Array,
        threshold: Array,
        left: Array,
        right: Array,
        value: Array,
        base: Array,
        blank_left: Array | None = None,
    ) -> None:
        self.n_inputs, self.n_outputs = n_inputs, len(base)
        self.roots, self.column, self.threshold = roots, column, threshold
        self.left, self.right, self.value, self.base = left, right, value, base
        self.blank_left = np.zeros(len(column), dtype=bool) if blank_left is None else blank_left
        # A step down a tree costs about as much as 200 multiplications within a matrix product.
        self.cost = int(200 * len(roots) * np.log2(len(column) / max(len(roots), 1) + 1)) + 1

    @cached_property
    def nodes(self) -> Descent:
        return Descent(self.roots, self.column, self.threshold, self.left, self.right, self.value, self.blank_left)

    @cached_property
    def sets(self) -> LeafSets | None:
        return LeafSets.of(self.nodes)

    @cached_property
    def conditions(self) -> Conditions:
        return Conditions(self.nodes)

    @property
    def relax_cost(self) -> float:
        return self.cost if self.sets is None else _TREE_COST * len(self.roots) + _WORD_COST * self.sets.lookups

    def arrays(self) -> dict[str, Any]:
        """The arguments of the constructor."""
        names = "n_inputs", "roots", "column", "threshold", "left", "right", "value", "base", "blank_left"
        return {name: getattr(self, name) for name in names}

    def __getstate__(self) -> dict[str, Any]:
        """Without the tables, which are larger than the trees and quick to make again."""
        return {name: value for name, value in vars(self).items() if name not in ("sets", "conditions")}

    def predict(self, points: Array) -> Array:
        step = max(1, _CHUNK_PAIRS // max(len(self.roots), 1))
        scores = np.tile(self.base, (len(points), 1))
        for start in range(0, len(points), step):
            leaves = self.pattern(points[start : start + step])
            for values, owners in self.nodes.values:
                scores[start : start + step] += values.take(leaves) @ owners
        return scores

    def pattern(self, points: Array) -> Array:
        sets = self.sets if len(points) >= _FEWEST_FOR_SETS else vars(self).get("sets")
        steps = len(self.nodes.levels) * (1 + len(points) * len(self.roots) / _PAIRS_PER_CALL)
        return sets.leaves_at(points) if sets and len(sets.columns) <= steps else self.nodes.leaves_at(points)

    def propose(self, points: Array, rng: np.random.Generator) -> Array:
        nodes, each = self.nodes, np.arange(len(points))
        path = np.hstack(nodes.descend(points, rng.choice(self.roots, (len(points), 1))))
        splits = (self.column[path] >= 0).sum(axis=1)
        node = path[each, (rng.random(len(points)) * splits).astype(int)]
        each, node = each[splits > 0], node[splits > 0]
        column, threshold = self.column[node], self.threshold[node]
        moved = points.copy()
        side = np.where(points[each, column] <= threshold, 1, -1)
        moved[each, column] = threshold + side * (2.5 * FLOAT32_STEP * np.abs(threshold) + TINY)
        return moved

    def magnitude(self, points: Array) -> Array:
        return np.abs(self.base).max() + np.abs(self.value[self.pattern(points)]).sum(axis=1).max(axis=1)

    def relax(self, where: Neighbourhoods) -> TreeRelaxation:
        return TreeRelaxation(self, where)

    def trace(self, lower: Array, upper: Array, column: int) -> Trace:
        return traced(self.nodes, self.sets, self.base, lower, upper, column)

    def restrict(self, where: Neighbourhoods) -> Form:
        levels = [level.node for level in reach(self.nodes, where)]
        count, first = np.zeros((2, len(self.column)), dtype=int)
        for level in reversed(levels):
            below = count[self.nodes.children[level]].sum(axis=1)
            count[level] = np.where(self.column[level] < 0, 1, below)
        # A tree that is down to one leaf is a constant: it goes last, and then into the base.
        roots = self.roots[np.argsort(count[self.roots] == 1, kind="stable")]
        starts = np.cumsum([0, *count[roots]])
        first[roots] = starts[:-1]
        for level in levels:
            inner = level[self.column[level] >= 0]
            first[self.left[inner]], first[self.right[inner]] = (first[inner], first[inner] + count[self.left[inner]])
        reached = np.concatenate(levels)
        leaves, inner = reached[self.column[reached] < 0], reached[self.column[reached] >= 0]
        value = self.value[leaves[np.argsort(first[leaves])]]
        starts = starts[: (count[roots] > 1).sum() + 1]
        base, box = self.base + value[starts[-1] :].sum(axis=0), (where.lower[0], where.upper[0])
        splits = inner[(count[self.left[inner]] > 0) & (count[self.right[inner]] > 0)]
        if not len(splits):
            return Cell(*box, np.zeros((self.n_inputs, self.n_outputs)), base)
        column, threshold = self.column[splits], self.threshold[splits]
        threshold = np.where(where.integer[column], np.floor(threshold), threshold)
        spans = first[splits], first[self.right[splits]], first[splits] + count[splits]
        return ReachableTrees(*box, where.integer, base, value[: starts[-1]], starts, column, threshold, *spans)

    def cell(self, point: Array, where: Neighbourhoods) -> Cell:
        path = np.hstack(self.nodes.descend(point[None], self.roots[None]))[0]
        path = path[(self.column[path] >= 0) & (point[self.column[path]] > BLANK)]
        column, threshold = self.column[path], self.threshold[path]
        left = point[column] <= threshold
        lower, upper = np.full((2, self.n_inputs), [[-np.inf], [np.inf]])
        np.minimum.at(upper, column[left], threshold[left])
        np.maximum.at(lower, column[~left], right_of(threshold[~left]))
        sides = lower, upper, where.lower[0], where.upper[0], where.integer, SLACK
        constant = np.zeros((self.n_inputs, self.n_outputs)), self.predict(point[None])[0]
        return _TreeCell(*inside(*sides), *constant, whole=Cell(*inside(*sides, step=0), *constant))
