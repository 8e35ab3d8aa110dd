"""Rows that hold a point in a region."""

from functools import singledispatch

import numpy as np

from ..geometry import norms
from ..geometry.unions import Union
from ..numerics import Array
from ..programs.program import Program
from ..regions import EllipsoidRegion, HullRegion, Region
from .cones import Roundness, cone


def encode_union(program: Program, union: Union, roundness: Roundness) -> Array:
    """`x = sum s_i c_i + d` and `|d| <= sum s_i r_i`, with `s` one-hot. Returns `s`."""
    balls, count = union.balls, len(union)
    choice = program.variables(count, float(count == 1), 1, integer=count > 1)
    program.equal((np.ones((1, count)), choice), to=1)
    if len(union.held):
        origin = union.held_values[0]
        program.equal((1.0, union.held), ((origin - union.held_values).T, choice), to=origin)
    lower, upper = program.lower[None], program.upper[None]
    farthest = np.maximum(np.abs(balls.offsets(lower)), np.abs(balls.offsets(upper)))
    if (norms.length(farthest, balls.norm) <= balls.radii * (1 + 1e-12)).all():
        return choice
    # In units of the largest radius, so that a solver's tolerances mean the same for small balls.
    unit = max(balls.radii.max(), 1e-12)
    weights, origin = balls.weights / unit, balls.centres[0]
    d, radius = program.variables(len(weights), -1, 1), program.variables(1, 0, 1)
    program.equal(
        (weights, balls.columns), (((origin - balls.centres) * weights).T, choice), (-1.0, d), to=weights * origin
    )
    program.equal((balls.radii[None] / unit, choice), (-1.0, radius))
    cone(program, d, radius[0], balls.norm, roundness)
    return choice


@singledispatch
def encode_shape(region: Region, program: Program, variables: Array, roundness: Roundness) -> None:
    """The rows that a region needs beyond the neighbourhoods of its pieces. Balls need none."""


@encode_shape.register
def _hull(region: HullRegion, program: Program, variables: Array, roundness: Roundness) -> None:
    """A convex combination of the vertices."""
    vertices = region.vertices
    origin, spread = vertices.min(axis=0), np.ptp(vertices, axis=0)
    spread[spread == 0] = 1
    shares = program.variables(len(vertices), 0, 1)
    program.equal((np.ones((1, len(shares))), shares), to=1)
    program.equal((1 / spread, variables), (((origin - vertices) / spread).T, shares), to=origin / spread)


@encode_shape.register
def _ellipsoid(region: EllipsoidRegion, program: Program, variables: Array, roundness: Roundness) -> None:
    """The unit ball in whitened coordinates."""
    d, radius = program.variables(region.whitening.shape[1], -1, 1), program.variables(1, 1, 1)
    program.equal((region.whitening.T, variables), (-1.0, d), to=region.mean @ region.whitening)
    program.equal((region.flat.T, variables), to=region.mean @ region.flat)
    cone(program, d, radius[0], 2, roundness)
