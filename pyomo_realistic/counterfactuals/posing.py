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
from ..features import Features
from ..geometry.neighbourhoods import Balls
from ..numerics import Array
from ..predictors.predictor import Predictor
from ..problem.problem import Problem
from ..problem.requirements import Verdict
from ..regions import Region
from .attributes import Attribute
from .distance import Distance


@dataclass(frozen=True)
class Setting:
    """What all of an explainer's queries share. `single` marks the encoded columns that are float32."""

    attributes: Sequence[Attribute]
    features: Features
    predictor: Predictor
    norm: float
    region: Region | None
    single: Array

    def parts(self, point: Array) -> list[tuple[Attribute, Array]]:
        return [(attribute, point[self.features.columns(j)]) for j, attribute in enumerate(self.attributes)]

    def distance(self, point: Array, *, apart: bool = False) -> Distance:
        rates = np.concatenate([attribute.rates(columns) for attribute, columns in self.parts(point)])
        weights = np.array([attribute.weight for attribute in self.attributes])
        return Distance(point, rates, self.features.owners, weights, self.norm, apart=apart)


@dataclass(frozen=True)
class Query:
    point: Array
    verdict: Verdict
    max_changes: int | None
    constraints: Callable[[dict[Hashable, Any]], Any] | None
    diversity: float


@dataclass(frozen=True)
class Focus:
    """Maps an objective value, which is minus a distance, to the ball of that radius around the query."""

    distance: Distance
    columns: Array

    def __call__(self, value: float) -> Balls | None:
        distance = self.distance
        weights = distance.rates * distance.weights[distance.owners]
        priced = weights > 0
        if distance.norm == 0 or not priced.any() or value == -np.inf:
            return None
        radius = np.array([max(-value, 0) * distance.divisor * (1 + 1e-9)])
        return Balls(self.columns[priced], weights[priced], distance.norm, distance.centre[None, priced], radius)


@dataclass(frozen=True)
class Posed:
    """`columns` are the problem's variables for the encoded features."""

    problem: Problem
    columns: Array
    distance: Distance


def pose(setting: Setting, query: Query, earlier: Sequence[Array]) -> Posed:
    """The nearest point that meets the query and is at least its diversity from each of `earlier`."""
    model = _model(setting, query)
    translation = Translation.of(model)
    problem, (use,) = translation.problem, translation.problem.uses
    columns = translation.reader.numbers(model.x.values())
    problem.single_precision, problem.shows_predictions = columns[setting.single], False
    problem.demand(query.verdict, use)
    _rebase(problem, columns[query.point == 1])

    def measure(distance: Distance, lower: float = 0.0, upper: float = np.inf) -> Array:
        value = problem.program.variables(1, lower or -np.inf, upper)
        problem.embed(distance, columns, value)
        return value

    distance = setting.distance(query.point)
    problem.set_objective(measure(distance).tolist(), [1.0], 0.0, sense=-1)
    problem.focus = Focus(distance, columns)
    if query.max_changes is not None:
        count = len(setting.attributes)
        measure(
            Distance(query.point, distance.rates, distance.owners, np.full(count, count), 0),
            upper=query.max_changes + 1e-6,
        )
    for point in earlier:
        # Solvers and float32 both round, and the answers must be this far apart as the user holds them.
        measure(
            setting.distance(point, apart=True),
            lower=query.diversity + (setting.norm != 0) * 1e-6 * (not _is_discrete(setting)),
        )
    return Posed(problem, columns, distance)


def _is_discrete(setting: Setting) -> bool:
    return all(a.levels is not None or a.integer or a.immutable for a in setting.attributes)


def _rebase(problem: Problem, ones: Array) -> None:
    """Leaving the query's category costs nothing by itself, so bounds are tighter if nothing depends on that column."""
    (use,), embedding = problem.uses, problem.embeddings[0]
    features, groups = use.predictor.features, []
    for j, feature in enumerate(features):
        span = features.columns(j)
        if feature.categories is not None and use.predictor.projection is None:
            groups += [(span, span.start + k) for k, variable in enumerate(use.columns[span]) if variable in ones]
    if groups:
        problem.embeddings[0] = embedding._replace(function=embedding.function.rebased(groups))


def _model(setting: Setting, query: Query) -> Any:
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(setting.features.width))
    variables, entries = iter(model.x.values()), {}
    for attribute, columns in setting.parts(query.point):
        own = [next(variables) for _ in columns]
        for variable, low, high in zip(own, *(end.tolist() for end in attribute.box(columns)), strict=True):
            if attribute.integer or attribute.levels is not None:
                variable.domain = pyo.Integers
            variable.bounds = low, high
        entries[attribute.name] = own[0] if attribute.levels is None else dict(zip(attribute.levels, own, strict=True))
    model.prediction = PredictorBlock(predictor=setting.predictor, inputs=entries)
    if setting.region is not None:
        outputs = model.prediction.outputs if setting.region.n_targets else None
        model.region = RealisticConstraint(inputs=entries, region=setting.region, outputs=outputs)
    if query.constraints is not None:
        model.constraints = pyo.ConstraintList()
        try:
            given = query.constraints({a.name: _for_user(a, entries[a.name]) for a in setting.attributes})
            for constraint in given if isinstance(given, list | tuple) or hasattr(given, "__next__") else [given]:
                model.constraints.add(constraint)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"constraints must give Pyomo constraints over the features by name, but raised {error!r}."
            ) from error
    return model


def _for_user(attribute: Attribute, entry: Any) -> Any:
    """Ordered numbers are an expression of their value. Other levels stay a mapping to binaries."""
    if attribute.positions is not None and all(isinstance(level, Real) for level in entry):
        return sum(float(level) * choice for level, choice in entry.items())
    return entry


def in_single_precision(predictor: Predictor) -> Predictor:
    """Given float32 columns, scalers work in float32 too."""
    return replace(predictor, precision=max(predictor.precision, 2e-7))
