"""The least of some lines lies within its bounds."""

import numpy as np
import pytest

from pyomo_realistic.geometry.neighbourhoods import Neighbourhoods
from pyomo_realistic.predictors.least import Least


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("width", [0, 1, 3])
def test_bounds_hold_and_close(width, sign):
    least, rng = Least(width, 3, sign), np.random.default_rng(0)
    lower, weights = rng.normal(size=(200, least.n_inputs)), rng.normal(size=(200, 1))
    widths = rng.random(lower.shape) * (np.arange(least.n_inputs) < width) * (np.arange(200) >= 10)[:, None]
    relaxation = least.relax(Neighbourhoods.box(lower, lower + widths))
    bound = relaxation.above(weights)
    for _ in range(20):
        points = lower + widths * np.round(rng.random(lower.shape), 1)
        values = least.predict(points)
        assert ((relaxation.lower - 1e-12 <= values) & (values <= relaxation.upper + 1e-12)).all()
        excess = (bound.slopes * points).sum(axis=1) + bound.intercepts - (weights * values)[:, 0]
        assert excess.min() >= -1e-12
        assert excess[:10].max() <= 1e-12
