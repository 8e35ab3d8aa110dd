"""How far each changed value of an answer may be off, alone, before the model misses the target."""

from typing import Any

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array
from ..predictors.function import Trace
from ..predictors.trees import TreeEnsemble
from ..predictors.trees.descent import reach
from .query import Query

#: Without the model's exact curve: the points on each side of the answer, as shares of the way to the bound.
_SHARES = np.unique(np.append(np.geomspace(1e-4, 1, 12), np.linspace(0, 1, 21)))
#: An end is narrowed down so many times, and where each call of the model is dear; by so many points each time.
_ROUNDS, _DEAR_ROUNDS, _POINTS = 4, 1, 24
#: Tracing passes over every node, so a larger ensemble is first cut down to what the line reaches.
_MANY_NODES = 100_000


def ranges_of(query: Query, point: Array) -> dict[Any, tuple[Any, Any]]:
    """For each changed feature with an order, the ends of the stretch around its value on which the target is met."""
    features = query.population.features
    in_groups = {column for columns, _, _ in query.dummies for column in columns}
    changed, ends, searched = np.unique(features.owners[point != query.point]).tolist(), {}, {}
    for j in changed:
        attribute, column = query.attributes[j], int(features.starts[j])
        if attribute.positions is not None:
            ends[j] = _levels(query, point, j)
        elif attribute.levels is None and column not in in_groups and query.population.dtypes.iloc[j].kind != "b":
            line = _Line(query, point, column)
            if line.curve is not None and query.model.body.stepwise:
                ends[j] = line.exact(line.curve)
            else:
                searched[j] = line
    ends |= zip(searched, _searched(query, list(searched.values())), strict=True)
    return {features.names[j]: ends[j] for j in changed if j in ends}


def _stretch(met: Array, at: int) -> tuple[int, int]:
    """The first and the last position of the run that is met around `at`."""
    missed = np.flatnonzero(~met)
    return missed[missed < at].max(initial=-1) + 1, missed[missed > at].min(initial=len(met)) - 1


def _levels(query: Query, point: Array, j: int) -> tuple[Any, Any]:
    attribute, columns = query.attributes[j], query.population.features.columns(j)
    order = np.array([k for k in np.argsort(attribute.positions or ()) if query.box[1, columns][k]])
    points = np.tile(point, (len(order), 1))
    points[:, columns] = np.eye(len(attribute.levels or ()))[order]
    first, last = _stretch(query.meets(points), int(point[columns][order].argmax()))
    return (attribute.levels or ())[order[first]], (attribute.levels or ())[order[last]]


class _Line:
    """The answer, with one number anywhere within its bounds."""

    def __init__(self, query: Query, point: Array, column: int) -> None:
        self._query, self._point, self._column, self.value = query, point, column, point[column]
        self.whole, (low, high) = query.by_column("integer")[column], query.box[:, column]
        self.low, self.high = (
            (np.ceil(low), np.floor(high)) if self.whole else (min(low, self.value), max(high, self.value))
        )
        model, readers = query.model, query.model.readers(column)
        self.curve, ends = None, model.inputs(self.points(np.array([self.low, self.high])))
        if len(readers) == 1 and model.copies[readers[0]] == column:
            body = model.body
            body = _pruned(body, ends) if isinstance(body, TreeEnsemble) and len(body.column) > _MANY_NODES else body
            self.curve = body.trace(ends[:1], ends[1:], readers[0])

    def points(self, values: Array) -> Array:
        points = np.tile(self._point, (len(values), 1))
        points[:, self._column] = values
        return points

    def plain(self, low: float, high: float) -> tuple[Any, Any]:
        return (int(low), int(high)) if self.whole else (float(low), float(high))

    def exact(self, curve: Trace) -> tuple[Any, Any]:
        query, starts = self._query, np.ceil(curve.starts) if self.whole else curve.starts
        ends = np.append(starts[1:] - 1 if self.whole else np.nextafter(starts[1:], -np.inf), self.high)
        filled, leads = starts <= ends, query.requirement.lead(query.model.finish(curve.values))
        starts, ends, leads = starts[filled], ends[filled], leads[filled]
        met, close = leads > 0, np.abs(leads) <= query.doubt
        if close.any():
            met[close] = query.meets(self.points(starts[close]))
        first, last = _stretch(met, int(np.searchsorted(starts, self.value, "right")) - 1)
        return self.plain(starts[first], ends[last])

    def grid(self, values: Array) -> Array:
        values = np.clip(np.append(values, self.value), self.low, self.high)
        return np.unique(np.append(np.floor(values), np.ceil(values)) if self.whole else values)


def _searched(query: Query, lines: list[_Line]) -> list[tuple[Any, Any]]:
    """On a grid, with a curve's kinks if there is one, and then between the last value that holds and the next."""
    grids: list[Array] = []
    ends: list[tuple[Any, Any]] = []
    for line in lines:
        values = line.value + np.outer([line.low - line.value, line.high - line.value], _SHARES).ravel()
        grids.append(line.grid(values if line.curve is None else np.append(values, line.curve.starts)))
    for _ in range(1 + (_DEAR_ROUNDS if query.model.obstacles else _ROUNDS) if lines else 0):
        met = query.meets(np.vstack([line.points(grid) for line, grid in zip(lines, grids, strict=True)]), clearly=True)
        ends = []
        for k, own in enumerate(np.split(met, np.cumsum(list(map(len, grids)))[:-1])):
            line, grid = lines[k], grids[k]
            first, last = _stretch(own, int(np.searchsorted(grid, line.value)))
            ends.append(line.plain(grid[first], grid[last]))
            outer = grid[[max(first - 1, 0), min(last + 1, len(grid) - 1)]]
            grids[k] = line.grid(np.linspace(grid[[first, last]], outer, _POINTS).ravel())
    return ends


def _pruned(trees: TreeEnsemble, box: Array) -> TreeEnsemble:
    """The same function within a box, with only the splits that the box straddles."""
    levels = list(reach(trees.nodes, Neighbourhoods.box(box[:1], box[1:])))
    kept = np.concatenate([level.node[level.straddles | trees.nodes.is_leaf[level.node]] for level in levels])
    places = np.full(len(trees.column), -1)
    places[kept] = np.arange(len(kept))
    for level in reversed(levels):
        passed = level.node[places[level.node] < 0]
        places[passed] = places[trees.nodes.children[passed]].max(axis=1)
    own: dict[str, Any] = {name: getattr(trees, name)[kept] for name in ("column", "threshold", "value", "blank_left")}
    own["left"], own["right"] = places[trees.nodes.children[kept]].T
    return TreeEnsemble(n_inputs=trees.n_inputs, base=trees.base, roots=places[trees.roots], **own)
