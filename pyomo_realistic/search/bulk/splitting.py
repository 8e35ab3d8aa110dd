"""Where a cell is split."""

from dataclasses import replace

import numpy as np

from ...numerics import Array
from .cells import Cells
from .template import Template

#: A range is not split below this share of the decision's own, unless a threshold may lie in it.
_FINEST = 1e-9
#: Nor is it split below this share of another range that loosens the bounds too.
_THINNEST = 1 / 64


def shares_of(template: Template, cells: Cells) -> Array:
    """Each range as a share of its decision's own, or zero where it cannot be split."""
    shares = (cells.upper - cells.lower) / (template.family.upper - template.family.lower)[cells.copies]
    finest = _FINEST * ~(template.whole | template.stepwise & (cells.scores > 0))
    return np.where(shares > finest, shares, 0)


def halved(template: Template, cells: Cells, prices: Array, by_width: Array) -> Cells:
    """Split where the bounds are loosest, or else the widest range. A cell that cannot be split stays."""
    shares, each = shares_of(template, cells), np.arange(len(cells))
    scores = cells.scores * (shares > 0)
    scores *= shares >= _THINNEST * (shares * (scores > 0)).max(axis=1, keepdims=True, initial=0)
    by_width = by_width | ~(scores.max(axis=1, initial=0) > 0)
    columns = np.where(by_width, (shares + template.whole * (shares > 0)).argmax(axis=1), scores.argmax(axis=1))
    low, high, at = (part[each, columns] for part in (cells.lower, cells.upper, cells.positions))
    middle = np.minimum((low + high) / 2, np.nextafter(high, -np.inf))
    at = np.where(by_width | ~((low <= at) & (at < high)), middle, at)
    at = np.where(shares.any(axis=1), np.where(template.whole[columns], np.floor(at) + 0.5, at), high)
    below, above = cells.upper.copy(), cells.lower.copy()
    below[each, columns], above[each, columns] = at, np.nextafter(at, np.inf)
    halves = replace(cells, upper=below), replace(cells, lower=above).take(at < high)
    return template.bounded(Cells.joined(halves), prices)
