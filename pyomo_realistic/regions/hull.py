"""The convex hull of the data: `x = sum_i w_i row_i`, with `w >= 0` and `sum_i w_i = 1`."""

from typing import Any

import numpy as np
import pandas as pd

from ..clock import on_time
from ..errors import InputError
from ..features import Features, converted, listing
from ..numerics import FEASIBILITY, ROUNDING, Array
from .convex import ConvexRegion
from .distinct import distinct_rows, grouped_rows
from .storage import features_from, plain_features

# Qhull's time grows like rows^(dimensions / 2).
MOST_QHULL_DIMENSIONS = 5
# A row this many spans from the median would squeeze the others below Qhull's resolution.
_FAR = 100


class HullRegion(ConvexRegion):
    """Mixtures of the data's rows. With `targets`, of rows and labels together, which binds predictions too.

    A point's score is its Euclidean distance from the hull, with each column divided by its robust span.

    >>> HullRegion([[0, 0], [1, 0], [0, 1]]).contains([[0.5, 0.5], [0.6, 0.6]]).tolist()
    [True, False]

    Args:
        data: An array or a DataFrame.
        targets: One number, or one row of numbers, for each row of `data`, in the same order.

    Attributes:
        vertices: Distinct encoded rows, with their targets, that span the hull. In few dimensions the
            interior rows are left out.
    """

    _held_out_rows = 500  # Each costs a least-squares solve.

    def __init__(self, data: Any, targets: Any = None) -> None:
        super().__init__(data)
        points, self._targets = self.points, None
        if targets is not None:
            targets = converted(targets)
            table = pd.DataFrame(targets) if np.ndim(targets) == 1 else targets
            self._targets = Features.of(table)
            if not self._targets.numeric:
                text = [target.name for target in self._targets if target.categories is not None]
                raise InputError(f"The targets must be numbers, but {listing(text)} holds categories.")
            self.n_targets = len(self._targets)
            points = _joined(points, self._targets.encode(table))
        self._fit(points)
        self.pieces, self._own = self._single_piece(self._lower, self._upper), {*vars(self), "pieces"}

    def _stored(self) -> dict[str, Any]:
        return {
            "points": self.points,
            "vertices": self.vertices,
            "targets": self._targets and plain_features(self._targets),
        }

    def _restore(self, points: Array, vertices: Array, targets: Any) -> None:
        self._targets = targets and features_from(targets)
        self.n_targets = len(self._targets or ())
        self._fit(points, vertices)
        self.pieces = self._single_piece(self._lower, self._upper)

    def __repr__(self) -> str:
        targets = f", {self.n_targets} target(s)" if self.n_targets else ""
        return (
            f"HullRegion({len(self.vertices):,} vertices of {len(self.points):,} rows, "
            f"{len(self.features)} features{targets})"
        )

    def contains(self, rows: Any, targets: Any = None) -> Array:
        """For each row, whether it is in the hull: with its `targets` if given, or else with some targets."""
        return self.holds(self._with_targets(rows, targets))

    def score(self, rows: Any, targets: Any = None) -> Array:
        """For each row, its distance from the hull: with its `targets` if given, or else the best ones."""
        return self.scores(self._with_targets(rows, targets))

    def holds(self, points: Array) -> Array:
        width = points.shape[1]
        spans = self.spans[:width]
        excess = np.maximum(self._lower[:width] - points, points - self._upper[:width]) / spans
        rounding = ROUNDING * np.abs(points) / spans
        verdicts = (excess - rounding <= FEASIBILITY).all(axis=1) & self._keeps_constants(points)
        allowed = FEASIBILITY + rounding.sum(axis=1)
        one_hot = np.flatnonzero(self._one_hot())
        categories = self.vertices[:, one_hot]
        for row in np.flatnonzero(verdicts):
            # A vertex of a category that the point lacks can have no weight.
            face = self.vertices[categories @ (points[row, one_hot] <= 0) == 0]
            verdicts[row] = len(face) > 0 and np.abs(self._shortfall(points[row], face)).max() <= allowed[row]
        return verdicts

    def scores(self, points: Array) -> Array:
        return np.array([np.linalg.norm(self._shortfall(point, self.vertices)) for point in points])

    def _facing(self, points: Array) -> tuple[Array, Array]:
        normals = (
            -np.reshape([self._shortfall(point, self.vertices) for point in on_time(points)], points.shape) / self.spans
        )
        centred = self.vertices - self.mean
        return normals, np.array([(centred @ normal).max() for normal in normals])

    def _fit(self, points: Array, vertices: Array | None = None) -> None:
        super()._fit(points)
        self._lower, self._upper = points.min(axis=0), points.max(axis=0)
        self.vertices = self._vertices(points) if vertices is None else vertices

    def _vertices(self, points: Array) -> Array:
        rows, one_hot = points[distinct_rows(points)[0]], self._one_hot()
        scaled = ((rows - np.median(rows, axis=0)) / self.spans)[:, ~one_hot]
        far = (np.abs(scaled) > _FAR).any(axis=1)
        # Rows with the same categories form a face of the hull, which has fewer dimensions.
        faces = [face[~far[face]] for face in grouped_rows(rows[:, one_hot])]
        kept = [face[_corners(scaled[face])] for face in faces]
        return rows[np.sort(np.concatenate([np.flatnonzero(far), *kept]))]

    def _with_targets(self, rows: Any, targets: Any) -> Array:
        if targets is None:
            return self._encode(rows)
        if self._targets is None:
            raise InputError("This hull was fitted without targets, so it cannot test any.")
        targets = converted(targets)
        table = targets.to_numpy() if isinstance(targets, pd.Series) and self.n_targets == 1 else targets
        return _joined(self._encode(rows), self._targets.encode(table))

    def _shortfall(self, point: Array, vertices: Array) -> Array:
        """The step from a point to the nearest mixture of the vertices, in spans.

        The `w >= 0` that minimise `|sum_i w_i (v_i - x)|^2 + (1 - sum_i w_i)^2` are a multiple of the nearest
        point's weights (Lawson and Hanson, least distance programming).
        """
        from scipy.optimize import nnls

        width = len(point)
        system = np.ones((width + 1, len(vertices)))
        system[:-1] = ((vertices[:, :width] - point) / self.spans[:width]).T
        size = max(np.abs(system[:-1]).max(axis=0).min(), 1.0)  # Keeps a far point's weights from vanishing.
        system[-1] = size
        weights, _ = nnls(system, np.append(np.zeros(width), size), maxiter=30 * sum(system.shape))
        return system[:-1] @ weights / weights.sum()


def _joined(points: Array, targets: Array) -> Array:
    if len(targets) != len(points):
        raise InputError(f"There are {len(points)} rows but {len(targets)} targets. Give one for each row.")
    return np.hstack([points, targets])


def _corners(rows: Array) -> Array:
    """Positions of rows that span the same hull as all of these distinct rows."""
    from scipy.spatial import ConvexHull

    count, width = rows.shape
    if count <= width + 1 or width > 4 * MOST_QHULL_DIMENSIONS:
        return np.arange(count)
    # Qhull refuses flat data, so it gets whitened coordinates within the rows' own affine span.
    coordinates, spreads, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    rank = np.count_nonzero(spreads > FEASIBILITY / 1000)
    if rank > MOST_QHULL_DIMENSIONS:
        return np.arange(count)
    if rank <= 1:
        return np.unique([coordinates[:, 0].argmin(), coordinates[:, 0].argmax()])
    return ConvexHull(coordinates[:, :rank], qhull_options="QJ").vertices  # Joggling avoids degenerate facets.
