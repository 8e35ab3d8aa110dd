"""The local outlier factor among one group of distinct, scaled rows.

With `d_k(o)` the distance from row `o` to its k-th neighbour and `N` the `k` rows nearest to `x`:

    reach(x) = mean_{o in N} max(dist(x, o), d_k(o)) + 1e-10      lrd(x) = 1 / reach(x)
    LOF(x) = mean_{o in N} lrd(o) * reach(x)
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from ..numerics import BALL_SLACK, Array
from .blocks import CACHE_CELLS, blocks
from .neighbours import Index, TreeIndex
from .neighbours.boxes import candidates

# scikit-learn adds this to each mean reachability distance.
REACH_FLOOR = 1e-10
# At k = 1 and threshold 1 every anchor sits on equality, so comparisons allow for rounding.
TOLERANCE = 1 + BALL_SLACK
#: The names in a pickle, which must stay, and the attributes that they hold.
_STORED = {name: f"_{name}" for name in ("k_distances", "lrd", "mean_lrd", "intercepts", "least_thresholds")}
_STORED["own_scores"] = "own_scores"


class Density:
    def __init__(
        self, rows: Array, k: int, index: Callable[[Array], Index], arrays: dict[str, Array] | None = None
    ) -> None:
        """`index` makes the rows' index when it is needed. The `arrays` of an earlier fit replace the search."""
        self.k, self._rows, self._index = k, rows, index
        if arrays is not None:
            vars(self).update((attribute, arrays[name]) for name, attribute in _STORED.items())
            return
        distances, positions = self.index.among_themselves(k)
        self._k_distances = distances[:, -1].copy()
        parts = blocks(len(rows), CACHE_CELLS // k)
        reach = np.concatenate([self._reach(distances[p, 1:], positions[p, 1:]) for p in parts])
        self._lrd = 1 / reach
        self.own_scores = np.concatenate([_means(self._lrd[positions[p, 1:]]) for p in parts]) * reach

        # A row's ball is drawn for the neighbours N of a point on it: itself and its k - 1 nearest rows.
        self._mean_lrd, self._intercepts = np.empty(len(rows)), np.empty((k, len(rows)))
        self._least_thresholds = self.own_scores.copy()
        for part in parts:
            self._prepare_balls(part, distances[part, :k], positions[part, :k])

    @cached_property
    def index(self) -> Index:
        return self._index(self._rows)

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, attribute) for name, attribute in _STORED.items()}

    def _prepare_balls(self, part: slice, distances: Array, positions: Array) -> None:
        """Write `sum_N max(dist + r, d_k)` as the largest of the lines `j r + intercept_j`, `j = 0..k`.

        On line `j`, the `j` neighbours of least slack `d_k - dist` have passed their kink.
        """
        k_distances = self._k_distances[positions]
        slack = np.sort(k_distances - distances, axis=1)
        self._intercepts[:, part] = self.k * _means(k_distances) - slack.cumsum(axis=1).T
        self._mean_lrd[part] = _means(self._lrd[positions])
        at_centre = self._mean_lrd[part] * self._reach(distances, positions)
        self._least_thresholds[part] = np.maximum(self.own_scores[part], at_centre)

    def radii(self, threshold: float) -> Array:
        """For each row, the largest `r` with `mean_N lrd * reach(r) <= threshold`, or -1 for no anchor."""
        budgets = self.k * (threshold / self._mean_lrd - REACH_FLOOR)
        roots = ((budgets - self._intercepts) / np.arange(1, self.k + 1)[:, None]).min(axis=0)
        return np.where(self._least_thresholds <= threshold * TOLERANCE, np.maximum(roots, 0), -1.0)

    def scores(self, points: Array) -> Array:
        return self._lof(*self.index.query(points, self.k))

    def holds(self, points: Array, threshold: float, radii: Array) -> Array:
        distances, positions = self.index.query(points, self.k)
        verdicts = self._lof(distances, positions) <= threshold * TOLERANCE
        # A neighbour's ball usually holds the point, which spares a search of all the balls.
        unsure = verdicts & ~(distances <= radii[positions] * TOLERANCE).any(axis=1)
        if unsure.any():
            verdicts[unsure] = self.index.covers(points[unsure], radii * TOLERANCE)
        return verdicts

    def least_scores(self, lower: Array, upper: Array) -> Array:
        """For each finite box, a lower bound on the LOF of its points."""
        count = min(4 * self.k + 32, len(self._lrd))
        parts = blocks(len(lower), 8 * CACHE_CELLS // (count * lower.shape[1]))
        return np.concatenate([self._least_scores(lower[p], upper[p], count) for p in parts])

    def _least_scores(self, lower: Array, upper: Array, count: int) -> Array:
        k = self.k
        positions, near, possible, sure = candidates(self.index, lower, upper, k, count)
        lrd = np.where(positions < 0, self._lrd.min(), self._lrd[positions])
        k_distances = np.where(positions < 0, 0, self._k_distances[positions])

        def least_mean(values: Array) -> Array:
            order = np.argpartition(np.where(sure, -1.0, np.where(possible, values, np.inf)), k - 1, axis=1)
            return _means(np.take_along_axis(values, order[:, :k], axis=1))

        reach = np.maximum(near, k_distances) + REACH_FLOOR
        # The second bound (Cauchy-Schwarz) makes one choice of neighbours serve both factors.
        return np.maximum(least_mean(lrd) * least_mean(reach), least_mean(np.sqrt(lrd * reach)) ** 2)

    def _reach(self, distances: Array, positions: Array) -> Array:
        return _means(np.maximum(distances, self._k_distances[positions])) + REACH_FLOOR

    def _lof(self, distances: Array, positions: Array) -> Array:
        return _means(self._lrd[positions]) * self._reach(distances, positions)


def fitted_together(groups: list[Array], k: int, norm: float) -> list[dict[str, Array]]:
    """The `arrays` of many small groups from one search, in which a further column keeps them apart."""
    rows, sizes = np.concatenate(groups), [len(group) for group in groups]
    apart = np.repeat(np.arange(len(groups)), sizes) * 2 * np.ptp(rows, axis=0).sum()
    arrays = Density(np.column_stack([rows, apart]), k, partial(TreeIndex, norm=norm)).arrays()
    spans = pairwise(np.cumsum([0, *sizes]).tolist())
    return [{name: values[..., start:stop] for name, values in arrays.items()} for start, stop in spans]


def _means(values: Array) -> Array:
    return np.einsum("ij->i", values) / values.shape[1]  # Several times faster than `mean` on short rows.
