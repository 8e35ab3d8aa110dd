"""The space in which an `LOFRegion` measures: a weight for each column, and the columns that are held."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features import Features, listing
from ..numerics import Array, held_tolerances
from .base import checked_names, spans_of
from .blocks import sample

_RULES: dict[str, Callable[[Array], Array]] = {
    "robust": spans_of,
    "range": lambda points: np.ptp(points, axis=0),
    # About a row, so that an offset costs no digits and a constant column gives exactly 0.
    "std": lambda points: (points - points[0]).std(axis=0),
}


class Metric:
    """`scales` has one divisor for each feature, which is 0 where the feature is held."""

    def __init__(self, features: Features, points: Array, scale: Any, match: list[int], norm: float) -> None:
        categorical = np.array([feature.categories is not None for feature in features])
        if isinstance(scale, str):
            spreads = _RULES[scale](points)[features.starts[:-1]]
            self.scales = np.where(categorical, spreads > 0, spreads)
        else:
            self.scales = scale.copy()
        self.scales[match] = 0
        # A changed category moves two one-hot columns by 1 each.
        numerators = np.where(categorical, 0.5 ** (1 / norm), 1.0)
        with np.errstate(divide="ignore"):
            self.weights = (numerators / self.scales)[features.owners]
        self.held = np.flatnonzero(np.isinf(self.weights))
        self.free = np.flatnonzero(np.isfinite(self.weights))
        # Subtracting a middle value of the data before scaling keeps the digits that an offset would take.
        some = np.sort(sample(points, 101)[:, self.free], axis=0)
        self._origin = some[len(some) // 2]
        self.tolerances = held_tolerances(points[:, self.held])

    def coordinates(self, points: Array) -> Array:
        """The free columns, in scaled units."""
        scaled = points.take(self.free, axis=1).astype(float, copy=False)
        scaled -= self._origin
        scaled *= self.weights[self.free]
        return scaled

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
