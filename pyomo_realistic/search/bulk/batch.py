"""A branch and bound for each of some parts, all in step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...clock import check_time, on_time
from ...numerics import FLOAT32_STEP, INTEGRALITY, SLACK, Array
from ...predictors.function import HUGE
from ...predictors.trees.bounds import inside
from ...problem.family import Family
from .cells import Cells
from .template import Template
from .tightening import region_boxes, tightened, within_constraints

#: A copy's cells stop splitting at so many, or far sooner where its functions have no bounds.
_MOST_CELLS, _MOST_BLIND_CELLS = 4000, 400
#: A range is not split below this share of the decision's own, unless a threshold may lie in it.
_FINEST = 1e-9
#: Nor is it split below this share of another range that loosens the bounds too.
_THINNEST = 1 / 64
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
#: Shares of the way to its cell's middle at which a point is tried, until one is allowed.
_RETREATS = (0, 1e-6, 1)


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
        template = Template(family)
        objective = np.eye(1, family.prices.shape[1]).repeat(len(family), axis=0)
        cells, fallbacks = (template.bounded(own, objective) for own in template.first_cells())
        batch = cls(template, cells, cells.take(np.arange(0)), np.full(len(family), np.inf))
        splits = _FIRST_BLIND_SPLITS + len(family.decisions) if template.blind else _FIRST_SPLITS
        for _ in range(0 if template.traced and not template.blind else splits):
            large = batch._shares(cells).max(axis=1) > 0.5**splits
            halves = batch._halved(cells.take(large), objective, np.zeros(large.sum(), dtype=bool))
            cells = Cells.joined([cells.take(~large), halves])
        points = batch._middles(Cells.joined([cells, fallbacks]) if template.blind else fallbacks, objective)
        return replace(batch, cells=Cells.joined([cells, fallbacks]), points=points)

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
            own_bounds, verified, rejected = self._assessed(own, prices, best)
            found.append(verified)
            best = np.maximum(best, verified.best_values(prices))

            room = sizes[own.copies] < np.where(own_bounds < HUGE / 2, _MOST_CELLS, _MOST_BLIND_CELLS)
            splits = (own_bounds > (best + tolerance)[own.copies]) & self._shares(own).any(axis=1) & room
            children = self._halved(own.take(splits), prices, rejected[splits])
            sizes += np.bincount(own.copies[splits], minlength=count)
            waits = ~chosen & (bounds > (best + tolerance)[cells.copies])
            closed += [_part(own, own_bounds, ~splits), _part(cells, bounds, ~chosen & ~waits)]
            cells = Cells.joined([cells.take(waits), children])
            bounds = np.append(bounds[waits], within_constraints(self.template, children, prices)[0])
            if not len(cells):
                break
        if 0 < len(cells) <= _LAST_CELLS * count:
            bounds = tightened(self.template, cells, prices)[0]
        closed.append((cells, bounds))
        tops = np.max([own.tops(values, count) for own, values in closed], axis=0)
        return Batch(self.template, Cells.joined([own for own, _ in closed]), Cells.joined(found), tops)

    def _sampled(self, prices: Array) -> "Batch":
        """Without bounds: split the cells beside each copy's best point, or all if it has none, and try the halves."""
        cells, points, count = self.cells, self.points, len(self)
        leaders = points.leaders(points.best(prices)[0], count)
        best = np.vstack([points.lower, np.full(len(self.family.decisions), np.nan)])[leaders[cells.copies]]
        far = (np.abs(best - (cells.lower + cells.upper) / 2) > _BESIDE * (cells.upper - cells.lower)).any(axis=1)
        splits = ~far & self._shares(cells).any(axis=1) & (np.bincount(cells.copies) < _MOST_BLIND_CELLS)[cells.copies]
        halves = self._halved(cells.take(splits), prices, np.ones(splits.sum(), dtype=bool))
        points = Cells.joined([points, self._middles(halves, prices)])
        return replace(self, cells=Cells.joined([cells.take(~splits), halves]), points=points)

    def _middles(self, cells: Cells, prices: Array) -> Cells:
        """The cells' middles that are allowed."""
        return self.verified(cells, (cells.lower + cells.upper) / 2, prices, np.full(len(cells), -np.inf), (0,))[0]

    def _assessed(self, cells: Cells, prices: Array, best: Array) -> tuple[Array, Cells, Array]:
        """The cells' tightest bounds, their points that beat each copy's `best`, and a mask of the rejected ones."""
        bounds, points = tightened(self.template, cells, prices)
        verified, rejected = self.verified(
            cells, points, prices, np.where(bounds > -np.inf, best[cells.copies], np.inf)
        )
        bounds[self._excluded(cells, rejected)] = -np.inf
        return bounds, verified, rejected

    def with_leaders(self, all_prices: Array, tolerance: float) -> "Batch":
        """With a point of each copy's best cell at other prices, where that is new."""
        prices, count = all_prices[self.family.prices], len(self.family)
        if self.template.blind:
            return self
        leaders = self.cells.leaders(bounds := self.cells.best(prices)[0], count)
        floors = self.points.best_values(prices) + tolerance
        cells = self.cells.take(leaders[(leaders >= 0) & (bounds[leaders] > floors)])
        return replace(self, points=Cells.joined([self.points, self._assessed(cells, prices, floors)[1]]))

    def inner(self, cells: Cells) -> Cells:
        """The cells kept off any threshold, in case an answer is cast to float32."""
        if not self.template.stepwise:
            return cells
        box = self.family.lower[cells.copies], self.family.upper[cells.copies]
        sides = np.where(cells.lower > box[0], cells.lower, -np.inf), cells.upper
        lower, upper = inside(*sides, *box, self.template.whole, SLACK, FLOAT32_STEP)
        if len(self.template.followers) and not self.template.whole.any():
            margins = SLACK * (box[1] - box[0]) + FLOAT32_STEP * np.abs(cells.lower)
            thin = np.flatnonzero((cells.upper - cells.lower < margins)[:, 0])
            lower[thin] = upper[thin] = self._stepped_aside(cells.take(thin), margins[thin])
        return replace(cells, lower=lower, upper=upper)

    def _stepped_aside(self, cells: Cells, margins: Array) -> Array:
        """Rounding decides on which side of a follower's threshold a thin cell lies. Take the side that is like it."""
        box = self.family.lower[cells.copies], self.family.upper[cells.copies]
        sides = np.clip([cells.lower - margins, cells.upper + margins], *box)
        own, below, above = (self.template.values(cells, at)[1] for at in (cells.lower, *sides))
        points = np.where(
            np.abs(below - own).sum(axis=1, keepdims=True) <= np.abs(above - own).sum(axis=1, keepdims=True), *sides
        )
        for region in self.family.regions:
            lower, upper = region_boxes(self.template, region, cells)
            stays = region.cases.meets_fallback(cells.copies, lower, upper)
            points[stays] = cells.lower[stays]
        return points

    def verified(
        self, cells: Cells, points: Array, prices: Array, floors: Array, retreats: Sequence[float] = _RETREATS
    ) -> tuple[Cells, Array]:
        """An allowed point at or behind each of `points` that beats its floor, and a mask of the rejected ones."""
        template, cells, found = self.template, self.inner(cells), []
        trying, rejected = np.flatnonzero(floors < np.inf), np.zeros(len(cells), dtype=bool)
        for share in retreats:
            own = cells.take(trying)
            at = np.clip(points[trying], own.lower, own.upper)
            at += share * ((own.lower + own.upper) / 2 - at)
            at = np.where(template.whole, np.round(at), at)
            slots, terms = template.values(own, at)
            better = ~(own.worth(terms, prices) <= floors[trying])
            allowed = self._allows(own.copies, slots, terms, better)
            found.append(own.at(at, terms).take(allowed))
            trying = trying[better & ~allowed]
            rejected[trying] |= share == _RETREATS[1]
            if not len(trying):
                break
        return Cells.joined(found), rejected

    def _allows(self, copies: Array, slots: Array, terms: Array, asked: Array) -> Array:
        family, whole = self.family, slots[:, self.family.integer]
        allowed = asked & np.isfinite(slots).all(axis=1) & (np.abs(whole - np.round(whole)) <= INTEGRALITY).all(axis=1)
        allowed &= (terms[:, family.prices.shape[1] :] >= family.clearances[copies]).all(axis=1)
        for cases, inputs, _ in family.regions:
            check_time()
            allowed[allowed] = cases.holds(copies[allowed], inputs.filled(copies[allowed], slots[allowed]))
        return allowed

    def _excluded(self, cells: Cells, suspects: Array) -> Array:
        excluded, own = np.zeros(len(cells), dtype=bool), cells.take(suspects)
        for region in self.family.regions if len(own) else ():
            excluded[suspects] |= region.cases.excludes(own.copies, *region_boxes(self.template, region, own))
        return excluded

    def _shares(self, cells: Cells) -> Array:
        """Each range as a share of its decision's own, or zero where it cannot be split."""
        shares = (cells.upper - cells.lower) / (self.family.upper - self.family.lower)[cells.copies]
        finest = _FINEST * ~(self.template.whole | self.template.stepwise & (cells.scores > 0))
        return np.where(shares > finest, shares, 0)

    def _halved(self, cells: Cells, prices: Array, by_width: Array) -> Cells:
        """Split where the bounds are loosest, or else the widest range. A cell that cannot be split stays."""
        shares, each = self._shares(cells), np.arange(len(cells))
        scores = cells.scores * (shares > 0)
        scores *= shares >= _THINNEST * (shares * (scores > 0)).max(axis=1, keepdims=True, initial=0)
        by_width = by_width | ~(scores.max(axis=1, initial=0) > 0)
        columns = np.where(
            by_width, (shares + self.template.whole * (shares > 0)).argmax(axis=1), scores.argmax(axis=1)
        )
        low, high, at = (part[each, columns] for part in (cells.lower, cells.upper, cells.positions))
        middle = np.minimum((low + high) / 2, np.nextafter(high, -np.inf))
        at = np.where(by_width | ~((low <= at) & (at < high)), middle, at)
        at = np.where(shares.any(axis=1), np.where(self.template.whole[columns], np.floor(at) + 0.5, at), high)
        below, above = cells.upper.copy(), cells.lower.copy()
        below[each, columns], above[each, columns] = at, np.nextafter(at, np.inf)
        halves = replace(cells, upper=below), replace(cells, lower=above).take(at < high)
        return self.template.bounded(Cells.joined(halves), prices)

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
            bounds[near], points[near] = tightened(self.template, cells.take(near), prices)
            near = bounds > floors[cells.copies]
            others.append(_part(cells, bounds, ~near)[0])
            cells, bounds, points = cells.take(near), bounds[near], points[near]
            terms = self.template.values(cells, np.clip(points, cells.lower, cells.upper))[1]
            loose = ~(bounds - cells.worth(terms, prices) <= tolerance) & self._shares(cells).any(axis=1)
            if not loose.any() or len(cells) + loose.sum() > most:
                break
            halves = self._halved(cells.take(loose), prices, np.zeros(loose.sum(), dtype=bool))
            cells = Cells.joined([cells.take(~loose), halves])
        return replace(self, cells=Cells.joined([cells, *others])), cells.capped(prices, bounds + tolerance / 10)

    def split_doubtful(self, doubtful: Array, all_prices: Array) -> "Batch":
        """Split the cells at these positions, and drop the halves that hold no realistic point."""
        prices, own = all_prices[self.family.prices], self.cells.take(doubtful)
        halves = self._halved(own, prices, np.ones(len(own), dtype=bool))
        halves = halves.take(~self._excluded(halves, np.ones(len(halves), dtype=bool)))
        others = self.cells.take(np.delete(np.arange(len(self.cells)), doubtful))
        return replace(self, cells=Cells.joined([others, halves]))


def _part(cells: Cells, bounds: Array, chosen: Array) -> tuple[Cells, Array]:
    """The chosen cells that are not proved empty, with their bounds."""
    chosen = np.flatnonzero(chosen & (bounds > -np.inf))
    return cells.take(chosen), bounds[chosen]
