"""Everything that an answer must meet."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..numerics import FLOAT64_STEP, SLACK, Array, round_inwards
from ..predictors.distance import Distance
from ..problem.requirements import IsClass, Requirement
from .attributes import Attribute
from .axes import Axes
from .model import SeenModel
from .population import Population
from .realism import Realistic
from .rows import QueryRow

#: A lead is clear at this many times the model's rounding.
_CLEAR = 100


@dataclass(eq=False)
class Memory:
    """What one search leaves for the next. The variants of a query share it."""

    #: The leaves that were listed last, after a key for what they depend on.
    leaves: tuple[Any, Any] = None, None
    #: The points at which the model itself meets the requirement, as bytes.
    confirmed: set[bytes] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class Query:
    """An answer is at least `diversity` from each of `earlier`, and meets the requirement in each of `scenarios`.

    A scenario is a point. It stands for the point of an answer's tolerance box that is nearest to it.
    """

    population: Population
    row: QueryRow
    attributes: tuple[Attribute, ...]
    requirement: Requirement
    realistic: Realistic | None
    max_changes: int | None
    constraints: Callable[[dict[Hashable, Any]], Any] | None
    diversity: float
    earlier: tuple[Array, ...] = ()
    scenarios: tuple[Array, ...] = ()
    memory: Memory = field(default_factory=Memory)

    def after(self, answer: Array) -> "Query":
        """The query for the next answer. It keeps what was computed for this one."""
        twin = copy(self)
        vars(twin).update(earlier=(*self.earlier, answer))
        vars(twin).pop("from_earlier", None)
        return twin

    @property
    def point(self) -> Array:
        return self.row.point

    @cached_property
    def distance(self) -> Distance:
        return self.population.distance(self.point)

    @cached_property
    def from_earlier(self) -> list[Distance]:
        return [self.population.distance(point) for point in self.earlier]

    @cached_property
    def box(self) -> Array:
        """The lower and the upper bounds of the encoded columns."""
        features = self.population.features
        return np.hstack([a.box(self.point[features.columns(j)]) for j, a in enumerate(self.attributes)])

    @property
    def is_empty(self) -> bool:
        """Whether the bounds alone, or the region's context, leave no point."""
        features, (lower, upper), steps = self.population.features, self.box, self.by_column("step")
        counts = (self.box - self.point) / np.where(steps, steps, 1)
        first, last = round_inwards(*np.where(steps, counts, self.box))
        crossed = np.where((steps > 0) | self.by_column("integer"), first > last, lower > upper)
        no_level = features.one_hot & (np.add.reduceat(upper, features.starts[:-1]) == 0)[features.owners]
        return bool((crossed | no_level).any() or (self.realistic and not len(self.realistic.region.pieces.radii)))

    @property
    def is_coarse(self) -> bool:
        """Whether a step to the next float is more than the slack in some column, as in float32 or with an offset."""
        spans = self.population.spans
        noise = FLOAT64_STEP * np.abs(self.point) * (spans > 0)
        return bool(self.population.narrow_floats or (noise > SLACK * spans).any())

    @cached_property
    def axes(self) -> Axes:
        return Axes(self)

    @cached_property
    def start(self) -> Array:
        """The query, with each number moved into its bounds."""
        return np.where(self.population.features.one_hot, self.point, np.clip(self.point, *self.box))

    @cached_property
    def pivot(self) -> Array:
        """Where each scenario equals the answer. If the bounds force a change, it lies a tolerance outside them."""
        return self.start + self.by_column("tolerance") * np.sign(self.point - self.start)

    @cached_property
    def model(self) -> SeenModel:
        return SeenModel.of(self.row.view, self.requirement.predictor.function, self.point, self.by_column("immutable"))

    @property
    def curved(self) -> bool:
        """Whether the requirement asks for more than its inequalities: a softmax probability among several classes."""
        requirement, predictor = self.requirement, self.requirement.predictor
        several = predictor.probability == "logits" and len(predictor.classes or ()) > 2
        return several and isinstance(requirement, IsClass) and requirement.probability is not None

    def by_column(self, name: str) -> Array:
        """One field of the attributes, for each encoded column."""
        if name not in self._fields:
            self._fields[name] = np.array([getattr(a, name) for a in self.attributes])[self.population.features.owners]
        return self._fields[name]

    @cached_property
    def _fields(self) -> dict[str, Array]:
        return {}

    @cached_property
    def dummies(self) -> list[tuple[Array, float, float]]:
        """Each group's columns, and the least and the most ones in them. A query with no level, or two, may stay so."""
        features, groups = self.population.features, []
        for names, least in self.population.dummies:
            columns = features.starts[[features.names.index(name) for name in names]]
            ones = self.point[columns].sum()
            groups.append((columns, min(least, ones), max(1, ones)))
        return groups

    @property
    def fits_axes(self) -> bool:
        """Whether a search on `axes` can do: the user has no constraints, and no group of dummies has two ones."""
        return self.constraints is None and all(most <= 1 for _, _, most in self.dummies)

    def scores(self, points: Array) -> Array:
        return self.requirement.predictor.scores(self.row.view(points))

    @cached_property
    def unit(self) -> float:
        """The span of the scores."""
        scores = self.population.scores[np.isfinite(self.population.scores).all(axis=1)]
        span = np.ptp(scores, axis=0).max() if len(scores) else 0
        return float(span or np.nan_to_num(np.abs(self.scores(self.point[None])).max()) or 1)

    @cached_property
    def doubt(self) -> float:
        """The lead within which the model's own rounding decides."""
        return self.requirement.least_lead(self.unit)

    @property
    def clear_lead(self) -> float:
        """Beyond this lead, on either side, the model itself need not be asked."""
        return _CLEAR * self.doubt

    def meets(self, points: Array, *, clearly: bool = False) -> Array:
        return self.judged(points, clearly=clearly)[0]

    def judged(self, points: Array, *, clearly: bool = False) -> tuple[Array, Array]:
        """For each point, whether it meets the requirement, and its lead. A tie is up to the model itself.

        Trees tie within rounding. Any other model's lead may be that small, unless it is to be met `clearly`.
        """
        columns, requirement = self.row.view(points), self.requirement
        scores, stepwise = requirement.predictor.scores(columns), requirement.predictor.function.stepwise
        leads = requirement.lead(scores)
        met, tied = leads > clearly * self.doubt, np.abs(leads) <= stepwise * self.doubt
        if tied.any():
            # Points with the same scores are in the same leaves, or as good as the same point.
            _, first, places = np.unique(scores[tied], axis=0, return_index=True, return_inverse=True)
            verdicts = [self._wins_tie(columns[[k]], scores[[k]]) for k in np.flatnonzero(tied)[first]]
            met[tied] = np.array(verdicts)[places.ravel()]
        return met, leads

    def is_spaced(self, points: Array, *, slack: float = 0.0) -> Array:
        """For each point, whether it is far enough from the earlier answers, but for a share."""
        spaced = np.ones(len(points), dtype=bool)
        for distance in self.from_earlier:
            spaced &= distance.predict(points)[:, 0] >= self.diversity * (1 - slack)
        return spaced

    def allows(self, points: Array) -> Array:
        """For each point, whether it is realistic and far enough from the earlier answers."""
        allowed = self.is_spaced(points)
        if self.realistic and allowed.any():
            allowed[allowed] = self.realistic.holds(points[allowed])
        return allowed

    def confirms(self, points: Array) -> bool:
        """Whether the model itself meets the requirement at all the points. It is asked once for each."""
        points = points[[point.tobytes() not in self.memory.confirmed for point in points]]
        holds = not len(points) or self.requirement.holds_in_original(self.row.view(points), self.scores(points))
        if holds:
            self.memory.confirmed.update(point.tobytes() for point in points)
        return holds

    def _wins_tie(self, columns: Array, scores: Array) -> bool:
        requirement = self.requirement
        return requirement.is_met(scores, self.unit) is not False and requirement.holds_in_original(columns, scores)
