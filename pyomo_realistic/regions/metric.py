"""The space in which an `LOFRegion` measures: a weight for each column, and the columns that are held."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features import Features, listing
from ..numerics import FLOAT32_STEP, Array, held_tolerances
from .base import checked_names, spans_of
from .blocks import spaced_rows
from .neighbours import CodedIndex, Index, index_rows, lengths

_RULES: dict[str, Callable[[Array], Array]] = {
    "robust": spans_of,
    "range": lambda points: np.ptp(points, axis=0),
    # About a row, so that an offset costs no digits and a constant column gives exactly 0.
    "std": lambda points: (points - points[0]).std(axis=0),
}
#: The neighbour search takes a category with more levels than this as one column of codes, for so many at most.
_MOST_PLAIN_LEVELS, _MOST_CODED = 12, 3


def compact(features: Features, points: Array) -> Array:
    """Encoded rows of data with each category as the number of its level. Those come last."""
    levels = [
        points[:, features.columns(j)] @ np.arange(f.width, dtype=float)
        for j, f in enumerate(features)
        if f.categories is not None
    ]
    return np.column_stack([points[:, ~features.one_hot], *levels]) if levels else points


class Metric:
    """`scales` has one divisor for each feature, which is 0 where the feature is held."""

    def __init__(
        self, features: Features, points: Array, scale: Any, match: list[int], norm: float, rows: Array | None = None
    ) -> None:
        """The scales are measured on `rows`, which are `compact`, or else on the points."""
        rows, self._norm = compact(features, points) if rows is None else rows, norm
        categorical = np.array([feature.categories is not None for feature in features])
        numbers = ~features.one_hot
        #: For each compact column, its feature.
        self.owners = np.append(features.owners[numbers], np.flatnonzero(categorical))
        if isinstance(scale, str):
            spreads = _RULES[scale](rows)[np.unique(self.owners, return_index=True)[1]]
            self.scales = np.where(categorical, spreads > 0, spreads)
        else:
            self.scales = scale.copy()
        self.scales[match] = 0
        # A changed category moves two one-hot columns by 1 each.
        numerators = np.where(categorical, 0.5 ** (1 / norm), 1.0)
        with np.errstate(divide="ignore"):
            self.weights = (numerators / self.scales)[features.owners]
        self.held = np.flatnonzero(np.isinf(self.weights))
        self.tolerances = np.full(len(self.held), FLOAT32_STEP)
        self.tolerances[numbers[self.held]] = held_tolerances(points[:, self.held[numbers[self.held]]])

        # Under l-infinity all other levels tie, which only the one-hot search is made for.
        levels = np.diff(features.starts) * (categorical & (self.scales > 0)) * (norm < np.inf)
        coded = [j for j in np.argsort(-levels, kind="stable")[:_MOST_CODED] if levels[j] > _MOST_PLAIN_LEVELS]
        self._coded, self._steps = [features.columns(j) for j in coded], 1 / self.scales[coded]
        self._plain = np.flatnonzero(np.isfinite(self.weights) & ~np.isin(features.owners, coded))
        # Subtracting a middle value of the data before scaling keeps the digits that an offset would take.
        some = np.sort(spaced_rows(points, 101)[:, self._plain], axis=0)
        self._origin = some[len(some) // 2]

    @property
    def has_codes(self) -> bool:
        return bool(self._coded)

    def coordinates(self, points: Array) -> Array:
        """The free columns, in scaled units, and then the codes."""
        scaled = points.take(self._plain, axis=1).astype(float, copy=False)
        scaled -= self._origin
        scaled *= self.weights[self._plain]
        codes = [points[:, columns].argmax(axis=1) for columns in self._coded]
        return np.column_stack([scaled, *codes]) if codes else scaled

    def box(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Boxes in coordinates. One that leaves a coded category open is endless."""
        low, high = self.coordinates(lower), self.coordinates(upper)
        for k, columns in enumerate(self._coded, start=len(self._plain)):
            high[:, k] = np.where(lower[:, columns].max(axis=1) > 0.5, low[:, k], np.inf)
        return low, high

    def distances(self, points: Array, point: Array) -> Array:
        gaps = self.coordinates(points)
        gaps -= self.coordinates(point[None])
        gaps[:, len(self._plain) :] = (gaps[:, len(self._plain) :] != 0) * self._steps
        return lengths(gaps, self._norm)

    def index(self, coordinates: Array) -> Index:
        return CodedIndex(coordinates, self._norm, self._steps) if self._coded else index_rows(coordinates, self._norm)

    def keys(self, points: Array) -> Array:
        """The held columns, in units in which values within 1 of each other are equal."""
        return points.take(self.held, axis=1) / self.tolerances


def checked_scale(scale: Any, features: Features, match: list[int]) -> str | Array:
    """The name of a rule, or one positive number for each feature."""
    if scale is None:
        return np.ones(len(features))
    if isinstance(scale, str) and scale in _RULES:
        return scale
    if isinstance(scale, Mapping | pd.Series):
        scale = _in_order(dict(scale.items()), features, match)
    advice = f"scale must be {listing(_RULES)}, None or one number for each of the {len(features)} features"
    try:
        scales = np.array(scale, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{advice}, not {scale!r}.") from error
    if scales.shape != (len(features),):
        raise InputError(f"{advice}, not numbers of shape {scales.shape}.")
    scales[match] = 1
    wrong = [features.names[j] for j in np.flatnonzero(~(np.isfinite(scales) & (scales > 0)))]
    if wrong:
        raise InputError(
            f"The scale of {listing(wrong)} must be positive and finite. To hold a column, name it in match."
        )
    return scales


def _in_order(scale: dict[Hashable, Any], features: Features, match: list[int]) -> list[Any]:
    """Scales by name as a list. Categorical and matched features need none."""
    given = set(checked_names("scale", list(scale), features)) | set(match)
    absent = [f.name for j, f in enumerate(features) if j not in given and f.categories is None]
    if absent:
        raise InputError(f"scale has no number for the feature(s) {listing(absent)}.")
    return [scale.get(name, 1.0) for name in features.names]
