"""A program as solvers take it best: no fixed variables, no idle constraints, and every number near one.

Solvers' tolerances are absolute, so this is what makes them mean the same in any units.
"""

from typing import NamedTuple

import numpy as np

from ..numerics import (
    LEAST_COEFFICIENT,
    MOST_INTEGER_STEPS,
    ROUNDING,
    SLACK,
    SOLVER_GAP,
    Array,
    crossed,
    unit_of_constant,
)
from ..predictors.formula import Formula
from .program import Nonlinear, Program, SpecialOrderedSet
from .scaled_terms import ScaledTerm, added, rewritten

#: A variable this many units from zero is counted from a nearer origin.
_FAR = 16
#: The size that a constraint's unit is given, so that a solver's tolerance is well inside our slack.
_CONSTRAINT_SIZE = 16
#: The size that the objective's unit is given, so that one step of a wide integer still counts.
OBJECTIVE_SIZE = 1024
#: The largest coefficient of a linear and of a nonlinear constraint.
_MOST_COEFFICIENT, _MOST_NONLINEAR = 1e4, 1e2
#: The largest term of the objective, in its unit.
_MOST_COST = 1e6
#: Changes to a scaled constraint that are below every solver's tolerance, and far above it. HiGHS's presolve goes
#: wrong on a range whose width lies between.
_UNSEEN, _SEEN = 2e-8, 1e-5


class Objective(NamedTuple):
    """Maximise `cost . x + constant`. Solvers measure their relative gap from the value `origin`."""

    cost: Array
    constant: float = 0.0
    origin: float = 0.0


def objective_unit(cost: Array, units: Array) -> float:
    """The lower median of the terms, which one penalty or loose bound cannot stretch. Zero without a term."""
    terms = np.sort((np.abs(cost) * units)[(cost != 0) & (units > 0)])
    return float(terms[(len(terms) - 1) // 2]) if len(terms) else 0.0


def maxima(owner: Array, values: Array, count: int) -> Array:
    """The largest of each owner's values, or zero."""
    largest = np.zeros(count)
    np.maximum.at(largest, owner, values)
    return largest


def minima(owner: Array, values: Array, count: int) -> Array:
    """The least of each owner's values, or infinity."""
    least = np.full(count, np.inf)
    np.minimum.at(least, owner, values)
    return least


def _power_of_two(values: Array) -> Array:
    """Scaling by these loses no bit."""
    return np.exp2(np.round(np.log2(np.where(np.isfinite(values) & (values > 0), values, 1))))


class ScaledProgram:
    """Maximise `cost . u + constant` over `program`, where `x = origin + scale * u` on the variables that can move.

    It is a relaxation of its source: it excludes no point that the source allows.
    """

    def __init__(self, source: Program, objective: Objective, units: Array, centres: Array) -> None:
        """`units` and `centres` describe the first variables. The others are measured by their bounds."""
        self._source, self._seen, self._described = source, 0, len(units)
        lower, upper, others = source.lower, source.upper, len(source) - len(units)
        kept, shiftable = lower < upper, np.ones(len(source), dtype=bool)
        for ordered_set in source.ordered_sets:
            kept[ordered_set.variables], shiftable[ordered_set.variables] = True, False
        #: Whether a constraint fails whatever the variables are.
        self.contradictory = bool(crossed(lower, upper, np.append(units, unit_of_constant(upper[len(units) :]))))
        units = np.minimum(np.append(np.where(units > 0, units, np.inf), np.full(others, np.inf)), upper - lower)
        units = _power_of_two(units)
        self._integer = source.integer & (units <= MOST_INTEGER_STEPS)
        self._scale = np.where(self._integer, 1, units)
        centres = np.clip(np.append(centres, np.zeros(others)), lower, upper)
        far = shiftable & (np.abs(centres) > _FAR * units)
        self._origin = np.where(kept, far * np.where(source.integer, np.round(centres), centres), lower)
        self._kept, self._number = kept, np.cumsum(kept) - 1

        self.program = program = Program()
        #: Whether every ray of the program is one of its source.
        self.keeps_rays = True
        low, high = (((end - self._origin) / self._scale)[kept] for end in (lower, upper))
        program.variables(kept.sum(), low, high, self._integer[kept])
        for level, variables, weights in source.ordered_sets:
            program.ordered_sets.append(SpecialOrderedSet(level, self._number[variables], weights))
        for nonlinear in source.nonlinear:
            self._add_nonlinear(nonlinear)
        self.take_new_constraints()

        cost = np.append(objective.cost, np.zeros(len(source) - len(objective.cost)))
        largest = np.abs(cost * units)[kept].max(initial=0)
        self._unit = (max(objective_unit(cost[kept], units[kept]), largest / _MOST_COST) or 1) / OBJECTIVE_SIZE
        self._objective_origin = objective.origin
        self.cost = np.append((cost * self._scale)[kept] / self._unit, np.zeros(len(program) - kept.sum()))
        self.constant = float(objective.constant + cost @ self._origin - objective.origin) / self._unit

    def point(self, scaled: Array) -> Array:
        """A solution in the source's variables."""
        point = self._origin.copy()
        point[self._kept] += self._scale[self._kept] * scaled[: self._kept.sum()]
        return point

    def value(self, scaled: float) -> float:
        """An objective value in the source's units."""
        return self._objective_origin + self._unit * scaled

    def separate(self, point: Array) -> bool:
        """Add the cuts that a solution of the source violates, and say whether there were any."""
        cut = sum(separate(point) for separate in self._source.separators)
        if cut:
            self.take_new_constraints()
        return cut > 0

    @property
    def has_cuts(self) -> bool:
        return bool(self._source.separators)

    def take_new_constraints(self) -> None:
        source = self._source
        matrix, lower, upper = constraints = source.constraints(self._seen)
        self._seen, count = source.n_constraints, len(lower)
        owner, at = constraints.owners, matrix.indices
        at_origin = matrix.data * self._origin[at]
        shift, size = np.bincount(owner, at_origin, count), np.bincount(owner, np.abs(at_origin), count)
        lower, upper, rounding = lower - shift, upper - shift, ROUNDING * size
        free = self._kept[at]
        owner, at, factors = owner[free], at[free], (matrix.data * self._scale[at])[free]
        unit = _power_of_two(np.maximum(self._constraint_units(owner, at, np.abs(factors), count), rounding / _UNSEEN))

        idle = np.bincount(owner, minlength=count) == 0
        slack = rounding + SLACK * unit_of_constant(size)
        self.contradictory |= bool((idle & ((lower > slack) | (upper < -slack))).any())
        at, factors = self._number[at], factors / unit[owner]
        ends = factors * self.program.lower[at], factors * self.program.upper[at]
        least, most = np.minimum(*ends), np.maximum(*ends)
        # What a solver would drop widens the sides.
        small = np.abs(factors) < LEAST_COEFFICIENT
        dropped = np.bincount(owner[small], np.maximum(-least, most)[small], count)
        self.keeps_rays &= bool(np.isfinite(dropped).all())
        room = np.where(dropped > _UNSEEN, np.maximum(dropped, _SEEN), 0)
        lower, upper = lower / unit - room, upper / unit + room
        owner, at, factors, least, most = (part[~small] for part in (owner, at, factors, least, most))
        needed = ~idle & ((np.bincount(owner, least, count) < lower) | (np.bincount(owner, most, count) > upper))
        entry = needed[owner]
        owner = (np.cumsum(needed) - 1)[owner[entry]]
        self.program.entries(needed.sum(), owner, at[entry], factors[entry], lower[needed], upper[needed])

    def _constraint_units(self, owner: Array, at: Array, sizes: Array, count: int) -> Array:
        """The largest real term, of a described variable if there is one. An integer's factor may be a big-M."""
        real = sizes * ~self._integer[at]
        described = maxima(owner, real * (at < self._described), count)
        largest = maxima(owner, sizes, count)
        unit = np.where(described > 0, described / _CONSTRAINT_SIZE, maxima(owner, real, count))
        unit = np.where(unit > 0, unit, minima(owner, sizes, count))
        return np.maximum(unit, largest / _MOST_COEFFICIENT)

    def _add_nonlinear(self, nonlinear: Nonlinear) -> None:
        """Rewrite a formula over the scaled variables, with its output moved inside."""
        formula, inputs, output = nonlinear
        variables = inputs if output is None else np.append(inputs, output)
        kept, places = self._kept[variables], np.cumsum(self._kept[variables]) - 1
        sums = [
            ScaledTerm(float(self._origin[j]), {("input", int(place)): float(self._scale[j])} if moves else {})
            for j, place, moves in zip(variables, places, kept, strict=True)
        ]
        total, unit = rewritten(formula.term, sums), 0.0
        if output is not None:
            total, unit = added([total, sums[-1].times(-1)]), self._scale[output] * kept[-1]
        self.contradictory |= not np.isfinite(total.constant)
        if not total.parts or self.contradictory:
            return
        largest = max(map(abs, total.parts.values()))
        if 0 < unit < SOLVER_GAP * largest and np.isfinite(self._source.upper[output] - self._source.lower[output]):
            return  # No solver sees the output move, so its bounds alone hold it.
        total = total.times(1 / max(unit or largest, largest / _MOST_NONLINEAR))
        numbers = self._number[variables[kept]]
        if all(part[0] == "input" for part in total.parts):
            linear = np.array([list(total.parts.values())]), numbers[[part[1] for part in total.parts]]
            self.program.constrain(linear, lower=-np.inf if output is None else -total.constant, upper=-total.constant)
        else:
            zero = None if output is None else int(self.program.variables(1, 0, 0)[0])
            self.program.nonlinear.append(Nonlinear(Formula(total.term(), len(numbers)), numbers, zero))
