"""The usual decision for a context: a ridge regression, and boosted trees on what that leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..features import Dated, Features
from ..numerics import Array
from ..predictors.trees import TreeEnsemble
from ..readers import read_predictor
from .base import spans_of

_FOLDS, _MOST_ROWS, _MOST_TREES = 4, 50_000, 200
#: Values count for at most this many robust spans from their median, so that a mistyped one tilts nothing.
_REACH = 1.5
_PENALTIES = np.geomspace(1e-3, 1e4, 8)
#: The cycles, in days, that a decision may follow.
_YEAR, _WEEK = 365.2425, 7


@dataclass(frozen=True, eq=False)
class Standard:
    """Encoded contexts as bounded numbers near one, with each date's season and weekday added."""

    middle: Array
    spans: Array
    dates: Array

    @classmethod
    def of(cls, features: Features, contexts: Array) -> "Standard":
        spans, dated = spans_of(contexts), [isinstance(feature, Dated) for feature in features]
        return cls(np.median(contexts, axis=0), np.where(spans > 0, spans, np.inf), features.starts[:-1][dated])

    def __call__(self, contexts: Array) -> Array:
        days = contexts[:, self.dates]
        cycles = np.sin(2 * np.pi * days / _YEAR), np.cos(2 * np.pi * days / _YEAR), days % _WEEK / _WEEK
        return np.hstack([np.clip((contexts - self.middle) / self.spans, -_REACH, _REACH), *cycles])


@dataclass(frozen=True, eq=False)
class Usual:
    """`middle + span * (z[0] + trees(z))`, with `z = table @ weights`.

    `z[0]` is the ridge regression. Each other entry is a number of the context, or a category's effect in it.
    """

    weights: Array
    trees: TreeEnsemble
    middle: float
    span: float

    def __call__(self, table: Array) -> Array:
        z = table @ self.weights
        return self.middle + self.span * (z[:, 0] + self.trees.predict(z)[:, 0])

    def arrays(self) -> dict[str, Any]:
        return {**vars(self), "trees": self.trees.arrays()}

    @classmethod
    def restored(cls, trees: dict[str, Any], **others: Any) -> "Usual":
        return cls(trees=TreeEnsemble(**trees), **others)


def cross_fitted(features: Features, table: Array, values: Array, known: Array) -> tuple[Usual, Array]:
    """The usual value from the `known` rows, and each row's own from a model that has not seen it."""
    order = np.random.default_rng(0).permutation(len(table))
    unseen, folds = np.empty(len(table)), np.argsort(order) % _FOLDS
    order = order[known[order]]
    for fold in range(_FOLDS):
        rows = order[folds[order] != fold][:_MOST_ROWS]
        rows = rows if len(rows) > 1 else order
        unseen[folds == fold] = _fitted(features, table[rows], values[rows])(table[folds == fold])
    return _fitted(features, table[order[:_MOST_ROWS]], values[order[:_MOST_ROWS]]), unseen


def _fitted(features: Features, table: Array, values: Array) -> Usual:
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import RidgeCV

    middle, span = float(np.median(values)), float(spans_of(values[:, None])[0])
    # Rounding keeps a change of units from moving a split.
    values = np.clip((values - middle) / (span or 1), -_REACH, _REACH).round(9)
    effects = RidgeCV(_PENALTIES).fit(table, values).coef_
    one_hot = np.append(features.one_hot, np.zeros(table.shape[1] - features.width, dtype=bool))
    owners = np.append(features.owners, np.full(table.shape[1] - features.width, -1))
    categories = [effects * (owners == owner) for owner in np.unique(owners[one_hot])]
    numbers = np.eye(len(effects))[~one_hot & (np.ptp(table, axis=0) > 0)]
    weights = np.array([effects, *categories, *numbers]).T
    z = table @ weights
    boosting = HistGradientBoostingRegressor(
        max_iter=_MOST_TREES, max_leaf_nodes=16, early_stopping=True, random_state=0
    )
    trees = read_predictor(boosting.fit(z, values - z[:, 0])).function
    assert isinstance(trees, TreeEnsemble)
    return Usual(weights, trees, middle, span)
