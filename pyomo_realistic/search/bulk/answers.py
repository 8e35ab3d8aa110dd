"""From the parts' points and cells to answers of the whole problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...numerics import Array
from ..incumbent import Check
from ..state import Search
from .batch import Batch
from .cells import Cells
from .choosing import Choice, choose, near_mixture
from .prices import Market, Mix
from .verifying import inner, verified

#: In turn: how many times the usual number of spare points the solver gets.
_BREADTHS = 1, 8
#: How often an answer that breaks a shared constraint is sought again, with its terms corrected.
_REPAIRS = 5


@dataclass(frozen=True)
class Answers:
    search: Search
    market: Market
    batches: Sequence[Batch]

    def offer_near(self, mixture: Mix, tolerance: float, allowance: float) -> None:
        """Round the mixture to one point for each copy, until that loses at most `allowance`."""
        search, market = self.search, self.market
        loose = search.presolved.integer[market.parts.loose]
        tied = len(mixture.prices) > 2 or loose.any()
        # Points of real decisions cannot meet an equation by themselves.
        can_meet = not (market.parts.has_equations and loose.all()) or all(b.template.whole.all() for b in self.batches)
        breadths = _BREADTHS if tied and can_meet and search.solver.traits.integers else ()
        tries = [partial(self._offer_rounded, mixture, tolerance, breadth) for breadth in breadths]
        # With very many copies under one constraint, rounding takes less time than an offer that fails.
        is_easy = search.presolved.is_bulky and len(market.parts.limits) == 1
        tries.insert(len(tries) if is_easy else 0, partial(self._offer_mixed, mixture))
        for offer in tries:
            offer()
            if search.closed or search.incumbent.value >= mixture.value - allowance:
                return

    def _offer_rounded(self, mixture: Mix, tolerance: float, breadth: int) -> None:
        options = near_mixture(self.batches, mixture, tolerance, breadth)
        choice = choose(self.search, self.market, self.batches, options)
        if choice.loose is not None:
            self._offer_choice(list(map(Cells.take, options, choice.options)), choice)

    def _offer_mixed(self, mixture: Mix) -> None:
        """The mixture itself meets any shared constraint that is linear in the decisions."""
        self._offer(list(map(_mixed, self.batches, mixture.choices, mixture.weights)), mixture.loose)

    def realise(self, choice: Choice, prices: Array) -> list[Array]:
        """Offer a choice of cells, moved off thresholds and with its terms as they truly are.

        Returns, for each batch, the cells whose points were rejected.
        """
        cells, failed = [], []
        for batch, own, at in zip(self.batches, choice.options, choice.decisions, strict=True):
            kept, floors = inner(batch.template, batch.cells.take(own)), np.full(len(own), -np.inf)
            at = np.clip(at, kept.lower, kept.upper)
            found, rejected = verified(batch.template, kept, at, prices[batch.family.prices], floors)
            at[found.copies] = found.lower
            # A point that may be on a region's edge stays where it was verified.
            pinned = rejected | any(region is not batch.template.line() for region in batch.family.regions)
            lower, upper = np.where(pinned[:, None], at, [kept.lower, kept.upper])
            cells.append(_exact_at(batch, replace(kept, lower=lower, upper=upper), at))
            failed.append(own[rejected])
        stepwise = any(batch.template.stepwise for batch in self.batches)
        if stepwise or self._offer_choice(cells, choice) is not Check.ACCEPTED:
            self._repair(cells)
        return failed

    def _repair(self, cells: list[Cells]) -> None:
        for _ in range(_REPAIRS):
            choice = choose(self.search, self.market, self.batches, cells)
            if choice.loose is None or self._offer_choice(cells, choice) is not Check.BREAKS_CONSTRAINTS:
                return
            cells = list(map(_exact_at, self.batches, cells, choice.decisions))

    def _offer_choice(self, cells: Sequence[Cells], choice: Choice) -> Check:
        parts = zip(self.batches, cells, choice.decisions, strict=True)
        return self._offer([batch.template.values(own, at)[0] for batch, own, at in parts], choice.loose)

    def _offer(self, slots: Sequence[Array], loose: Array | None) -> Check:
        point = self.market.parts.values.copy()
        point[self.market.parts.loose] = loose
        for batch, values in zip(self.batches, slots, strict=True):
            point[batch.family.variables] = values
        return self.search.incumbent.offer(point, from_solver=True)


def _mixed(batch: Batch, choices: Array, weights: Array) -> Array:
    """Each copy's slots in the mixture. One that takes a single point gets exactly that point."""
    slots = np.array([batch.template.values(own, own.lower)[0] for own in map(batch.points.take, choices)])
    heaviest = slots[weights.argmax(axis=0), np.arange(len(batch.family))]
    return heaviest + np.einsum("ck,cks->ks", weights, slots - heaviest)


def _exact_at(batch: Batch, cells: Cells, points: Array) -> Cells:
    """The cells with their linear terms shifted to the true values at the points."""
    return replace(cells, intercepts=cells.intercepts + batch.template.values(cells, points)[1] - cells.terms(points))
