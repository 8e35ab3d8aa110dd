"""What all of an explainer's queries share: the data's features, and the model as it acts on them."""

from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..components.inputs import match
from ..errors import InputError
from ..features import Features, Hashed
from ..numerics import Array, robust_spans
from ..predictors.distance import Distance
from ..predictors.predictor import Original, Predictor
from ..readers.check import check_at
from .attributes import Attribute
from .describing import describe
from .dummies import dummy_groups
from .views import View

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
    """`rows` are some encoded real rows, with their `scores` and the `spans` of their columns. A blank in them is NaN.

    `view` gives the model's columns.
    """

    def __init__(self, predictor: Predictor, data: pd.DataFrame, norm: float, **options: Mapping[str, Any]) -> None:
        """`options` are those of `describe`."""
        self.norm, self.dtypes, names = norm, data.dtypes, list(data.columns)
        sources = list(match({name: name for name in names}, predictor.features, "The model", spare=False).values())
        pairs = list(zip(sources, predictor.features, strict=True))
        known = {name: tuple(c for c in f.categories if c is not None) for name, f in pairs if f.categories}
        hashed = [name for name, feature in pairs if isinstance(feature, Hashed)]
        self.attributes = describe(data, known, hashed, **options)
        if predictor.domain is not None:
            ends = dict(zip(sources, np.transpose(predictor.domain)[predictor.features.starts[:-1]], strict=True))
            self.attributes = [a if a.levels else _within(a, *ends[a.name]) for a in self.attributes]
        self.features = Features((a.feature for a in self.attributes), named=names != list(range(len(names))))
        self.view = View.of(self.features, predictor.features, sources)
        self.dummies = dummy_groups(data[[a.name for a in self.attributes if a.levels is None and not a.dated]])
        binary = {name for group, _ in self.dummies for name in group}
        self.attributes = [replace(a, integer=True) if a.name in binary else a for a in self.attributes]

        sample = data.iloc[np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS]]
        if sample.isna().to_numpy().any():
            sample = sample.dropna(subset=[name for name, feature in pairs if not feature.takes_blanks])
        for a in self.attributes:
            sample = sample if a.levels is None else sample[sample[a.name].isin(a.levels) | sample[a.name].isna()]
        self.predictor = predictor.as_read
        try:
            self._score(sample)
        except InputError:  # A model that is known through its values alone shows only now that it takes no blanks.
            self._score(sample.dropna())
        known_values = (column[~np.isnan(column)] for column in self.rows.T)
        self.spans = np.array([robust_spans(each[:, None])[0] if len(each) else 0.0 for each in known_values])
        check_at(predictor, self._columns[:_CHECKED_ROWS], "model")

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

    def _score(self, sample: pd.DataFrame) -> None:
        features = self.predictor.features
        self.rows = np.hstack([_encoded(a, sample[a.name]) for a in self.attributes])
        self._columns = features.encode(sample[self.view.sources].set_axis(features.names, axis=1))
        self.scores = self.predictor.scores(self._columns)

    @cached_property
    def with_spread(self) -> "Population":
        """The same rows, with a committee's spreads among the scores."""
        other = copy(self)
        other.predictor = self.predictor.require_committee()[1]
        other.scores = other.predictor.scores(self._columns)
        return other

    def parts(self, point: Array) -> list[tuple[Attribute, Array]]:
        return [(attribute, point[self.features.columns(j)]) for j, attribute in enumerate(self.attributes)]

    def distance(self, point: Array) -> Distance:
        rates = np.concatenate([attribute.rates(columns) for attribute, columns in self.parts(point)])
        return Distance(self.features, point, rates, np.array([a.weight for a in self.attributes]), self.norm)

    def in_dtypes(self, points: Array) -> Array:
        """The points, rounded as the user will hold them."""
        points = points.copy()
        for dtype, mask in self.narrow_floats.items():
            points[..., mask] = points[..., mask].astype(dtype)
        return points


def _within(attribute: Attribute, low: float, high: float) -> Attribute:
    """The attribute, kept to where the model is defined."""
    return replace(attribute, low=max(attribute.low, low), high=min(attribute.high, high))


def _encoded(attribute: Attribute, column: pd.Series) -> Array:
    columns, known = np.full((len(column), attribute.feature.width), np.nan), pd.notna(column.array)
    if not attribute.dated:
        columns[known] = attribute.feature.encode(column if known.all() else column[known])
    return columns
