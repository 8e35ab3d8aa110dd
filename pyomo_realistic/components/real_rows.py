"""What a model's predictors say at a region's real rows, and which of those rows suits the model best."""

from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo

from ..clock import on_time
from ..errors import InputError
from ..geometry.unions import Pieces, Union
from ..numerics import SOLVER_SLACK, Array
from ..regions import Region
from .predictor import PredictorBlockData
from .traversal import active_blocks
from .values import PLAIN_TYPES, is_symbolic, present

#: The seconds that the search for the best real row may take.
BEST_ROW_SECONDS = 10


def sources_of(block: Any) -> list[Any]:
    """The active predictors that share a decision with a realism constraint."""
    decisions = set(map(identity, block.inputs.values())) - {None}
    return [each for each in predictor_blocks(block.model()) if not decisions.isdisjoint(map(identity, each.entries))]


def predictor_blocks(model: Any) -> list[Any]:
    return [block for block in active_blocks(model) if isinstance(block, PredictorBlockData)]


def predictions(block: Any, source: Any, points: Array) -> Array:
    """What `source` shows at each of the region's points. Its other inputs stay as they are.

    A point with a category that the predictor never saw gets NaN.
    """
    places = {identity(entry): j for j, entry in enumerate(block.inputs.values()) if identity(entry)}
    names = {key: j for j, key in enumerate(block.inputs)}
    predictor, frame, rows = source.predictor, block.features.decode(points), {}
    for feature, (key, entry) in zip(predictor.features, source.inputs.items(), strict=True):
        place = places.get(identity(entry), names.get(key) if predictor.features.named else None)
        rows[feature.name] = [present(entry)] * len(frame) if place is None else frame.iloc[:, place].tolist()
    try:
        return predictor.shown(predictor.scores(predictor.features.encode(rows)))
    except InputError:
        if len(points) > 1:
            return np.vstack([predictions(block, source, point[None]) for point in points])
        return np.full((1, len(predictor.classes) if predictor.shows_probabilities else len(source.outputs)), np.nan)


def identity(entry: Any) -> Any:
    """Equal for entries that are the same decision, and None for context."""
    if isinstance(entry, dict):
        return tuple(map(id, entry.values()))
    if type(entry) in PLAIN_TYPES or not is_symbolic(entry) or not entry.is_potentially_variable():
        return None
    return id(entry) if entry.is_variable_type() else str(entry)


class _Rows(Region):
    """Some rows of a region's data, each a piece of its own, with the values that were measured there."""

    def __init__(self, region: Region, rows: Array, measured: Array) -> None:
        self.features, self.n_targets = region.features, measured.shape[1]
        self.points = points = np.hstack([region.points[rows, : region.features.width], measured[rows]])
        held, tolerances = np.full(points.shape[1], np.inf), SOLVER_SLACK * np.ptp(points, axis=0)
        box = points.min(axis=0) - tolerances, points.max(axis=0) + tolerances
        self.pieces = Pieces(points, np.ones(len(rows)), held, np.inf, *box, rows, tolerances)

    def holds(self, points: Array) -> Array:
        return self.scores(points) <= 1

    def scores(self, points: Array) -> Array:
        union = Union.of(self.pieces, np.arange(points.shape[1]))
        return np.array([union.depth(point).min() for point in on_time(points)])


def best_row(block: Any, measured: list[tuple[Any, Array]]) -> tuple[int | None, dict[str, Any]]:
    """Solve a copy of the model in which the inputs are one real row, and the predictions are its measurements.

    Returns the row's position, if any, and that solve's result.
    """
    copy = block.model().clone()
    twin, outputs = copy.find_component(block), []
    for source, _ in measured:
        stand_in = copy.find_component(source)
        stand_in._release()
        outputs += stand_in.outputs.values()
    values = np.hstack([np.empty((len(block.region.points), 0)), *(values for _, values in measured)])
    rows = np.flatnonzero(pd.notna(values).all(axis=1))
    if not len(rows):
        return None, {"status": "infeasible"}
    twin.fallback = None
    twin.region, twin.entries = _Rows(block.region, rows, values), [*twin.inputs.values(), *outputs]
    pyo.SolverFactory("realistic").solve(copy, time_limit=BEST_ROW_SECONDS, progress=False)
    return twin.anchor, twin.result
