"""Geometry of `{u: |u| <= radius, low <= u <= high}`, in batches, for the norms 1, 2 and infinity.

Each set must be non-empty. The box need not hold the origin.
"""

import math

import numpy as np

from ..numerics import Array

#: The factors by which one Newton step may change a squared scale.
_MOST_SHRINKING, _MOST_GROWTH = 16, 64
#: The most steps, and those before a bracket is kept.
_NEWTON_STEPS, _FREE_STEPS = 16, 2


def length(vectors: Array, norm: float) -> Array:
    """The norm along the last axis."""
    if norm == 2:
        return np.sqrt(_squares(vectors))
    return np.abs(vectors).sum(axis=-1) if norm == 1 else np.abs(vectors).max(axis=-1, initial=0)


def dual(norm: float) -> float:
    return {1: math.inf, 2: 2}.get(norm, 1)  # type: ignore[call-overload]


def remainder(radius: Array, used: Array, norm: float) -> Array:
    """The radius left to the other columns once some have used the length `used`."""
    if norm == math.inf:
        return np.broadcast_arrays(radius, used)[0]
    return np.maximum(radius**norm - used**norm, 0) ** (1 / norm)


def clip(values: Array, low: Array | float, high: Array | float) -> Array:
    """`np.clip`, without its overhead."""
    result = np.maximum(values, low)
    return np.minimum(result, high, out=result)


def maximise(slope: Array, low: Array, high: Array, radius: Array, norm: float) -> tuple[Array, Array]:
    """An upper bound on `slope . u` over the set, and a point that attains it up to rounding."""
    if norm == math.inf:
        point = np.where(slope > 0, np.minimum(high, radius[:, None]), np.maximum(low, -radius[:, None]))
        return _dot(slope, point), point
    nearest = clip(np.zeros_like(slope), low, high)
    room = np.where(slope > 0, high, np.where(slope < 0, low, nearest)) - nearest
    if norm == 1:
        # A fractional knapsack: the steepest columns spend the radius first.
        order = np.argsort(-np.abs(slope), axis=1)
        wanted = np.take_along_axis(np.abs(room), order, axis=1)
        budget = (radius - length(nearest, 1))[:, None] - (np.cumsum(wanted, axis=1) - wanted)
        spent = np.empty_like(slope)
        np.put_along_axis(spent, order, clip(budget, np.zeros(1), wanted), axis=1)
        point = nearest + np.sign(room) * spent
        return _dot(slope, point), point
    point = nearest + room
    bound = _dot(slope, point)
    out = np.flatnonzero(_squares(point) > radius**2)
    if len(out):
        slope, radius = slope[out], radius[out]
        scale, found = _stretch(slope, low[out], high[out], radius, math.inf)
        bound[out] = np.minimum(bound[out], _lagrangian(slope, found, radius, scale))
        point[out] = _pull_in(found, nearest[out], radius)
    return bound, point


def support(slope: Array, low: Array, high: Array, radius: Array, norm: float) -> Array:
    """The bound of `maximise` alone, a little looser for the l2 norm and several times as fast."""
    if norm != 2:
        return maximise(slope, low, high, radius, norm)[0]
    # Two steps of `_stretch`, in place. This is the inner loop of bounds on networks.
    tiny, target = np.finfo(slope.dtype).tiny ** 0.5, radius**2
    scale = (target + tiny) / (_squares(slope) + tiny)
    stretched = np.sqrt(scale)[:, None] * slope
    point = clip(stretched, low, high)
    stretched *= point == stretched
    growth = 1 + (target - _squares(point)) / (_squares(stretched) + tiny)
    scale = np.sqrt(scale * clip(growth, 1 / _MOST_SHRINKING, _MOST_GROWTH))
    np.multiply(scale[:, None], slope, out=point)
    np.minimum(np.maximum(point, low, out=point), high, out=point)
    bound = _lagrangian(slope, point, radius, scale)
    np.maximum(np.multiply(slope, low, out=point), np.multiply(slope, high, out=stretched), out=point)
    return np.fmin(bound, point.sum(axis=1))


def _lagrangian(slope: Array, point: Array, radius: Array, scale: Array) -> Array:
    """With the multiplier 1 / (2 scale) on the ball, `point` is the best of the box. Any scale gives a bound."""
    return _dot(slope, point) + (radius**2 - _squares(point)) / (2 * scale)


def project(point: Array, low: Array, high: Array, radius: Array, norm: float) -> Array:
    """The point of the set nearest to `point`."""
    if norm == math.inf:
        return clip(point, np.maximum(low, -radius[:, None]), np.minimum(high, radius[:, None]))
    nearest = clip(np.zeros(1, point.dtype), low, high)
    if norm == 2:
        return _pull_in(_stretch(point, low, high, radius, 1.0)[1], nearest, radius)
    # Soft-threshold by the level at which the l1 norm equals the radius, found by bisection.
    size, floor = np.abs(point), np.abs(nearest)
    ceiling = np.maximum(np.abs(clip(point, low, high)), floor)
    sign = np.where(floor > 0, np.sign(nearest), np.sign(point))
    step = size.max(axis=1, keepdims=True)
    level = np.where(ceiling.sum(axis=1) <= radius, 0, step[:, 0])[:, None]
    for _ in range(24):
        step = step / 2
        trial = np.maximum(level - step, 0)
        fits = clip(size - trial, floor, ceiling).sum(axis=1) <= radius
        level = np.where(fits[:, None], trial, level)
    return sign * clip(size - level, floor, ceiling)


def _stretch(ray: Array, low: Array, high: Array, radius: Array, most: float) -> tuple[Array, Array]:
    """`s <= most` at which `clip(s * ray)` has the l2 norm `radius`, and that point.

    The squared norm is piecewise linear in s^2, so Newton's method lands on the root in a few steps. Flat pieces can
    make it cycle, so a step that leaves the bracket around the root halves that instead.
    """
    target, squares, tiny = radius**2, ray * ray, np.finfo(ray.dtype).tiny ** 0.5
    tolerance = np.finfo(ray.dtype).eps ** 0.5 * target
    scale = np.minimum((target + tiny) / (squares.sum(axis=1) + tiny), most)
    under, over = np.zeros_like(scale), np.full_like(scale, np.inf)
    for step in range(_NEWTON_STEPS):
        stretched = np.sqrt(scale)[:, None] * ray
        point = clip(stretched, low, high)
        error = target - _squares(point)
        is_short = error > 0
        done = (np.abs(error) <= tolerance) | is_short & (scale >= most)
        if step == _NEWTON_STEPS - 1 or done.all():
            break
        newton = scale + error / (_dot(squares, point == stretched) + tiny)
        newton = np.minimum(clip(newton, scale / _MOST_SHRINKING, scale * _MOST_GROWTH), most)
        if step >= _FREE_STEPS:
            under, over = np.where(is_short, scale, under), np.where(is_short, over, scale)
            is_outside = ((newton <= under) | (newton >= over)) & (under > 0) & (over < np.inf)
            newton[is_outside] = np.sqrt(under[is_outside]) * np.sqrt(over[is_outside])
        scale = np.where(done, scale, newton)
    return np.sqrt(scale), point


def _pull_in(point: Array, nearest: Array, radius: Array) -> Array:
    """Move `point` towards the box's nearest point to the origin until it is in the l2 ball."""
    if not nearest.any():
        return point * (radius / np.maximum(length(point, 2), radius + np.finfo(point.dtype).tiny))[:, None]
    away = point - nearest
    a, b, c = _squares(away), _dot(away, nearest), np.maximum(radius**2 - _squares(nearest), 0)
    share = (np.sqrt(b * b + a * c) - b) / (a + np.finfo(point.dtype).tiny ** 0.5)
    return nearest + np.minimum(share, 1)[:, None] * away


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("...j,...j->...", a, b)


def _squares(vectors: Array) -> Array:
    return _dot(vectors, vectors)
