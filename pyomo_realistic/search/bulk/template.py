"""A family's computation, on cells: its values at points, and its linear bounds."""

from dataclasses import replace

import numpy as np

from ...clock import on_time
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import FLOAT64_STEP, Array, crossed, round_inwards, unit_of_constant
from ...predictors.function import HUGE, Curve, Function, Relaxation
from ...problem.family import Family, Stage, Within
from ...problem.graph import Step
from ...problem.substitution import substituted
from .cells import Cells

#: Cells that are bounded at once: few enough to stay in cache, and to leave costly functions time for the clock.
_CHUNK_CELLS, _CHUNK_WORK = 16_000, 2e8
_PROPAGATION_ROUNDS = 3
#: A secant's split keeps this share of the cell from each end, so that rounding cannot stall it.
_LEAST_CUT = 1e-6


class Template:
    """With one decision, the functions of it alone are traced, and cells end where their curves bend.

    The other stages are `steps` over columns: the slots, and then their constants.
    """

    def __init__(self, family: Family) -> None:
        self.family, self.whole = family, family.integer[family.decisions]
        self.traced = [stage for stage in family.stages if self._can_trace(stage)]
        self.curved = np.concatenate([np.empty(0, dtype=int), *(stage.outputs for stage in self.traced)])
        self.steps, constants = [], [np.empty((len(family), 0))]
        for function, (slots, values), outputs in (s for s in family.stages if s.outputs[0] not in self.curved):
            first = len(family.integer) + sum(each.shape[1] for each in constants)
            constants.append(values[:, slots < 0])
            self.steps.append(
                Step(function, np.where(slots < 0, first + np.cumsum(slots < 0) - 1, slots)[None], outputs[None])
            )
        self._constants = np.hstack(constants)
        self.stepwise = any(_jumps(stage.function) for stage in family.stages)
        #: Whether some function has no bounds, so that only points tell anything.
        self.blind = any(stage.function.obstacle for stage in family.stages)
        jumping = [step.inputs[0] for step in self.steps if _jumps(step.function)]
        self._has_thresholds = bool(jumping)
        #: With one decision, the slots that follow it and have thresholds.
        followers = np.setdiff1d(np.arange(len(family.integer) * (len(self.whole) == 1)), family.decisions)
        self.followers = np.intersect1d(followers, np.concatenate([followers[:0], *jumping]))
        self._chunk = int(np.clip(_CHUNK_WORK / (sum(step.function.cost for step in self.steps) + 1), 16, _CHUNK_CELLS))

    def _can_trace(self, stage: Stage) -> bool:
        slots, values = stage.inputs
        alone = slots[slots >= 0].tolist() == self.family.decisions.tolist() and len(self.family.decisions) == 1
        return alone and stage.function.trace(values[:1], values[:1], int(slots.argmax())) is not None

    def line(self) -> Within | None:
        """A region whose pieces are intervals of the only decision."""
        family = self.family
        for region in family.regions if len(family.decisions) == 1 else ():
            if (
                region.slices
                and region.slices.is_line
                and region.inputs.slots[region.slices.union.balls.columns[0]] == family.decisions[0]
            ):
                return region
        return None

    def first_cells(self) -> tuple[Cells, Cells]:
        """Cells that cover each copy's realistic decisions, and others that hold its fallbacks. None is bounded yet."""
        family, line, whole = self.family, self.line(), self._between_bends()
        held = [whole.cut(*self._at_fallbacks(own)) for own in family.regions if own.cases.fallbacks is not None]
        fallbacks = Cells.joined([whole.take(np.arange(0)), *held])
        if line is None or line.slices is None:
            return whole, fallbacks
        column, copies = line.slices.union.balls.columns, line.slices.owners
        ends = np.array(line.slices.union.intervals())[..., None]
        ends = np.clip(ends, line.cases.lower[:, column][copies], line.cases.upper[:, column][copies])
        return whole.cut(copies, *np.clip(ends, family.lower[copies], family.upper[copies])), fallbacks

    def _at_fallbacks(self, region: Within) -> tuple[Array, Array, Array]:
        """The copies that may take the region's fallback, and their boxes with its decisions held there."""
        family, (cases, inputs, _) = self.family, region
        assert cases.fallbacks is not None
        columns, own = np.nonzero(inputs.slots[:, None] == family.decisions)
        box = np.where(inputs.slots >= 0, cases.fallbacks, [inputs.values] * 2)
        ends = np.array([family.lower, family.upper])
        box[..., columns] = ends[..., own]
        copies = np.flatnonzero(cases.meets_fallback(np.arange(len(family)), box[0], box[1]))
        ends[..., own] = np.clip(cases.fallbacks[:, columns], *box[..., columns])
        return copies, ends[0, copies], ends[1, copies]

    def _between_bends(self) -> Cells:
        """Each copy's box, cut wherever one of its curves bends."""
        family = self.family
        if not self.traced:
            return Cells.unbounded(np.arange(len(family)), family.lower, family.upper, np.empty((len(family), 3, 0)))
        curves = [_curve(stage, family.lower, family.upper) for stage in on_time(self.traced)]
        copies, starts = (np.concatenate([curve[k] for curve in curves]) for k in range(2))
        order = np.lexsort((starts, copies)) if len(curves) > 1 else np.arange(len(copies))
        source = np.repeat(np.arange(len(curves)), [len(curve.lines) for curve in curves])[order]
        copies, starts = copies[order], starts[order]
        goes_on = np.append(copies[1:] == copies[:-1], False)
        ends = np.where(goes_on, np.nextafter(np.roll(starts, -1), -np.inf), family.upper[copies, 0])
        kept = np.flatnonzero(starts <= ends)
        pieces = [(curve, (np.cumsum(source == k) - 1)[kept]) for k, curve in enumerate(curves)]
        table = [np.broadcast_arrays(c.values[own], c.slopes[own], c.starts[own, None]) for c, own in pieces]
        joined = np.stack([np.hstack(each) for each in zip(*table, strict=True)], axis=1)
        return Cells.unbounded(copies[kept], starts[kept, None], ends[kept, None], joined)

    def _columns(self, cells: Cells, decisions: Array, undefined: float) -> Array:
        family, (values, slopes, origins) = self.family, cells.curves.transpose(1, 0, 2)
        table = np.full((len(cells), len(family.integer) + self._constants.shape[1]), undefined, order="F")
        table[:, family.decisions], table[:, len(family.integer) :] = (
            decisions,
            self._constants.take(cells.copies, axis=0),
        )
        if self.traced:
            table[:, self.curved] = values + slopes * (decisions - origins)
        return table

    def values(self, cells: Cells, points: Array) -> tuple[Array, Array]:
        """The slots and the terms at a point of each cell."""
        family, table = self.family, self._columns(cells, points, 0.0)
        for step in on_time(self.steps if len(cells) else ()):
            step.write_outputs(table, step.function.predict(step.read_inputs(table)))
        slots = table[:, : len(family.integer)]
        return slots, np.einsum("its,is->it", family.weights[cells.copies], slots) + family.offsets[cells.copies]

    def relaxed(self, cells: Cells) -> tuple[Neighbourhoods, list[Relaxation]]:
        """The box around all columns in each cell, and each step's relaxation there."""
        ends = self._columns(cells, cells.lower, -np.inf), self._columns(cells, cells.upper, np.inf)
        integer = np.zeros(ends[0].shape[1], dtype=bool)
        integer[self.family.decisions] = self.whole
        where, relaxations = Neighbourhoods(np.minimum(*ends), np.maximum(*ends), integer), []
        for step in on_time(self.steps if len(cells) else ()):
            own = where.select(step.inputs)
            if (own.lower == own.upper).all():
                values = step.function.predict(own.lower)
                relaxations.append(Relaxation(own, np.fmin(values, np.inf), np.fmax(values, -np.inf)))
            else:
                relaxations.append(step.function.relax(own))
            step.write_outputs(where.lower, relaxations[-1].lower)
            step.write_outputs(where.upper, relaxations[-1].upper)
        return where, relaxations

    def bounded(self, cells: Cells, prices: Array) -> Cells:
        """The cells that may meet their local constraints, with their bounds. `prices` only guide the splits."""
        if self.whole.any():
            lower, upper = np.where(self.whole, round_inwards(cells.lower, cells.upper), (cells.lower, cells.upper))
            cells = replace(cells, lower=lower, upper=upper).take((lower <= upper).all(axis=1))
        if not len(cells):
            shape = 0, self.family.weights.shape[1], len(self.whole)
            return replace(cells, slopes=np.empty(shape), intercepts=np.empty(shape[:2]))
        chunks = np.array_split(np.arange(len(cells)), len(cells) // self._chunk + 1)
        return Cells.joined([self._propagated(self._bounded(cells.take(chunk), prices), prices) for chunk in chunks])

    def _bounded(self, cells: Cells, prices: Array) -> Cells:
        family, count = self.family, len(self.family.integer)
        where, relaxations = self.relaxed(cells)
        slopes = np.empty((len(cells), family.weights.shape[1], len(self.whole)))
        intercepts = family.offsets[cells.copies]
        # Without this room, rounding in a local term that is zero would rule out its cell.
        intercepts[:, prices.shape[1] :] += np.abs(family.clearances[cells.copies])
        scores, positions = np.zeros_like(where.lower), np.array(where.middle)
        for t, own in enumerate(family.weights.transpose(1, 0, 2)):
            weights = np.zeros_like(where.lower)
            weights[:, :count] = own.take(cells.copies, axis=0)
            if np.delete(own, [*family.decisions, *self.curved], axis=1).any():
                splits = (np.zeros_like(scores), positions) if len(self.whole) > 1 or self._has_thresholds else None
                intercepts[:, t] += substituted(self.steps, relaxations, weights, splits).intercepts
                if splits is not None:
                    scores += splits[0] * (prices[cells.copies, t, None] if t < prices.shape[1] else FLOAT64_STEP)
            slopes[:, t] = weights[:, family.decisions]
            intercepts[:, t] += np.einsum("ij,ij->i", weights[:, count:], where.lower[:, count:])
            if self.traced:
                values, rates, origins = cells.curves.transpose(1, 0, 2)
                slopes[:, t, 0] += np.einsum("ij,ij->i", weights[:, self.curved], rates)
                intercepts[:, t] += np.einsum("ij,ij->i", weights[:, self.curved], values - rates * origins)
        if len(self.followers):
            self._pull_back(cells, scores, positions)
        scores, positions = scores[:, family.decisions], positions[:, family.decisions]
        cells = replace(cells, slopes=slopes, intercepts=np.fmin(intercepts, HUGE), scores=scores, positions=positions)
        defined = ~crossed(where.lower, where.upper, unit_of_constant(where.upper))
        return cells if defined.all() else cells.take(defined)

    def _pull_back(self, cells: Cells, scores: Array, positions: Array) -> None:
        """Where a follower is to be split, split the decision at the place that the secant gives for it."""
        (decision,), inherited = self.family.decisions, scores[:, self.followers]
        chosen = np.flatnonzero(inherited.max(axis=1) > scores[:, decision] - inherited.sum(axis=1))
        own = cells.take(chosen)
        slots = self.followers[inherited[chosen].argmax(axis=1)]
        each = np.arange(len(chosen))
        first, last = (self.values(own, end)[0][each, slots] for end in (own.lower, own.upper))
        shares = np.clip((positions[chosen, slots] - first) / (last - first), _LEAST_CUT, 1 - _LEAST_CUT)
        positions[chosen, decision] = own.lower[:, 0] + shares * (own.upper - own.lower)[:, 0]

    def _propagated(self, cells: Cells, prices: Array) -> Cells:
        """Shrink each box to where the bound on each local term reaches zero."""
        family, first = self.family, self.family.prices.shape[1]
        if not family.clearances.size:
            return cells
        slopes = cells.slopes[:, first:]
        room = cells.intercepts[:, first:]
        lower, upper, alive = cells.lower, cells.upper, np.ones(len(cells), dtype=bool)
        for _ in range(_PROPAGATION_ROUNDS if len(self.whole) > 1 else 1):
            corners = np.where(slopes > 0, upper[:, None], lower[:, None])
            spare = (slopes * corners).sum(axis=2) + room
            ends = corners - spare[..., None] / slopes
            low = np.where(slopes > 0, ends, -np.inf).max(axis=1)
            high = np.where(slopes < 0, ends, np.inf).min(axis=1)
            low, high = np.where(self.whole, round_inwards(low, high), (low, high))
            lower, upper = np.maximum(lower, low), np.minimum(upper, high)
            alive &= (spare >= 0).all(axis=1) & (lower <= upper).all(axis=1)
        # A cell that has shrunk to a point cannot be split, so it gets its exact terms now.
        shrunk = alive & (lower == upper).all(axis=1) & (cells.lower < cells.upper).any(axis=1)
        cells = replace(cells, lower=lower, upper=upper)
        return Cells.joined([cells.take(alive & ~shrunk), self.bounded(cells.take(shrunk), prices)])


def _jumps(function: Function) -> bool:
    return function.stepwise or function.jumps


def _curve(stage: Stage, lower: Array, upper: Array) -> Curve:
    slots, values = stage.inputs
    box = np.where(slots >= 0, [lower, upper], values)
    curve = stage.function.trace(box[0], box[1], int(slots.argmax()))
    assert curve is not None
    return curve
