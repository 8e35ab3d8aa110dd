"""Algorithm 1 of Tsiourvas and Perakis (2024), with each answer verified."""

import numpy as np

from ...errors import UnsupportedError
from ...geometry import norms
from ...numerics import Array
from ..incumbent import MOST_TESTED, Check
from ..state import Search
from ..subproblems import assemble, solve_subproblems
from .polytopes import filled, polytope, settle, walk
from .starts import Starter


def polytopes_of_rows(search: Search, starter: Starter) -> tuple[Array, Array, Array]:
    """Lines 3 to 8: for each polytope that holds an anchor, its best anchor's piece, value and bound."""
    graph, (union,) = search.graph, search.presolved.unions
    balls = union.balls
    values, bounds, patterns = [], [], []
    for start in range(0, len(union), 4 * starter.chunk):
        pieces = np.arange(start, min(start + 4 * starter.chunk, len(union)))
        points = starter.centres(pieces[:, None])
        value, gradient = graph.linearise(points)
        slope = gradient(np.tile(graph.cost, (len(points), 1)))[:, balls.index] / balls.weights
        values.append(value)
        bounds.append(value + balls.radii[pieces] * norms.length(slope, norms.dual(balls.norm)))
        cells = [s.function.pattern(s.read_inputs(points)).reshape(len(points), -1) for s in graph.steps]
        patterns += [b"".join(cell[i].tobytes() for cell in cells) for i in range(len(points))]
    value, bound = np.concatenate(values), np.concatenate(bounds)
    best = np.array(list({patterns[i]: i for i in np.argsort(value, kind="stable")}.values()))
    return best, value[best], bound[best]


def sample(search: Search) -> None:
    presolved, incumbent = search.presolved, search.incumbent
    if len(presolved.unions) != 1 or presolved.problem.memberships[0].region.pieces.anchors is None:
        raise UnsupportedError(
            "method='sampling' needs exactly one RealisticConstraint, with an LOFRegion. Use 'local' or 'auto'."
        )
    search.begin("sample")
    search.advice = "method='sampling' stops after its samples. method='auto' also tries to prove the answer."
    starter, (union,) = Starter(search), presolved.unions
    starter.kind = np.float64
    pieces, values, bounds = polytopes_of_rows(search, starter)
    incumbent.offer(starter.centres(pieces[np.argsort(-values)[:MOST_TESTED], None]))
    # Line 9 prunes by the best valid row. A tree's bound is its value, so that would leave one polytope.
    kept = (bounds >= incumbent.value) | presolved.graph.stepwise
    # Lines 10 and 11: sorting by the bound plus Gumbel noise draws from its softmax without replacement.
    drawn = pieces[kept][np.argsort(-(bounds[kept] + search.rng.gumbel(size=kept.sum())))][: search.settings.samples]
    for start in range(0, len(drawn), search.workers.count):
        batch = drawn[start : start + search.workers.count]
        draws = [
            (point, [union.take([piece])]) for point, piece in zip(starter.centres(batch[:, None]), batch, strict=True)
        ]
        if not presolved.encodable:
            for point, ball in draws:
                walk(search, point, ball, steps=1)
            continue
        written = [(polytope(search, filled(search, point), ball), point, ball) for point, ball in draws]
        solvable = [(subproblem, point, ball) for subproblem, point, ball in written if subproblem is not None]
        results = solve_subproblems(search, [assemble(search, each[0]) for each in solvable])
        for result, (_, point, ball) in zip(results, solvable, strict=True):
            check = Check.NO_BETTER if result.point is None else incumbent.offer(result.point, from_solver=True)
            if check in (Check.UNREALISTIC, Check.MISSES_REQUIREMENT):
                settle(search, filled(search, point), ball)
        search.note()
