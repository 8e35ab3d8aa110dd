"""A pipeline's preprocessing as one affine map of the encoded features."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...features import Features, Flagged
from ...numerics import Array
from ...predictors.affine import Affine
from ...predictors.function import Function
from ...predictors.network import Network
from .columns import Column, Mixture

Columns = Sequence[Column | Mixture]


def sources(columns: Columns) -> Iterator[Column]:
    """The functions of single features that `columns` are made of."""
    yield from (column for column in columns if isinstance(column, Column))
    for parts in _shared_parts(columns).values():
        yield from sources(parts)


def affine(columns: Columns, features: Features) -> tuple[Any, Array]:
    """A sparse matrix and an offset with `columns = points @ matrix + offset`, for encoded points."""
    inner = {key: affine(parts, features) for key, parts in _shared_parts(columns).items()}
    rows, entries, offset = [np.empty(0, int)], [np.empty(0)], np.zeros(len(columns))
    for k, column in enumerate(columns):
        if isinstance(column, Mixture):
            matrix, shift = inner[id(column.parts)]
            start, values, offset[k] = 0, matrix @ column.weights, shift @ column.weights + column.offset
        elif (labels := features[column.feature].categories) is not None:
            start, values = features.starts[column.feature], column.at(labels)
        else:
            slope, offset[k] = column.line()
            start, values = features.starts[column.feature], np.array([slope])
            if isinstance(feature := features[column.feature], Flagged):
                values = np.append(values, column.blank - slope * feature.fill - offset[k])
        [used] = values.nonzero()
        rows.append(start + used)
        entries.append(values[used])
    ends = np.cumsum([len(row) for row in rows])
    shape = (features.width, len(columns))
    return sparse.csc_array((np.concatenate(entries), np.concatenate(rows), ends), shape=shape), offset


def fold_function(network: Function, columns: Columns, features: Features) -> list[Function]:
    """The stages from the encoded features on. A network absorbs the map, and any other function follows it."""
    matrix, offset = affine(columns, features)
    if not isinstance(network, Network):
        return [Affine(matrix.T, offset), network]
    first: Any = network.hidden[0] if network.hidden else network
    weights, bias = matrix @ first.weights, offset @ first.weights + first.bias
    if not network.hidden:
        return [Network([], weights, bias)]
    return [Network([replace(first, weights=weights, bias=bias), *network.hidden[1:]], network.weights, network.bias)]


def _shared_parts(columns: Columns) -> dict[int, Columns]:
    return {id(column.parts): column.parts for column in columns if isinstance(column, Mixture)}
