"""The region as it bears on one row, and the one that `region=True` builds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..components.inputs import match
from ..errors import InputError, InputTypeError
from ..features import listing
from ..numerics import Array
from ..regions import LOFRegion, Region
from .population import Population
from .rows import QueryRow, holding
from .views import View

#: `region=True` is fitted to at most this many rows, and holds this share of real ones.
_MOST_ROWS, _COVERAGE = 4000, 0.9
#: An unusual row's answer may score this many times what the row does. At 1, nearly any step would be refused.
_LEEWAY = 1.1


@dataclass(frozen=True, eq=False)
class Realistic:
    """A region without a context, and the `view` of its columns. It is `optional` if the row itself is outside it."""

    region: Any
    view: View
    optional: bool = False

    def holds(self, points: Array) -> Array:
        return self.region.holds(self.view(points))


class Realism:
    def __init__(self, region: Any, population: Population, data: pd.DataFrame) -> None:
        """With `region=True`, the region gives way to a row that is unusual already."""
        self.lenient, fixed = region is True, [a.name for a in population.attributes if a.immutable]
        if self.lenient:
            region = _for_recourse(data, fixed)
        if not isinstance(region, Region):
            raise InputTypeError(f"region must be True or a region such as LOFRegion(X), not {type(region).__name__}.")
        self.region: Any = region
        sources = list(match({name: name for name in data.columns}, region.features, "The region", spare=True).values())
        pairs = list(zip(sources, region.features, strict=True))
        if moving := [name for name, feature in pairs if feature.name in region.context and name not in fixed]:
            raise InputError(f"The region's context has {listing(moving)}, which may change. Name it in immutable.")
        numbers = {a.name for a in population.attributes if a.levels is None and not a.dated}
        if labels := [name for name, feature in pairs if feature.categories is not None and name in numbers]:
            raise InputError(f"The region takes {listing(labels)} as categories. Name them in categorical too.")
        given = np.array([feature.name in region.context for feature in region.features])
        self._context, self._decisions = (
            View.of(population.features, region.features.take(own), [sources[j] for j in own])
            for own in (np.flatnonzero(given), np.flatnonzero(~given))
        )

    def of(self, row: QueryRow) -> Realistic | None:
        """None where a lenient region cannot judge the row, for a blank or a category that it has not seen."""
        try:
            context, view = (holding(each, row.held, "region") for each in (self._context, self._decisions))
        except InputError:
            if self.lenient:
                return None
            raise
        contexts, point = context(row.point[None]), view(row.point[None])
        region = self._case(self.region, contexts, point)
        if not self.lenient or region.holds(point)[0]:
            return Realistic(region, view)
        threshold = _LEEWAY * region.scores(point)[0]
        if threshold == np.inf:
            return None
        if threshold > self.region.threshold:
            region = self._case(self.region.with_threshold(threshold), contexts, point)
        return Realistic(region, view, optional=not region.holds(point)[0])

    def _case(self, region: Any, contexts: Array, point: Array) -> Region:
        if not region.context:
            return region
        cases = region.cases(contexts).with_blanks(point)
        if self.lenient:
            lower, upper = np.minimum(cases.lower, point), np.maximum(cases.upper, point)
            cases = replace(cases, lower=lower, upper=upper, near=np.ones(1, dtype=bool))
        return cases.case(0)


def _for_recourse(data: pd.DataFrame, fixed: list[Any]) -> Region:
    """Whether the features that may change are usual for someone with those that may not."""
    if len(fixed) == data.shape[1]:
        raise InputError("region=True needs a feature that may change, but all are immutable.")
    chosen = np.zeros(len(data), dtype=bool)
    chosen[np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS]] = True
    # Each column keeps a blank if it has one, and a value.
    chosen[data.isna().to_numpy().argmax(axis=0)] = chosen[data.isna().to_numpy().argmin(axis=0)] = True
    return LOFRegion(data[chosen], coverage=_COVERAGE, context=fixed)
