"""One query as a `Problem`: a small Pyomo model, read as any other, with the distance as its objective.

The variable of a feature with a step counts the steps from the query.
"""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo

from ..clock import Clock, OutOfTime, time_left
from ..components import PredictorBlock, RealisticConstraint
from ..components.translation import Translation
from ..errors import InputError
from ..numerics import INTEGRALITY, ROUNDING, SOLVER_SLACK, TIE, Array, round_inwards
from ..predictors.distance import Distance
from ..problem.problem import Problem, Rounding
from ..progress import Progress
from ..search import Settings, solve, unfinished
from ..solvers import Result, Status
from .query import Query
from .results import unproved
from .rows import RowError
from .scenarios import scenario_network

#: The valid real rows nearest to the query that the search starts from.
_EXAMPLES = 200
#: The share of the gap that the first margin on the diversity takes.
_MARGIN_SHARE = 0.05


def nearest_in_general(query: Query, settings: Settings) -> Result:
    """The nearest point by the general search. The result's point is an encoded row.

    Solvers and float32 both round, and the diversity must hold as the user has the answers. Where that takes a margin,
    the bound is still that of the search without one.
    """
    first = result = _solved(query, settings, query.diversity * (1 + TIE))
    for margin in sorted([_MARGIN_SHARE * settings.gap * query.diversity, 10 * SOLVER_SLACK]):
        if _is_spaced(query, result):
            break
        result = _solved(query, settings, query.diversity + margin)
    if not _is_spaced(query, result):
        result = Result(Status.STOPPED)
    if result is first:
        return result
    if result.status is Status.OPTIMAL and result.value * (1 - settings.gap) >= first.bound:
        return replace(result, bound=max(first.bound, result.value))
    return unproved(result, max(first.bound, result.value), late=result.status is Status.OUT_OF_TIME)


def _is_spaced(query: Query, result: Result) -> bool:
    """On whole numbers a distance may equal the diversity, but for the rounding of its sum."""
    slack = ROUNDING * len(query.attributes)
    return result.point is None or bool(query.is_spaced(result.point[None], slack=slack)[0])


def _solved(query: Query, settings: Settings, spacing: float) -> Result:
    try:
        formulation = _Formulation(query, spacing)
    except OutOfTime:
        return unfinished(Status.OUT_OF_TIME)
    result = solve(formulation.problem, replace(settings, diagnose=False), Progress(Clock(time_left())))
    if result.status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    if result.point is None:
        return result
    point = formulation.encoded(result.point)
    query.memory.confirmed.add(point.tobytes())
    return replace(result, point=point)


class _Formulation:
    """An encoded point is `origin + stride * x[columns]`. It keeps `spacing` from each earlier answer."""

    def __init__(self, query: Query, spacing: float) -> None:
        self.query, self.spacing, steps = query, spacing, query.by_column("step")
        self.stepped = steps > 0
        self.origin = np.where(steps > 0, query.point, 0)
        self.stride = np.where(steps, steps, 1.0)
        #: The columns in which a scenario differs from the answer.
        self.shifted = np.flatnonzero((query.by_column("tolerance") > 0) & ~query.by_column("immutable"))
        self.scenarios = query.scenarios if len(self.shifted) else ()
        model = self._model()
        translation = Translation(model)
        self.problem = problem = translation.read()
        self.columns = translation.imported.numbers(model.x.values())
        for use in problem.uses:
            problem.require(query.requirement, use)
        for k, scenario in enumerate(self.scenarios):
            network = scenario_network(query, scenario, self.shifted, self.origin, self.stride)
            problem.embed(network, self.columns[None, self.shifted], translation.imported.numbers(model.y[k, :])[None])
        for dtype, mask in query.population.narrow_floats.items():
            problem.roundings.append(Rounding(self.columns[mask], dtype.type, float(np.finfo(dtype).eps)))
        _rebase(problem, self.columns[(query.point == 1) & ~self.stepped])
        problem.uses = []  # The user receives no scores from here, and the population has checked the reading.
        self._add_distances()

    def encoded(self, solution: Array) -> Array:
        return self.query.population.in_dtypes(self.origin + self.stride * solution[self.columns])

    def _counted(self, points: Array) -> Array:
        return (points - self.origin) / self.stride

    def _distance(self, point: Array) -> Distance:
        distance = self.query.population.distance(point)
        centre = self._counted(point)
        return replace(
            distance, centre=np.where(self.stepped, centre.round(), centre), rates=distance.rates * self.stride
        )

    def _measure(self, distance: Distance, lower: float = -np.inf, upper: float = np.inf) -> Array:
        problem = self.problem
        return problem.embed(distance, self.columns[None], problem.program.variables(1, lower, upper)[None])[0]

    def _add_distances(self) -> None:
        query, problem, columns, population = self.query, self.problem, self.columns, self.query.population
        distance, spans = self._distance(query.point), population.spans / self.stride
        objective = self._measure(distance, lower=self._least(distance))
        problem.set_objective(objective.tolist(), [1.0], 0.0, sense=-1)
        lower, upper = problem.program.lower[columns], problem.program.upper[columns]
        # The distance's unit is what the cheapest feature costs over its span.
        costs = (distance.rates * spans if distance.norm else 1) * distance.weights[distance.owners]
        cheapest = costs.min(where=(lower < upper) & (costs > 0), initial=1) / distance.divisor
        problem.spans += [(columns, spans), (objective, np.array([cheapest]))]
        valid = population.rows[query.requirement.lead(population.scores) > 0]
        valid = self._counted(np.where(np.isnan(valid), query.point, valid))
        valid[:, self.stepped] = valid[:, self.stepped].round()
        order = np.argsort(distance.predict(np.clip(valid, lower, upper))[:, 0], kind="stable")
        problem.examples = [(columns, valid[order[:_EXAMPLES]])] if len(valid) else []
        if query.max_changes is not None:
            count = len(query.attributes)
            self._measure(
                replace(distance, weights=np.full(count, count), norm=0), upper=query.max_changes + INTEGRALITY
            )
        if distance.norm == 1 and query.earlier:
            self._space_out(distance, objective)
        for point in query.earlier if distance.norm != 1 else ():
            self._measure(replace(self._distance(point), apart=True), lower=self.spacing)

    def _least(self, distance: Distance) -> float:
        """Under l0, a query that clearly fails must change a feature, which proves most answers at once."""
        query = self.query
        if distance.norm != 0 or not query.requirement.lead(query.scores(query.point[None]))[0] < -query.clear_lead:
            return -np.inf
        return float(distance.weights.min() / distance.divisor * (1 - ROUNDING))

    def _space_out(self, distance: Distance, objective: Array) -> None:
        """The distance from an earlier answer is that from the query, plus an excess in the features it changed.

        Stating this of the objective too gives a solver a bound before it has chosen any direction.
        """
        problem, own = self.problem, self._measure(replace(distance, apart=True))
        for point in self.query.earlier:
            excess = problem.embed(distance.excess(self._distance(point)), self.columns[None])[0]
            for total in own, objective:
                problem.program.constrain((1.0, excess), (1.0, total), lower=self.spacing)

    def _model(self) -> Any:
        query, model, features = self.query, pyo.ConcreteModel(), self.query.population.features
        lower, upper = self._counted(query.box)
        lower, upper = np.where(self.stepped, round_inwards(lower, upper), (lower, upper))
        whole = self.stepped | features.one_hot | query.by_column("integer")
        model.x = pyo.Var(range(features.width))
        for variable, low, high, integer in zip(model.x.values(), lower.tolist(), upper.tolist(), whole, strict=True):
            variable.domain, variable.bounds = pyo.Integers if integer else pyo.Reals, (low, high)
        values = list(model.x.values())
        for j in np.flatnonzero(self.stepped):
            values[j] = float(self.origin[j]) + float(self.stride[j]) * values[j]
        entries, view = self._entries(values), query.row.view

        def inputs(values: list[Any]) -> list[Any]:
            entries = self._entries(values)
            return [entries[name] for name in view.sources]

        model.prediction = PredictorBlock(predictor=query.population.predictor, inputs=inputs(values))
        model.y = pyo.Var(range(len(self.scenarios)), self.shifted.tolist())
        for k in range(len(self.scenarios)):
            own = [model.y[k, j] if j in self.shifted else value for j, value in enumerate(values)]
            model.add_component(
                f"scenario_{k}", PredictorBlock(predictor=query.population.predictor, inputs=inputs(own))
            )
        if query.realistic is not None:
            region, sources = query.realistic.region, query.realistic.view.sources
            outputs = list(model.prediction.outputs.values())[: region.n_targets]
            model.region = RealisticConstraint(
                inputs=[entries[name] for name in sources], region=region, outputs=outputs
            )
        model.constraints = pyo.ConstraintList()
        for columns, least, most in query.dummies:
            model.constraints.add((least, pyo.quicksum(values[j] for j in columns), most))
        _add_own_constraints(model, query, entries)
        return model

    def _entries(self, values: list[Any]) -> dict[Hashable, Any]:
        """By feature: a variable, an expression, a mapping from level to binary, or a blank or a date."""
        features, entries = self.query.population.features, {}
        for j, feature in enumerate(features):
            own = values[features.columns(j)]
            entries[feature.name] = dict(zip(feature.categories, own, strict=True)) if feature.categories else own[0]
        return entries | self.query.row.held


def _rebase(problem: Problem, ones: Array) -> None:
    """Leaving the query's category costs nothing by itself, so bounds are tighter if nothing depends on that column."""
    use, features, groups = problem.uses[0], problem.uses[0].predictor.features, []
    for j, feature in enumerate(features):
        span = features.columns(j)
        if feature.categories is not None:
            groups += [(span, span.start + k) for k, variable in enumerate(use.columns[span]) if variable in ones]
    for k, embedding in enumerate(problem.embeddings):
        if groups and embedding.function is use.predictor.function:
            problem.embeddings[k] = embedding._replace(function=use.predictor.function.rebased(groups))


def _add_own_constraints(model: Any, query: Query, entries: dict[Hashable, Any]) -> None:
    if query.constraints is None:
        return
    # A blank is left out, so that a constraint on it fails by name.
    blanks = [name for name, value in query.row.held.items() if value is np.nan]
    shown = {a.name: _for_user(a.positions, entries[a.name]) for a in query.attributes if a.name not in blanks}
    try:
        given = query.constraints(shown)
        for constraint in given if isinstance(given, list | tuple) or hasattr(given, "__next__") else [given]:
            model.constraints.add(constraint)
    except (KeyError, TypeError, ValueError) as error:
        if isinstance(error, KeyError) and error.args and error.args[0] in blanks:
            raise RowError(f"constraints uses {error.args[0]!r}, which is missing (NaN) in the row.") from None
        raise InputError(
            f"constraints must give Pyomo constraints over the features by name, but raised {error!r}."
        ) from error


def _for_user(positions: Any, entry: Any) -> Any:
    """Ordered numbers are an expression of their value. Other levels stay a mapping to binaries."""
    if positions is not None and all(isinstance(level, Real) for level in entry):
        return sum(float(level) * choice for level, choice in entry.items())
    return entry
