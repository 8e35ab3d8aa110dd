"""One query as a `Problem`: a small Pyomo model, read as any other, with the distance as its objective."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo

from ..components import PredictorBlock, RealisticConstraint
from ..components.translation import Translation
from ..errors import InputError
from ..numerics import INTEGRALITY, SOLVER_SLACK, Array
from ..predictors.distance import Distance
from ..problem.problem import Problem
from ..problem.requirements import Requirement
from .population import Population

#: The valid real rows nearest to the query that the search starts from.
_EXAMPLES = 200


@dataclass(frozen=True)
class Query:
    point: Array
    requirement: Requirement
    max_changes: int | None
    constraints: Callable[[dict[Hashable, Any]], Any] | None
    diversity: float


def pose(population: Population, query: Query, earlier: Sequence[Array]) -> tuple[Problem, Array]:
    """The nearest point that meets the query and is at least its diversity from each of `earlier`.

    Also returns the problem's variables for the encoded features.
    """
    model = _model(population, query)
    translation = Translation(model)
    problem, columns = translation.read(), translation.imported.numbers(model.x.values())
    problem.uses[0] = problem.uses[0]._replace(shown=False)
    problem.require(query.requirement, problem.uses[0])
    problem.dtypes = {dtype: columns[mask] for dtype, mask in population.narrow_floats.items()}
    _rebase(problem, columns[query.point == 1])

    def measure(distance: Distance, lower: float = -np.inf, upper: float = np.inf) -> Array:
        return problem.embed(distance, columns[None], problem.program.variables(1, lower, upper)[None])[0]

    distance = population.distance(query.point)
    objective = measure(distance)
    problem.set_objective(objective.tolist(), [1.0], 0.0, sense=-1)
    lower, upper = problem.program.lower[columns], problem.program.upper[columns]
    # The distance's unit is what the cheapest feature costs over its span.
    costs = (distance.rates * population.spans if distance.norm else 1) * distance.weights[distance.owners]
    cheapest = costs.min(where=(lower < upper) & (costs > 0), initial=1) / distance.divisor
    problem.spans = [(columns, population.spans), (objective, np.array([cheapest]))]
    valid = population.rows[query.requirement.lead(population.scores) > 0]
    order = np.argsort(distance.predict(np.clip(valid, lower, upper))[:, 0], kind="stable")
    problem.examples = [(columns, valid[order[:_EXAMPLES]])] if len(valid) else []
    if query.max_changes is not None:
        count = len(population.attributes)
        measure(replace(distance, weights=np.full(count, count), norm=0), upper=query.max_changes + INTEGRALITY)
    # Solvers and float32 both round, and the answers must be this far apart as the user holds them.
    rounds = distance.norm != 0 and not all(
        a.levels is not None or a.integer or a.immutable for a in population.attributes
    )
    for point in earlier:
        measure(replace(population.distance(point), apart=True), lower=query.diversity + rounds * 10 * SOLVER_SLACK)
    return problem, columns


def _rebase(problem: Problem, ones: Array) -> None:
    """Leaving the query's category costs nothing by itself, so bounds are tighter if nothing depends on that column."""
    (use,), features, groups = problem.uses, problem.uses[0].predictor.features, []
    for j, feature in enumerate(features):
        span = features.columns(j)
        if feature.categories is not None:
            groups += [(span, span.start + k) for k, variable in enumerate(use.columns[span]) if variable in ones]
    if groups and problem.embeddings[0].function is use.predictor.function:
        problem.embeddings[0] = problem.embeddings[0]._replace(function=use.predictor.function.rebased(groups))


def _model(population: Population, query: Query) -> Any:
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(population.features.width))
    variables, entries = iter(model.x.values()), {}
    for attribute, columns in population.parts(query.point):
        own = [next(variables) for _ in columns]
        for variable, low, high in zip(own, *(end.tolist() for end in attribute.box(columns)), strict=True):
            if attribute.integer or attribute.levels is not None:
                variable.domain = pyo.Integers
            variable.bounds = low, high
        entries[attribute.name] = own[0] if attribute.levels is None else dict(zip(attribute.levels, own, strict=True))
    model.prediction = PredictorBlock(predictor=population.predictor, inputs=entries)
    if population.region is not None:
        outputs = list(model.prediction.outputs.values())[: population.region.n_targets]
        model.region = RealisticConstraint(inputs=entries, region=population.region, outputs=outputs)
    model.constraints = pyo.ConstraintList()
    for names, least in population.dummies:
        ones = sum(query.point[population.features.starts[population.features.names.index(name)]] for name in names)
        # A query with no level, or with two, may stay as it is.
        model.constraints.add((min(least, ones), pyo.quicksum(entries[name] for name in names), max(1, ones)))
    if query.constraints is not None:
        try:
            given = query.constraints({a.name: _for_user(a.positions, entries[a.name]) for a in population.attributes})
            for constraint in given if isinstance(given, list | tuple) or hasattr(given, "__next__") else [given]:
                model.constraints.add(constraint)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"constraints must give Pyomo constraints over the features by name, but raised {error!r}."
            ) from error
    return model


def _for_user(positions: Any, entry: Any) -> Any:
    """Ordered numbers are an expression of their value. Other levels stay a mapping to binaries."""
    if positions is not None and all(isinstance(level, Real) for level in entry):
        return sum(float(level) * choice for level, choice in entry.items())
    return entry
