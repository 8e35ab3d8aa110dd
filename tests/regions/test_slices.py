"""The pieces left to each of many cases hold the same points as the region's own balls."""

import numpy as np
import pytest

from pyomo_realistic import LOFRegion
from pyomo_realistic.regions.cases import Cases
from pyomo_realistic.regions.slices import sliced

CASES, POINTS = 90, 40


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("moving", [1, 2])
def test_slices_against_every_ball(norm, moving):
    rng = np.random.default_rng(0)
    data = np.column_stack([rng.integers(2, size=300), rng.random((300, 3)) * [1, 10, 100]])
    region = LOFRegion(data, n_neighbors=5, threshold=1.4, norm=norm, match=[0])
    lower, upper = np.tile(data[:CASES] + rng.normal(size=(CASES, 4)) * [0, 0.05, 0.5, 5], (2, 1, 1))
    lower[:, -moving:], upper[:, -moving:] = 0, data.max(axis=0)[-moving:]
    slices, anchors = sliced(Cases.alike(region, region.features, CASES), lower, upper), data[region.anchors]
    expected, found = [], []
    for k in range(CASES):
        union = slices.take(np.array([k])).union
        for point in rng.uniform(lower[k], upper[k], (POINTS, 4)):
            distances = np.linalg.norm((anchors - point)[:, 1:] / region.scales[1:], norm, axis=1)
            expected.append(((distances <= region.radii) & (anchors[:, 0] == point[0])).any())
            found.append((union.depth(point) <= 1).any())
    assert found == expected
    assert 0.05 < np.mean(found) < 0.95
