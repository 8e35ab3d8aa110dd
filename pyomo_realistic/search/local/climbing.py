"""Improve many points at once, each within its own neighbourhood."""

from typing import NamedTuple

import numpy as np

from ...clock import on_time
from ...geometry import norms
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import Array
from ...problem.graph import Graph

#: A constraint's excess, in its own spread, costs this many spreads of the objective.
_PENALTY = 10.0
#: A constraint is always tight if it varies by less than this share of its terms.
_TIGHT = 1e-5
#: The ascent's momentum, and the weight of the square in its augmented Lagrangian.
_MOMENTUM, _STIFFNESS = 0.5, 4
#: Hops for each stride, and the shares of them that cross a threshold and that only follow the gradient.
_HOPS, _CROSSING, _LEANING = 3, 0.4, 0.2
#: About how many variables a random step moves, and how many copies of a function cross a threshold.
_CHANGED = 2
#: Under more constraints than this an ascent comes first, and hops leave out this share of the strides.
_MOST_HOPPED_CONSTRAINTS, _ASCENDED = 8, 2 / 3


class Spreads(NamedTuple):
    """The typical spread of the objective and of each constraint, to weigh one against the other."""

    objective: float
    constraints: Array

    @classmethod
    def around(cls, graph: Graph, points: Array) -> "Spreads":
        """From points whose defined variables are filled in."""

        def spread(values: Array) -> Array:
            return np.nan_to_num(values, posinf=0, neginf=0).std(axis=0)

        # A constraint that an auxiliary variable keeps tight varies by rounding alone. Its terms vary more.
        own, terms = spread(graph.excess(points)), abs(graph.matrix) @ spread(points)
        own = np.where(own > _TIGHT * terms, own, terms)
        return cls(float(spread(graph.objective(points))) or 1.0, np.where(own > 0, own, 1.0))

    def merit(self, graph: Graph, values: Array, points: Array) -> tuple[Array, Array]:
        """The objective less a penalty, and each constraint's excess in spreads."""
        excess = graph.excess(points) / self.constraints
        merit = values - _PENALTY * self.objective * np.maximum(excess, 0).sum(axis=1)
        return np.fmax(merit, -np.inf), excess


def reaches(graph: Graph, where: Neighbourhoods) -> Array:
    """For each variable, the length of a unit step: a ball's radius, else half the box."""
    reach = where.half * graph.free
    for ball in where.balls:
        reach[:, ball.index] = (ball.radii[:, None] / ball.weights) * (reach[:, ball.index] > 0)
    return reach


def unblocked(slope: Array, points: Array, lower: Array, upper: Array) -> Array:
    """The slope without the parts that push against the box."""
    return slope * ((slope > 0) & (points < upper) | (slope < 0) & (points > lower))


def _direction(slope: Array, part: Array) -> Array:
    """The slope, divided by the length of a part of it."""
    length = norms.length(part, 2)[:, None]
    return slope / np.where(length > 0, length, np.inf)


def climb(
    graph: Graph, spreads: Spreads, where: Neighbourhoods, points: Array, strides: Array, seed: int
) -> tuple[Array, Array]:
    """The best point seen from each start, and its merit. Step `k` has the length `strides[k]`, in unit steps."""
    points, strides, rng = points.copy(), strides.astype(points.dtype), np.random.default_rng(seed)
    if not graph.stepwise:
        return _ascend(graph, spreads, where, points, strides, rng)
    if len(graph.limits) > _MOST_HOPPED_CONSTRAINTS and not graph.cost[_stepped(graph)].any():
        # Few random steps keep so many constraints, and the objective has slopes to follow.
        points, _ = _ascend(graph, spreads, where, points, strides, rng)
        strides = strides[int(_ASCENDED * len(strides)) :]
    return _hop(graph, spreads, where, points, strides, rng)


def _ascend(
    graph: Graph, spreads: Spreads, where: Neighbourhoods, points: Array, strides: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Projected gradient ascent with momentum, on an augmented Lagrangian."""
    reach = reaches(graph, where)
    gain = reach / spreads.objective  # Slopes of about one, which float32 can square.
    best, top = points.copy(), np.full(len(points), -np.inf)
    multipliers, heading = np.zeros((len(points), len(graph.limits))), np.zeros_like(points)
    # Outside a ball the unit step reaches a corner of the box, not a face.
    round_ = np.zeros(points.shape[1], dtype=bool)
    for ball in where.balls:
        round_[ball.columns] = True
    size = np.sqrt(max(len(where.balls) + int(np.count_nonzero(reach[0, ~round_])), 1), dtype=points.dtype)
    for stride in (*strides, None):
        values, gradient = graph.linearise(points)
        merit, excess = spreads.merit(graph, values, points)
        improved = merit > top
        best[improved], top[improved] = points[improved], merit[improved]
        if stride is None:
            break
        pressure = np.maximum(multipliers + _STIFFNESS * excess, 0)
        multipliers = np.maximum(multipliers + excess, 0)
        slope = gradient(graph.lagrangian(pressure * spreads.objective / spreads.constraints, points.dtype))
        slope *= gain
        # Only the part that the box lets through counts towards the step's length.
        through = unblocked(slope, points, where.lower, where.upper)
        heading *= _MOMENTUM
        heading += _direction(slope, through)
        points = where.project(points + (stride * size) * heading * reach)
    return best, top


def _hop(
    graph: Graph, spreads: Spreads, where: Neighbourhoods, points: Array, strides: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Hill climbing for trees: cross a threshold on the point's own path, or take a random step."""
    reach = reaches(graph, where)
    moving, is_sloped, noise = reach.any(axis=0), has_slopes(graph), np.zeros_like(points)
    shape = len(points), int(moving.sum())

    def judged(points: Array) -> tuple[Array, Array]:
        """Merits, and the directions in which random steps lean, since the rest of the model may be smooth."""
        values, gradient = graph.linearise(points)
        merit, excess = spreads.merit(graph, values, points)
        pressure = (excess > 0) * (_PENALTY * spreads.objective / spreads.constraints)
        lean = gradient(graph.lagrangian(pressure)) * reach if is_sloped else 0 * reach
        return merit, _direction(lean, lean)

    top, lean = judged(points)
    for stride in on_time(np.repeat(strides, _HOPS)):
        noise[:, moving] = rng.standard_normal(shape) * (rng.random(shape) * shape[1] < _CHANGED)
        kind = rng.random((len(points), 1))
        trial = points + stride * reach * (kind > _CROSSING) * (
            lean * rng.random((len(points), 1)) + noise * (kind > _CROSSING + _LEANING) / 2
        )
        for step in graph.steps:
            if step.function.stepwise:
                inputs = step.read_inputs(trial)
                chosen = np.repeat(kind <= _CROSSING, len(step.inputs), axis=0) & (
                    rng.random((len(inputs), 1)) < _CHANGED / len(step.inputs)
                )
                step.write_inputs(trial, np.where(chosen, step.function.propose(inputs, rng), inputs))
        change = (trial - points)[:, where.integer]
        trial[:, where.integer] = points[:, where.integer] + np.sign(change) * np.ceil(np.abs(change))
        trial = where.project(trial)
        trial[:, where.integer] = np.round(trial[:, where.integer])
        merit, trial_lean = judged(trial)
        kept = merit >= top
        points[kept], top[kept], lean[kept] = trial[kept], merit[kept], trial_lean[kept]
    return points, top


def has_slopes(graph: Graph) -> bool:
    """Whether the objective or a constraint depends on the free variables other than through stepwise functions."""
    smooth = graph.free.copy()
    for step in graph.steps:
        smooth[step.outputs] = smooth[step.inputs].any() and not step.function.stepwise
    return bool(graph.cost[smooth].any() or abs(graph.matrix).sum(axis=0)[smooth].any())


def _stepped(graph: Graph) -> Array:
    """A mask of the variables that depend on a stepwise function."""
    stepped = np.zeros_like(graph.free)
    for step in graph.steps:
        stepped[step.outputs] = step.function.stepwise or stepped[step.inputs].any()
    return stepped
