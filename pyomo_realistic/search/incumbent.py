"""Step 6, verification: the best point that has passed every check."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from ..errors import UnsupportedError
from ..geometry import norms
from ..numerics import Array
from ..predictors.predictor import Predictor
from ..problem.presolve import Space
from ..problem.problem import Demand

#: The least gap that counts as closed, whatever the objective's size.
ABSOLUTE_GAP = 1e-6


def least_lead(predictor: Predictor) -> float:
    """The margin in scores that the original's rounding cannot undo."""
    return 30 * predictor.precision


class Check(Enum):
    """What became of the best point of an offer."""

    ACCEPTED = auto()
    NO_BETTER = auto()
    BREAKS_ROWS = auto()
    WRONG_CLASS = auto()
    UNREALISTIC = auto()


class Incumbent:
    def __init__(self, space: Space, gap: float, solver_error: float, on_improvement: Callable[[], None]) -> None:
        self._solver_error = solver_error
        self._space, self._gap, self._on_improvement = space, gap, on_improvement
        self._sizes = abs(space.rows.matrix)
        self._best: tuple[float, Array | None] = -np.inf, None
        self._classified: dict[tuple[int, bytes], bool] = {}

    @property
    def value(self) -> float:
        return self._best[0]

    @property
    def point(self) -> Array | None:
        return self._best[1]

    @property
    def tolerance(self) -> float:
        return max(self._gap * abs(self.value), ABSOLUTE_GAP) if self.point is not None else ABSOLUTE_GAP

    @property
    def cutoff(self) -> float:
        """Nothing at or below this value is worth finding."""
        return self.value + 0.9 * self.tolerance

    def complete(self, points: Array) -> tuple[Array, Array]:
        """The points, rounded as the user will hold them and with the rest filled in, and their values."""
        space, single = self._space, self._space.problem.single_precision
        points = norms.clip(np.atleast_2d(points), space.root.lower, space.root.upper)
        points[:, space.integer] = np.round(points[:, space.integer])
        points[:, single] = points[:, single].astype(np.float32)
        return points, space.graph.evaluate(points)

    def offer(self, points: Array, *, from_solver: bool = False, or_equal: bool = False) -> Check:
        """Keep the best of the points that is valid and an improvement."""
        space = self._space
        points, values = self.complete(points)
        better = np.flatnonzero(values >= self.value if or_equal else values > self.value + 1e-12 * np.abs(values))
        if not len(better):
            return Check.NO_BETTER
        better = better[np.argsort(-values[better], kind="stable")]
        better = better[self.meets_rows(points[better], from_solver=from_solver)]
        check, start = Check.BREAKS_ROWS, 0
        # The first few are usually enough, and each costs a neighbour search.
        while start < min(len(better), 600):
            batch = better[start : 4 * start + 1]
            for i, realistic in zip(batch, self.is_realistic(points[batch]), strict=True):
                passes = realistic and all(self._classifies(d, points[i]) for d in space.problem.demands)
                if i == better[0]:
                    check = Check.ACCEPTED if passes else Check.WRONG_CLASS if realistic else Check.UNREALISTIC
                if passes:
                    self._best = (float(values[i]), np.where(space.integer, np.round(points[i]), points[i]) + 0.0)
                    self._on_improvement()
                    return check
            start += len(batch)
        return check

    def is_realistic(self, points: Array) -> Array:
        realistic = np.ones(len(points), dtype=bool)
        for membership in self._space.problem.memberships:
            realistic &= membership.region.holds(points[:, membership.columns])
        return realistic

    def meets_rows(self, points: Array, *, from_solver: bool = False) -> Array:
        """A solver's point may be off by its tolerance and its printed digits; our own by rounding only."""
        program, (matrix, lower, upper) = self._space.problem.program, self._space.rows
        root, absolute = self._space.root, 5e-7 if from_solver else 1e-9
        # Solvers see each variable from an origin near its range, so their errors do not grow with an offset.
        errors = 3e-14 * np.abs(points) + from_solver * self._solver_error * np.minimum(np.abs(points), 32 * root.half)
        activity, slack = (matrix @ points.T).T, absolute + (self._sizes @ errors.T).T
        valid = ((activity >= lower - slack) & (activity <= upper + slack)).all(axis=1)
        slack = absolute + errors
        valid &= ((points >= program.lower - slack) & (points <= program.upper + slack)).all(axis=1)
        valid &= (np.abs(points - np.round(points)) <= slack)[:, program.integer].all(axis=1)
        for level, variables, weights in program.ordered_sets:
            used = np.abs(points[:, variables[np.argsort(weights)]]) > absolute
            valid &= ~used.any(axis=1) | (len(variables) - used[:, ::-1].argmax(axis=1) - used.argmax(axis=1) <= level)
        return valid

    def _classifies(self, demand: Demand, point: Array, *, always_ask: bool = False) -> bool:
        """Whether the verdict holds. Near a tie, only the original model can say."""
        verdict, predictor, scores = demand.verdict, demand.use.predictor, point[None, demand.use.scores]
        slack, doubt = verdict.slack(scores)[0], 100 * predictor.precision * max(1, np.abs(scores).max())
        if abs(slack) > doubt and not always_ask:
            return bool(slack > 0)
        # A lead within rounding could vanish when the user predicts a batch. An exact tie is up to the model.
        if not predictor.function.stepwise and slack != 0 and slack < least_lead(predictor) / 2:
            return False
        columns = point[None, demand.use.columns]
        key = id(demand), columns.tobytes()
        if key not in self._classified:
            self._classified[key] = verdict.holds_in_original(columns, scores)
        return self._classified[key]

    def confirm(self) -> None:
        """Hold the answer against each original model."""
        problem, point = self._space.problem, self.point
        if point is None:
            return
        by_predictor: dict[int, list] = {}
        for use in problem.uses if problem.shows_predictions else ():
            by_predictor.setdefault(id(use.predictor), []).append(use)
        wrong = [d.use for d in problem.demands if not self._classifies(d, point, always_ask=True)]
        for uses in by_predictor.values():
            columns, scores = (point[np.array([u.columns for u in uses])], point[np.array([u.scores for u in uses])])
            wrong += [u for u, right in zip(uses, uses[0].predictor.agrees(columns, scores), strict=True) if not right]
        if wrong:
            raise UnsupportedError(
                f"The model behind {wrong[0].name} does not predict what it did when the block was declared. "
                "If it was trained again, declare the block again."
            )
