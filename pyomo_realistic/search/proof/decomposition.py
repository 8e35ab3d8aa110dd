"""A problem of many small parts: price the shared constraints, search each part, and choose among what they offer.

The prices give a bound that is within about one part of the optimum for each shared constraint. Where that is not
near enough, a mixed-integer program over the cells that are left closes the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...clock import at_most, on_time, time_left
from ...numerics import Array
from ...predictors.function import HUGE
from ...problem.families import families_of
from ...problem.parts import Parts
from ..bulk.answers import Answers
from ..bulk.batch import Batch
from ..bulk.cells import Cells
from ..bulk.choosing import Choice, choose
from ..bulk.prices import Market, Mix
from ..state import Search
from .bound import prove_bound
from .root import open_search

#: Parts in one task: with one decision each, and with more.
_BATCH_SIZES = 1250, 250
#: The shares of the tolerance that go to the parts' own gaps, and to the prices.
_PARTS_SHARE, _PRICES_SHARE = 0.3, 0.02
#: Steps of the parts' searches between two pricings, and rounds without a gain after which they end.
_STEPS, _PATIENCE = 8, 4
#: A round gains if it closes this share of the gap.
_LEAST_GAIN = 0.02
#: Points at the first prices times and over these, in turn, until the first mixture has room on both sides.
_BRACKETS = (1.04, 1.12, 1.4)
#: The cells that set the first prices: at least so many in all, and for each part.
_SAMPLED_CELLS, _SAMPLED_FOR_EACH = 20_000, 12
#: The share of the time left that one round of the parts' searches may take.
_SEARCH_SHARE = 0.8
#: For each program in turn, about how many cells it has beyond one for each part.
_CORE_SIZES = (150, 1000, *[6000] * 10)
#: With a relative gap above this, the other methods may still find a better answer.
_SETTLED_GAP = 0.01


def decompose(search: Search, *, close: bool = True) -> bool:
    """Offer an answer and tighten the bound, if the problem has this shape. Says whether that nearly settled it."""
    if (found := families_of(search.presolved)) is None:
        open_search(search)
        return False
    parts, families = found
    search.begin("parts")
    tasks = [
        (family.take(own),)
        for family in families
        for own in np.array_split(np.arange(len(family)), -(-len(family) // _BATCH_SIZES[len(family.decisions) > 1]))
    ]
    decomposition = Decomposition(search, parts, _streamed(search, Batch.of, tasks))
    decomposition.price()
    if not search.closed:
        open_search(search)
    if (close or not _is_settled(search)) and not search.closed and search.solver.traits.integers:
        decomposition.close()
    return _is_settled(search)


def _is_settled(search: Search) -> bool:
    point, value = search.incumbent.point, search.incumbent.value
    if search.closed or point is None:
        return search.closed
    return search.bound - value <= search.presolved.scales.tolerance(point, value, _SETTLED_GAP)


def _streamed(search: Search, task: Callable[..., Batch], tasks: list[tuple[Any, ...]]) -> list[Batch]:
    batches, total = [], sum(len(first) for first, *_ in tasks)
    for batch in search.workers.stream(task, tasks):
        batches.append(batch)
        search.count(sum(map(len, batches)), total, "parts")
    return batches


class Decomposition:
    def __init__(self, search: Search, parts: Parts, batches: list[Batch]) -> None:
        self.search = search
        self.batches = batches
        self.market = Market(search.presolved, parts, batches)
        self.prices, self.count = self.market.free, sum(map(len, batches))
        #: The least bound that prices have given, those prices, and each batch's bounds at them.
        self._best: tuple[float, Array, list[Array]] = np.inf, self.prices, []
        #: The value of the last mixture that was rounded.
        self._offered = -np.inf

    @property
    def _tolerance(self) -> float:
        """The incumbent's, once it comes from here. Until then, what that will be at about the bound."""
        search, point = self.search, self.search.presolved.samples[0]
        if self._offered > -np.inf and search.incumbent.point is not None:
            return search.incumbent.tolerance
        size = min(abs(search.bound), abs(self._best[0])) if np.isfinite(self._best[0]) else 0.0
        size = size or abs(float(search.graph.objective(point)))
        return search.presolved.scales.tolerance(point, np.nan_to_num(size), search.settings.gap)

    def _each(self, method: Callable[..., Batch], *arguments: Any) -> None:
        self.batches = _streamed(self.search, method, [(batch, *arguments) for batch in self.batches])

    def _covers(self, options: Sequence[Cells]) -> bool:
        """Whether each part has an option."""
        pairs = zip(self.batches, options, strict=True)
        return all(np.bincount(own.copies, minlength=len(batch)).all() for batch, own in pairs)

    def _mixture(self, options: Sequence[Cells]) -> Mix | None:
        if not self._covers(options) or any(own.intercepts.max() >= HUGE for own in options):
            return None
        return self.market.mixture(options, self.prices, _PRICES_SHARE * self._tolerance)

    def _outer_mixture(self) -> Mix | None:
        """A mixture of the cells' bounds, for the first prices. Of very many cells a sample will do."""
        cells = [batch.cells for batch in self.batches]
        stride = sum(map(len, cells)) // max(_SAMPLED_CELLS, _SAMPLED_FOR_EACH * self.count)
        sampled = self._mixture([own.thinned(stride) for own in cells]) if stride > 1 else None
        return sampled if sampled and sampled.value > -np.inf else self._mixture(cells)

    def price(self) -> None:
        """Column generation: the parts' best points at each prices give the next prices."""
        search, idle, gaps, value = self.search, 0, [np.inf], -np.inf
        if len(self.prices) > 2 and (outer := self._outer_mixture()):
            self.prices = outer.prices
            self._best = outer.value if outer.value > -np.inf else np.inf, outer.prices, []
        while not search.closed and idle < _PATIENCE:
            before, tolerance = self._size(), _PARTS_SHARE * self._tolerance / self.count
            mixture = None
            with at_most(_SEARCH_SHARE * time_left()):
                self._each(Batch.refined, self.prices, tolerance, _STEPS)
                self._bound()
                if len(gaps) == 1 and self.prices[1:].any() and not search.closed:
                    mixture = self._bracketed(tolerance / _STEPS)
            if mixture is None and not search.closed:
                mixture = self._mixture([batch.points for batch in self.batches])
            gap = np.inf if mixture is None else self._best[0] - mixture.value
            if mixture is not None:
                self.prices = mixture.prices
                self._offer_near(mixture)
            if search.incumbent.point is None:  # Only the root's bounds can show that there is none.
                open_search(search)
            if gap <= (_PARTS_SHARE + 2 * _PRICES_SHARE) * self._tolerance:
                return
            if np.isfinite(gap):
                gained = gap < (1 - _LEAST_GAIN) * min(gaps)
            elif mixture is not None and np.isfinite(mixture.value):  # There is no bound.
                gained, value = mixture.value > value + _PARTS_SHARE * self._tolerance, mixture.value
            else:
                gained = self._size() > before
            idle, gaps = 0 if gained else idle + 1, [*gaps, gap]

    def _bracketed(self, tolerance: float) -> Mix | None:
        """A mixture of the points, with those that lead at somewhat lower and higher prices."""
        for width in _BRACKETS:
            for factor in 1 / width, width:
                self._each(Batch.with_leaders, np.append(1, factor * self.prices[1:]), tolerance)
            mixture = self._mixture([batch.points for batch in self.batches])
            if mixture is None or (mixture.value > -np.inf and mixture.prices[1:].any()):
                break
        return mixture

    def _size(self) -> int:
        return sum(len(batch.cells) + len(batch.points) for batch in self.batches)

    def _bound(self) -> None:
        search, tops = self.search, [batch.tops for batch in self.batches]
        each = np.concatenate(tops)
        if each.min() == -np.inf:
            bound = -np.inf
        else:
            bound = self.market.bound(self.prices, each.sum()) if each.max() < HUGE / 2 else np.inf
        if bound < self._best[0] or not self._best[2]:
            self._best = bound, self.prices, tops
        # A bound below the objective's least value proves that the shared constraints cannot be met.
        least = search.graph.constant - search.presolved.root.maximise(-search.graph.cost[None])[0][0]
        prove_bound(search, -np.inf if bound < least - self._tolerance - abs(least) * search.settings.gap else bound)

    def _offer_near(self, mixture: Mix) -> None:
        if mixture.value > max(self.search.incumbent.value, self._offered + _PRICES_SHARE * self._tolerance):
            tolerance = _PARTS_SHARE * self._tolerance
            allowance = max(tolerance, self._best[0] - mixture.value)
            Answers(self.search, self.market, self.batches).offer_near(mixture, tolerance, allowance)
            self._offered = mixture.value

    def close(self) -> None:
        """Choose among the cells that lose least at the prices. No answer in any other cell is within `slack`."""
        search, (bound, prices, tops) = self.search, self._best
        if not np.isfinite(bound) or not tops:
            return
        search.begin("choose")
        self.batches = [replace(batch, tops=own) for batch, own in zip(self.batches, tops, strict=True)]
        for size in on_time(_CORE_SIZES):
            before, needed = search.incumbent.value, bound - search.incumbent.cutoff
            slack, options = self._core(prices, needed, size)
            if sum(map(len, options)) > self.count + 2 * _CORE_SIZES[-1]:
                return
            if not self._covers(options):
                prove_bound(search, bound - slack)
                doubts = 0
            else:
                choice = choose(search, self.market, self.batches, options)
                prove_bound(search, max(choice.bound, bound - slack))
                doubts = 0 if search.closed or choice.loose is None else self._realise(choice, prices)
            can_widen = slack < needed and size < _CORE_SIZES[-1]
            if search.closed or not (can_widen or doubts or search.incumbent.value > before):
                return

    def _core(self, prices: Array, slack: float, size: int) -> tuple[float, list[Cells]]:
        """A slack, at most the given one, that leaves about `size` cells to spare; and the cells within it."""
        tolerance = _PARTS_SHARE * self._tolerance / self.count
        losses = np.concatenate([batch.losses(prices) for batch in self.batches])
        if size < len(losses):
            slack = min(slack, max(np.partition(losses, size)[size], 2 * tolerance))
        most = 1 + 2 * size / self.count
        pairs = [batch.core(prices, slack, tolerance, int(most * len(batch))) for batch in self.batches]
        self.batches = [batch for batch, _ in pairs]
        return slack, [cells for _, cells in pairs]

    def _realise(self, choice: Choice, prices: Array) -> int:
        """Offer the choice, and split the cells whose points were rejected. Returns their number."""
        failed = Answers(self.search, self.market, self.batches).realise(choice, prices)
        self.batches = [batch.split_doubtful(own, prices) for batch, own in zip(self.batches, failed, strict=True)]
        return sum(map(len, failed))
