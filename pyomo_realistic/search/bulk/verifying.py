"""From a cell's best point to one that its part allows: off thresholds, within its constraints, and realistic."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...clock import check_time
from ...numerics import FLOAT32_STEP, INTEGRALITY, SLACK, Array
from ...predictors.trees.bounds import inside
from .cells import Cells
from .template import Template
from .tightening import region_boxes

#: Shares of the way to its cell's middle at which a point is tried, until one is allowed.
_RETREATS = (0, 1e-6, 1)


def inner(template: Template, cells: Cells) -> Cells:
    """The cells kept off any threshold, in case an answer is cast to float32."""
    if not template.stepwise:
        return cells
    box = template.family.lower[cells.copies], template.family.upper[cells.copies]
    sides = np.where(cells.lower > box[0], cells.lower, -np.inf), cells.upper
    lower, upper = inside(*sides, *box, template.whole, SLACK, FLOAT32_STEP)
    if len(template.indirect) and not template.whole.any():
        margins = SLACK * (box[1] - box[0]) + FLOAT32_STEP * np.abs(cells.lower)
        thin = np.flatnonzero((cells.upper - cells.lower < margins)[:, 0])
        lower[thin] = upper[thin] = _stepped_aside(template, cells.take(thin), margins[thin])
    return replace(cells, lower=lower, upper=upper)


def _stepped_aside(template: Template, cells: Cells, margins: Array) -> Array:
    """Rounding decides on which side of an indirect slot's threshold a thin cell lies. Take the one like it."""
    box = template.family.lower[cells.copies], template.family.upper[cells.copies]
    sides = np.clip([cells.lower - margins, cells.upper + margins], *box)
    own, below, above = (template.values(cells, at)[1] for at in (cells.lower, *sides))
    points = np.where(
        np.abs(below - own).sum(axis=1, keepdims=True) <= np.abs(above - own).sum(axis=1, keepdims=True), *sides
    )
    for region in template.family.regions:
        lower, upper = region_boxes(template, region, cells)
        stays = region.cases.meets_fallback(cells.copies, lower, upper)
        points[stays] = cells.lower[stays]
    return points


def verified(
    template: Template, cells: Cells, points: Array, prices: Array, floors: Array, retreats: Sequence[float] = _RETREATS
) -> tuple[Cells, Array]:
    """An allowed point at or behind each of `points` that beats its floor, and a mask of the rejected ones."""
    cells, found = inner(template, cells), []
    trying, rejected = np.flatnonzero(floors < np.inf), np.zeros(len(cells), dtype=bool)
    for share in retreats:
        own = cells.take(trying)
        at = np.clip(points[trying], own.lower, own.upper)
        at += share * ((own.lower + own.upper) / 2 - at)
        at = np.where(template.whole, np.round(at), at)
        slots, terms = template.values(own, at)
        better = ~(own.worth(terms, prices) <= floors[trying])
        allowed = _allows(template, own.copies, slots, terms, better)
        found.append(own.at(at, terms).take(allowed))
        trying = trying[better & ~allowed]
        rejected[trying] |= share == _RETREATS[1]
        if not len(trying):
            break
    return Cells.joined(found), rejected


def _allows(template: Template, copies: Array, slots: Array, terms: Array, asked: Array) -> Array:
    family, whole = template.family, slots[:, template.family.integer]
    allowed = asked & np.isfinite(slots).all(axis=1) & (np.abs(whole - np.round(whole)) <= INTEGRALITY).all(axis=1)
    allowed &= (terms[:, family.prices.shape[1] :] >= family.clearances[copies]).all(axis=1)
    for cases, inputs, _ in family.regions:
        check_time()
        allowed[allowed] = cases.holds(copies[allowed], inputs.filled(copies[allowed], slots[allowed]))
    return allowed


def excluded(template: Template, cells: Cells, suspects: Array) -> Array:
    """A mask of the `suspects` that are proved to hold no realistic point."""
    empty, own = np.zeros(len(cells), dtype=bool), cells.take(suspects)
    for region in template.family.regions if len(own) else ():
        empty[suspects] |= region.cases.excludes(own.copies, *region_boxes(template, region, own))
    return empty
