"""Algorithm 1 of Tsiourvas and Perakis (2024), with each answer verified."""

import numpy as np

from ...errors import UnsupportedError
from ...geometry import norms
from ...numerics import Array
from ..incumbent import Check
from ..state import Search
from ..subproblems import solve
from .polytopes import polytope, settle, walk, witnesses_at
from .starts import Starter


def polytopes_of_rows(search: Search, starter: Starter) -> tuple[Array, Array, Array]:
    """Lines 3 to 8: for each polytope that holds an anchor, its best anchor's piece, value and bound."""
    graph, (union,) = search.space.graph, search.space.unions
    balls = union.balls
    values, bounds, patterns = [], [], []
    for start in range(0, len(union), 4 * starter.chunk):
        pieces = np.arange(start, min(start + 4 * starter.chunk, len(union)))
        points = starter.centres(pieces[:, None])
        value, gradient = graph.linearise(points)
        slope = gradient(np.tile(graph.cost, (len(points), 1)))[:, balls.index] / balls.weights
        values.append(value)
        bounds.append(value + balls.radii[pieces] * norms.length(slope, norms.dual(balls.norm)))
        cells = [s.function.pattern(s.read_inputs(points)).reshape(len(points), -1) for s in graph.steps if s.has_cells]
        patterns += [b"".join(cell[i].tobytes() for cell in cells) for i in range(len(points))]
        search.clock.check()
    value, bound = np.concatenate(values), np.concatenate(bounds)
    best = np.array(list({patterns[i]: i for i in np.argsort(value, kind="stable")}.values()))
    return best, value[best], bound[best]


def sample(search: Search) -> None:
    space, incumbent = search.space, search.incumbent
    if len(space.unions) != 1 or space.problem.memberships[0].region.pieces.anchors is None:
        raise UnsupportedError(
            "method='sampling' needs exactly one RealisticConstraint, with an LOFRegion. Use 'local' or 'auto'."
        )
    search.begin("sample")
    starter, (union,) = Starter(search), space.unions
    starter.kind = np.float64
    pieces, values, bounds = polytopes_of_rows(search, starter)
    incumbent.offer(starter.centres(pieces[np.argsort(-values)[:512], None]))
    # Line 9 prunes by the best valid row. A tree's bound is its value, so that would leave one polytope.
    kept = (bounds >= incumbent.value) | space.graph.stepwise
    # Lines 10 and 11: sorting by the bound plus Gumbel noise draws from its softmax without replacement.
    drawn = pieces[kept][np.argsort(-(bounds[kept] + search.rng.gumbel(size=kept.sum())))][: search.config.samples]
    for start in range(0, len(drawn), search.workers.count):
        batch = drawn[start : start + search.workers.count]
        draws = [
            (point, [union.take([piece])]) for point, piece in zip(starter.centres(batch[:, None]), batch, strict=True)
        ]
        if not space.exact_cells:
            for point, ball in draws:
                walk(search, point, ball, steps=1)
            continue
        written = [(polytope(search, witnesses_at(search, point), ball), point, ball) for point, ball in draws]
        solvable = [(subproblem, point, ball) for subproblem, point, ball in written if subproblem is not None]
        for solution, (_, point, ball) in zip(solve(search, [each[0] for each in solvable]), solvable, strict=True):
            check = Check.NO_BETTER if solution.point is None else incumbent.offer(solution.point, from_solver=True)
            if check in (Check.UNREALISTIC, Check.WRONG_CLASS):
                settle(search, witnesses_at(search, point), ball)
        search.note()
