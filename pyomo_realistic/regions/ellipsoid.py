"""The Mahalanobis ellipsoid: `|(x - mean) @ whitening| <= 1` and `(x - mean) @ flat = 0`."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..numerics import FEASIBILITY, ROUNDING, Array
from .base import checked_coverage
from .convex import ConvexRegion


class EllipsoidRegion(ConvexRegion):
    """The ellipsoid of the data's mean and covariance that holds a share `coverage` of its rows.

    A point's score is its Mahalanobis distance as a multiple of the ellipsoid's: at most 1 inside, and
    infinite off the data's affine span. The attribute `coverage` is the share of *unseen* rows held.

    >>> EllipsoidRegion([[-1, 0], [1, 0], [0, -2], [0, 2]]).score([[0.5, 0], [0, 4]]).round(6).tolist()
    [0.5, 2.0]

    Attributes:
        mean: The mean of the encoded rows.
        whitening: Shape (columns, rank). It maps the ellipsoid to the unit ball.
        flat: Shape (columns, nullity). The directions in which the data does not vary, which are held.
    """

    def __init__(self, data: Any, coverage: float = 0.95) -> None:
        super().__init__(data)
        self._restore(self.points, checked_coverage(coverage))
        self._own = set(vars(self))

    def _stored(self) -> dict[str, Any]:
        return {"points": self.points, "share": self._share}

    def _restore(self, points: Array, share: float) -> None:
        self._share = share
        self._fit(points)
        one_hot = self._one_hot()
        lower = np.where(one_hot, 0.0, self.mean - self._half_widths)
        upper = np.where(one_hot, 1.0, self.mean + self._half_widths)
        self.pieces = self._single_piece(lower, upper)

    def __repr__(self) -> str:
        return f"EllipsoidRegion({self._share:.0%} of {len(self.points):,} rows, {len(self.features)} features)"

    def holds(self, points: Array) -> Array:
        rounding = np.linalg.norm(self._rounding(points) @ np.abs(self.whitening), axis=1)
        return self.scores(points) - rounding <= 1 + FEASIBILITY

    def scores(self, points: Array) -> Array:
        centred = points - self.mean
        allowed = FEASIBILITY + self._rounding(points) @ np.abs(self.flat)
        in_span = (np.abs(centred @ self.flat) <= allowed).all(axis=1) & self._keeps_constants(points)
        return np.where(in_span, np.linalg.norm(centred @ self.whitening, axis=1), np.inf)

    def _facing(self, points: Array) -> tuple[Array, Array]:
        whitened, off = (points - self.mean) @ self.whitening, (points - self.mean) @ self.flat
        normals = whitened @ self.whitening.T + off @ self.flat.T / FEASIBILITY**0.5
        within = np.linalg.norm(whitened, axis=1) * (1 + FEASIBILITY)
        return normals, within + np.abs(off).sum(axis=1) * FEASIBILITY**0.5

    def _rounding(self, points: Array) -> Array:
        """How far each entry of `points - mean` may be off."""
        return ROUNDING * np.maximum(np.abs(points), np.abs(self.mean)) * ~self._constant

    def _fit(self, points: Array) -> None:
        super()._fit(points)
        units = self.spans[:, None]
        scaled = (points - self.mean) / units.T
        axes = np.linalg.svd(np.linalg.qr(scaled, mode="r"))[2].T
        axes[np.abs(axes) < 1e-13] = 0
        along = scaled @ axes
        varies = (np.abs(along) > FEASIBILITY / 2 + self._rounding(points) @ np.abs(axes / units)).any(axis=0)
        deviations = along[:, varies].std(axis=0)
        distances = np.linalg.norm(along[:, varies] / deviations, axis=1)
        size = np.quantile(distances, self._share, method="inverted_cdf")
        if size < FEASIBILITY:
            raise InputError(f"At coverage={self._share:g} the ellipsoid is a single point. Raise coverage.")
        self.whitening = axes[:, varies] / (size * deviations) / units
        self.flat = axes[:, ~varies] / units
        self._half_widths = np.linalg.norm(axes[:, varies] * (size * deviations) * units, axis=1) * ~self._constant

    def _central_row(self, mean: Array) -> Array:
        return self.points[self.scores(self.points).argmin()]
