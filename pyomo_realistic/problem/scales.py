"""The unit of each variable and constraint, and of the objective. Every tolerance is a share of one of them.

A bound alone says little, since people write 1e9 for "large enough". So a unit comes from the best evidence at hand:
the data; the values that a function takes; the other terms and the sides of constraints; and last the bounds.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..numerics import (
    FLOAT64_STEP,
    LEAD_ROUNDINGS,
    LEAST_GAP,
    MOST_INTEGER_STEPS,
    ROUNDING,
    SLACK,
    Array,
    robust_spans,
    unit_of_constant,
)
from ..programs.scaling import Objective, maxima, minima, objective_unit

if TYPE_CHECKING:
    from .presolve import Presolved

#: Units spread through at most this many constraints in a chain.
_MOST_HOPS = 8
#: An input below this share of a unit that only its bounds gave it is taken as a sign that they are loose.
_LOOSE = 1e-3
_NEARBY_SAMPLES = 16
#: The gap is at least this many times the error that rounding forces on an answer.
_ROUNDINGS_IN_GAP = 8
#: An output's samples count as equal within this many roundings.
_ROUNDINGS_IN_SPAN = 16


class Scales:
    """Measured from `samples`, which are points with their defined variables filled in. `caps` limit the units.

    Attributes:
        units, centres: For each variable, its typical span and value. A constant has the unit 0.
        constraints, objective: Their units.
        noise: For each variable, how far it moves when the inputs step to their next floats.
        coarse: Whether that is more than the slack for some input.
    """

    def __init__(self, presolved: "Presolved", samples: Array, caps: Array | float = np.inf) -> None:
        self._presolved, graph, root = presolved, presolved.graph, presolved.root
        self._widths = widths = (root.upper - root.lower)[0]
        self._caps = np.minimum(widths, caps)
        self.centres = np.clip(0, root.lower[0], root.upper[0])
        sampled = np.flatnonzero((presolved.feeds | presolved.is_output) & (widths > 0))
        values = samples[:, sampled]
        values = np.where(np.isfinite(values), values, np.nan_to_num(np.fmax.reduce(values), posinf=0, neginf=0))
        spans = np.full(len(widths), np.nan)
        self.centres[sampled] = np.sort(values, axis=0)[len(values) // 2]
        spans[sampled] = robust_spans(values)
        # Equal outputs may differ by the order of a sum.
        measured = spans > _ROUNDINGS_IN_SPAN * ROUNDING * np.abs(self.centres) * presolved.is_output
        spans = np.where(measured, np.minimum(spans, widths), np.nan)
        inputs = presolved.feeds & graph.free & np.isfinite(widths)
        spans[inputs] = self._caps[inputs]
        #: The variables whose units rest on their bounds alone.
        self._assumed = inputs & (widths > 0) & ~(presolved.data_spans > 0) & ~(root.integer & (widths <= 1))
        self.units = np.where(presolved.data_spans > 0, np.minimum(presolved.data_spans, widths), spans)
        self.units[widths == 0] = 0
        self._spread()

        constraints, at = presolved.constraints, presolved.constraints.matrix.indices
        owner, count, factors = constraints.owners, len(constraints.lower), np.abs(constraints.matrix.data)
        #: The variables that move, and that solvers take as real: wide integers too.
        self.is_real = self.units > root.integer * MOST_INTEGER_STEPS
        # Other integers are exact once rounded, and their factors may be a big-M.
        real = maxima(owner, factors * (self.units * self.is_real)[at], count)
        step = minima(owner, np.where((self.units * root.integer)[at] > 0, factors, np.inf), count)
        fixed = unit_of_constant(np.bincount(owner, factors * np.abs(self.centres[at]), count))
        self.constraints = np.where(real > 0, real, np.where(np.isfinite(step), step, fixed))
        #: As `constraints`, but one step for a constraint on integers alone, which can be met exactly.
        self.slack_units = np.where(
            maxima(owner, (self.units * ~root.integer)[at], count) > 0,
            self.constraints,
            np.minimum(step, self.constraints),
        )
        #: As `units`, with a stand-in for those of constants.
        self.sizes = np.where(self.units > 0, self.units, unit_of_constant(self.centres))
        self.objective = objective_unit(graph.cost, self.units) or objective_unit(graph.cost, self.sizes)

        self._measure_noise(samples)
        # The relative gap is measured from an origin near the objective, so that an offset cannot widen it.
        spans = np.where(np.isfinite(spans), spans, np.where(np.isfinite(widths), widths, self.units))
        self._span, typical = float(np.abs(graph.cost) @ spans), float(graph.objective(self.centres))
        self.scaled_objective = Objective(
            graph.cost, graph.constant, typical - np.clip(typical, -self._span, self._span)
        )

    def _measure_noise(self, samples: Array) -> None:
        presolved, free = self._presolved, self._presolved.graph.free
        steps = np.full(len(free), FLOAT64_STEP)
        for rounding in presolved.problem.roundings:
            steps[rounding.columns] = np.maximum(steps[rounding.columns], rounding.step)
        self.noise = steps * np.abs(self.centres) * (self.units > 0)
        self.coarse = bool((self.noise > SLACK * self.units)[presolved.feeds].any())
        if self.coarse:
            moved = samples + free * self.noise * np.random.default_rng(0).choice([-1, 1], samples.shape)
            presolved.graph.evaluate(moved)
            self.noise = np.maximum(self.noise, np.median(np.nan_to_num(np.abs(moved - samples), posinf=0), axis=0))

    def _spread(self) -> None:
        """Give each variable that has no unit the one at which it balances the other terms of its constraints."""
        presolved, units, widths = self._presolved, self.units, self._widths
        if not np.isnan(units).any():
            return
        matrix, lower, upper = constraints = presolved.constraints
        integer = presolved.root.integer
        priced = np.flatnonzero(presolved.graph.cost)
        count = len(lower) + 1
        owner = np.append(constraints.owners, np.full(len(priced), count - 1))
        at = np.append(matrix.indices, priced)
        factors = np.append(matrix.data, presolved.graph.cost[priced])
        # An output that was the same at all samples is bounded by its function, not by the user.
        flat = np.isnan(units) & presolved.is_output & np.isfinite(widths)
        units[flat] = (widths if (self._caps == widths).all() else unit_of_constant(self.centres))[flat]
        for _ in range(_MOST_HOPS):
            unknown, terms = np.isnan(units)[at], np.nan_to_num(np.abs(factors) * units[at])
            activity = np.bincount(owner, factors * self.centres[at], count)[:-1]
            room = np.append(np.where(activity - lower < upper - activity, lower, upper) - activity, 0)
            room[np.isinf(room)] = 0
            sizes = maxima(owner, terms * ~(integer & (units <= 1))[at], count)
            if not sizes[owner[unknown]].any():
                sizes = np.where(room != 0, np.abs(room), maxima(owner, terms, count))
            informed = unknown & (sizes[owner] > 0)
            if not informed.any():
                break
            found, implied = np.unique(at[informed]), sizes[owner[informed]] / np.abs(factors[informed])
            least, most = (pick(at[informed], implied, len(units))[found] for pick in (minima, maxima))
            units[found] = np.minimum(np.sqrt(least * most), widths[found])
            # The variable lies where its constraints bind, at the nearest.
            sided = informed & (owner < count - 1)
            moves = room[owner[sided]] / factors[sided]
            nearest = np.abs(moves) == minima(at[sided], np.abs(moves), len(units))[at[sided]]
            self.centres[at[sided][nearest]] += moves[nearest]
            self.centres = np.clip(self.centres, presolved.root.lower[0], presolved.root.upper[0])
        left = np.isnan(units)
        self._assumed |= left & ~integer
        units[left] = np.where(integer | np.isinf(self._caps), 1, self._caps)[left]

    def near(self, point: Array) -> "Scales":
        """The scales around one point. They are finer where it shows that some bounds are loose."""
        presolved = self._presolved
        loose = self._assumed & (np.abs(point) < _LOOSE * self.units)
        if not loose.any():
            return self
        reach = np.where(loose, np.abs(point), self.units * presolved.feeds)
        count = min(_NEARBY_SAMPLES, len(presolved.typical))
        samples = point + reach * np.random.default_rng(0).uniform(-1, 1, (count, len(point)))
        samples = np.clip(samples, presolved.root.lower, presolved.root.upper)
        presolved.graph.evaluate(samples)
        return Scales(presolved, samples, np.where(loose, np.abs(point), np.inf))

    def tolerance(self, point: Array, value: float, gap: float) -> float:
        """The difference between the value at a point and a bound that counts as closed."""
        presolved = self._presolved
        precision = max((each.predictor.precision for each, _ in presolved.problem.requirements), default=0)
        share = max(LEAST_GAP, _ROUNDINGS_IN_GAP * LEAD_ROUNDINGS * precision)
        sizes, relative = np.abs(presolved.graph.cost), gap * min(abs(value), self._span)

        def least(scales: Scales) -> float:
            return max(share * (scales.objective or self.objective), _ROUNDINGS_IN_GAP * sizes @ scales.noise)

        floor = min(least(self), least(self.near(point))) if least(self) > relative else 0
        return float(max(relative, floor, ROUNDING * (sizes @ np.abs(point) + abs(value))) or LEAST_GAP)
