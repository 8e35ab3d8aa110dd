"""Step 4: bounds on the user's whole model over batches of neighbourhoods, without a solver.

Multipliers move the rows into the objective, each function's relaxation turns weights on its outputs into
weights on its inputs, and the neighbourhood maximises what is left. Any multipliers give a valid bound.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import Array
from ...predictors.affine import Affine
from ...predictors.function import Relaxation
from ...problem.graph import Graph, Step
from ...problem.presolve import narrow_outputs
from ...problem.propagation import Propagator


class Bounded(NamedTuple):
    """The neighbourhoods, numbered by `kept`, that may hold a point above the cut-off.

    In each, `slopes . x + intercepts` bounds the objective and `points` maximises it. `blame` says how much
    each free variable's range loosens the bound, and `positions` where to split it.
    """

    kept: Array
    where: Neighbourhoods
    bounds: Array
    multipliers: Array
    slopes: Array
    intercepts: Array
    points: Array
    blame: Array
    positions: Array


class _Batch:
    """The neighbourhoods still open, with their relaxations and whatever else has a row for each."""

    def __init__(self, graph: Graph, where: Neighbourhoods) -> None:
        self.graph, self.where = graph, where
        self.relaxations: list[Relaxation] = []
        self.rows: dict[str, Array] = {"kept": np.arange(len(where))}

    def keep(self, mask: Array) -> None:
        if not mask.all():
            rows = np.flatnonzero(mask)
            self.where, self.rows = (self.where.take(rows), {name: part[rows] for name, part in self.rows.items()})
            self.relaxations = [
                each.take(np.flatnonzero(np.repeat(mask, len(step.inputs)))) for step, each in self.pairs()
            ]

    def pairs(self) -> list[tuple[Step, Relaxation]]:
        return list(zip(self.graph.steps, self.relaxations, strict=False))

    def propagate(self, propagator: Propagator, least: float) -> None:
        lower, upper, alive = propagator.tighten(self.where.lower, self.where.upper, least)
        self.where, inside = replace(self.where, lower=lower, upper=upper).tightened()
        self.keep(alive & inside)

    def relax(self) -> None:
        for step in self.graph.steps:
            if len(self.where):
                self.relaxations.append(step.function.relax(self.where.select(step.inputs)))
                lower, upper = self.where.lower.copy(), self.where.upper.copy()
                narrow_outputs(lower, upper, step.outputs, self.relaxations[-1])
                self.where = replace(self.where, lower=np.minimum(lower, upper), upper=upper)
                self.keep((lower <= upper + 1e-9 * (1 + np.abs(lower))).all(axis=1))

    def linear_bound(self, multipliers: Array, blame: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
        """Slopes on the free variables, and intercepts. Also fills in `blame` and its positions, if given."""
        graph = self.graph
        weights, intercepts = graph.lagrangian(multipliers), graph.constant + multipliers @ graph.limits
        for step, relaxation in reversed(self.pairs()):
            if blame is not None:
                _accuse(step, relaxation, step.read_outputs(weights), *blame)
            slopes, constants = relaxation.above(step.read_outputs(weights))
            step.substitute(weights, slopes)
            intercepts = intercepts + constants.reshape(len(weights), -1).sum(axis=1)
        return weights, intercepts


def _accuse(step: Step, relaxation: Relaxation, weights: Array, blame: Array, positions: Array) -> None:
    amounts, places = relaxation.blame(weights)
    if isinstance(step.function, Affine):
        amounts = step.function.pass_blame(step.read_outputs(blame), relaxation.where.half)
    elif (inherited := step.read_outputs(blame)).any():
        # A later step blames this one's outputs, so the inputs with the widest effect share that.
        half = relaxation.where.half
        shares = relaxation.blame(np.ones_like(inherited))[0] if step.function.stepwise else half
        amounts = amounts + inherited.sum(axis=1, keepdims=True) * shares / (shares.sum(axis=1, keepdims=True) + 1e-300)
    step.add_to_inputs(blame, np.nan_to_num(amounts, posinf=0))
    if step.function.stepwise:
        step.write_inputs(positions, np.where(amounts > 0, places, step.read_inputs(positions)))


def bound(
    graph: Graph, propagator: Propagator, where: Neighbourhoods, multipliers: Array, cutoff: float, rounds: int
) -> Bounded | None:
    """Bound each neighbourhood, starting from its multipliers. None means that none can beat `cutoff`."""
    with np.errstate(all="ignore"):
        batch = _Batch(graph, where)
        batch.propagate(propagator, cutoff - graph.constant)
        batch.relax()
        batch.propagate(propagator, cutoff - graph.constant)
        if len(batch.where):
            _descend(batch, multipliers[batch.rows["kept"]], cutoff, rounds)
        if not len(batch.where):
            return None
        rows, where = batch.rows, batch.where
        blame, positions = np.zeros_like(where.lower), where.middle.copy()
        batch.linear_bound(rows["best_multipliers"], (blame, positions))
        bounds, line = np.minimum(rows["best"], rows["ceiling"]), (rows["slopes"], rows["intercepts"], rows["points"])
        return Bounded(rows["kept"], where, bounds, rows["best_multipliers"], *line, blame * graph.free, positions)


def _descend(batch: _Batch, multipliers: Array, cutoff: float, rounds: int) -> None:
    """Lower the bounds: Polyak steps on the multipliers, aimed just below the value that closes a neighbourhood."""
    graph, where, count = batch.graph, batch.where, len(batch.where)
    box, costs = replace(where, balls=()), np.tile(graph.cost, (count, 1))
    ceiling, floor = box.maximise(costs)[0] + graph.constant, graph.constant - box.maximise(-costs)[0]
    # A bound below the objective's least value proves that the rows cannot be met.
    goal = np.maximum(cutoff, floor - 1e-9 * (1 + np.abs(floor)))
    span = np.where(np.isfinite(ceiling - goal) & (ceiling - goal > 1e-7 * (1 + np.abs(goal))), ceiling - goal, 1.0)
    spreads = np.where(np.isfinite(where.half), where.half, 1.0) @ abs(graph.matrix).T + 1e-12
    unset = np.zeros_like(where.lower)
    batch.rows |= {
        "ceiling": ceiling, "goal": goal, "span": span, "spreads": spreads, "pace": np.ones(count),
        "multipliers": np.maximum(multipliers, 1e-4 * span[:, None] / spreads * (spreads > 1e-9)),
        "heading": np.zeros_like(multipliers),
        "best": np.full(count, np.inf), "best_multipliers": multipliers.copy(),
        "slopes": unset, "intercepts": np.full(count, np.inf), "points": np.clip(unset, where.lower, where.upper),
    }  # fmt: skip
    for turn in range(rounds):
        rows = batch.rows
        slopes, intercepts = batch.linear_bound(rows["multipliers"])
        value, points = batch.where.maximise(slopes)
        value = value + intercepts
        better = value < rows["best"]
        for name, new in (
            ("best", value),
            ("best_multipliers", rows["multipliers"]),
            ("slopes", slopes),
            ("intercepts", intercepts),
            ("points", points),
        ):
            rows[name][better] = new[better]
        alive = (rows["best"] > rows["goal"]) & (rows["ceiling"] > cutoff)
        if turn < rounds - 1 and alive.any():
            for step, relaxation in batch.pairs():
                step.write_outputs(points, relaxation.follow(step.read_inputs(points), 0.5 * 0.75**turn))
            if len(graph.limits):
                _move_multipliers(rows, np.nan_to_num(graph.excess(points), posinf=0, neginf=0), value, better)
        if turn == rounds - 1 or alive.mean() < 0.7:
            batch.keep(alive)
            if not alive.any():
                return


def _move_multipliers(rows: dict[str, Array], excess: Array, value: Array, better: Array) -> None:
    multipliers, spreads = rows["multipliers"], rows["spreads"]
    slope = excess / spreads
    # A multiplier that is as good as zero cannot fall, so its row does not shorten the step.
    slope *= (slope > 0) | (multipliers * spreads > 1e-3 * rows["span"][:, None])
    # Camerini, Fratta and Maffioli's deflection damps the zigzag between two facets.
    heading = rows["heading"]
    against = np.minimum((slope * heading).sum(axis=1), 0) / ((heading**2).sum(axis=1) + 1e-300)
    rows["heading"] = heading = slope - against[:, None] * heading
    rows["pace"] = np.clip(rows["pace"] * np.where(better, 1.2, 0.75), 0.01, 1.5)
    drop = (
        np.where(np.isfinite(value - rows["goal"]), np.maximum(value - rows["goal"], 0), rows["span"])
        + 0.02 * rows["span"]
    )
    stride = rows["pace"] * drop / ((heading**2).sum(axis=1) + 1e-12)
    rows["multipliers"] = np.maximum(
        multipliers + stride[:, None] * heading / spreads, multipliers * 1e-3 + 1e-12 * rows["span"][:, None] / spreads
    )
