import math

import numpy as np
import pytest

from pyomo_realistic.geometry.neighbourhoods import Neighbourhoods
from tests.predictors.test_bounds import neighbourhoods


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_shrunk_box_keeps_each_point_above_the_level(offset):
    rng = np.random.default_rng(0)
    where, points, owners = neighbourhoods(2, rng, 40)
    slopes = rng.normal(size=(40, 3)) * (rng.random((40, 3)) > 0.1)
    values = (slopes[owners] * points).sum(axis=1).reshape(40, -1)
    levels = np.quantile(values, 0.9, axis=1)
    where = Neighbourhoods(where.lower + offset, where.upper + offset, where.integer)
    with np.errstate(all="ignore"):
        shrunk = where.exceeding(slopes, -levels - offset * slopes.sum(axis=1), 0)
        same = where.exceeding(slopes, levels, -math.inf)
    inside = (shrunk.lower[owners] - 1e-12 <= points + offset) & (points + offset <= shrunk.upper[owners] + 1e-12)
    assert inside[(values >= levels[:, None]).ravel()].all()
    assert shrunk.half.sum() < 0.9 * where.half.sum()
    assert same.half == pytest.approx(where.half, abs=1e-6)
