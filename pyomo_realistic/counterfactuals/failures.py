"""A point of a box at which the model misses the target, or the proof that there is none."""

from functools import reduce

import numpy as np

from ..clock import OutOfTime, check_time
from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array
from ..predictors.function import Function
from ..predictors.stages import Chain, Stack
from .query import Query

#: Random corners and inner points that are tried first, and those that stand in for a proof that cannot be had.
_FIRST_SAMPLES, _LAST_SAMPLES = 16, 512
#: The boxes that are bounded at once, and in all.
_BATCH, _MOST_BOXES = 256, 50_000


def failing_point(query: Query, lower: Array, upper: Array) -> tuple[Array | None, bool]:
    """A failing point or None, and whether that is proved."""
    if (lower == upper).all():
        return None, True
    whole = query.by_column("integer")
    lower, upper = np.where(whole, np.ceil(lower), lower), np.where(whole, np.floor(upper), upper)
    if query.model.obstacles:
        return _worst(query, _samples(lower, upper, whole, _LAST_SAMPLES)), False
    if (failure := _worst(query, _samples(lower, upper, whole, _FIRST_SAMPLES))) is not None:
        return failure, True
    boxes, count = np.array([[lower], [upper]]), 0
    try:
        while count < _MOST_BOXES:
            batch, boxes = boxes[:, -_BATCH:], boxes[:, :-_BATCH]
            leads, corners, columns, places = _bounded(query, batch[0], batch[1], upper - lower)
            if not count and not np.isfinite(leads[0]):
                break
            doubtful = ~(leads > query.model.body.stepwise * query.doubt)
            if (failure := _worst(query, corners[doubtful])) is not None:
                return failure, True
            doubtful &= columns >= 0
            boxes = np.hstack([boxes, _halves(batch[:, doubtful], columns[doubtful], places[doubtful], whole)])
            if not boxes.size:
                return None, True
            count += len(leads)
            check_time()
    except OutOfTime:
        pass
    return _worst(query, _samples(lower, upper, whole, _LAST_SAMPLES)), False


def _samples(lower: Array, upper: Array, whole: Array, count: int) -> Array:
    shares = np.random.default_rng(0).random((2 * count, len(lower)))
    inner = lower + shares[:count] * (upper - lower)
    points = np.vstack(
        [lower, upper, np.where(shares[count:] < 0.5, lower, upper), np.where(whole, inner.round(), inner)]
    )
    return np.unique(points, axis=0)


def _worst(query: Query, points: Array) -> Array | None:
    if not len(points):
        return None
    met, leads = query.judged(points)
    return None if met.all() else points[~met][leads[~met].argmin()]


def _bounded(query: Query, lower: Array, upper: Array, widths: Array) -> tuple[Array, Array, Array, Array]:
    """For each box: a bound on the least lead, a likely place of it, and the column and the place to split at.

    The column is -1 where the scores are the same throughout.
    """
    model, requirement, each = query.model, query.requirement, np.arange(len(lower))
    rising, falling = model.matrix.maximum(0), model.matrix.minimum(0)
    ends = lower @ rising + upper @ falling + model.offset, upper @ rising + lower @ falling + model.offset
    where = Neighbourhoods.box(*map(np.ascontiguousarray, ends))
    simple = not isinstance(model.body, Stack)
    relaxation = model.body.relax(where) if simple else None
    outputs = Neighbourhoods.box(relaxation.lower, relaxation.upper) if relaxation else _image(model.body, where)
    scores = reduce(lambda box, stage: _image(stage, box), model.after, outputs)
    weights = requirement.weights[:, None]
    worst = (np.where(weights > 0, scores.lower, np.where(weights < 0, scores.upper, 0)) * weights).sum(axis=2)
    corners = np.where(each[:, None] % 2, lower, upper)
    if relaxation and not model.after and not model.body.stepwise and np.isfinite(worst).all():
        slopes = []
        for k, row in enumerate(requirement.weights):
            bound = relaxation.above(np.tile(-row, (len(lower), 1)))
            worst[k] = np.maximum(worst[k], -where.maximise(bound.slopes)[0] - bound.intercepts)
            slopes.append(bound.slopes)
        steepest = np.array(slopes)[(worst.T - requirement.limits).argmin(axis=1), each]
        corners = np.where(steepest @ model.matrix.T > 0, upper, lower)
    leads = (worst.T - requirement.limits).min(axis=1)
    if query.curved:
        leads = np.minimum(leads, _curved_leads(query, scores))

    shares = (upper - lower) / np.where(widths > 0, widths, 1)
    columns = np.where((lower < upper).any(axis=1), shares.argmax(axis=1), -1)
    places = (lower + upper)[each, columns] / 2
    if relaxation and model.body.has_thresholds:
        weights = np.tile(np.arange(1.0, model.body.n_outputs + 1), (len(lower), 1))
        weights = weights if model.after else -requirement.weights[(worst.T - requirement.limits).argmin(axis=1)]
        merits, thresholds = relaxation.split_scores(weights)
        inputs = merits.argmax(axis=1)
        copied = (model.copies[inputs] >= 0) & (merits.max(axis=1) > 0)
        columns[copied], places[copied] = model.copies[inputs[copied]], thresholds[each, inputs][copied]
        columns[(relaxation.lower == relaxation.upper).all(axis=1)] = -1
    return leads, corners, columns, places


def _curved_leads(query: Query, scores: Neighbourhoods) -> Array:
    """A probability among several classes is least with its own score lowest and the others highest."""
    return query.requirement.lead(np.where(query.requirement.weights.max(axis=0) > 0, scores.lower, scores.upper))


def _image(function: Function, where: Neighbourhoods) -> Neighbourhoods:
    """Boxes that hold the function's values."""
    if isinstance(function, Chain):
        return reduce(lambda box, stage: _image(stage, box), function.parts, where)
    parts = [_image(part, where) for part in function.parts] if isinstance(function, Stack) else [function.relax(where)]
    return Neighbourhoods.box(np.hstack([part.lower for part in parts]), np.hstack([part.upper for part in parts]))


def _halves(boxes: Array, columns: Array, places: Array, whole: Array) -> Array:
    left, right, each = boxes.copy(), boxes.copy(), np.arange(len(columns))
    places = np.minimum(places, np.nextafter(boxes[1, each, columns], -np.inf))
    left[1, each, columns] = np.where(whole[columns], np.floor(places), places)
    right[0, each, columns] = np.where(whole[columns], np.floor(places) + 1, np.nextafter(places, np.inf))
    return np.hstack([left, right])
