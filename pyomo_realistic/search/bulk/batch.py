"""A branch and bound for each of some parts, all in step."""

from dataclasses import dataclass, replace

import numpy as np

from ...clock import check_time, on_time
from ...numerics import Array
from ...predictors.function import HUGE
from ...problem.family import Family
from .cells import Cells
from .covering import first_cells
from .splitting import halved, shares_of
from .template import Template
from .tightening import tightest, within_constraints
from .verifying import excluded, verified

#: A copy's cells stop splitting at so many, or far sooner where its functions have no bounds.
_MOST_CELLS, _MOST_BLIND_CELLS = 4000, 400
#: With up to so many open cells a copy at the end of a round, all get their tightest bounds.
_LAST_CELLS = 2
#: Halvings before the first prices, where no curve is traced.
_FIRST_SPLITS = 3
#: The same without bounds, beyond one for each decision.
_FIRST_BLIND_SPLITS = 4
#: A cell is beside a point that is within so many of its widths from its middle.
_BESIDE = 1.51
#: After the best cell, each step takes those within this share of the way down from it to the best point.
_BREADTH = 0.5


@dataclass(frozen=True, eq=False)
class Batch:
    """`cells` cover all that each copy may choose, and `points` are choices that are verified for it.

    Each method returns a new batch, so a lost worker's task can simply run again. `tops` bound each copy at the
    prices of the last `refined`.
    """

    template: Template
    cells: Cells
    points: Cells
    tops: Array

    @classmethod
    def of(cls, family: Family) -> "Batch":
        template, cells, fallbacks = first_cells(family)
        objective = np.eye(1, family.prices.shape[1]).repeat(len(family), axis=0)
        cells, fallbacks = template.bounded(cells, objective), template.bounded(fallbacks, objective)
        splits = _FIRST_BLIND_SPLITS + len(family.decisions) if template.blind else _FIRST_SPLITS
        for _ in range(0 if template.traced and not template.blind else splits):
            large = shares_of(template, cells).max(axis=1) > 0.5**splits
            halves = halved(template, cells.take(large), objective, np.zeros(large.sum(), dtype=bool))
            cells = Cells.joined([cells.take(~large), halves])
        cells = Cells.joined([cells, fallbacks])
        points = _middles(template, cells if template.blind else fallbacks, objective)
        return cls(template, cells, points, np.full(len(family), np.inf))

    def __len__(self) -> int:
        return len(self.family)

    @property
    def family(self) -> Family:
        return self.template.family

    def refined(self, all_prices: Array, tolerance: float, steps: int) -> "Batch":
        """Split towards each copy's best point at these prices, until that is within `tolerance` of its bound."""
        prices, count = all_prices[self.family.prices], len(self.family)
        if self.template.blind:
            return self._sampled(prices)
        cells, bounds = self.cells, within_constraints(self.template, self.cells, prices)[0]
        found, best = [self.points], self.points.best_values(prices)
        floors, sizes = -cells.tops(-bounds, count), np.bincount(cells.copies, minlength=count)
        closed: list[tuple[Cells, Array]] = []
        for step in on_time(range(steps)):
            tops = cells.tops(bounds, count)
            chosen = bounds > (tops - _BREADTH * (tops - np.maximum(best, floors)) * (step > 0))[cells.copies]
            chosen[(leaders := cells.leaders(bounds, count))[leaders >= 0]] = True
            chosen &= bounds > (best + tolerance)[cells.copies]
            own = cells.take(chosen)
            own_bounds, points, rejected = self._assessed(own, prices, best)
            found.append(points)
            best = np.maximum(best, points.best_values(prices))

            room = sizes[own.copies] < np.where(own_bounds < HUGE / 2, _MOST_CELLS, _MOST_BLIND_CELLS)
            splits = (own_bounds > (best + tolerance)[own.copies]) & shares_of(self.template, own).any(axis=1) & room
            children = halved(self.template, own.take(splits), prices, rejected[splits])
            sizes += np.bincount(own.copies[splits], minlength=count)
            waits = ~chosen & (bounds > (best + tolerance)[cells.copies])
            # Without shared constraints the prices stay, so a cell that is worse than a point is never needed again.
            needed = prices.shape[1] > 1 or bounds >= (best - tolerance)[cells.copies]
            closed += [_part(own, own_bounds, ~splits), _part(cells, bounds, ~chosen & ~waits & needed)]
            cells = Cells.joined([cells.take(waits), children])
            bounds = np.append(bounds[waits], within_constraints(self.template, children, prices)[0])
            if not len(cells):
                break
        if 0 < len(cells) <= _LAST_CELLS * count:
            bounds = tightest(self.template, cells, prices)[0]
        closed.append((cells, bounds))
        tops = np.max([own.tops(values, count) for own, values in closed], axis=0)
        return Batch(self.template, Cells.joined([own for own, _ in closed]), Cells.joined(found), tops)

    def _sampled(self, prices: Array) -> "Batch":
        """Without bounds: split the cells beside each copy's best point, or all if it has none, and try the halves."""
        cells, points, count = self.cells, self.points, len(self)
        leaders = points.leaders(points.best(prices)[0], count)
        best = np.vstack([points.lower, np.full(len(self.family.decisions), np.nan)])[leaders[cells.copies]]
        far = (np.abs(best - (cells.lower + cells.upper) / 2) > _BESIDE * (cells.upper - cells.lower)).any(axis=1)
        splits = (
            ~far
            & shares_of(self.template, cells).any(axis=1)
            & (np.bincount(cells.copies) < _MOST_BLIND_CELLS)[cells.copies]
        )
        halves = halved(self.template, cells.take(splits), prices, np.ones(splits.sum(), dtype=bool))
        points = Cells.joined([points, _middles(self.template, halves, prices)])
        return replace(self, cells=Cells.joined([cells.take(~splits), halves]), points=points)

    def _assessed(self, cells: Cells, prices: Array, best: Array) -> tuple[Array, Cells, Array]:
        """The cells' tightest bounds, their points that beat each copy's `best`, and a mask of the rejected ones."""
        bounds, points = tightest(self.template, cells, prices)
        found, rejected = verified(
            self.template, cells, points, prices, np.where(bounds > -np.inf, best[cells.copies], np.inf)
        )
        bounds[excluded(self.template, cells, rejected)] = -np.inf
        return bounds, found, rejected

    def with_leaders(self, all_prices: Array, tolerance: float) -> "Batch":
        """With a point of each copy's best cell at other prices, where that is new."""
        prices, count = all_prices[self.family.prices], len(self.family)
        if self.template.blind:
            return self
        leaders = self.cells.leaders(bounds := self.cells.best(prices)[0], count)
        floors = self.points.best_values(prices) + tolerance
        cells = self.cells.take(leaders[(leaders >= 0) & (bounds[leaders] > floors)])
        return replace(self, points=Cells.joined([self.points, self._assessed(cells, prices, floors)[1]]))

    def losses(self, all_prices: Array) -> Array:
        """By how much each cell but each copy's best falls short of that copy's bound."""
        bounds = self.cells.best(all_prices[self.family.prices])[0]
        return np.delete(self.tops[self.cells.copies] - bounds, self.cells.leaders(bounds, len(self.family)))

    def core(self, all_prices: Array, slack: float, tolerance: float, most: int) -> tuple["Batch", Cells]:
        """The cells within `slack` of their copy's bound, split until each is nearly exact or there are `most`.

        They come first in the new batch. A last local term holds each to its tightened bound.
        """
        prices = all_prices[self.family.prices]
        floors = self.tops - slack
        cells = self.cells
        others = []
        while True:
            check_time()
            bounds, points = cells.best(prices)
            near = bounds > floors[cells.copies]
            bounds[near], points[near] = tightest(self.template, cells.take(near), prices)
            near = bounds > floors[cells.copies]
            others.append(_part(cells, bounds, ~near)[0])
            cells, bounds, points = cells.take(near), bounds[near], points[near]
            terms = self.template.values(cells, np.clip(points, cells.lower, cells.upper))[1]
            loose = ~(bounds - cells.worth(terms, prices) <= tolerance) & shares_of(self.template, cells).any(axis=1)
            if not loose.any() or len(cells) + loose.sum() > most:
                break
            halves = halved(self.template, cells.take(loose), prices, np.zeros(loose.sum(), dtype=bool))
            cells = Cells.joined([cells.take(~loose), halves])
        return replace(self, cells=Cells.joined([cells, *others])), cells.capped(prices, bounds + tolerance / 10)

    def split_doubtful(self, doubtful: Array, all_prices: Array) -> "Batch":
        """Split the cells at these positions, and drop the halves that hold no realistic point."""
        prices, own = all_prices[self.family.prices], self.cells.take(doubtful)
        halves = halved(self.template, own, prices, np.ones(len(own), dtype=bool))
        halves = halves.take(~excluded(self.template, halves, np.ones(len(halves), dtype=bool)))
        others = self.cells.take(np.delete(np.arange(len(self.cells)), doubtful))
        return replace(self, cells=Cells.joined([others, halves]))


def _middles(template: Template, cells: Cells, prices: Array) -> Cells:
    """The cells' middles that are allowed."""
    return verified(template, cells, (cells.lower + cells.upper) / 2, prices, np.full(len(cells), -np.inf), (0,))[0]


def _part(cells: Cells, bounds: Array, chosen: Array) -> tuple[Cells, Array]:
    """The chosen cells that are not proved empty, with their bounds."""
    chosen = np.flatnonzero(chosen & (bounds > -np.inf))
    return cells.take(chosen), bounds[chosen]
