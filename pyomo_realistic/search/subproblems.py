"""The user's whole problem, restricted to one neighbourhood and handed to the user's solver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ..encodings.cones import Roundness
from ..encodings.forms import Locator, encode
from ..encodings.regions import encode_shape, encode_union
from ..geometry.neighbourhoods import Neighbourhoods
from ..geometry.unions import Union
from ..numerics import Array
from ..predictors.function import Form
from ..programs.scaling import Compact, Result
from .state import Search

#: With more columns than this, an l2 ball in a linear program is written with cuts.
_MOST_LIFTED = 40


class Unbounded(Exception):
    """The objective has no finite optimum."""


@dataclass(frozen=True)
class Subproblem:
    """`forms[e]` stands for embedding `e`, and `unions[r]` for region `r`, within the neighbourhood `where`.

    An `inner` subproblem lies inside the l2 balls, and is for answers. An outer one holds them, and is for
    bounds. `margin` is the lead that a demanded class must have, and `cutoff` the least objective allowed.
    """

    where: Neighbourhoods
    unions: Sequence[Union]
    forms: Sequence[Form]
    inner: bool
    tolerance: float = 1e-6
    margin: float = 0.0
    cutoff: float = -np.inf
    #: How to write l2 balls, where the solver's own best way is not wanted.
    style: Literal["cuts"] | None = None


class Solution(NamedTuple):
    """`bound` is an upper one. `witnesses[e]` is an input of embedding `e` in the cell that the solver chose,
    and `pieces[r]` the position in `unions[r]` of the piece."""

    status: str
    bound: float
    seconds: float
    point: Array | None = None
    witnesses: Sequence[Array] = ()
    pieces: Sequence[int] = ()


class _Written:
    def __init__(self, search: Search, subproblem: Subproblem) -> None:
        self._search, problem, graph = search, search.space.problem, search.space.graph
        self.program = program = problem.program.copy()
        everything = np.arange(len(program))
        program.narrow(everything, subproblem.where.lower[0], subproblem.where.upper[0])
        self._locators: list[Locator] = []
        for embedding, form in zip(problem.embeddings, subproblem.forms, strict=True):
            roundness = self._roundness(subproblem, 0)
            self._locators.append(encode(form, program, embedding.inputs, embedding.outputs, roundness))
        self._choices = []
        for membership, union in zip(problem.memberships, subproblem.unions, strict=True):
            roundness = self._roundness(subproblem, len(membership.columns))
            self._choices.append(encode_union(program, union, roundness))
            encode_shape(membership.region, program, membership.columns, roundness)
        for demand in problem.demands if subproblem.margin else ():
            demand.verdict.encode(program, demand.use.scores, subproblem.margin)
        if subproblem.cutoff > -np.inf:
            program.rows((graph.cost[None], everything), lower=subproblem.cutoff - graph.constant)
        cost = np.append(-graph.cost, np.zeros(len(program) - len(everything)))
        inputs = np.concatenate([everything[:0], *(use.columns for use in problem.uses)])
        self.compact = Compact(program, cost, -graph.constant, inputs)

    def _roundness(self, subproblem: Subproblem, columns: int) -> Roundness:
        solver, program = self._search.solver, self.program
        if subproblem.style:
            return Roundness(subproblem.style, subproblem.tolerance, subproblem.inner)
        if solver.family.degree > 1 and (columns > _MOST_LIFTED or not solver.family.integers):
            return Roundness("quadratic", max(subproblem.tolerance, 2e-6), subproblem.inner)
        if columns > _MOST_LIFTED and not (program.integer & (program.lower < program.upper)).any():
            return Roundness("cuts", 1e-4 if columns > 200 else 1e-5, subproblem.inner)
        return Roundness("lifted", subproblem.tolerance, subproblem.inner)

    def solution(self, result: Result) -> Solution:
        search, status, full = self._search, result.status, result.point
        if status in ("undecided", "unbounded"):
            status = "infeasible" if np.isfinite(search.bound) else self._decide()
        if full is None or status == "infeasible":
            return Solution(status, -np.inf if status == "infeasible" else -result.bound, result.seconds)
        point, witnesses = full[: len(search.space.integer)], []
        for embedding, locate in zip(search.space.problem.embeddings, self._locators, strict=True):
            witnesses.append(full[embedding.inputs] if locate is None else locate(full))
            point[embedding.inputs] = witnesses[-1]
        pieces = [int(full[choice].argmax()) for choice in self._choices]
        return Solution(status, -result.bound, result.seconds, point, witnesses, pieces)

    def _decide(self) -> str:
        """Whether a problem that has no optimum has no solution either."""
        search = self._search
        self.compact.cost = np.zeros_like(self.compact.cost)
        result = search.solver.solve(self.compact, self.program.separators, search.clock.left)
        if result.status == "optimal":
            raise Unbounded
        return result.status if result.status in ("stopped", "interrupted") else "infeasible"


def solve(
    search: Search, subproblems: Sequence[Subproblem], seconds: float = np.inf, solver: Any = None
) -> list[Solution]:
    """Solve each with the user's solver or with `solver`, in parallel where it allows."""
    written = [_Written(search, subproblem) for subproblem in subproblems]
    search.clock.check()
    solver, seconds = solver or search.solver, min(seconds, search.clock.left)
    tasks = [(each.compact, each.program.separators, seconds) for each in written]
    if (solver.by_name and not any(separators for _, separators, _ in tasks)) or solver.direct:
        results = search.workers.map(solver.solve, tasks, processes=not solver.direct)
    else:
        results = [solver.solve(*task) for task in tasks]
    solutions = [each.solution(result) for each, result in zip(written, results, strict=True)]
    for solution in solutions:
        if solution.status == "interrupted":
            if solution.point is not None:
                search.incumbent.offer(solution.point, from_solver=True)
            raise KeyboardInterrupt
    return solutions


def confined(where: Neighbourhoods, unions: Sequence[Union]) -> Neighbourhoods | None:
    """One neighbourhood cut by each union that is down to one piece, or None if that leaves nothing."""
    for union in unions:
        if len(union) == 1:
            if not union.meets(where.lower, where.upper)[0]:
                return None
            where = union.cut(where)
    where, alive = where.tightened()
    return where if alive[0] else None


def with_box(where: Neighbourhoods, lower: Array, upper: Array) -> Neighbourhoods:
    return replace(where, lower=lower, upper=upper)
