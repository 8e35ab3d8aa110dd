"""A problem of many small parts: price the shared constraints, search each part, and choose among what they offer.

The prices give a bound that is within about one part of the optimum for each shared constraint. Where that is not
near enough, a mixed-integer program over the cells that are left closes the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...clock import at_most, check_time, time_left
from ...numerics import Array
from ...predictors.function import HUGE
from ...problem.families import families_of
from ...problem.parts import Parts, find_parts
from ..bulk.batch import Batch
from ..bulk.cells import Cells
from ..bulk.choosing import choose, near_mixture
from ..bulk.prices import Market, Mixture
from ..incumbent import Check
from ..state import Search
from .bound import prove_bound

#: Parts in one task: with one decision each, and with more.
_BATCH_SIZES = 1000, 250
#: The shares of the tolerance that go to the parts' own gaps, and to the prices.
_PARTS_SHARE, _PRICES_SHARE = 0.3, 0.02
#: Steps of the parts' searches between two pricings, and rounds without a gain after which they end.
_STEPS, _PATIENCE = 8, 4
#: A round gains if it closes this share of the gap.
_LEAST_GAIN = 0.02
#: Points at the first prices times these give the first mixture room on both sides.
_BRACKET = (0.96, 1.04)
#: The shares of the time left for searching the parts, and for one program; and the seconds for that at most.
_SEARCH_SHARE, _PROGRAM_SHARE, _PROGRAM_SECONDS = 0.8, 0.3, 3
#: The most cells that a program may have to choose from, and the most such programs.
_MOST_CELLS, _MOST_PROGRAMS = 6000, 12
#: How often an answer that breaks a shared constraint is sought again, with its terms corrected.
_REPAIRS = 5


def decompose(search: Search, *, close: bool = True) -> bool:
    """Offer an answer and tighten the bound, if the problem has this shape. Says whether it had."""
    parts = find_parts(search.presolved)
    families = parts and families_of(search.presolved, parts)
    if parts is None or families is None:
        return False
    search.begin("parts")
    tasks = [
        (family.take(own),)
        for family in families
        for own in np.array_split(np.arange(len(family)), -(-len(family) // _BATCH_SIZES[len(family.decisions) > 1]))
    ]
    decomposition = Decomposition(search, parts, _streamed(search, Batch.of, tasks))
    decomposition.price()
    if close and not search.closed and search.solver.family.integers:
        decomposition.close()
    return True


def _streamed(search: Search, task: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> list[Any]:
    results, total = [], sum(len(getattr(first, "family", first)) for first, *_ in tasks)
    for result in search.workers.stream(task, tasks):
        results.append(result)
        search.count(sum(len(each.family) for each in results), total, "parts")
    return results


class Decomposition:
    def __init__(self, search: Search, parts: Parts, batches: list[Batch]) -> None:
        self.search, self.batches, self.market = search, batches, Market(search.presolved, parts, batches)
        self.prices, self.count = self.market.free, sum(len(batch.family) for batch in batches)
        #: The least bound that prices have given, those prices, and each batch's bounds at them.
        self._best: tuple[float, Array, list[Array]] = np.inf, self.prices, []
        self._offered = -np.inf

    @property
    def _tolerance(self) -> float:
        search = self.search
        point = search.presolved.samples[0]
        size = min(abs(search.bound), abs(self._best[0])) if np.isfinite(self._best[0]) else 0.0
        size = size or abs(float(search.graph.objective(point)))
        own = search.presolved.scales.tolerance(point, np.nan_to_num(size), search.settings.gap)
        return search.incumbent.tolerance if self._offered > -np.inf and search.incumbent.point is not None else own

    def _each(self, method: Callable[..., Batch], *arguments: Any) -> None:
        self.batches = _streamed(self.search, method, [(batch, *arguments) for batch in self.batches])

    def _mixture(self, options: Sequence[Cells]) -> Mixture | None:
        complete = all(
            len(np.unique(own.copies)) == len(b.family) and own.intercepts.max() < HUGE
            for b, own in zip(self.batches, options, strict=True)
        )
        return self.market.mixture(options, self.prices, _PRICES_SHARE * self._tolerance) if complete else None

    def price(self) -> None:
        """Column generation: the parts' best points at each prices give the next prices."""
        search, idle, gaps = self.search, 0, [np.inf]
        if len(self.prices) > 2 and (outer := self._mixture([batch.cells for batch in self.batches])):
            self.prices, self._best = outer.prices, (outer.value if outer.value > -np.inf else np.inf, outer.prices, [])
        while not search.closed and idle < _PATIENCE:
            before, tolerance = self._progress(), _PARTS_SHARE * self._tolerance / self.count
            with at_most(_SEARCH_SHARE * time_left()):
                self._each(Batch.refined, self.prices, tolerance, _STEPS)
                self._bound()
                for factor in _BRACKET if len(gaps) == 1 and self.prices[1:].any() and not search.closed else ():
                    self._each(Batch.with_leaders, np.append(1, factor * self.prices[1:]), tolerance / _STEPS)
            mixture = None if search.closed else self._mixture([batch.points for batch in self.batches])
            gaps.append(np.inf if mixture is None else self._best[0] - mixture.value)
            if mixture is not None:
                self.prices = mixture.prices
                self._offer_near(mixture)
            if gaps[-1] <= (_PARTS_SHARE + 2 * _PRICES_SHARE) * self._tolerance:
                return
            gained = (
                gaps[-1] < (1 - _LEAST_GAIN) * min(gaps[:-1]) if np.isfinite(gaps[-1]) else self._progress() > before
            )
            idle = 0 if gained else idle + 1

    def _progress(self) -> int:
        """Without a gap to go by, this grows for as long as the parts' searches go on."""
        return sum(len(batch.cells) + len(batch.points) for batch in self.batches)

    def _bound(self) -> None:
        search, tops = self.search, [batch.tops for batch in self.batches]
        total = np.concatenate(tops)
        bound = (
            -np.inf
            if total.min() == -np.inf
            else np.inf
            if total.max() >= HUGE / 2
            else self.market.bound(self.prices, total.sum())
        )
        if bound < self._best[0] or not self._best[2]:
            self._best = bound, self.prices, tops
        # A bound below the objective's least value proves that the shared constraints cannot be met.
        least = search.graph.constant - search.presolved.root.maximise(-search.graph.cost[None])[0][0]
        prove_bound(search, -np.inf if bound < least - self._tolerance - abs(least) * search.settings.gap else bound)

    def _offer(self, cells: Sequence[Cells], decisions: Sequence[Array], loose: Array) -> Check:
        """A cell for each copy, with a point in it."""
        point = self.market.parts.values.copy()
        point[self.market.parts.loose] = loose
        for batch, own, at in zip(self.batches, cells, decisions, strict=True):
            point[batch.family.variables] = batch.template.values(own, at)[0]
        return self.search.incumbent.offer(point, from_solver=True)

    def _offer_near(self, mixture: Mixture) -> None:
        search, market, batches = self.search, self.market, self.batches
        if mixture.value <= max(search.incumbent.value, self._offered + _PRICES_SHARE * self._tolerance):
            return
        self._offered, whole = mixture.value, all(batch.template.whole.all() for batch in batches)
        has_integers = search.presolved.integer[market.parts.loose].any()
        if (
            (len(mixture.prices) > 2 or has_integers)
            and search.solver.family.integers
            and (whole or not market.parts.has_equations)
        ):
            for breadth in 1, 8:
                options = near_mixture(batches, mixture, breadth)
                choice = choose(search, market, batches, options, self._program_seconds)
                if choice.loose is not None:
                    self._offer(
                        [own.take(k) for own, k in zip(options, choice.options, strict=True)],
                        choice.decisions,
                        choice.loose,
                    )
                    return
        # The mixture itself meets any shared constraint that is linear in the decisions.
        point = market.parts.values.copy()
        point[market.parts.loose] = mixture.loose
        for batch, choices, weights in zip(batches, mixture.choices, mixture.weights, strict=True):
            first, *others = (batch.template.values(own, own.lower)[0] for own in map(batch.points.take, choices))
            heaviest = np.array([first, *others])[weights.argmax(axis=0), np.arange(len(first))]
            point[batch.family.variables] = heaviest + np.einsum(
                "ck,cks->ks", weights, np.array([first, *others]) - heaviest
            )
        search.incumbent.offer(point, from_solver=True)

    @property
    def _program_seconds(self) -> float:
        return min(_PROGRAM_SHARE * time_left(), _PROGRAM_SECONDS)

    def close(self) -> None:
        """Choose among the cells that may still hold a better answer. Their linear bounds give a bound."""
        search, (bound, prices, tops) = self.search, self._best
        if not np.isfinite(bound):
            return
        search.begin("choose")
        self.batches = [replace(batch, tops=own) for batch, own in zip(self.batches, tops, strict=True)]
        for _ in range(_MOST_PROGRAMS):
            check_time()
            # Without an answer, one that is as good as proved is sought first.
            cutoff = (
                search.incumbent.cutoff if search.incumbent.point is not None else bound - self.count * self._tolerance
            )
            tolerance, most = _PARTS_SHARE * self._tolerance / self.count, _MOST_CELLS / self.count
            pairs = [
                b.sharpened(prices, bound - cutoff, tolerance, int((most + 1) * len(b.family))) for b in self.batches
            ]
            self.batches, options = [batch for batch, _ in pairs], [cells for _, cells in pairs]
            if sum(map(len, options)) > self.count + _MOST_CELLS:
                return
            emptied = any(len(np.unique(own.copies)) < len(batch.family) for batch, own in pairs)
            choice = None if emptied else choose(search, self.market, self.batches, options, self._program_seconds)
            prove_bound(search, cutoff if choice is None else max(choice.bound, cutoff))
            before = search.incumbent.value
            if search.closed or choice is None or choice.loose is None:
                return
            doubts = self._realise(choice, prices)
            if search.closed or not (doubts or search.incumbent.value > before):
                return

    def _realise(self, choice: Any, prices: Array) -> int:
        """Offer the choice, moved off thresholds and with its terms as they truly are. Split the cells that fail."""
        cells, failed = [], []
        for batch, own, at in zip(self.batches, choice.options, choice.decisions, strict=True):
            inner = batch.inner(batch.cells.take(own))
            at = np.clip(at, inner.lower, inner.upper)
            verified, rejected = batch.verified(inner, at, prices[batch.family.prices], np.full(len(own), -np.inf))
            # A point on a region's edge or a local constraint stays where it was verified.
            pinned = np.zeros(len(own), dtype=bool) | (len(batch.template.whole) > 1) | rejected
            at[verified.copies] = verified.lower
            lower, upper = np.where(pinned[:, None], at, [inner.lower, inner.upper])
            errors = inner.terms(at) - batch.template.values(inner, at)[1]
            cells.append(replace(inner, lower=lower, upper=upper, intercepts=inner.intercepts - errors))
            failed.append(own[rejected])
        check = (
            self._offer(cells, choice.decisions, choice.loose)
            if not any(b.template.stepwise for b in self.batches)
            else None
        )
        for _ in range(0 if check is Check.ACCEPTED else _REPAIRS):
            again = choose(self.search, self.market, self.batches, cells, self._program_seconds)
            if again.loose is None or self._offer(cells, again.decisions, again.loose) is not Check.BREAKS_CONSTRAINTS:
                break
            true = [
                batch.template.values(own, at)[1]
                for batch, own, at in zip(self.batches, cells, again.decisions, strict=True)
            ]
            cells = [
                replace(own, intercepts=own.intercepts + terms - own.terms(at))
                for own, terms, at in zip(cells, true, again.decisions, strict=True)
            ]
        self.batches = [batch.split_doubtful(own, prices) for batch, own in zip(self.batches, failed, strict=True)]
        return sum(map(len, failed))
