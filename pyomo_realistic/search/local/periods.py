"""A problem as a sequence of periods, each with a few decisions and all that they settle.

Each function's input, each region's column, each constraint and the objective is a *sum* over the decisions and the
functions' outputs. The sums that are begun and not finished are all that the past passes on: they are the state.
A period need not be one of time: predictors that only share a budget are taken in turn too.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...clock import on_time
from ...numerics import SLACK, Array
from ...predictors.function import Function
from ...problem.connections import connected
from ...problem.presolve import Presolved
from ...programs.scaling import maxima, minima
from ...regions.cases import Cases

#: The most periods, decisions in one period, and sums in one period.
_MOST_PERIODS, _MOST_DECISIONS, _MOST_SUMS = 2000, 40, 1000


class PeriodCall(NamedTuple):
    """`function` reads the sums `inputs`, and its outputs add to the period's sums by `effects`."""

    function: Function
    inputs: Array
    effects: Array


class Test(NamedTuple):
    """The sums `columns` must be in one of `cases`. They are known after this many of the period's calls."""

    cases: Cases
    case: int
    columns: Array
    after: int


@dataclass(frozen=True)
class Period:
    """Positions refer to the period's own sums, of which the last is the objective.

    The sums start at `constants`, except those `carried`, which the period before has `passed` on. The `decisions` add
    to them by `effects`. The sums `bounded` must not exceed `limits`, or no later period can meet their constraints.
    """

    decisions: Array
    constants: Array
    carried: Array
    effects: Array
    calls: list[PeriodCall]
    tests: list[Test]
    bounded: Array
    limits: Array
    units: Array
    passed: Array


def periods_of(presolved: Presolved) -> list[Period]:
    """Empty where the problem has no such shape, or is too large."""
    if not 1 < len(presolved.problem.uses) <= _MOST_PERIODS or presolved.problem.program.ordered_sets:
        return []
    sums = _Sums(presolved)
    count = sums.period.max() + 1
    if not 1 < count <= _MOST_PERIODS or np.bincount(sums.period[sums.decided]).max() > _MOST_DECISIONS:
        return []
    opened = np.bincount(sums.begun, minlength=count) - np.bincount(sums.due + 1, minlength=count + 1)[:count]
    return [sums.cut(k) for k in on_time(range(count))] if opened.cumsum().max() <= _MOST_SUMS else []


class _Sums:
    """`matrix @ x + constants`, with each variable's `period`, and those in which each sum is `begun` and `due`."""

    def __init__(self, presolved: Presolved) -> None:
        self._presolved, graph, root = presolved, presolved.causal, presolved.root
        self._calls = [(s.function, *own) for s in graph.embedded for own in zip(s.inputs, s.outputs, strict=True)]
        self._tests = [(cases, *own) for _, cases, table in presolved.problem.confinements for own in enumerate(table)]
        read = [inputs for _, inputs, _ in self._calls] + [columns for _, _, columns in self._tests]
        ends = np.cumsum([0, *map(len, read)])
        self._read = [np.arange(*pair) for pair in pairwise(ends)]
        self._constraints = ends[-1] + np.arange(len(graph.limits))
        self._identity = sparse.eye_array(len(graph.free), format="csr")
        parts = self._identity[np.concatenate(read)], sparse.csr_array(graph.matrix), sparse.csr_array(graph.cost[None])
        matrix, constants = graph.reduced(sparse.vstack(parts))
        fixed = graph.free & (root.half[0] == 0)
        self.decided = graph.free & ~fixed
        self.constants = constants + matrix @ np.where(fixed, root.lower[0], 0)
        self.matrix = sparse.csr_array(matrix * ~fixed)
        self.matrix.eliminate_zeros()
        self._order()

    def _variables(self, sums: Array) -> Array:
        """Those in a run of consecutive sums."""
        return self.matrix.indices[self.matrix.indptr[sums[0]] : self.matrix.indptr[sums[-1] + 1]]

    def _order(self) -> None:
        """Each decision is taken just before the first predictor that needs it, or else after what it meets."""
        matrix, size = self.matrix, len(self.decided)
        inputs = [self._variables(sums) for sums in self._read[: len(self._calls)]]
        outputs = [own for _, _, own in self._calls]
        # Chains that share nothing are taken one after the other, which keeps the state small.
        members = [np.append(*own) for own in zip(inputs, outputs, strict=True)]
        chains = connected(np.arange(len(members)).repeat(list(map(len, members))), np.concatenate(members), size)
        needed = np.full(size, np.inf)
        scores = np.concatenate([use.scores for use in self._presolved.problem.uses])
        predicted = np.zeros(size, dtype=bool)
        predicted[self._presolved.causal.reduced(self._identity[scores])[0].indices] = True
        for k in reversed(range(len(inputs))):
            own = chains[outputs[k][0]] * len(inputs) + k if predicted[outputs[k]].any() else np.inf
            needed[inputs[k]] = np.minimum(needed[inputs[k]], min(own, needed[outputs[k]].min()))
        owner = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))

        def finished(period: Array) -> Array:
            """Gives the outputs their periods. Returns the period in which each sum is complete."""
            for own, results in zip(inputs, outputs, strict=True):
                period[results] = period[own].max(initial=0)
            return maxima(owner, period[matrix.indices], matrix.shape[0]).astype(int)

        others = self.decided & np.isinf(needed)
        times = np.where(self.decided & ~others, needed, 0)
        meets = np.isin(owner, self._constraints)
        first = minima(matrix.indices[meets], finished(times)[owner[meets]], size)
        times[others] = np.minimum(first[others], times.max()) + 0.5
        self.period = np.zeros(size, dtype=int)
        self.period[self.decided] = np.unique(times[self.decided], return_inverse=True)[1]
        self.due = finished(self.period)
        for sums in self._read:
            self.due[sums] = self.due[sums].max()
        self.begun = np.minimum(minima(owner, self.period[matrix.indices], len(self.due)), self.due).astype(int)
        self.begun[-1], self.due[-1] = 0, self.period.max()
        self._read_at = np.array([self.due[sums[0]] for sums in self._read])

    def cut(self, k: int) -> Period:
        own = np.flatnonzero((self.begun <= k) & (k <= self.due))
        matrix, decisions = self.matrix[own], np.flatnonzero(self.decided & (self.period == k))
        calls: list[PeriodCall] = []
        tests: list[Test] = []
        for j in np.flatnonzero(self._read_at == k):
            places = np.searchsorted(own, self._read[j])
            if j < len(self._calls):
                function, _, outputs = self._calls[j]
                calls.append(PeriodCall(function, places, matrix[:, outputs].toarray().T))
            else:
                needs = [i + 1 for i, call in enumerate(calls) if call.effects[:, places].any()]
                cases, case, _ = self._tests[j - len(self._calls)]
                tests.append(Test(cases, case, places, max(needs, default=0)))
        bounded = np.flatnonzero(np.isin(own, self._constraints))
        limits, units = self._limits(matrix[bounded], own[bounded] - self._constraints[:1], k)
        carried, effects = np.flatnonzero(self.begun[own] < k), matrix[:, decisions].toarray().T
        passed = np.flatnonzero(self.due[own] > k)
        return Period(decisions, self.constants[own], carried, effects, calls, tests, bounded, limits, units, passed)

    def _limits(self, matrix: Any, constraints: Array, k: int) -> tuple[Array, Array]:
        """What the constraints allow if the later periods do their best for them, and their units."""
        presolved, entries = self._presolved, matrix.tocoo()
        ends = np.where(entries.data > 0, presolved.root.lower[0, entries.col], presolved.root.upper[0, entries.col])
        rest = np.bincount(
            entries.row, np.where(self.period[entries.col] > k, entries.data * ends, 0), len(constraints)
        )
        units = maxima(entries.row, np.abs(entries.data) * presolved.scales.sizes[entries.col], len(constraints))
        return presolved.causal.limits[constraints] - rest, np.maximum(units, SLACK * np.abs(rest))
