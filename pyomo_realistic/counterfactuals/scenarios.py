"""A scenario as a function of the answer: the point of its tolerance box that is nearest to a given point.

A feature that does not change has no tolerance, so the function passes through the query. Within one tolerance of the
query it keeps to a part of the box, which makes it continuous and rising. For a change `u` and an aim `a >= 0`:

    scenario(u) = clip(clip(a, 0, 2 max(u, 0)), u - tolerance, u + tolerance)
"""

import numpy as np

from ..numerics import ROUNDING, Array
from ..predictors.network import Network
from ..predictors.network.layers import Layer
from .query import Query


def scenario_network(query: Query, scenario: Array, columns: Array, origin: Array, stride: Array) -> Network:
    """The scenario in some columns as a layer of ReLUs, whose inputs are `(x - origin) / stride`."""
    start, tolerance = query.pivot[columns], query.by_column("tolerance")[columns]
    aim, side = scenario[columns] - start, np.where(scenario[columns] < start, -1, 1)
    # In units of the tolerance. Each column has a kink at some of these changes, and a slope of 1 beyond them.
    ratio, ones = aim / tolerance, np.ones(len(columns))
    knots = np.sort([-ones, 0 * ones, ones, ratio / 2, ratio - side, ratio + side], axis=0)
    middles = np.vstack([knots[:1] - 1, (knots[1:] + knots[:-1]) / 2, knots[-1:] + 1])
    near = np.clip(ratio, np.minimum(2 * middles, 0), np.maximum(2 * middles, 0))
    slopes = np.where(np.abs(near - middles) >= 1, 1, np.where((near == 2 * middles) & (near != 0), 2, 0))
    knot, column = np.nonzero(np.diff(slopes, axis=0))
    gains = np.append(np.diff(slopes, axis=0)[knot, column], ones)
    # The last neurons pass the change through. Left of every kink, the scenario is one tolerance above it.
    places, column = np.append(knots[knot, column], -ones), np.append(column, np.arange(len(columns)))
    picks = np.eye(len(columns))[column]
    rate, offset = stride[columns] / tolerance, (origin[columns] - start) / tolerance
    layer = Layer(picks.T * rate[column], offset[column] - places, (np.arange(len(column)) >= len(knot)) * 1.0)
    return Network([layer], picks * (gains * tolerance[column])[:, None], start)


def points_in(query: Query, points: Array) -> Array:
    """The points in each scenario, or as they are without any."""
    tolerance, halfway = query.by_column("tolerance"), 2 * points - query.pivot
    ends = np.minimum(query.pivot, halfway), np.maximum(query.pivot, halfway)
    scenarios = [np.clip(np.clip(each, *ends), points - tolerance, points + tolerance) for each in query.scenarios]
    return np.vstack(scenarios or [points])


def thresholds_in(query: Query, scenarios: Array, columns: Array, thresholds: Array) -> Array:
    """A column is at most the result exactly where, in its scenario, it is at most the threshold."""
    aim, pivot = np.array(query.scenarios)[scenarios, columns], query.pivot[columns]
    tolerance, whole, step = (query.by_column(name)[columns] for name in ("tolerance", "integer", "step"))
    thresholds = np.where(whole, np.floor(thresholds), thresholds)
    # The ends of a real number's box are rounded.
    size = tolerance + np.abs(aim) + np.abs(np.clip(thresholds, *query.box[:, columns]))
    reach = tolerance + ROUNDING * size * (~whole & (step == 0) & (tolerance > 0))
    halfway = (thresholds + pivot) / 2
    above = np.where(thresholds < pivot, np.minimum(thresholds + reach, halfway), thresholds + reach)
    below = np.where(thresholds >= pivot, np.maximum(thresholds - reach, halfway), thresholds - reach)
    return np.where(thresholds >= aim, above, below)
