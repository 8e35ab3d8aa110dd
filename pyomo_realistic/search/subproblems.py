"""Hand subproblems to a solver, and say what its results mean for the whole problem."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..clock import Clock, check_time, time_left
from ..problem.assembly import Assembly, Subproblem
from ..programs.scaling import Objective
from ..solvers import Result, Solver, Status
from .state import Search


def assemble(search: Search, subproblem: Subproblem) -> Assembly:
    traits = search.solver.traits
    return Assembly(search.presolved, subproblem, quadratic=traits.degree > 1, integers=traits.integers)


def solve_subproblems(
    search: Search,
    assemblies: Sequence[Assembly],
    seconds: float = np.inf,
    objective: Objective | None = None,
    solver: Solver | None = None,
) -> list[Result]:
    """Solve each, in parallel where the solver allows. The points are in the problem's own variables."""
    solver = solver or search.solver
    programs = [(assembly.scaled(objective),) for assembly in assemblies]
    check_time()
    with Clock(min(seconds, time_left())).running():
        if solver.concurrent and not (solver.needs_processes and any(each.has_cuts for (each,) in programs)):
            results = search.workers.map(solver.solve, programs, processes=solver.needs_processes)
        else:
            results = [solver.solve(*each) for each in programs]
    return [_interpreted(search, *pair) for pair in zip(assemblies, results, strict=True)]


def solve_subproblem(search: Search, subproblem: Subproblem, seconds: float = np.inf) -> Result:
    return solve_subproblems(search, [assemble(search, subproblem)], seconds)[0]


def is_sound(search: Search, subproblem: Subproblem) -> bool:
    """Whether each form's numbers are such that a solver's word on it counts."""
    presolved = search.presolved
    return all(
        form is None or form.is_sound(subproblem.where.select(outputs), presolved.scales.sizes[outputs])
        for (_, _, outputs), form in zip(presolved.problem.embeddings, subproblem.forms, strict=True)
    )


def _interpreted(search: Search, assembly: Assembly, result: Result) -> Result:
    if result.status is Status.UNDECIDED:
        result = _decided(search, assembly)
    result = replace(result, point=None if result.point is None else assembly.point(result.point))
    if result.status is Status.INTERRUPTED:
        if result.point is not None:
            search.incumbent.offer(result.point, from_solver=True)
        raise KeyboardInterrupt
    return result


def _decided(search: Search, assembly: Assembly) -> Result:
    """Whether a subproblem that has no optimum has no solution either."""
    scaled = assembly.scaled(Objective(np.zeros(0)))
    result = search.solver.solve(scaled)
    if result.status in (Status.INFEASIBLE, Status.UNDECIDED):
        return Result(Status.INFEASIBLE, bound=-np.inf)
    if result.status is Status.OPTIMAL:
        search.has_ray |= search.bound == np.inf and scaled.keeps_rays and is_sound(search, assembly.subproblem)
    return replace(result, bound=np.inf)
