"""Which contexts are near enough to the data for it to say what is usual there."""

import numpy as np

from ..features import Dated, Features
from ..numerics import Array, held_tolerances
from .base import robust_weights, spans_of
from .blocks import spaced_rows
from .distinct import distinct_rows
from .neighbours import index_rows

#: A context is far at this many times the distance within which nearly every row has another, but not within
#: `_LEAST_LIMIT` robust spans.
_MULTIPLE, _LEAST_LIMIT = 1.5, 0.25
#: Most contexts are near one of so many rows, which spares a search of them all.
_LANDMARKS = 1000


class Support:
    """A context is far with an unseen category, with a number a robust span beyond its column's range, or without a
    near row. A date only has to pass the second test, since decisions are made for the future.

    `share` is the part of unseen real rows that is not far. `missed` caps the part that may be.
    """

    def __init__(self, features: Features, contexts: Array, missed: float) -> None:
        self._features, self._ends = features, (contexts.min(axis=0), contexts.max(axis=0))
        self._spans = np.maximum(spans_of(contexts), held_tolerances(contexts[:1]))
        self._weights = robust_weights(contexts, features.one_hot)
        self._dates = np.array([isinstance(feature, Dated) for feature in features])[features.owners]
        first, places = distinct_rows(contexts)
        rows = self._scaled(contexts[first])
        self._indexes = [index_rows(each, 2) for each in (spaced_rows(rows, _LANDMARKS), rows)]
        probes = spaced_rows(places, _LANDMARKS)
        nearest = self._indexes[-1].query(rows[probes], min(2, len(rows)))[0][:, -1] * (
            np.bincount(places)[probes] == 1
        )
        self._limit = max(_MULTIPLE * float(np.quantile(nearest, 1 - missed)), _LEAST_LIMIT)
        self.share = float((nearest <= self._limit).mean())

    def _scaled(self, contexts: Array) -> Array:
        return (np.where(self._dates, np.clip(contexts, *self._ends), contexts) - self._ends[0]) * self._weights

    def outlying(self, contexts: Array) -> Array:
        """For each context and feature, whether that feature alone makes it far."""
        features, (lower, upper), starts = self._features, self._ends, self._features.starts[:-1]
        beyond = ((contexts < lower - self._spans) | (contexts > upper + self._spans))[:, starts]
        return np.where(features.one_hot[starts], np.add.reduceat(contexts, starts, axis=1) < 0.5, beyond)

    def holds(self, contexts: Array) -> Array:
        near = np.asarray(~self.outlying(contexts).any(axis=1))
        doubtful = np.flatnonzero(near)
        for index in self._indexes:
            doubtful = doubtful[index.query(self._scaled(contexts[doubtful]), 1)[0][:, 0] > self._limit]
        near[doubtful] = False
        return near
