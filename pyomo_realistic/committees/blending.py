"""Each member of a committee as a weighted mean of its clone and a Gaussian process on the same rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing

from ..errors import InputError
from ..features import converted
from ..numerics import LEAST_PRECISION, Array
from .halves import MOST_CATEGORIES
from .processes import Processes

#: The shares that "auto" tries. They are few, so that a part that adds next to nothing is left out.
_SHARES = np.linspace(0, 1, 11)
#: The rows on which a column is shuffled, to see whether the clones use it.
_SHUFFLED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Blend:
    """The processes' share in each output, and the processes of each output in which that is above zero."""

    shares: Array
    processes: dict[int, Pipeline]

    def mixed(self, clones: Array, processes: Sequence[Array]) -> Array:
        """From the clones' values, of shape (members, rows, outputs), and each pipeline's, of shape (rows, members)."""
        values = clones * (1 - self.shares)
        for j, own in zip(self.processes, processes, strict=True):
            values[:, :, j] += self.shares[j] * own.T
        return values

    def values(self, clones: Array, X: Any) -> Array:
        return self.mixed(clones, [pipeline.predict(X) for pipeline in self.processes.values()])


NO_BLEND = Blend(np.zeros(1), {})


def checked_share(blend: Any) -> float | None:
    """None stands for the share that does best on held-out rows."""
    if isinstance(blend, str) and blend == "auto":
        return None
    if isinstance(blend, bool) or not isinstance(blend, Real) or not 0 <= float(blend) <= 1:
        raise InputError(f"blend must be 'auto' or a share from 0 to 1, not {blend!r}.")
    return float(blend)


def fit_blend(
    clones: Callable[[Any], Array], X: Any, y: Array, masks: Array, share: float | None, rng: np.random.RandomState
) -> Blend:
    """`clones(X)` gives the clones' values, and `masks` the rows that each has seen."""
    order = rng.permutation(len(y))
    X, y, masks = _safe_indexing(X, order), y.reshape(len(y), -1)[order].astype(float), masks[:, order]
    encoder = _encoder(clones, X)
    if encoder is None and share is None:
        return NO_BLEND
    if encoder is None:
        raise InputError(
            f"blend needs a column of numbers, or of at most {MOST_CATEGORIES} categories, that the estimator uses."
        )
    columns, values = encoder.fit_transform(X), clones(X)
    shares, processes = np.zeros(y.shape[1]), {}
    for j, target in enumerate(y.T):
        own = Processes().fit(columns, target, masks)
        shares[j] = share or _best_share(values[:, :, j], own.predict(columns).T, target, ~masks)
        if shares[j]:
            processes[j] = make_pipeline(encoder, own)
    return Blend(shares, processes)


def _best_share(clones: Array, processes: Array, y: Array, unseen: Array) -> float:
    """That with the least squared error, where each row is predicted by the members that have not seen it."""
    rows = unseen.any(axis=0)
    first, second = (values[:, rows].mean(axis=0, where=unseen[:, rows]) for values in (clones, processes))
    errors = y[rows] - first - np.outer(_SHARES, second - first)
    return _SHARES[(errors**2).sum(axis=1).argmin()]


def _encoder(clones: Callable[[Any], Array], X: Any) -> ColumnTransformer | None:
    """A column that the user's pipeline drops must not come back through the processes."""
    table = pd.DataFrame(converted(X)).infer_objects()
    numbers, categories = [], []
    for j in _used_columns(clones, converted(_safe_indexing(X, np.arange(min(len(table), _SHUFFLED_ROWS))))):
        column = table.iloc[:, j]
        if pd.api.types.is_numeric_dtype(column):
            numbers.append(j)
        elif column.dtype.kind == "O" and column.nunique() <= MOST_CATEGORIES:
            categories.append(j)
    filled = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = [step for step in [("numbers", filled, numbers), ("categories", one_hot, categories)] if step[2]]
    return ColumnTransformer(steps) if steps else None


def _used_columns(clones: Callable[[Any], Array], rows: Any) -> list[int]:
    """Those that change a prediction when each row takes the value of the next. The rows are in random order."""
    before, following = clones(rows), np.roll(np.arange(len(rows)), 1)
    used = []
    for j in range(rows.shape[1]):
        shuffled = rows.copy()
        if isinstance(rows, pd.DataFrame):
            shuffled.isetitem(j, rows.iloc[following, j].set_axis(rows.index))
        else:
            shuffled[:, j] = rows[following, j]
        if (np.abs(clones(shuffled) - before) > LEAST_PRECISION * np.abs(before).max()).any():
            used.append(j)
    return used
