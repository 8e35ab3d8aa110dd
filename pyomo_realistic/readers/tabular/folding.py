"""AnyColumns as an affine map of the vector that enters a stage."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...features import Features, Flagged
from ...numerics import Array
from ...predictors.affine import Affine
from ...predictors.function import Function
from ...predictors.merging import chained
from ...predictors.univariate import Univariate
from .columns import AnyColumn, Column, Combination, Computed, Output

AnyColumns = Sequence[AnyColumn]
#: A feature's position, or a stage.
Source = int | Computed


def terms(columns: AnyColumns) -> Iterator[Column | Output]:
    """What `columns` are linear in."""
    yield from (column for column in columns if not isinstance(column, Combination))
    for parts in _shared_parts(columns).values():
        yield from terms(parts)


def _shared_parts(columns: AnyColumns) -> dict[int, AnyColumns]:
    return {id(column.parts): column.parts for column in columns if isinstance(column, Combination)}


class Straightener:
    """Turns each curve among a numeric column's steps into a stage. Equal columns share theirs."""

    def __init__(self, features: Features) -> None:
        self.features = features
        self._stages: dict[Any, Computed] = {}

    def __call__(self, column: Column | Output) -> AnyColumn:
        if isinstance(column, Output) or not column.is_curved or self.features[column.feature].categories is not None:
            return column
        feature, steps = self.features[column.feature], column.steps
        last = max(k for k, step in enumerate(steps) if isinstance(step, Univariate))
        inner = replace(column, steps=steps[:last])
        if isinstance(feature, Flagged):  # The curve sees the fill, and the flag makes up the difference.
            inner = replace(inner, blank=inner.at((feature.fill,))[0])
        key = column.feature, column.indicator, steps[: last + 1]
        result: AnyColumn = Output(self._stages.setdefault(key, Computed(steps[last], (inner,), 1)), 0)
        for step in steps[last + 1 :]:
            result = result.then(step)
        if isinstance(feature, Flagged):
            flag = Column(column.feature, blank=1.0, indicator=True)
            return Combination((result, flag), np.array([1, column.blank - column.at((feature.fill,))[0]]), 0.0)
        return result

    def sources(self, columns: AnyColumns) -> list[Source]:
        straight = terms([self(term) for term in terms(columns)])
        return list(dict.fromkeys(term.stage if isinstance(term, Output) else term.feature for term in straight))


class Slots:
    """A vector that holds the encoded columns of some features, and the outputs of some stages."""

    def __init__(self, straight: Straightener, sources: Iterable[Source]) -> None:
        self.features, self.straight, self.width = straight.features, straight, 0
        self.spans: dict[Source, range] = {}
        for source in sources:
            size = source.n_outputs if isinstance(source, Computed) else self.features[source].width
            self.spans[source] = range(self.width, self.width + size)
            self.width += size

    def select(self, sources: Iterable[Source]) -> Affine:
        places = [place for source in sources for place in self.spans[source]]
        return Affine(sparse.eye_array(self.width, format="csr")[places], np.zeros(len(places)))

    def affine(self, columns: AnyColumns) -> tuple[Any, Array]:
        """A sparse matrix and an offset with `columns = vector @ matrix + offset`."""
        columns = [column if isinstance(column, Combination) else self.straight(column) for column in columns]
        inner = {key: self.affine(parts) for key, parts in _shared_parts(columns).items()}
        rows, entries, offset = [np.empty(0, int)], [np.empty(0)], np.zeros(len(columns))
        for k, column in enumerate(columns):
            if isinstance(column, Combination):
                matrix, shift = inner[id(column.parts)]
                start, values, offset[k] = 0, matrix @ column.weights, shift @ column.weights + column.offset
            elif isinstance(column, Output):
                start, values = self.spans[column.stage][column.index], np.ones(1)
            else:
                start, (values, offset[k]) = self.spans[column.feature][column.part], self._of_feature(column)
            [used] = values.nonzero()
            rows.append(start + used)
            entries.append(values[used])
        ends = np.cumsum([len(row) for row in rows])
        shape = (self.width, len(columns))
        return sparse.csc_array((np.concatenate(entries), np.concatenate(rows), ends), shape=shape), offset

    def _of_feature(self, column: Column) -> tuple[Array, float]:
        feature = self.features[column.feature]
        if feature.categories is not None:
            return column.at(feature.categories), 0.0
        slope, intercept = column.line()
        flagged = [column.blank - slope * feature.fill - intercept] if isinstance(feature, Flagged) else []
        return np.array([slope, *flagged]), intercept

    def applied(self, function: Function, columns: AnyColumns) -> Function:
        """The function of the columns, as one of this vector. A network absorbs the map."""
        matrix, offset = self.affine(columns)
        return chained(Affine(matrix.T, offset), function)
