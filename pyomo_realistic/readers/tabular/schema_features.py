"""The user's features, as the steps have shown them, each with the form that a missing value takes in it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...features import BLANK, Feature, Features, Flagged, Hashed
from ...numerics import Array
from ...predictors.domain import Domain
from .columns import Column, Computed, Schema
from .compiling import uses_of
from .unread import UnreadStep


@dataclass(frozen=True)
class Ignored(Feature):
    """A feature that the model drops. Nothing tells its type, so whatever is not a number counts as zero."""

    def encode(self, values: pd.Series, *, unknown_as_zeros: bool = False) -> Array:
        numbers = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, 0.0)[:, None]


def features_of(schema: Schema, last: Computed, *, native: bool) -> tuple[Features, Domain | None]:
    """`native` says whether the trees take NaN."""
    uses: dict[int, list[Column]] = defaultdict(list)
    in_arithmetic = set()
    for column, stage, splits in uses_of(last):
        if not isinstance(stage.body, UnreadStep):
            uses[column.feature].append(column)
            in_arithmetic |= set() if splits else {column.feature}
    features, limits = [], []
    for j, name in enumerate(schema.names or range(schema.count)):
        labels, own, kind = schema.labels.get(j), uses[j], schema.kinds.get(j)
        ends = np.array([(-np.inf, np.inf), *(column.domain() for column in own if labels is None)])
        low, high = ends[:, 0].max(), ends[:, 1].min()
        if not own:
            feature = Ignored(name) if labels is None else Feature(name, labels)
        elif j in in_arithmetic:
            filled = j in schema.blanks and all(column.is_filled for column in own)
            feature = _filled(name, labels, own, float(np.clip(1, low, high))) if filled else Feature(name, labels)
        else:
            takes = all(column.is_filled or (native and column.blank is not None) for column in own)
            feature = Feature(name, labels, BLANK if takes else None)
        if isinstance(kind, Hashed):
            feature = replace(kind, name=name)
        elif kind is not None and labels is None:
            feature = replace(
                kind, name=name, fill=None if isinstance(feature, Flagged) else feature.fill if own else 0.0
            )
        features.append(feature)
        limits += [(low, high), *[(-np.inf, np.inf)] * (feature.width - 1)]
    domain = Domain(*np.transpose(limits)) if np.isfinite(limits).any() else None
    return Features(features, named=schema.names is not None), domain


def _filled(name: Any, labels: tuple[Any, ...] | None, uses: list[Column], stand_in: float) -> Feature:
    """A missing value is the same input as its fill only if every use of the feature has that one fill."""
    fills = {column.fill for column in uses}
    fill = next(iter(fills)) if len(fills) == 1 else None
    if labels is not None:
        return Feature(name, labels, fill) if fill in labels else Feature(name, (*labels, None))
    if fill is not None:
        return Feature(name, None, fill)
    return Flagged(
        name, None, stand_in if any(each.is_curved for each in uses) else min(fills - {None}, default=stand_in)
    )
