"""Walks down all trees at once, with a batch of points or of neighbourhoods."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...clock import check_time
from ...features import BLANK
from ...geometry import norms
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import BALL_SLACK, Array

#: Pairs of a neighbourhood and a node that descend at once. This caps the memory.
_MOST_PAIRS = 500_000
#: The depths at which a descent of points looks for those that have arrived.
_FIRST_LOOK, _LOOK_EVERY = 8, 4


def right_of(threshold: Array) -> Array:
    """The least value that goes right."""
    return np.nextafter(threshold, np.inf)


class Ranking(NamedTuple):
    """The leaves by tree, then in an order along which each of `values` only rises or only falls."""

    leaves: Array
    ranks: Array
    values: list[tuple[Array, Array]]

    @classmethod
    def of(cls, leaves: Array, values: list[tuple[Array, Array]]) -> "Ranking":
        ranks = np.zeros(len(values[0][0]), dtype=int)
        ranks[leaves] = np.arange(len(leaves))
        return cls(leaves, ranks, values)


class Descent:
    """An ensemble's nodes, arranged for batched descent. A leaf is its own child."""

    def __init__(
        self, roots: Array, column: Array, threshold: Array, left: Array, right: Array, value: Array, blank_left: Array
    ):
        self.roots, self.is_leaf, self.blank_left, self.value = roots, column < 0, blank_left, value
        self.column, self.threshold = np.maximum(column, 0).astype(np.intp), threshold
        own = np.arange(len(column))
        self.children = np.where(self.is_leaf[:, None], own[:, None], np.column_stack([left, right]))

        #: For each node, its tree and the range that its ancestors leave to its own column.
        self.tree, parent = np.zeros(len(column), dtype=int), own.copy()
        self.low, self.high = np.full((2, len(column)), [[-np.inf], [np.inf]])
        self.tree[roots] = np.arange(len(roots))
        levels, level = [], roots[~self.is_leaf[roots]]
        while len(level):
            levels.append(level)
            child = level
            for _ in levels[1:]:
                above = parent[child]
                same, went_left = self.column[above] == self.column[level], self.children[above, 0] == child
                cut = threshold[above]
                self.high[level] = np.minimum(self.high[level], np.where(same & went_left, cut, np.inf))
                self.low[level] = np.maximum(self.low[level], np.where(same & ~went_left, right_of(cut), -np.inf))
                child = above
            below = self.children[level]
            parent[below], self.tree[below] = level[:, None], self.tree[level, None]
            level = below[~self.is_leaf[below]]
        #: The splits at each depth.
        self.levels = levels

        # In boosting and in committees each tree adds to one output, so one array serves them all.
        used = np.zeros((len(roots), value.shape[1]), dtype=bool)
        nodes, outputs = np.nonzero(value * self.is_leaf[:, None])
        used[self.tree[nodes], outputs] = True
        #: Pairs of a value for each node, and a matrix of shape (trees, outputs) that says where it counts.
        self.values = [(value.sum(axis=1), used * 1.0)]
        if (used.sum(axis=1) > 1).any():
            self.values = [(own, used * pick) for own, pick in zip(value.T.copy(), np.eye(len(used.T)), strict=True)]

    @cached_property
    def first_ranks(self) -> Array:
        """Tree `t` has the ranks from entry `t` to the next."""
        return np.cumsum([0, *np.bincount(self.tree[self.is_leaf], minlength=len(self.roots))])

    @cached_property
    def rankings(self) -> list[Ranking]:
        """One ranking where it serves all of `values`, as for two classes, and else one for each."""
        leaves = np.flatnonzero(self.is_leaf)
        first, last = self.values[0][0][leaves], self.values[-1][0][leaves]
        ranked = leaves[np.lexsort((-last, first, self.tree[leaves]))]
        same_tree = np.diff(self.tree[ranked]) == 0
        steps = [np.diff(values[ranked])[same_tree] for values, _ in self.values]
        if all((each >= 0).all() or (each <= 0).all() for each in steps):
            return [Ranking.of(ranked, self.values)]
        return [Ranking.of(leaves[np.lexsort((own[0][leaves], self.tree[leaves]))], [own]) for own in self.values]

    def bins_reaching(self, column: int, thresholds: Array) -> tuple[Array, Array, Array]:
        """For each node, the first and last bin between the thresholds that reach it, and whether a blank does."""
        first, last = np.zeros(len(self.tree), dtype=int), np.full(len(self.tree), len(thresholds))
        blank = np.ones(len(self.tree), dtype=bool)
        for level in self.levels:
            children = self.children[level].T
            for part in first, last, blank:
                part[children] = part[level]
            own = level[self.column[level] == column]
            (left, right), bins = self.children[own].T, thresholds.searchsorted(self.threshold[own])
            last[left], first[right] = np.minimum(last[own], bins), np.maximum(first[own], bins + 1)
            blank[np.where(self.blank_left[own], right, left)] = False
        return first, last, blank

    def descend(self, points: Array, node: Array) -> list[Array]:
        """The nodes that each point visits from its own entries of `node`, level by level."""
        flat, starts, path = points.ravel(), np.arange(len(points))[:, None] * points.shape[1], [node]
        has_blanks = (flat <= BLANK).any()
        for _ in self.levels:
            path.append(self._step(flat, starts, path[-1], has_blanks))
        return path

    def leaves_at(self, points: Array) -> Array:
        """The leaf of each point in each tree. Those that have arrived drop out, since few paths are the longest."""
        flat, leaves = points.ravel(), np.tile(self.roots, len(points))
        node, moving, has_blanks = leaves, np.arange(len(leaves)), (flat <= BLANK).any()
        starts = np.repeat(np.arange(len(points)) * points.shape[1], len(self.roots))
        for depth in range(len(self.levels)):
            if depth >= _FIRST_LOOK and depth % _LOOK_EVERY == 0:
                leaves[moving], inner = node, np.flatnonzero(~self.is_leaf.take(node))
                node, moving, starts = node.take(inner), moving.take(inner), starts.take(inner)
            node = self._step(flat, starts, node, has_blanks)
        leaves[moving] = node
        return leaves.reshape(len(points), len(self.roots))

    def _step(self, flat: Array, starts: Array, node: Array, has_blanks: Any) -> Array:
        values = flat.take(starts + self.column.take(node))
        goes_right = values > self.threshold.take(node)
        if has_blanks:
            goes_right = np.where(values <= BLANK, ~self.blank_left.take(node), goes_right)
        return self.children.take(2 * node + goes_right)


class Level(NamedTuple):
    """Pairs of a neighbourhood and a node that it reaches, and whether it reaches both of its children."""

    depth: int
    owner: Array
    node: Array
    straddles: Array


def reach(nodes: Descent, where: Neighbourhoods) -> Iterator[Level]:
    """Descend all trees with all neighbourhoods, tracking how much of the last ball each path has spent."""
    owner, node = np.repeat(np.arange(len(where)), len(nodes.roots)), np.tile(nodes.roots, len(where))
    width = where.lower.shape[1]
    ball = next((ball for ball in reversed(where.balls) if ball.norm != np.inf), None)
    budget = np.zeros(len(owner))
    if ball is not None:
        centres, weights = np.zeros_like(where.lower), np.zeros(width)
        centres[:, ball.columns], weights[ball.columns] = ball.centres, ball.weights
        used = norms.length(ball.gaps(where.lower, where.upper), ball.norm)
        budget = (norms.remainder(ball.radii * (1 + BALL_SLACK), used, ball.norm) ** ball.norm)[owner]
    has_blanks = (where.upper <= BLANK).any()
    pending: list[Any] = [(0, owner, node, budget)]
    while pending:
        check_time()
        depth, owner, node, budget = pending.pop()
        column, threshold, inner = nodes.column[node], nodes.threshold[node], ~nodes.is_leaf[node]
        entry = owner * width + column
        low = np.maximum(where.lower.take(entry), nodes.low[node])
        high = np.minimum(where.upper.take(entry), nodes.high[node])
        whole = where.integer[column]
        low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
        last, first = np.where(whole, np.floor(threshold), threshold), right_of(threshold)
        first = np.where(whole, last + 1, first)
        left, right = inner & (low <= threshold), inner & (high > threshold)
        left_budget = right_budget = budget
        if ball is not None:
            centre, weight = centres.take(entry), weights[column]
            nearest = norms.clip(centre, low, high)
            spent = np.abs(weight * (nearest - centre)) ** ball.norm
            # The side that holds the nearest point costs nothing more.
            is_left = nearest <= threshold
            other = budget + spent - np.abs(weight * (np.where(is_left, first, last) - centre)) ** ball.norm
            left_budget, right_budget = np.where(is_left, budget, other), np.where(is_left, other, budget)
            left, right = left & (left_budget >= 0), right & (right_budget >= 0)
        if has_blanks:
            blank, to_left = inner & (where.upper.take(entry) <= BLANK), nodes.blank_left[node]
            left, right = np.where(blank, to_left, left), np.where(blank, ~to_left, right)
            left_budget = np.where(blank, budget, left_budget)
            right_budget = np.where(blank, budget, right_budget)
        yield Level(depth, owner, node, left & right)
        owner = np.concatenate([owner[left], owner[right]])
        budget = np.concatenate([left_budget[left], right_budget[right]])
        node = np.concatenate([nodes.children[node[left], 0], nodes.children[node[right], 1]])
        for start in range(0, len(node), _MOST_PAIRS):
            pending.append((depth + 1, *(part[start : start + _MOST_PAIRS] for part in (owner, node, budget))))
