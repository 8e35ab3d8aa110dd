"""Auxiliary variables that follow from the rest, such as those for a maximum, a shortfall or an absolute value.

A variable follows if the objective never loses when it moves one way. It then goes that way until a constraint or its
bound stops it. No other value is better, so a search need not look for it.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..clock import on_time
from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array, round_down
from ..predictors.formula import Formula
from ..predictors.function import HUGE, Function, Pullback
from ..predictors.intervals import enclose
from .graph import Graph
from .problem import Embedding

#: Followers are found in at most this many rounds. The variables that are left are searched.
_MOST_ROUNDS = 64


class Extreme(Function):
    """`signs[j] * score[j]` is the least of its `limits - matrix @ x`, clipped to its range and rounded down if whole.

    The constraints of score j start at `starts[j]`.
    """

    def __init__(self, matrix: Any, limits: Array, starts: Array, signs: Array, box: Neighbourhoods) -> None:
        self._matrix, self._limits, self._starts, self._signs = matrix, limits, starts, signs
        self._least, self._most = np.sort([signs * box.lower[0], signs * box.upper[0]], axis=0)
        self._owner = np.repeat(np.arange(len(starts)), np.diff([*starts, len(limits)]))
        self._whole = box.integer
        self.n_inputs, self.n_outputs, self.cost = matrix.shape[1], len(starts), 10 * matrix.nnz

    def predict(self, points: Array) -> Array:
        return self.linearise(points)[0]

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        room = self._limits - (self._matrix @ points.T).T
        least = np.minimum.reduceat(room, self._starts, axis=1)
        reached = np.clip(np.where(self._whole, round_down(least), least), self._least, self._most)

        def pull(weights: Array) -> Array:
            binds = (room == least[:, self._owner]) * 1.0
            ties = np.maximum(np.add.reduceat(binds, self._starts, axis=1), 1)
            shares = weights * self._signs * ((self._least <= least) & (least <= self._most)) / ties
            return -(self._matrix.T @ (binds * shares[:, self._owner]).T).T

        return self._signs * reached, pull


def followers(graph: Graph, box: Neighbourhoods, confined: Array) -> list[Embedding]:
    """Embeddings that define free variables from the others. Those in `confined` are in a region, and never follow."""
    matrix, shifts = graph.reduced(graph.matrix)
    least, most = _objective_slopes(graph, box, confined, matrix)
    allowed = np.array([least >= 0, most <= 0]) & graph.free & (box.half[0] > 0)
    # For each way, up and down: the constraints that stop each variable.
    stops = [(matrix > 0).astype(float), (matrix < 0).astype(float)]
    allowed &= np.array([each.sum(axis=0) > 0 for each in stops])
    holds, found = stops[0] + stops[1], []
    for _ in on_time(range(_MOST_ROUNDS)):
        waiting = allowed.any(axis=0)
        if not waiting.any():
            break
        others = holds @ waiting - 1
        rivals = np.where(allowed, [others @ each for each in stops], np.inf)
        ways, fewest = rivals.argmin(axis=0), rivals.min(axis=0)
        chosen = np.flatnonzero(fewest == 0)
        if not len(chosen):
            if waiting.sum() > _MOST_ROUNDS:
                break
            # Of the variables that compete for a constraint, one follows and the others are searched.
            chosen = fewest.argmin(keepdims=True)
            allowed[:, stops[ways[chosen[0]]][:, chosen].toarray()[:, 0] @ holds > 0] = False
        allowed[:, chosen] = False
        found.append(_embedding(matrix, graph.limits - shifts, chosen, 1.0 - 2 * ways[chosen], box))
    return found


def _objective_slopes(graph: Graph, box: Neighbourhoods, confined: Array, constraints: Any) -> tuple[Array, Array]:
    """The range of the objective's slope in each free variable: endless where more than the objective may change."""
    cost = graph.reduced(graph.cost[None])[0].toarray()[0]
    least, most = np.zeros((2, len(cost)))
    least[confined], most[confined] = -HUGE, HUGE
    read = np.unique(np.concatenate([confined, *(step.inputs.ravel() for step in graph.embedded)]))
    rates = graph.reduced(sparse.eye_array(len(cost), format="csr")[read])[0]
    matters = abs(constraints).sum(axis=0) + abs(rates).sum(axis=0) > 0
    for step in graph.embedded:
        slopes = np.zeros((2, *step.inputs.shape)) + np.array([-HUGE, HUGE])[:, None, None]
        if isinstance(step.function, Formula):
            where = box.select(step.inputs)
            own = cost[step.outputs] * np.array(enclose(step.function.term, where.lower, where.upper)[1])
            slopes = np.where(matters[step.outputs] | ~np.isfinite(own).all(axis=0), slopes, np.sort(own, axis=0))
        np.add.at(least, step.inputs, slopes[0])
        np.add.at(most, step.inputs, slopes[1])
    rising, falling, least, most = rates.maximum(0), rates.minimum(0), least[read], most[read]
    return cost + least @ rising + most @ falling, cost + most @ rising + least @ falling


def _embedding(matrix: Any, limits: Array, variables: Array, signs: Array, box: Neighbourhoods) -> Embedding:
    entries = sparse.csc_array(matrix[:, variables] * signs).tocoo()
    stopping = entries.data > 0
    constraints, owner, factors = entries.row[stopping], entries.col[stopping], entries.data[stopping]
    own = sparse.csr_array(matrix[constraints] / factors[:, None])
    inputs = np.setdiff1d(own.indices, variables)
    starts = np.searchsorted(owner, np.arange(len(variables)))
    function = Extreme(own[:, inputs], limits[constraints] / factors, starts, signs, box.select(variables))
    return Embedding(function, inputs, variables)
