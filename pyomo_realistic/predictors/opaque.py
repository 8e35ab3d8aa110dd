"""Models known through their values alone. They are searched, and never proved."""

import math
import time
from collections.abc import Callable

import numpy as np

from ..clock import check_time, time_left
from ..errors import InputError, UnsupportedError
from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import TINY, Array
from .function import Cell, Form, Function

#: The rows of a first call under a time limit, which shows the pace.
_FIRST_ROWS = 32
#: One call may take this share of the time left, or these seconds.
_CALL_SHARE, _CALL_SECONDS = 0.5, 0.2


class Opaque(Function):
    """`scores = call(points)`, for any batched callable. It may jump, and it may give NaN where it has no answer.

    `obstacle` names the step of the user's model that prevents a proof.

    >>> Opaque(np.sqrt, 1, 1, "sqrt").predict(np.array([[4.0], [-1.0]])).tolist()
    [[2.0], [nan]]
    """

    cost = 100_000

    def __init__(self, call: Callable[[Array], Array], n_inputs: int, n_outputs: int, obstacle: str) -> None:
        self.call, self.n_inputs, self.n_outputs, self.obstacle = call, n_inputs, n_outputs, obstacle
        self._row_seconds: float | None = None

    def rows_within(self, seconds: float) -> float:
        """How many points one call takes in this time, at the best pace so far."""
        if self._row_seconds is None:
            return _FIRST_ROWS if math.isfinite(seconds) else math.inf
        return seconds / (self._row_seconds + TINY)

    def predict(self, points: Array) -> Array:
        """In one call, unless that would overrun the clock. The callable never sees a NaN or an infinity."""
        scores = np.full((len(points), self.n_outputs), np.nan)
        waiting = np.flatnonzero(np.isfinite(points).all(axis=1))
        while len(waiting):
            fitting = self.rows_within(max(_CALL_SHARE * time_left(), _CALL_SECONDS))
            rows, waiting = np.split(waiting, [int(np.clip(fitting, 1, len(waiting)))])
            scores[rows] = self._called(points[rows].astype(float))
            if len(waiting):
                check_time()
        return np.where(np.isfinite(scores), scores, np.nan)

    def _called(self, points: Array) -> Array:
        start, count = time.perf_counter(), len(points)
        with np.errstate(all="ignore"):
            scores = np.asarray(self.call(points), dtype=float)
        self._row_seconds = min((time.perf_counter() - start) / count, self._row_seconds or math.inf)
        if scores.shape[:1] != (count,) or scores.size != count * self.n_outputs:
            raise InputError(
                f"For {count} rows, {self.obstacle} gave an array of shape {scores.shape}, "
                f"not ({count}, {self.n_outputs}). It must take a batch of rows and give a result for each."
            )
        return scores.reshape(count, -1)

    def restrict(self, where: Neighbourhoods) -> Form:
        if where.half.any():
            raise UnsupportedError(
                f"Only the values of {self.obstacle} are known, so it has no constraints for a solver. "
                "Solve with SolverFactory('realistic'), or explain, with method='auto'."
            )
        return self.cell(where.lower[0], where)

    def cell(self, point: Array, where: Neighbourhoods) -> Cell:
        """The secant across the box. An input along which some value is missing stays where it is."""
        lower, upper = where.lower[0], where.upper[0]
        point, moving = np.clip(point, lower, upper), np.flatnonzero(lower < upper)
        along = moving[:, None] == np.arange(self.n_inputs)
        scores = self.predict(np.vstack([point, np.where(along, lower, point), np.where(along, upper, point)]))
        below, above = np.split(scores[1:], 2)
        slope = np.zeros((self.n_inputs, self.n_outputs))
        slope[moving] = (above - below) / (upper - lower)[moving, None]
        stays = np.isnan(slope).any(axis=1)
        slope[stays] = 0
        # Where the point itself has no value, a facet that nothing meets makes the cell empty.
        facets = (np.zeros((self.n_inputs, 1)), -np.ones(1)) if np.isnan(scores[0]).any() else ()
        box = np.where(stays, point, [lower, upper])
        return Cell(box[0], box[1], slope, np.nan_to_num(scores[0]) - point @ slope, *facets)
