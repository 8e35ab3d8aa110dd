"""Regions: the sets of points that count as realistic."""

from ..geometry.unions import Pieces
from .base import Region
from .ellipsoid import EllipsoidRegion
from .hull import HullRegion
from .lof import DEFAULT_THRESHOLD, LOFRegion

__all__ = ["DEFAULT_THRESHOLD", "EllipsoidRegion", "HullRegion", "LOFRegion", "Pieces", "Region"]
