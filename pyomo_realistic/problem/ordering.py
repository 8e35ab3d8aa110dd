"""Which variables are free, and in what order functions and equations define the others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..clock import check_time, on_time
from ..errors import InputError
from ..numerics import Array
from ..predictors.function import Function
from ..programs.program import Constraints
from .problem import Embedding

#: Equations stop defining variables at this depth, so that long chains do not become long loops.
_DEEPEST = 24
#: An equation defines no variable whose term is below this share of its largest, which would magnify rounding.
_LEAST_PIVOT = 1e-6
_CYCLE = "A predictor's inputs hold its own outputs. Tie them through a variable of their own."


class Copies(NamedTuple):
    """Embeddings of one function, with a list of variables for each."""

    function: Function
    inputs: Array
    outputs: Array


class Ordering:
    """Free as few variables as will do: a function defines its outputs, and an equation its last unknown.

    The `preferred` variables are free. Each of `turns` lists inputs of one predictor that another's outputs may
    define. Such lists are freed one at a time, that with the fewest unknowns first, and chains may be of any depth.

    Attributes:
        embedded: Pairs of a level and copies that need only lower levels.
        defined: For each level, pairs of an equation and the variable that it defines.
        used: For each constraint, whether it defines a variable.
    """

    def __init__(
        self,
        embeddings: Sequence[Embedding],
        parents: Mapping[int, Sequence[int]],
        constraints: Constraints,
        widths: Array,
        preferred: Array,
        priced: Array,
        turns: Sequence[Array] = (),
    ) -> None:
        self._deepest = np.inf if len(turns) else _DEEPEST
        self._parents, self._constraints, self._widths = parents, constraints, widths
        groups = _grouped(embeddings)
        is_output = np.zeros(len(widths), dtype=bool)
        for group in groups:
            is_output[group.outputs] = True
        self.used = np.zeros(len(constraints.lower), dtype=bool)
        self.defined: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._equations = np.flatnonzero(constraints.lower == constraints.upper).tolist()
        if self._equations:
            known = (widths == 0) & ~is_output
            known[preferred[~is_output[preferred]]] = True
            levels = self._by_tasks(groups, is_output, known, priced, turns)
        else:
            levels = _in_waves(groups, ~is_output)
        self.embedded = [
            (level, Copies(function, inputs[own == level], outputs[own == level]))
            for (function, inputs, outputs), own in zip(groups, levels, strict=True)
            for level in np.unique(own).tolist()
        ]

    def _by_tasks(
        self, groups: list[Copies], is_output: Array, known: Array, priced: Array, turns: Sequence[Array]
    ) -> list[Array]:
        """Each copy's level. A task is an embedding, or after those an equation. It is due when nothing is missing."""
        constraints, parents = self._constraints, self._parents
        self._is_output, self._level = is_output.tolist(), (known - 1).tolist()
        self._outputs = [outputs for group in groups for outputs in group.outputs.tolist()]
        equations, count = constraints.matrix[self._equations].tocoo(), len(self._outputs)
        firsts = np.cumsum([0, *(len(group.inputs) for group in groups)])
        unknown = [(first, group.inputs, ~known[group.inputs]) for first, group in zip(firsts, groups, strict=False)]
        tasks = np.concatenate(
            [*(first + np.nonzero(mask)[0] for first, _, mask in unknown), count + equations.row[~known[equations.col]]]
        )
        variables = np.concatenate(
            [*(inputs[mask] for _, inputs, mask in unknown), equations.col[~known[equations.col]]]
        )
        self._tasks: dict[int, list[int]] = defaultdict(list)
        for variable, task in on_time(zip(variables.tolist(), tasks.tolist(), strict=True)):
            self._tasks[variable].append(task)
        missing = np.bincount(tasks, minlength=count + len(self._equations))
        missing[count:] -= 1
        self._missing, self._after = missing.tolist(), [0] * len(missing)
        self._run(np.flatnonzero(missing == 0).tolist())
        self._take_turns([turn.tolist() for turn in turns])
        inputs = [j for i in variables[tasks < count].tolist() for j in parents.get(i, [i])]
        rest = np.flatnonzero(~known & ~is_output)
        for variable in [*inputs, *rest[np.argsort(priced[rest], kind="stable")].tolist()]:
            if self._level[variable] < 0 and not self._is_output[variable]:
                self._run(self._settle([variable], 0))
        if min(self._level, default=0) < 0:
            raise InputError(_CYCLE)
        return [1 + np.array(self._after[start:stop]) for start, stop in pairwise(firsts)]

    def _take_turns(self, turns: list[list[int]]) -> None:
        while turns := [unknown for turn in turns if (unknown := [j for j in turn if self._level[j] < 0])]:
            check_time()
            self._run(self._settle(min(turns, key=len), 0))

    def _settle(self, variables: list[int], level: int) -> list[int]:
        due = []
        for variable in variables:
            self._level[variable] = level
            for task in self._tasks.get(variable, ()):
                self._missing[task] -= 1
                self._after[task] = max(self._after[task], level)
                if self._missing[task] == 0:
                    due.append(task)
        return due

    def _run(self, due: list[int]) -> None:
        while due:
            task = due.pop()
            if task < len(self._outputs):
                due += self._settle(self._outputs[task], self._after[task] + 1)
            else:
                due += self._define(self._equations[task - len(self._outputs)], self._after[task] + 1)

    def _define(self, equation: int, level: int) -> list[int]:
        check_time()
        matrix = self._constraints.matrix
        span = slice(*matrix.indptr[equation : equation + 2])
        variables = matrix.indices[span].tolist()
        k = next((k for k, variable in enumerate(variables) if self._level[variable] < 0), None)
        if k is None or self._is_output[variable := variables[k]]:
            return []
        if variable not in self._parents:
            terms = np.abs(matrix.data[span]) * self._widths[variables]
            if level > self._deepest or terms[k] < _LEAST_PIVOT * terms.max(where=np.isfinite(terms), initial=0):
                return []
        self.used[equation] = True
        self.defined[level].append((equation, variable))
        return self._settle([variable], level)


def _grouped(embeddings: Sequence[Embedding]) -> list[Copies]:
    by_function = defaultdict(list)
    for embedding in embeddings:
        by_function[id(embedding.function)].append(embedding)
    return [
        Copies(own[0].function, np.array([each.inputs for each in own]), np.array([each.outputs for each in own]))
        for own in by_function.values()
    ]


def _in_waves(groups: list[Copies], known: Array) -> list[Array]:
    """Each copy's level where no equation leaves a choice: all that can be computed are, at once."""
    levels = [np.zeros(len(group.inputs), dtype=int) for group in groups]
    waiting, level = {k: np.arange(len(own)) for k, own in enumerate(levels)}, 0
    while waiting:
        check_time()
        level += 1
        due = {k: own[known[groups[k].inputs[own]].all(axis=1)] for k, own in waiting.items()}
        if not any(map(len, due.values())):
            raise InputError(_CYCLE)
        for k, own in due.items():
            known[groups[k].outputs[own]], levels[k][own] = True, level
        waiting = {k: left for k, own in waiting.items() if len(left := own[levels[k][own] == 0])}
    return levels
