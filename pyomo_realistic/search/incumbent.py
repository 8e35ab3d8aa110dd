"""Verification: the best point that has passed every check."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from enum import Enum, auto

import numpy as np

from ..clock import time_left
from ..errors import UnsupportedError
from ..geometry import norms
from ..numerics import INTEGRALITY, ROUNDING, SLACK, SOLVER_SLACK, Array
from ..problem.presolve import Presolved
from ..problem.problem import Use
from ..problem.requirements import Requirement
from ..problem.scales import Scales

#: The share of the tolerance below which a better point is not worth finding. The rest is room for rounding.
_CUTOFF_SHARE = 0.9
#: The most points of one offer that are tested for realism, which costs a neighbour search each.
MOST_TESTED = 600
#: Solvers see a variable from an origin within this many of its units, so their errors do not grow with an offset.
_SEEN_UNITS = 32
#: Samples at which each predictor is held against its original.
_PROBES = 48


class Check(Enum):
    """What became of the best point of an offer."""

    ACCEPTED = auto()
    NO_BETTER = auto()
    BREAKS_CONSTRAINTS = auto()
    MISSES_REQUIREMENT = auto()
    UNREALISTIC = auto()


class Incumbent:
    """`point` is None, `value` is minus infinity and `tolerance` is zero until a point is accepted."""

    def __init__(self, presolved: Presolved, gap: float, solver_error: float, on_improvement: Callable[[], None]):
        self._presolved, self._problem = presolved, presolved.problem
        self._gap, self._solver_error, self._on_improvement = gap, solver_error, on_improvement
        self._sizes = abs(presolved.constraints.matrix)
        self._best: tuple[Array | None, float, float] = None, -np.inf, 0.0  # One assignment, which Ctrl-C cannot split.
        self._asked: dict[tuple[int, bytes], bool] = {}

    @property
    def point(self) -> Array | None:
        return self._best[0]

    @property
    def value(self) -> float:
        return self._best[1]

    @property
    def tolerance(self) -> float:
        return self._best[2]

    @property
    def cutoff(self) -> float:
        """Nothing at or below this value is worth finding."""
        return self.value + _CUTOFF_SHARE * self.tolerance

    def closes(self, bound: float) -> bool:
        return bound <= self.value + self.tolerance

    def fork(self) -> "Incumbent":
        """A copy that passes on each of its answers that beats this one's."""
        twin = copy(self)

        def pass_on() -> None:
            if twin.value > self.value:
                self._best = twin._best
                self._on_improvement()

        twin._on_improvement = pass_on
        return twin

    def measure_tolerance(self) -> None:
        if self.point is not None:
            self._keep(self.point, self.value)

    def _keep(self, point: Array, value: float) -> None:
        self._best = point, value, self._presolved.scales.tolerance(point, value, self._gap)

    def complete(self, points: Array, *, from_solver: bool = False) -> tuple[Array, Array]:
        """The points, rounded as the user will hold them and with the rest filled in, and their values."""
        root = self._presolved.root
        points = norms.clip(np.atleast_2d(points), root.lower, root.upper)
        points[:, root.integer] = np.round(points[:, root.integer])
        for rounding in self._problem.roundings:
            points[:, rounding.columns] = rounding.apply(points[:, rounding.columns])
        graph = self._presolved.graph if from_solver else self._presolved.simulation
        return points, graph.evaluate(points)

    def offer(self, points: Array, *, from_solver: bool = False, or_equal: bool = False) -> Check:
        """Keep the best of the points that is valid and an improvement."""
        points, values = self.complete(points, from_solver=from_solver)
        return self.offer_completed(points, values, from_solver=from_solver, or_equal=or_equal)

    def offer_completed(
        self, points: Array, values: Array, *, from_solver: bool = False, or_equal: bool = False
    ) -> Check:
        """`offer`, for what `complete` has returned."""
        better = values >= self.value if or_equal else values - ROUNDING * np.abs(values) > self.value
        if not better.any():
            return Check.NO_BETTER if np.isfinite(values).any() else Check.BREAKS_CONSTRAINTS
        order = np.flatnonzero(better)[np.argsort(-values[better], kind="stable")]
        order = order[self.meets_constraints(points[order], from_solver=from_solver)][:MOST_TESTED]
        first, start = Check.BREAKS_CONSTRAINTS, 0
        while start < len(order) and (start == 0 or time_left() > 0):
            batch = order[start : 4 * start + 1]
            for i, realistic in zip(batch, self.is_realistic(points[batch]), strict=True):
                check = self._check(points[i], from_solver) if realistic else Check.UNREALISTIC
                first = check if i == order[0] else first
                if check is Check.ACCEPTED:
                    self._keep(
                        np.where(self._presolved.integer, np.round(points[i]), points[i]) + 0.0, float(values[i])
                    )
                    self._on_improvement()
                    return first
            start += len(batch)
        return first

    def is_realistic(self, points: Array) -> Array:
        realistic = np.ones(len(points), dtype=bool)
        for _, cases, columns in self._problem.confinements:
            if realistic.any():
                own, which = points[realistic][:, columns], np.tile(np.arange(len(cases)), realistic.sum())
                realistic[realistic] = cases.holds(which, own.reshape(len(which), -1)).reshape(len(own), -1).all(axis=1)
        return realistic

    def meets_constraints(self, points: Array, *, from_solver: bool = False, scales: Scales | None = None) -> Array:
        """A solver's point may be off by its tolerance and its printed digits; our own by rounding only."""
        program, (matrix, lower, upper) = self._problem.program, self._presolved.constraints
        scales, share = scales or self._presolved.scales, SOLVER_SLACK if from_solver else SLACK
        # An output that is far beyond its typical span is known no better than to a share of that distance.
        errors = ROUNDING * np.abs(points) + share * np.abs(points - scales.centres) * self._presolved.is_output
        if from_solver:
            errors += self._solver_error * np.minimum(np.abs(points), _SEEN_UNITS * scales.units) * ~program.integer
        # Between two floats of the inputs there may be no point that meets an equation more closely.
        slack = share * scales.slack_units + (self._sizes @ (scales.noise * ~program.integer)) * (lower == upper)
        activity, slack = (matrix @ points.T).T, slack + (self._sizes @ errors.T).T
        valid = np.isfinite(points).all(axis=1)
        valid &= ((activity >= lower - slack) & (activity <= upper + slack)).all(axis=1)
        slack = errors + np.where(program.integer, INTEGRALITY, share * scales.sizes)
        valid &= ((points >= program.lower - slack) & (points <= program.upper + slack)).all(axis=1)
        valid &= (np.abs(points - np.round(points)) <= slack)[:, program.integer].all(axis=1)
        for level, variables, weights in program.ordered_sets:
            used = (np.abs(points) > slack)[:, variables[np.argsort(weights)]]
            valid &= ~used.any(axis=1) | (len(variables) - used[:, ::-1].argmax(axis=1) - used.argmax(axis=1) <= level)
        return valid

    def _check(self, point: Array, from_solver: bool) -> Check:
        """The checks of one point that need the scales around it, or the original model."""
        presolved = self._presolved
        scales = presolved.scales.near(point)
        if scales is not presolved.scales and not self.meets_constraints(
            point[None], from_solver=from_solver, scales=scales
        ):
            return Check.BREAKS_CONSTRAINTS
        for k, (requirement, use) in enumerate(self._problem.requirements):
            met = requirement.is_met(point[None, use.scores], presolved.unit_of(use.scores, scales))
            # In narrow dtypes, or with a large offset, the original's preprocessing may round across a threshold.
            if met is None or (met and scales.coarse):
                met = self._ask_original(k, point)
            if not met:
                return Check.MISSES_REQUIREMENT
        return Check.ACCEPTED

    def _ask_original(self, k: int, point: Array) -> bool:
        requirement, use = self._problem.requirements[k]
        key = k, point[use.columns].tobytes()
        if key not in self._asked:
            self._asked[key] = requirement.holds_in_original(point[None, use.columns], point[None, use.scores])
        return self._asked[key]

    def confirm(self) -> None:
        """Hold each predictor against its original: at the answer, and at samples from the bounds and the data."""
        problem, point, samples = self._problem, self.point, self._presolved.typical
        by_requirement: dict[Requirement, list[Use]] = defaultdict(list)
        for k, (requirement, use) in enumerate(problem.requirements):
            if point is not None and not self._asked.get((k, point[use.columns].tobytes())):
                by_requirement[requirement].append(use)
        for requirement, uses in by_requirement.items():
            columns, scores = (point[np.array([use[k] for use in uses])] for k in (2, 3))  # type: ignore[index]
            if not requirement.holds_in_original(columns, scores):
                raise _disagreement(uses[0])
        by_predictor: dict[int, list[Use]] = defaultdict(list)
        for use in problem.uses:
            by_predictor[id(use.predictor)].append(use)
        for uses in by_predictor.values():
            predictor, columns = uses[0].predictor, np.array([use.columns for use in uses])
            probed = np.arange(min(len(samples), _PROBES))
            probes = samples[probed[:, None] * len(samples) // len(probed), columns[probed % len(uses)]]
            probes = predictor.features.encode(predictor.features.decode(probes[np.isfinite(probes).all(axis=1)]))
            points = probes if point is None else np.vstack([probes, point[columns]])
            scores = predictor.scores(points)
            finite = np.isfinite(predictor.shown(scores)).all(axis=1)
            if finite.any() and not predictor.agrees(points[finite], scores[finite]).all():
                raise _disagreement(uses[0])


def _disagreement(use: Use) -> UnsupportedError:
    return UnsupportedError(
        f"Within this model's bounds and data, the model behind {use.name} does not predict what was read from it. "
        "If it was trained again, declare the block again. Otherwise it has a step that its reader does not see; "
        "`register_reader` adds a reader."
    )
