"""How the proof shares its work between splitting and the solver. All of it tunes speed, and none of it soundness.

Work is counted in guessed seconds, never by the clock, so that a run can be repeated.
"""

import numpy as np

from ...predictors.function import Function
from ...problem.presolve import Presolved
from .nodes import FEW_DIMENSIONS, MOST_SPLITS

#: Seconds of solver work earned by a second of splitting, and seconds for a first solve, by whether splitting leads.
_EXCHANGE, _FIRST_SLICE = {True: 0.3, False: 4.0}, {True: 2.0, False: 8.0}
#: Without constraints, the batched bounds are as tight as the solver's and far quicker.
_PLAIN_EXCHANGE = 0.03
#: Multipliers on constraints and on neurons together settle slowly, so that either may be the quicker.
_EVEN_EXCHANGE = 1.0
#: After a wave that left the bound where it was, further splits mostly multiply the nodes.
_STALLED_EXCHANGE = 8.0
#: Splitting leads up to this many constraints, and for trees up to this many free inputs.
_FEW_CONSTRAINTS, _FEW_TREE_INPUTS = 8, 32
_FIRST_CREDIT, _SOLVE_OVERHEAD, _POLISH_WORK = 0.03, 0.01, 0.02
#: Rounds of bounding: with multipliers to move, with slopes alone, and for trees, which have neither.
_WITH_MULTIPLIERS, _WITH_SLOPES, _PLAIN = 24, 7, 1
#: Rounds for nodes whose bound has not settled. They get a batch of their own from this share of a wave on.
SETTLING_ROUNDS, SETTLING_SHARE = 32, 0.04
#: Seconds for a node, for a multiplication, for a coefficient in a round, and for a round of a batch.
_NODE_WORK, _MULTIPLICATION_WORK, _COEFFICIENT_WORK, _ROUND_WORK = 1.5e-5, 3e-9, 1e-8, 3e-4
#: Back-substitution doubles a node's work at this many neurons times free inputs, counting up to `_WIDEST` neurons.
_DOUBLING_SIZE, _WIDEST = 2000, 1000
#: The seconds, entries and nodes of one batch.
_BATCH_SECONDS, _BATCH_ENTRIES, _BATCH_NODES = 0.1, 1_000_000, 1024
#: After a look that found nothing affordable, splitting goes on until its work has grown by this factor.
_PATIENCE = 1.3
#: Where the batched bounds are as tight as the solver's, the first look comes after these seconds of splitting.
_PLAIN_FIRST_LOOK = 0.05
#: A small wave is split until its nodes cost this many times a batch's overhead.
_FILLING = 1.2
#: With neurons that pays for these seconds only: later, several new multipliers at once would not settle.
_YOUNG_SECONDS = 0.2


class Schedule:
    """`credit` is what the solver may spend, `slice` the seconds for one solve, and `work` all that is done."""

    def __init__(self, presolved: Presolved, dimension: int, *, has_neurons: bool) -> None:
        graph = presolved.graph
        self.splitting_leads = _splitting_leads(presolved, dimension)
        self._exchange, self.slice = _EXCHANGE[self.splitting_leads], _FIRST_SLICE[self.splitting_leads]
        self.credit, self.work, self._split_work, self._next_look = _FIRST_CREDIT, 0.0, 0.0, 0.0
        if self.splitting_leads and not len(graph.limits):
            self._exchange, self._next_look = _PLAIN_EXCHANGE, _PLAIN_FIRST_LOOK
        elif self.splitting_leads and dimension > FEW_DIMENSIONS and not graph.stepwise:
            self._exchange = _EVEN_EXCHANGE
        self._deep_until = _YOUNG_SECONDS if has_neurons else np.inf
        self._last_work, self._is_stalled = 0.0, False
        self.rounds = _WITH_MULTIPLIERS if len(graph.limits) else _PLAIN if graph.stepwise else _WITH_SLOPES
        functions = sum(_relax_seconds(step.function, dimension) * len(step.inputs) for step in graph.steps)
        self.node_seconds = _NODE_WORK + functions + _COEFFICIENT_WORK * self.rounds * presolved.constraints.matrix.nnz
        fitting = min(_BATCH_SECONDS / self.node_seconds, _BATCH_ENTRIES / len(presolved.integer))
        self.batch = int(np.clip(fitting, 2, _BATCH_NODES))

    @property
    def _batch_work(self) -> float:
        return _ROUND_WORK * (_WITH_SLOPES + self.rounds)

    def depth(self, nodes: int) -> int:
        """How often to split each node of a wave. A few nodes take as long to bound as dozens."""
        pays = self.splitting_leads and self.work < self._deep_until and not self._is_stalled
        room = _FILLING * self._batch_work / self.node_seconds / nodes
        return int(np.clip(np.log2(room), 1, MOST_SPLITS)) if pays else 1

    def earn(self, batches: int, nodes: int) -> None:
        work = batches * self._batch_work + nodes * self.node_seconds
        self.credit += work * self._exchange
        self._split_work += work
        self.work += work
        self._last_work = work

    def judge_wave(self, *, stalled: bool) -> None:
        """Multipliers on many neurons may not settle. The solver needs none."""
        self._is_stalled = stalled
        if stalled:
            self.credit, self._next_look = self.credit + _STALLED_EXCHANGE * self._last_work, 0.0

    def spend(self, work: float) -> None:
        self.credit -= _SOLVE_OVERHEAD + work
        self.work += _SOLVE_OVERHEAD + work

    def buy_polish(self) -> bool:
        affordable = self.credit > 0
        self.credit -= affordable * _POLISH_WORK
        return affordable

    def lengthen_slice(self, *, charged: bool) -> None:
        self.slice, self.credit = 2 * self.slice, min(self.credit, 0) - self.slice * charged

    @property
    def is_time_to_look(self) -> bool:
        return self._split_work >= self._next_look

    def look_later(self) -> None:
        self._next_look = _PATIENCE * self._split_work + _SOLVE_OVERHEAD


def _splitting_leads(presolved: Presolved, dimension: int) -> bool:
    if presolved.shaped:  # Batched bounds see only the box of a hull or an ellipsoid.
        return False
    if dimension <= FEW_DIMENSIONS or len(presolved.graph.limits) > _FEW_CONSTRAINTS:
        return dimension <= FEW_DIMENSIONS
    if presolved.graph.stepwise:  # Among many inputs, trees conflict in few, and a linear program is nearly exact.
        return dimension <= _FEW_TREE_INPUTS
    return not presolved.integer[presolved.splittable].any()


def _relax_seconds(function: Function, dimension: int) -> float:
    width = 0 if function.stepwise else min(function.cost / max(function.n_inputs, 1), _WIDEST)
    return _MULTIPLICATION_WORK * function.relax_cost * (1 + width * dimension / _DOUBLING_SIZE)
