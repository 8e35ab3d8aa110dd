"""Beam search through the periods of a process, as dynamic programming on the states that it meets.

Each pass extends its plans by one period at a time, and keeps the best plan for each of a spread of states. Later
passes try values ever nearer to those of the best plan, which they always keep.
"""

from typing import NamedTuple

import numpy as np

from ...clock import at_most, on_time, time_left
from ...numerics import ROUNDING, SLACK, TINY, Array
from ..state import Search
from .periods import Period
from .space import Space


class Pass(NamedTuple):
    """Keep `width` plans, and extend each in `tries` ways, within `reach` units of the best plan."""

    width: int
    tries: int
    reach: float


#: The passes for a first answer, and those that are repeated for as long as they gain.
FIRST = (Pass(12, 24, np.inf), Pass(12, 12, 0.1), Pass(8, 10, 0.01))
_BROAD = Pass(64, 32, np.inf)
_CYCLE = (Pass(32, 16, 0.15), Pass(24, 12, 0.04), Pass(16, 12, 0.01), Pass(12, 10, 0.002), Pass(8, 10, 0.0003))
#: The most cycles, the cycles in a row that may gain nothing, and the gain that counts, in tolerances.
_MOST_CYCLES, _PATIENCE, _LEAST_GAIN = 12, 2, 2
#: The share of the time left for all passes, and that which an opaque function may take in one.
_TIME_SHARE, _PASS_SHARE = 0.85, 0.1
#: The share of the tries that repeat what the best plan does in another period.
_BORROWED = 0.25
#: States are told apart in at most so many directions, and by at most so many halvings of them in all.
_MOST_DIRECTIONS, _HALVINGS = 4, 14
#: A direction counts from this share of the widest. The halvings move at random by up to this share of the states.
_LEAST_DIRECTION, _SHIFT = 0.01, 0.25
#: The range of a decision's own reach, in that of the pass.
_REACH_FACTORS = 0.3, 2
#: Steps that move a period's decisions onto the constraints that they break.
_PROJECTIONS = 3
#: Being unrealistic weighs as much as missing a constraint by this many units.
_UNREALISTIC = 1.0


class Beam:
    def __init__(self, search: Search, periods: list[Period]) -> None:
        self.search, self.presolved, self.periods = search, search.presolved, periods
        self._space, self._rng = Space(search.presolved), np.random.default_rng([search.settings.seed, 2])
        #: The best plan, and its faults and negated value. It may not be valid.
        self._plan, self._merit = search.incumbent.point, (np.inf, np.inf)

    def begin(self) -> None:
        self.search.begin("beam")
        with at_most(_TIME_SHARE * time_left()):
            self._passes(FIRST)

    def improve(self) -> None:
        incumbent, idle = self.search.incumbent, 0
        with at_most(_TIME_SHARE * time_left()):
            for _ in range(_MOST_CYCLES):
                before = incumbent.value
                # States that only a wider beam tells apart may be what is missing.
                self._passes((_BROAD._replace(width=_BROAD.width * 2**idle), *_CYCLE))
                idle = 0 if incumbent.value > before + _LEAST_GAIN * incumbent.tolerance else idle + 1
                if self.search.closed or idle == _PATIENCE:
                    return

    def _passes(self, passes: tuple[Pass, ...]) -> None:
        for width, tries, reach in passes:
            if not self.search.closed:
                fitting = self.presolved.causal.points_within(_PASS_SHARE * time_left())
                self._pass(int(np.clip(fitting / tries, 2, width)), self._options(tries, reach))

    def _options(self, count: int, reach: float) -> Array:
        """Points whose decisions are tried in each period. The first is the best plan."""
        box, rng, plan, root = self._space.box, self._rng, self._plan, self.presolved.root
        shares = (rng.random((count, len(box.integer))).argsort(axis=0) + rng.random(len(box.integer))) / count
        lower, upper = box.lower, box.upper
        if plan is not None and reach < np.inf:
            # The reach differs between decisions, so that some periods change while others hold still.
            radii = reach * self.presolved.scales.units * rng.uniform(*_REACH_FACTORS, len(plan))
            lower, upper = plan - radii - root.integer / 2, plan + radii + root.integer / 2
        options = np.where(root.integer, lower - 0.5, lower) + shares * (upper - lower + root.integer)
        # The ends of the box are often best. An auxiliary variable goes from there to its constraint.
        ends = np.vstack([box.lower, box.upper])
        options[-2:] = np.where(self.presolved.loose | (reach == np.inf), ends, options[-2:])
        if plan is not None:
            options[0] = plan
            for option in options[1 : 1 + int(_BORROWED * count * (reach == np.inf))]:
                for period, other in zip(self.periods, rng.permutation(len(self.periods)), strict=True):
                    if len(source := self.periods[other].decisions) == len(period.decisions):
                        option[period.decisions] = plan[source]
        return self._space.rounded(options)

    def _pass(self, width: int, options: Array) -> None:
        """The first plan of the beam takes the first option in each period."""
        state, faults, history = np.zeros((1, 0)), np.zeros(1), []
        for period in on_time(self.periods):
            choices = options[:, period.decisions]
            choices = choices[np.sort(np.unique(choices, axis=0, return_index=True)[1])]
            parents = np.repeat(np.arange(len(state)), len(choices))
            sums = np.tile(period.constants, (len(parents), 1))
            sums[:, period.carried] = state[parents]
            decisions = self._projected(period, sums, np.tile(choices, (len(state), 1)))
            sums += decisions @ period.effects
            faults = _extended(period, sums, faults[parents])
            kept = np.append(0, _spread(sums[:, period.passed[:-1]], sums[:, -1], faults, width, self._rng))
            history.append((parents[kept], decisions[kept]))
            state, faults, values = sums[np.ix_(kept, period.passed)], faults[kept], sums[kept, -1]
        order = np.lexsort((-values, faults))
        points, at = np.tile(options[0], (len(order), 1)), order
        for period, (parents, decisions) in zip(reversed(self.periods), reversed(history), strict=True):
            points[:, period.decisions], at = decisions[at], parents[at]
        if (merit := (faults[order[0]], -values[order[0]])) < self._merit:
            self._plan, self._merit = points[0], merit
        self.search.incumbent.offer(points)

    def _projected(self, period: Period, sums: Array, decisions: Array) -> Array:
        """The real decisions, moved onto the constraints that they alone break in this period."""
        root, units = self.presolved.root, self.presolved.scales.units[period.decisions]
        effects = period.effects[:, period.bounded]
        normals = effects * (units * ~root.integer[period.decisions])[:, None]
        own = normals.any(axis=0)
        for call in period.calls:
            own &= ~call.effects[:, period.bounded].any(axis=0)
        if not own.any():
            return decisions
        lengths = np.linalg.norm(normals[:, own], axis=0)
        room = period.limits[own] - sums[:, period.bounded[own]]
        directions = (normals[:, own] / lengths).T * units
        for _ in range(_PROJECTIONS):
            excess = np.maximum(decisions @ effects[:, own] - room, 0) / lengths
            decisions = decisions - excess.max(axis=1, keepdims=True) * directions[excess.argmax(axis=1)]
            decisions = np.clip(decisions, root.lower[:, period.decisions], root.upper[:, period.decisions])
        return decisions


def _extended(period: Period, sums: Array, faults: Array) -> Array:
    """Make the period's calls, in place, and add to the plans' faults. Those that fall behind are dropped early."""
    alive = np.flatnonzero(np.isfinite(faults))
    for done in range(len(period.calls) + 1):
        for cases, case, columns, after in period.tests:
            if after == done and len(alive):
                holds = cases.holds(np.full(len(alive), case), sums[np.ix_(alive, columns)])
                faults[alive[~holds]] += _UNREALISTIC
                if (faults[alive] == 0).sum() > 1:
                    faults[faults > 0], alive = np.inf, alive[faults[alive] == 0]
        for function, inputs, effects in period.calls[done : done + 1] if len(alive) else ():
            outputs = function.predict(sums[np.ix_(alive, inputs)])
            sums[alive] += outputs @ effects
            defined = np.isfinite(outputs).all(axis=1)
            faults[alive[~defined]], alive = np.inf, alive[defined]
    excess = sums[:, period.bounded] - period.limits
    broken = excess > SLACK / 2 * period.units + ROUNDING * np.abs(period.limits)
    return faults + np.where(broken, excess / (period.units + TINY), 0).sum(axis=1)


def _spread(states: Array, values: Array, faults: Array, width: int, rng: np.random.Generator) -> Array:
    """The positions of `width` plans: the best of all, then the best in each half of the states, and so on."""
    order = np.lexsort((-values, faults))
    if faults[order[0]] > 0:
        return order[:width]
    order = order[faults[order] == 0]
    states = states[order] - states[order].min(axis=0)
    spans = states.max(axis=0)
    states = states[:, spans > 0] / spans[spans > 0]
    if states.shape[1] > 2:
        # Many sums may say the same. Their principal directions say it once.
        left, sizes, _ = np.linalg.svd(states - states.mean(axis=0), full_matrices=False)
        states = left[:, np.flatnonzero(sizes > _LEAST_DIRECTION * sizes[0])[:_MOST_DIRECTIONS]]
        states = (states - states.min(axis=0)) / np.ptp(states, axis=0)
    if not states.shape[1]:
        return order[:1]
    states = (states + _SHIFT * rng.random(states.shape[1])) / (1 + _SHIFT)
    cells, depths = np.zeros(len(order), dtype=np.int32), np.full(len(order), _HALVINGS)
    for halving in range(_HALVINGS):
        turn, direction = divmod(halving, states.shape[1])
        cells = 2 * cells + (states[:, direction] * 2 ** (turn + 1)).astype(np.int32) % 2
        firsts = np.full(2 ** (halving + 1), -1)
        firsts[cells[::-1]] = np.arange(len(order))[::-1]
        firsts = firsts[firsts >= 0]
        depths[firsts] = np.minimum(depths[firsts], halving)
        if len(firsts) >= width:
            break
    chosen = np.argsort(depths, kind="stable")[:width]
    return order[chosen[depths[chosen] < _HALVINGS]]
