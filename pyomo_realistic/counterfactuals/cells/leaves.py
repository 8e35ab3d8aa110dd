"""The leaves within some cost of the query, each as a box on the axes."""

from dataclasses import dataclass

import numpy as np

from ...clock import check_time
from ...features import BLANK
from ...numerics import Array
from ...predictors.trees import TreeEnsemble
from ..axes import Axes
from ..query import Query
from ..scenarios import thresholds_in

#: Beyond so many numbers in the tables of the leaves, the general search takes over.
_MOST_ENTRIES = 4e7


class TooLarge(Exception):
    """The leaves would take too much memory."""


@dataclass(frozen=True, eq=False)
class Leaves:
    """Each scenario has its own copy of each tree, which is a *group*. The leaves are in the order of their groups, and
    within one the first `values` fall. `values` has shape (inequalities, leaves).

    `ends` has shape (leaves, directions). `following[leaf, offset + k]` is the leaf's first level from rank `k` on.
    No leaf that costs less than `beyond` is missing.
    """

    axes: Axes
    groups: Array
    scenarios: Array
    values: Array
    ends: Array
    following: Array
    beyond: float

    def nearest(self, leaves: Array, axes: Array, values: Array) -> Array:
        """On each axis, the leaf's coordinate nearest to the value. Among levels, only later ones count."""
        count, entries = self.axes.count, leaves * self.ends.shape[1] + axes
        nearest = np.minimum(np.maximum(values, -self.ends.take(entries + count)), self.ends.take(entries))
        if self.axes.levels and len(at := np.flatnonzero(axes >= self.axes.numbers)):
            ranks = self.axes.offsets.take(axes[at]) + values[at].astype(int)
            nearest[at] = self.following.take(leaves[at] * self.axes.n_levels + ranks)
        return nearest

    def places(self, leaves: Array, places: Array) -> Array:
        """`nearest`, on all axes."""
        axes, ends = self.axes, self.ends.take(leaves, axis=0)
        nearest = np.minimum(np.maximum(places, -ends[:, axes.count :]), ends[:, : axes.count])
        if axes.levels:
            ranks = axes.offsets[axes.numbers :] + places[:, axes.numbers :].astype(int)
            nearest[:, axes.numbers :] = self.following.take(leaves[:, None] * axes.n_levels + ranks)
        return nearest


class LeafFinder:
    """A query's trees. The lead on each of the requirement's inequalities is `base` plus the leaves' values."""

    def __init__(self, query: Query, axes: Axes, owners: Array) -> None:
        """`owners` has the axis on which each of the trees' inputs depends, or -1."""
        model = query.model
        assert isinstance(model.body, TreeEnsemble)
        self._query, self._axes, self._owners, self._trees = query, axes, owners, model.body
        self._weights, offsets = model.leads(query.requirement)
        self.base = self._weights @ self._trees.base + offsets
        self._inputs = model.inputs(axes.points(axes.start[None]))[0]
        #: Each input's value at each level of its axis, and NaN at the others.
        self._at_levels = np.full((len(owners), axes.n_levels), np.nan)
        for axis, levels in enumerate(axes.levels, axes.numbers):
            places, own = np.tile(axes.start, (len(levels.costs), 1)), np.flatnonzero(owners == axis)
            places[:, axis] = np.arange(len(places))
            span = slice(axes.offsets[axis], axes.offsets[axis] + len(places))
            self._at_levels[own, span] = model.inputs(axes.points(places))[:, own].T

    @classmethod
    def of(cls, query: Query, axes: Axes) -> "LeafFinder | None":
        """None unless the model is trees, each of whose inputs is one number or depends on one category."""
        model = query.model
        if not isinstance(model.body, TreeEnsemble) or not model.ends_linearly:
            return None
        owners = np.full(model.body.n_inputs, -1)
        for axis, columns in enumerate([*axes.columns[:, None], *(levels.columns for levels in axes.levels)]):
            readers = np.concatenate([model.readers(column) for column in columns])
            if (owners[readers] >= 0).any() or (axis < axes.numbers and (model.copies[readers] < 0).any()):
                return None
            owners[readers] = axis
        return cls(query, axes, owners) if len(owners) * axes.n_levels <= _MOST_ENTRIES else None

    def covering(self, cost: float, limit: float) -> Leaves:
        """At least the leaves below `cost`: those of the search for an earlier answer, or else all below `limit`."""
        query = self._query
        key = query.attributes, query.requirement, np.array(query.scenarios).tobytes()
        known, leaves = query.memory.leaves
        if known != key or leaves.beyond < cost:
            leaves = self.within(limit)
            query.memory.leaves = key, leaves
        return leaves

    def within(self, limit: float) -> Leaves:
        """The leaves that cost less than `limit`. A split with one side out of reach does not bound a leaf."""
        trees, axes, copies = self._trees, self._axes, max(len(self._query.scenarios), 1)
        group = np.arange(copies * len(trees.roots))
        node, cost = np.tile(trees.roots, copies), np.full(len(group), axes.total(axes.start))
        ends = np.tile(axes.ends, (len(group), 1))
        allowed = np.ones((len(group), axes.n_levels), dtype=bool)
        found, beyond, count = [], np.inf, 0
        while len(node):
            check_time()
            node, is_leaf = self._past_constants(node)
            found.append((node[is_leaf], group[is_leaf], cost[is_leaf], ends[is_leaf], allowed[is_leaf]))
            count += len(found[-1][0])
            if (count + len(node)) * (2 * axes.count + axes.n_levels / 4) > _MOST_ENTRIES:
                raise TooLarge
            axis = np.where(is_leaf, -1, self._owners[trees.column[node]])
            parts = []
            for own, divide in (
                ((axis >= 0) & (axis < axes.numbers), self._numbers),
                (axis >= axes.numbers, self._levels),
            ):
                if len(at := np.flatnonzero(own)):
                    before, after, narrow = divide(node[at], group[at], axis[at], at, ends, allowed)
                    is_open = ~np.isnan(after)
                    new = axes.costs(np.tile(axis[at], (2, 1)), np.where(is_open, after, before))
                    costs = axes.combine(cost[at], new if axes.norm == np.inf else new - axes.costs(axis[at], before))
                    beyond = costs.min(where=is_open & (costs >= limit), initial=beyond)
                    side, k = np.nonzero(is_open & (costs < limit))
                    child = np.where(side, trees.right[node[at[k]]], trees.left[node[at[k]]])
                    parts.append((child, group[at[k]], costs[side, k], *narrow(side, k)))
            if not parts:
                break
            node, group, cost, ends, allowed = (
                parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
            )
        node, group, cost, ends, allowed = map(np.concatenate, zip(*found, strict=True))
        values = self._weights @ trees.value[node].T
        order = np.lexsort((cost, -values[0], group))
        group = group[order]
        values = np.ascontiguousarray(values[:, order])
        following = self._following(allowed[order])
        return Leaves(axes, group, group // len(trees.roots), values, ends[order], following, float(beyond))

    def _past_constants(self, node: Array) -> tuple[Array, Array]:
        """The first nodes from these on that are leaves or split an axis, and which of them are leaves."""
        trees, at = self._trees, np.arange(len(node))
        while True:
            column = trees.column[node[at]]
            fixed = (column >= 0) & (self._owners[column] < 0)
            if not fixed.any():
                return node, trees.column[node] < 0
            at, values = at[fixed], self._inputs[column[fixed]]
            left = np.where(values <= BLANK, trees.blank_left[node[at]], values <= trees.threshold[node[at]])
            node[at] = np.where(left, trees.left[node[at]], trees.right[node[at]])

    def _numbers(self, node: Array, group: Array, axis: Array, at: Array, ends: Array, allowed: Array) -> tuple:
        """The nearest coordinate before the split, that on each side or NaN, and what makes the chosen sides' boxes."""
        axes, threshold = self._axes, self._trees.threshold[node]
        low, high = -ends[at, axis + axes.count], ends[at, axis]
        if self._query.scenarios:
            threshold = thresholds_in(self._query, group // len(self._trees.roots), axes.columns[axis], threshold)
        inner = np.clip(threshold, low, high)
        last, first = axes.at_most(axis, inner), axes.at_least(axis, np.nextafter(inner, np.inf))
        first = np.where(threshold < low, low, first)
        before = np.clip(axes.centre[axis], low, high)
        after = np.where(
            [low <= threshold, first <= high], [np.minimum(before, last), np.maximum(before, first)], np.nan
        )

        def narrow(side: Array, k: Array) -> tuple[Array, Array]:
            boxes = ends[at[k]]
            boxes[np.arange(len(k)), axis[k] + side * axes.count] = np.where(side, -first[k], last[k])
            return boxes, allowed[at[k]]

        return before, after, narrow

    def _levels(self, node: Array, group: Array, axis: Array, at: Array, ends: Array, allowed: Array) -> tuple:
        values, threshold = self._at_levels[self._trees.column[node]], self._trees.threshold[node, None]
        sides = np.array([values <= threshold, values > threshold]) & allowed[at]
        after = np.where(sides.any(axis=2), sides.argmax(axis=2) - self._axes.offsets[axis], np.nan)

        def narrow(side: Array, k: Array) -> tuple[Array, Array]:
            return ends[at[k]], allowed[at[k]] & ~sides[1 - side, k]

        return np.fmin(after[0], after[1]), after, narrow

    def _following(self, allowed: Array) -> Array:
        axes, following = self._axes, np.empty(allowed.shape, dtype=np.min_scalar_type(self._axes.n_levels))
        for offset, levels in zip(axes.offsets[axes.numbers :], axes.levels, strict=True):
            size, span = len(levels.costs), slice(offset, offset + len(levels.costs))
            ranks = np.where(allowed[:, span], np.arange(size, dtype=following.dtype), size)
            following[:, span] = np.minimum.accumulate(ranks[:, ::-1], axis=1)[:, ::-1]
        return following
