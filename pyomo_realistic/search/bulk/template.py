"""A family's computation, on cells: its values at points, and its linear bounds."""

from dataclasses import replace

import numpy as np

from ...clock import check_time, on_time
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import FLOAT64_STEP, Array, crossed, round_inwards, unit_of_constant
from ...predictors.function import HUGE, Relaxation
from ...problem.family import Call, Family, Within
from ...problem.graph import Step
from ...problem.substitution import substituted
from ...regions.blocks import blocks
from .cells import Cells
from .polynomials import MOST_DEGREE, Polynomial, composed, is_polynomial

#: Cells that are bounded at once: few enough to stay in cache, and to leave costly functions time for the clock.
_CHUNK_CELLS, _CHUNK_WORK = 16_000, 2e8
_PROPAGATION_ROUNDS = 3
#: A secant's split keeps this share of the cell from each end, so that rounding cannot stall it.
_LEAST_CUT = 1e-6


class Template:
    """With one decision, the functions of it alone are traced, and cells end where their curves bend.

    The other calls are `steps` over columns: the slots, and then their constants.
    """

    def __init__(self, family: Family, traced: list[Call]) -> None:
        self.family, self.whole, self.traced = family, family.integer[family.decisions], traced
        self.curved = np.concatenate([np.empty(0, dtype=int), *(call.outputs for call in self.traced)])
        self.steps, constants = [], [np.empty((len(family), 0))]
        for function, (slots, values), outputs in (call for call in family.calls if call.outputs[0] not in self.curved):
            first = len(family.integer) + sum(each.shape[1] for each in constants)
            constants.append(values[:, slots < 0])
            self.steps.append(
                Step(function, np.where(slots < 0, first + np.cumsum(slots < 0) - 1, slots)[None], outputs[None])
            )
        self._constants = np.hstack(constants)
        self.stepwise = any(call.function.has_thresholds for call in family.calls)
        #: Whether some function has no bounds, so that only points tell anything.
        self.blind = any(call.function.obstacle for call in family.calls)
        jumping = [step.inputs[0] for step in self.steps if step.function.has_thresholds]
        self._has_thresholds = bool(jumping)
        #: With one decision, the slots that are computed from it and have thresholds.
        others = np.setdiff1d(np.arange(len(family.integer) * (len(self.whole) == 1)), family.decisions)
        self.indirect = np.intersect1d(others, np.concatenate([others[:0], *jumping]))
        self._chunk = int(np.clip(_CHUNK_WORK / (sum(step.function.cost for step in self.steps) + 1), 16, _CHUNK_CELLS))
        self._is_polynomial = self._has_low_degree()

    def _has_low_degree(self) -> bool:
        family = self.family
        if len(family.decisions) > 1 or not all(is_polynomial(step.function) for step in self.steps):
            return False
        nothing = Cells.unbounded(np.arange(0), family.lower[:0], family.upper[:0], np.empty((0, 3, len(self.curved))))
        return max(each.degree for each in self._expanded(nothing)) <= MOST_DEGREE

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
            return replace(
                cells, slopes=np.empty(shape), intercepts=np.empty(shape[:2]), scores=cells.lower, positions=cells.lower
            )
        chunks = [cells.take(chunk) for chunk in blocks(len(cells), self._chunk)]
        own = [
            self._by_expansion(chunk) if self._is_polynomial else self._by_relaxation(chunk, prices) for chunk in chunks
        ]
        return Cells.joined([self._propagated(chunk, prices) for chunk in own])

    def _offsets(self, cells: Cells) -> Array:
        """With room, without which rounding in a local term that is zero would rule out its cell."""
        offsets = self.family.offsets.copy()
        offsets[:, self.family.prices.shape[1] :] += np.abs(self.family.clearances)
        return offsets.take(cells.copies, axis=0)

    def _expanded(self, cells: Cells) -> list[Polynomial]:
        """Each slot as a polynomial in the distance from its cell's middle."""
        count, middle = len(self.family.integer), (cells.lower + cells.upper)[:, 0] / 2
        columns = {count + j: Polynomial(own.take(cells.copies)) for j, own in enumerate(self._constants.T)}
        columns[self.family.decisions[0]] = Polynomial(middle, 1.0)
        flat = [call.function.stepwise for call in self.traced for _ in call.outputs]
        for slot, is_flat, (value, slope, origin) in zip(self.curved, flat, cells.curves.T, strict=True):
            columns[slot] = Polynomial(value) if is_flat else Polynomial(value + slope * (middle - origin), slope)
        for step in self.steps:
            outputs = composed(step.function, [columns[j] for j in step.inputs[0]])
            columns.update(zip(step.outputs[0], outputs, strict=True))
        return [columns[slot] for slot in range(count)]

    def _by_expansion(self, cells: Cells) -> Cells:
        check_time()
        slots, intercepts = self._expanded(cells), self._offsets(cells)
        middle, slopes = (cells.lower + cells.upper) / 2, np.empty((*intercepts.shape, 1))
        for t, weights in enumerate(self.family.weights.transpose(1, 2, 0)):
            parts = (slot * own.take(cells.copies) for slot, own in zip(slots, weights, strict=True) if own.any())
            value, slopes[:, t, 0] = sum(parts, Polynomial(0.0)).line_above((cells.upper - middle)[:, 0])
            intercepts[:, t] += value - slopes[:, t, 0] * middle[:, 0]
        return replace(cells, slopes=slopes, intercepts=intercepts, scores=np.zeros_like(middle), positions=middle)

    def _by_relaxation(self, cells: Cells, prices: Array) -> Cells:
        family, count = self.family, len(self.family.integer)
        where, relaxations = self.relaxed(cells)
        slopes = np.empty((len(cells), family.weights.shape[1], len(self.whole)))
        intercepts = self._offsets(cells)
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
        if len(self.indirect):
            self._pull_back(cells, scores, positions)
        scores, positions = scores[:, family.decisions], positions[:, family.decisions]
        cells = replace(cells, slopes=slopes, intercepts=np.fmin(intercepts, HUGE), scores=scores, positions=positions)
        defined = ~crossed(where.lower, where.upper, unit_of_constant(where.upper))
        return cells if defined.all() else cells.take(defined)

    def _pull_back(self, cells: Cells, scores: Array, positions: Array) -> None:
        """Where an `indirect` slot is to be split, split the decision at the place that the secant gives for it."""
        (decision,), inherited = self.family.decisions, scores[:, self.indirect]
        chosen = np.flatnonzero(inherited.max(axis=1) > scores[:, decision] - inherited.sum(axis=1))
        own = cells.take(chosen)
        slots = self.indirect[inherited[chosen].argmax(axis=1)]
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
