"""Step 3: solve the user's model within one cell of each function, and walk across the facets that bind."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...geometry.unions import Union
from ...numerics import Array
from ..incumbent import Check, least_lead
from ..state import Search
from ..subproblems import Solution, Subproblem, confined, solve, with_box

#: Answers keep this far inside a ball, in radii, so that rounding leaves them in it.
_INSIDE = 1 - 1e-7
#: Radii to fall back on, when the true LOF rejects the best point of a ball.
_SHRUNK = (1, 1 - 1e-5, 0.98, 0.93, 0.85, 0.7, 0.5, 0.25)


def witnesses_at(search: Search, point: Array) -> list[Array]:
    """Each embedding's inputs at a point, given its free variables."""
    point = point[None].copy()
    search.space.graph.evaluate(point)
    return [point[0, embedding.inputs] for embedding in search.space.problem.embeddings]


def polytope(
    search: Search, witnesses: Sequence[Array], pieces: Sequence[Union], trust: float = 1.0
) -> Subproblem | None:
    """The cells of the witnesses within one piece of each region.

    A cell that is only a tangent is trusted for `trust` times the neighbourhood's width.
    """
    space, embeddings = search.space, search.space.problem.embeddings
    pieces = [piece.scaled(_INSIDE) for piece in pieces]
    where = confined(space.within(search.incumbent.value), pieces)
    if where is None:
        return None
    for embedding, witness in zip(embeddings, witnesses, strict=True):
        if not embedding.function.exact_cells and trust < 1:
            lower, upper, columns = where.lower.copy(), where.upper.copy(), embedding.inputs
            reach = np.maximum(trust * (upper - lower)[0, columns], where.integer[columns])
            box = lower[0, columns], upper[0, columns]
            lower[0, columns], upper[0, columns] = (np.clip(witness - reach, *box), np.clip(witness + reach, *box))
            where = with_box(where, lower, upper)
    forms = [e.function.cell(w, where.select(e.inputs)) for e, w in zip(embeddings, witnesses, strict=True)]
    return Subproblem(where, pieces, forms, inner=True)


def settle(
    search: Search, witnesses: Sequence[Array], pieces: Sequence[Union], trust: float = 1.0
) -> tuple[Solution | None, Check]:
    """Solve one polytope and offer its answer, repairing it where a check fails."""
    subproblem = polytope(search, witnesses, pieces, trust)
    if subproblem is None:
        return None, Check.BREAKS_ROWS
    margins = _margins(search)
    subproblem = replace(subproblem, margin=next(margins))
    first, check = _try(search, subproblem)
    latest, outcome = first, check
    while outcome is Check.WRONG_CLASS and (margin := next(margins, None)):
        subproblem = replace(subproblem, margin=margin)
        solution, outcome = _try(search, subproblem)
        check = check if solution is None else outcome
        latest = solution or latest
    if outcome is Check.UNREALISTIC and latest is not None:
        _retreat(search, latest, witnesses, pieces, trust, subproblem.margin)
    return first, check


def _retreat(
    search: Search, solution: Solution, witnesses: Sequence[Array], pieces: Sequence[Union], trust: float, margin: float
) -> None:
    """Shrink the balls in which the true LOF rejects the answer, until it passes or gains nothing."""
    memberships, level = search.space.problem.memberships, np.zeros(len(pieces), dtype=int)
    while solution.point is not None:
        failing = [not m.region.holds(solution.point[None, m.columns])[0] for m in memberships]
        level += np.array([fails and len(p.balls.columns) > 0 for fails, p in zip(failing, pieces, strict=True)])
        if not any(failing) or not level[failing].all() or level.max() >= len(_SHRUNK):
            return
        smaller = polytope(search, witnesses, [p.scaled(_SHRUNK[k]) for p, k in zip(pieces, level, strict=True)], trust)
        again, check = _try(search, replace(smaller, margin=margin)) if smaller else (None, None)
        if again is None or check is not Check.UNREALISTIC:
            return
        solution = again


def _margins(search: Search) -> Iterator[float]:
    """Leads to ask of a demanded class, from the least that rounding may allow."""
    space = search.space
    continuous = [d.use.predictor for d in space.problem.demands if not d.use.predictor.function.stepwise]
    margin = max((least_lead(predictor) for predictor in continuous), default=0.0)
    yield margin
    while 0 < margin < 1e-3:
        margin *= 10
        yield margin


def _try(search: Search, subproblem: Subproblem) -> tuple[Solution | None, Check]:
    (solution,) = solve(search, [subproblem], max(1.0, search.clock.left / 10))
    if solution.point is None:
        return None, Check.BREAKS_ROWS
    return solution, search.incumbent.offer(solution.point, from_solver=True)


def walk(search: Search, start: Array, pieces: Sequence[Union], steps: int) -> None:
    """Settle the polytope of `start`, then those beyond its binding facets while the objective rises."""
    space, graph = search.space, search.space.graph
    if not space.exact_cells:
        _follow_tangents(search, start, pieces)
        return
    point, best = start, -np.inf
    for _ in range(1 if graph.stepwise else steps):
        solution, _ = settle(search, witnesses_at(search, point), pieces)
        if solution is None or solution.point is None:
            return
        value = float(graph.objective(solution.point))
        if value <= best + search.incumbent.tolerance / 10:
            return
        # A little farther on the same line lies the polytope across every facet that stopped the step.
        point, best = solution.point + 1e-3 * (solution.point - point), value


def polish(search: Search, steps: int) -> None:
    """Walk from the incumbent, within the pieces that hold it most deeply."""
    point = search.incumbent.point
    assert point is not None
    walk(search, point, [union.take([union.depth(point).argmin()]) for union in search.space.unions], steps)


def _follow_tangents(search: Search, point: Array, pieces: Sequence[Union]) -> None:
    """Sequential linear programming. As the trust shrinks, the tangents' errors fall below the tolerance."""
    trust = 0.1
    while trust > 1e-6:
        solution, _ = settle(search, witnesses_at(search, point), pieces, trust)
        if solution is None or solution.point is None:
            return
        point, trust = solution.point, trust * 0.5
