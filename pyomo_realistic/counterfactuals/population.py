"""What all of an explainer's queries share: the data's features, and the model as it acts on them."""

from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..components.inputs import match
from ..features import Features
from ..numerics import Array, robust_spans
from ..predictors.distance import Distance
from ..predictors.predictor import Original, Predictor
from ..readers.check import check_at
from ..regions import Region
from .attributes import Attribute, describe
from .dummies import dummy_groups

#: Real rows kept as starting points, and those on which the reading of the model is checked.
_MOST_ROWS, _CHECKED_ROWS = 2000, 64


@dataclass(frozen=True, eq=False)
class _InDtypes:
    """The original model, asked with the narrow floats that the user holds: its scalers then round otherwise."""

    original: Original
    dtypes: dict[Hashable, Any]

    def values(self, rows: pd.DataFrame) -> Array:
        return self.original.values(rows.astype(self.dtypes))

    def labels(self, rows: pd.DataFrame) -> Array:
        return self.original.labels(rows.astype(self.dtypes))


class Population:
    """`rows` are some encoded real rows, with their `scores` and the `spans` of their columns."""

    def __init__(
        self, predictor: Predictor, data: pd.DataFrame, norm: float, region: Region | None, **options: Mapping[str, Any]
    ) -> None:
        """`options` are those of `describe`."""
        self.norm, self.region, self.dtypes, names = norm, region, data.dtypes, {name: name for name in data.columns}
        #: The data's column for each of the predictor's features.
        self._sources = list(match(names, predictor.features, "The model", spare=False).values())
        if region is not None:
            match(names, region.features, "The region", spare=True)
        pairs = list(zip(self._sources, predictor.features, strict=True))
        self.attributes = describe(data, {name: f.categories for name, f in pairs if f.categories}, **options)
        self.features = Features((a.feature for a in self.attributes), named=list(names) != list(range(len(names))))
        self.dummies = dummy_groups(data[[a.name for a in self.attributes if a.levels is None]])
        binary = {name for group, _ in self.dummies for name in group}
        self.attributes = [replace(a, integer=True) if a.name in binary else a for a in self.attributes]

        sample = data.iloc[np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS]].dropna()
        for attribute in self.attributes:
            sample = sample if attribute.levels is None else sample[sample[attribute.name].isin(attribute.levels)]
        self.predictor = predictor.as_read
        self.rows, columns = self.features.encode(sample), self.model_columns(sample)
        self.scores = predictor.scores(columns)
        self.spans = robust_spans(self.rows) if len(sample) else np.zeros(self.features.width)
        check_at(predictor, columns[:_CHECKED_ROWS], "model")

        floats = {
            name: np.dtype(getattr(kind, "numpy_dtype", kind)) for name, kind in data.dtypes.items() if kind.kind == "f"
        }
        narrow = {name: kind for name, kind in floats.items() if kind.itemsize < np.dtype(float).itemsize}
        #: For each float type narrower than float64, a mask of its encoded columns.
        self.narrow_floats = {
            kind: np.array([name in narrow and narrow[name] == kind for name in names])[self.features.owners]
            for kind in set(narrow.values())
        }
        if narrow:
            original = _InDtypes(predictor.original, {f.name: narrow[name] for name, f in pairs if name in narrow})
            precision = max(predictor.precision, float(np.finfo(np.float32).eps))
            both = predictor.with_spread
            both = both and replace(both, original=replace(original, original=both.original), precision=precision)
            self.predictor = replace(self.predictor, original=original, precision=precision, with_spread=both)

    @cached_property
    def with_spread(self) -> "Population":
        """The same rows, with a committee's spreads among the scores."""
        other = copy(self)
        other.predictor = self.predictor.require_committee()[1]
        other.scores = other.predictor.scores(self.model_columns(self.features.decode(self.rows)))
        return other

    def model_columns(self, rows: pd.DataFrame) -> Array:
        features = self.predictor.features
        return features.encode(rows[self._sources].set_axis(features.names, axis=1))

    def parts(self, point: Array) -> list[tuple[Attribute, Array]]:
        return [(attribute, point[self.features.columns(j)]) for j, attribute in enumerate(self.attributes)]

    def distance(self, point: Array) -> Distance:
        rates = np.concatenate([attribute.rates(columns) for attribute, columns in self.parts(point)])
        return Distance(self.features, point, rates, np.array([a.weight for a in self.attributes]), self.norm)

    def frame(self, points: Array, query: pd.DataFrame | None) -> pd.DataFrame:
        """Encoded points with the data's dtypes, widened where a value needs it. The first point is the query.

        With the `query` as it was given, an unchanged whole number keeps the digits that a float64 lacks.
        """
        frame, columns = self.features.decode(points), {}
        for name, kind in self.dtypes.items():
            column = frame[name]
            if isinstance(kind, pd.CategoricalDtype) and not column.isin(kind.categories).all():
                kind = pd.CategoricalDtype(pd.unique(pd.Series([*kind.categories, *column])), kind.ordered)
            elif kind.kind in "iub" and not _fits(column, kind):
                kind = np.dtype("int64") if isinstance(kind, np.dtype) else pd.Int64Dtype()
            columns[name] = column.astype(kind)
            if query is not None and kind.kind in "iu":
                columns[name] = columns[name].mask(column == column.iloc[0], int(query[name].iloc[0]))
        return pd.DataFrame(columns)


def _fits(values: pd.Series, kind: Any) -> bool:
    limits: Any = np.iinfo(getattr(kind, "numpy_dtype", kind)) if kind.kind != "b" else None
    low, high = (0, 1) if limits is None else (limits.min, limits.max)
    return all(low <= value <= high for value in values.tolist())
