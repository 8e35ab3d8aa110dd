"""The user's features, as the steps have shown them, each with the form that a missing value takes in it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...features import BLANK, Feature, Features, Flagged
from ...numerics import Array
from .columns import Column, Schema


@dataclass(frozen=True)
class Ignored(Feature):
    """A feature that the model drops. Nothing tells its type, so whatever is not a number counts as zero."""

    def encode(self, values: pd.Series, *, unknown_as_zeros: bool = False) -> Array:
        numbers = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, 0.0)[:, None]


def features_of(schema: Schema, split: Iterable[Column], computed: Iterable[Column], *, native: bool) -> Features:
    """Trees `split` some columns, and the others are `computed` with. `native` says whether the trees take NaN."""
    uses: dict[int, list[Column]] = defaultdict(list)
    in_arithmetic = set()
    for column in computed:
        uses[column.feature].append(column)
        in_arithmetic.add(column.feature)
    for column in split:
        uses[column.feature].append(column)
    features = []
    for j, name in enumerate(schema.names or range(schema.count)):
        labels, own = schema.labels.get(j), uses[j]
        if not own:
            features.append(Ignored(name) if labels is None else Feature(name, labels))
        elif j in in_arithmetic:
            filled = j in schema.blanks and all(column.is_filled for column in own)
            features.append(_filled(name, labels, own) if filled else Feature(name, labels))
        else:
            takes = all(column.is_filled or (native and column.blank is not None) for column in own)
            features.append(Feature(name, labels, BLANK if takes else None))
    return Features(features, named=schema.names is not None)


def _filled(name: Any, labels: tuple[Any, ...] | None, uses: list[Column]) -> Feature:
    """A missing value is the same input as its fill only if every use of the feature has that one fill."""
    fills = {column.fill for column in uses}
    fill = next(iter(fills)) if len(fills) == 1 else None
    if labels is not None:
        return Feature(name, labels, fill) if fill in labels else Feature(name, (*labels, None))
    return Flagged(name, None, min(fills - {None}, default=1.0)) if fill is None else Feature(name, None, fill)
