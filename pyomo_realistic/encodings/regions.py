"""Constraints that hold a point in a region."""

from functools import singledispatch

import numpy as np

from ..geometry import norms
from ..geometry.unions import Union
from ..numerics import ROUNDING, Array
from ..programs.program import Program
from ..regions import EllipsoidRegion, HullRegion, Region
from ..regions.cases import Case
from .cones import ConeStyle, cone


def encode_union(program: Program, union: Union, style: ConeStyle) -> None:
    """`x = sum s_i c_i + d` and `|d| <= sum s_i r_i`, with `s` one-hot."""
    balls, count = union.balls, len(union)
    choice = program.variables(count, float(count == 1), 1, integer=count > 1)
    program.equal((np.ones((1, count)), choice), to=1)
    if len(union.held):
        origin = union.held_values[0]
        program.equal((1.0, union.held), ((origin - union.held_values).T, choice), to=origin)
    lower, upper = program.lower[None], program.upper[None]
    farthest = np.maximum(np.abs(balls.offsets(lower)), np.abs(balls.offsets(upper)))
    if (norms.length(farthest, balls.norm) <= balls.radii * (1 + ROUNDING)).all():
        return
    # In units of the largest radius, so that a solver's tolerances mean the same for small balls.
    unit = balls.radii.max() or 1.0
    weights, origin = balls.weights / unit, balls.centres[0]
    d, radius = program.variables(len(weights), -1, 1), program.variables(1, 0, 1)
    program.equal(
        (weights, balls.columns), (((origin - balls.centres) * weights).T, choice), (-1.0, d), to=weights * origin
    )
    program.equal((balls.radii[None] / unit, choice), (-1.0, radius))
    cone(program, d, radius[0], balls.norm, style)


@singledispatch
def encode_shape(region: Region, program: Program, variables: Array, style: ConeStyle) -> None:
    """The constraints that a region needs beyond the neighbourhoods of its pieces. Balls need none."""


def has_constraints(region: Region) -> bool:
    """Whether the region's constraints say more than its bounding box."""
    region = region.cases.base if isinstance(region, Case) else region
    return bool(region.pieces.weights.any()) or encode_shape.dispatch(type(region)) is not encode_shape.dispatch(Region)


@encode_shape.register
def _case(region: Case, program: Program, variables: Array, style: ConeStyle) -> None:
    """With a fallback: `x` is either that, or a point `y` of the region's own shape and box."""
    own, fallback = region.realistic_pieces, region.fallback
    if fallback is None:
        return
    lower, upper = program.lower[variables], program.upper[variables]
    if own.weights.any() and (own.lower <= lower).all() and (upper <= own.upper).all():
        return
    ends = (
        (np.clip(end, own.lower, own.upper) for end in (lower, upper)) if own.weights.any() else (own.lower, own.upper)
    )
    y, (taken,) = program.variables(len(variables), *ends), program.variables(1, 0, 1, integer=True)
    encode_shape(region.cases.base, program, y, style)
    program.constrain((1.0, variables), (-1.0, y), (np.minimum(program.lower[y] - fallback, 0), taken), upper=0)
    program.constrain((1.0, variables), (-1.0, y), (np.maximum(program.upper[y] - fallback, 0), taken), lower=0)
    program.constrain((1.0, variables), (upper - fallback, taken), upper=upper)
    program.constrain((1.0, variables), (lower - fallback, taken), lower=lower)


@encode_shape.register
def _hull(region: HullRegion, program: Program, variables: Array, style: ConeStyle) -> None:
    """A convex combination of the vertices."""
    vertices = region.vertices
    origin, spread = np.median(vertices, axis=0), region.spans
    shares = program.variables(len(vertices), 0, 1)
    program.equal((np.ones((1, len(shares))), shares), to=1)
    program.equal((1 / spread, variables), (((origin - vertices) / spread).T, shares), to=origin / spread)


@encode_shape.register
def _ellipsoid(region: EllipsoidRegion, program: Program, variables: Array, style: ConeStyle) -> None:
    """The unit ball in whitened coordinates."""
    d, radius = program.variables(region.whitening.shape[1], -1, 1), program.variables(1, 1, 1)
    program.equal((region.whitening.T, variables), (-1.0, d), to=region.mean @ region.whitening)
    program.equal((region.flat.T, variables), to=region.mean @ region.flat)
    cone(program, d, radius[0], 2, style)
