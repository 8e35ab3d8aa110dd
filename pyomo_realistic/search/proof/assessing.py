"""Bound a batch of nodes, and choose how to split those that stay open."""

from typing import Any

import numpy as np

from ...clock import on_time
from ...numerics import Array
from ...predictors.network.enclosure import CHOSEN, Neurons
from ...problem.presolve import Presolved
from .bounding import Bounded, bound
from .nodes import BY_PIECE, FEW_DIMENSIONS, MOST_SPLITS, UNSPLITTABLE, Nodes, listed
from .sifting import sift

#: A node's pieces are taken one by one up to this many: in more than `_LOW` columns, and else only under constraints.
_MANY_PIECES, _FEW_PIECES, _LOW = 4096, 3, 3
#: A range is not split below this share of its unit, or of its own size where that is smaller.
_FINEST = 1e-9
#: A bound within this many of its last swings of the cut-off may close by more rounds alone.
_SWINGS = 3
#: The share of its score that a halved range keeps, and the share of the best score that a further split needs.
_HALVED_SCORE, _LEAST_SCORE = 0.4, 0.1


def assess(presolved: Presolved, nodes: Nodes, cutoff: float, rounds: int) -> tuple[Nodes, Array]:
    """Bound nodes that all have, or all lack, a ball of their own. Returns those left, and points worth trying."""
    where, own_balls = presolved.within(cutoff, nodes.lower, nodes.upper), nodes.piece_counts()[0] == 1
    if own_balls:
        union = presolved.unions[0].take(np.concatenate(nodes.pieces[:, 0]))
        meets = np.flatnonzero(union.meets(nodes.lower, nodes.upper))
        nodes, where = nodes.take(meets), union.take(meets).cut(where.take(meets))
    neurons = Neurons(nodes.signs, nodes.duals, nodes.idle)
    bounded = bound(presolved, where, nodes.multipliers, cutoff, rounds, neurons) if nodes.size else None
    if bounded is None:
        return nodes.take(slice(0)), nodes.lower[:0]
    nodes = nodes.take(bounded.kept)
    bounds = np.minimum(bounded.bounds.values, nodes.bound)
    for r, union in on_time(enumerate(() if own_balls else presolved.unions)):
        nodes.pieces[:, r] = listed(sift(union, list(nodes.pieces[:, r]), bounded, bounds, cutoff))
    lower, upper = bounded.where.lower, bounded.where.upper
    # Bounds see neither the true LOF nor a convex shape. Only smaller boxes help where these reject the best point.
    rejected = nodes.solved | _beyond_shapes(presolved, bounded.bounds.points)
    for membership in on_time(presolved.problem.memberships if rejected.any() else ()):
        columns = np.ix_(rejected, membership.columns)
        bounds[np.flatnonzero(rejected)[membership.region.excludes(lower[columns], upper[columns])]] = -np.inf
    # A neuron's sign rules out no piece, so among many pieces the box is split.
    is_convex = own_balls or np.all([[len(own) == 1 for own in lists] for lists in nodes.pieces.T], axis=0)
    variables, positions = _choose_splits(presolved, bounded, rejected, is_convex)
    if len(presolved.unions) == 1 and not own_balls:
        counts = nodes.piece_counts()
        variables[(counts > 1) & ((counts <= _most_pieces(presolved)) | (variables[:, 0] == UNSPLITTABLE))] = BY_PIECE
    nodes = nodes._replace(bound=bounds, lower=lower, upper=upper, variables=variables, positions=positions)
    nodes = nodes._replace(multipliers=bounded.bounds.multipliers, **bounded.neurons._asdict())
    has_chosen = (np.abs(nodes.signs) == CHOSEN).any(axis=1)
    nodes = nodes._replace(unsettled=has_chosen & (bounds - cutoff < _SWINGS * bounded.bounds.swings))
    alive, guesses = bounds > cutoff, bounded.guesses
    if len(guesses):
        guesses = bounded.where.take(slice(len(guesses))).project(guesses)
    return (nodes if alive.all() else nodes.take(alive)), np.vstack([bounded.bounds.points[alive], guesses])


def _beyond_shapes(presolved: Presolved, points: Array) -> Array:
    """Without a solver, which of the nodes' best points lie outside a hull or an ellipsoid."""
    beyond = np.zeros(len(points), dtype=bool)
    if presolved.shaped and not presolved.encodable:
        points = points.copy()
        presolved.graph.evaluate(points)
        for membership in on_time(presolved.problem.memberships):
            beyond |= ~membership.region.holds(points[:, membership.columns])
    return beyond


def _choose_splits(presolved: Presolved, bounded: Bounded, rejected: Array, is_convex: Any) -> tuple[Array, Array]:
    """For each node, `MOST_SPLITS` variables or neurons, best first, and where to split each."""
    lower, upper, each = bounded.where.lower, bounded.where.upper, np.arange(len(rejected))
    share = (upper - lower) / presolved.scales.units
    finest = _FINEST * np.clip(np.maximum(-lower, upper) / presolved.scales.units, _FINEST, 1) * ~presolved.integer
    share = np.where(presolved.splittable & (share > finest), share, 0)
    scores = bounded.split_scores * (share > 0)
    # Where no function is loose, only a smaller box can help: for the true LOF, or without a solver.
    tight = ~(scores.max(axis=1) > 0) | rejected
    neuron_scores = np.fmax(bounded.neuron_scores, 0) * (~tight & is_convex)[:, None]
    scores = np.hstack([np.where(tight[:, None], share, scores), neuron_scores])
    # A range may be halved again, but a threshold, a binary or a neuron serves once.
    again = np.zeros(scores.shape[1])
    again[: lower.shape[1]] = _HALVED_SCORE * ~presolved.integer * (not presolved.graph.stepwise)
    variables, least = np.full((len(rejected), MOST_SPLITS), UNSPLITTABLE), _LEAST_SCORE * scores.max(axis=1)
    for turn in range(MOST_SPLITS):
        best = scores.argmax(axis=1)
        variables[:, turn] = np.where(scores[each, best] > least, best, UNSPLITTABLE) if turn else best
        scores[each, best] *= again[best]
    variables[tight, 1:] = UNSPLITTABLE
    variables[(share.max(axis=1) == 0) & (variables[:, 0] < lower.shape[1])] = UNSPLITTABLE
    variables[tight & ~rejected & presolved.encodable] = UNSPLITTABLE
    positions = np.take_along_axis(bounded.positions, np.clip(variables, 0, lower.shape[1] - 1), axis=1)
    return variables, np.where(tight[:, None], np.nan, positions)


def _most_pieces(presolved: Presolved) -> float:
    """A ball is far smaller than its box in many dimensions, so bounds on it are far tighter."""
    columns = len(presolved.unions[0].balls.columns)
    if columns > FEW_DIMENSIONS:
        return np.inf
    return _MANY_PIECES if columns > _LOW else _FEW_PIECES * (len(presolved.graph.limits) > 0)
