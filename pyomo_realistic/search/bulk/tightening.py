"""Bounds on cells at given prices that also count the regions' balls and the local constraints."""

import numpy as np

from ...clock import on_time
from ...geometry import norms
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import BALL_SLACK, Array
from ...problem.family import Within
from ...regions.slices import members
from .cells import Cells
from .template import Template

#: Pairs of a cell and a piece that are sifted at once.
_CHUNK_PAIRS = 100_000


def within_constraints(template: Template, cells: Cells, prices: Array) -> tuple[Array, Array]:
    """Each cell's bound under each of its local constraints, and a point near that bound."""
    slopes, intercepts = cells.priced(prices)
    bounds, points = cells.maximise(slopes)
    for t in range(template.family.clearances.shape[1]):
        own, own_points = _along_constraint(template, cells, slopes, t)
        better = own < bounds if t else own <= bounds
        bounds[better], points[better] = own[better], own_points[better]
    return bounds + intercepts, points


def tightest(template: Template, cells: Cells, prices: Array) -> tuple[Array, Array]:
    """The same within the regions too. A bound is minus infinity only if its cell is empty at any prices."""
    bounds, points = within_constraints(template, cells, prices)
    regions = [region for region in template.family.regions if region is not template.line()]
    if regions and len(cells):
        slopes, intercepts = cells.priced(prices)
        where = template.relaxed(cells)[0] if _needs_boxes(template, regions) else None
        alone = len(regions) == 1 and not template.family.clearances.size
        for region in regions:
            own, own_points = _in_region(template, region, cells, where, slopes)
            better = own + intercepts <= bounds if alone else own + intercepts < bounds
            bounds[better], points[better] = (own + intercepts)[better], own_points[better]
    return bounds, points


def _needs_boxes(template: Template, regions: list[Within]) -> bool:
    return any(not set(region.inputs.slots) <= {-1, *template.family.decisions} for region in regions)


def region_boxes(template: Template, region: Within, cells: Cells, where: Neighbourhoods | None = None) -> list[Array]:
    """Each cell's box in the region's columns."""
    if where is None and _needs_boxes(template, [region]):
        where = template.relaxed(cells)[0]
    ends = np.zeros((2, len(cells), len(template.family.integer)))
    ends[:, :, template.family.decisions] = cells.lower, cells.upper
    return [region.inputs.filled(cells.copies, end) for end in (ends if where is None else (where.lower, where.upper))]


def _along_constraint(template: Template, cells: Cells, slopes: Array, t: int) -> tuple[Array, Array]:
    """A fractional knapsack: the best multiplier on a local term cancels one decision's slope."""
    family, each = template.family, np.arange(len(cells))
    factors = cells.slopes[:, family.prices.shape[1] + t]
    side = cells.intercepts[:, family.prices.shape[1] + t]
    clearances, (bounds, points) = family.clearances[cells.copies, t], cells.maximise(slopes)
    pivots = np.abs(factors).argmax(axis=1)
    for j, multipliers in enumerate(np.nan_to_num(np.maximum(-slopes / factors, 0), posinf=0).T):
        own, corners = cells.maximise(slopes + multipliers[:, None] * factors)
        better = (own := own + multipliers * side) < bounds
        bounds[better], points[better], pivots[better] = own[better], corners[better], j
    lack = np.maximum(clearances, 0) + np.abs(clearances) - np.einsum("ij,ij->i", factors, points) - side
    binds = (lack > 0) | (bounds < cells.maximise(slopes)[0])
    points[each, pivots] += np.nan_to_num(binds * lack / factors[each, pivots], posinf=0, neginf=0)
    return bounds, points


def _in_region(
    template: Template, region: Within, cells: Cells, where: Neighbourhoods | None, slopes: Array
) -> tuple[Array, Array]:
    cases, decisions = region.cases, template.family.decisions
    columns, own = np.nonzero(region.inputs.slots[:, None] == decisions)
    box = region_boxes(template, region, cells, where)
    weights = np.zeros((len(cells), len(region.inputs.slots)))
    weights[:, columns], others = slopes[:, own], slopes.copy()
    others[:, own] = 0
    bounds, found = np.full(len(cells), -np.inf), np.where(weights > 0, box[1], box[0])
    near = np.flatnonzero(cases.may_hold(cells.copies, *box))
    lower, upper = np.clip([cases.lower[cells.copies], cases.upper[cells.copies]], *box)[:, near]
    if region.slices is None:
        bounds[near], found[near] = Neighbourhoods.box(lower, upper).maximise(weights[near])
    else:
        ends = np.cumsum(np.diff(region.slices.starts)[cells.copies[near]]) // _CHUNK_PAIRS
        for at in on_time(np.split(np.arange(len(near)), np.flatnonzero(np.diff(ends)) + 1)):
            _in_pieces(region, cells.copies[near[at]], lower[at], upper[at], weights, near[at], bounds, found)
    if cases.fallbacks is not None:
        fallbacks = cases.fallbacks[cells.copies]
        values = np.where(
            cases.meets_fallback(cells.copies, box[0], box[1]), (weights * fallbacks).sum(axis=1), -np.inf
        )
        found = np.where((values > bounds)[:, None], fallbacks, found)
        bounds = np.maximum(values, bounds)
    rest, points = cells.maximise(others)
    points[:, own] = found[:, columns]
    return bounds + rest, points


def _in_pieces(
    region: Within,
    copies: Array,
    lower: Array,
    upper: Array,
    weights: Array,
    places: Array,
    bounds: Array,
    found: Array,
) -> None:
    """Fill in `bounds` and `found` at `places`, from the best piece that meets each box."""
    assert region.slices is not None
    columns, union = region.slices.union.columns, region.slices.union.renumbered()
    cell, piece = members(region.slices.starts, copies)
    boxes = Neighbourhoods.box(lower[:, columns], upper[:, columns])
    slopes = weights[np.ix_(places, columns)]
    # Most pairs miss in one column alone, which is far quicker to see.
    reach = union.balls.radii * (1 + BALL_SLACK)
    for j, weight in enumerate(union.balls.weights):
        centres, own = union.balls.centres[:, j].take(piece), reach.take(piece)
        gaps = np.maximum(boxes.lower[:, j].take(cell) - centres, centres - boxes.upper[:, j].take(cell))
        near = np.flatnonzero(gaps * weight <= own)
        cell, piece = cell[near], piece[near]
    meets = union.take(piece).meets(boxes.lower.take(cell, axis=0), boxes.upper.take(cell, axis=0))
    cell, pieces = cell[meets], union.take(piece[meets])
    if not len(cell):
        return
    # A ball's own bound is cheap. The exact one is needed only where that beats the exact one of the best ball.
    balls, own = pieces.balls, slopes[cell]
    values = np.einsum("ij,ij->i", own, np.hstack([balls.centres, pieces.held_values]))
    values += balls.radii * norms.length(own[:, balls.columns] / balls.weights, norms.dual(balls.norm))
    best = np.full(len(copies), -np.inf)
    points = boxes.lower.copy()
    corner = boxes.maximise(slopes)[0]
    tops = np.full(len(copies), -np.inf)
    np.maximum.at(tops, cell, values)
    for chosen in (values >= tops[cell], None):
        chosen = np.flatnonzero(np.minimum(values, corner[cell]) > best[cell] if chosen is None else chosen)
        if len(chosen):
            exact, at = pieces.take(chosen).cut(boxes.take(cell[chosen])).maximise(slopes[cell[chosen]])
            np.maximum.at(best, cell[chosen], exact)
            leads = exact >= best[cell[chosen]]
            points[cell[chosen][leads]] = at[leads]
    others = weights[places].copy()
    others[:, columns] = 0
    bounds[places] = best + (others * lower).sum(axis=1)
    found[np.ix_(places, columns)] = points
