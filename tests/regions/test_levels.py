"""Categories of many levels, against the same distances on one-hot numbers."""

import pickle

import numpy as np
import pandas as pd
import pytest

from pyomo_realistic import LOFRegion


def table(count, levels, numbers, seed):
    """Rounded numbers make ties, and the skew leaves some levels with fewer rows than neighbours."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(count, numbers)).round(1), columns=[f"x{j}" for j in range(numbers)])
    for j, size in enumerate(levels):
        frame[f"c{j}"] = pd.Categorical((size * rng.random(count) ** 2).astype(int), range(size))
    return frame


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize(("levels", "numbers"), [([40], 2), ([14, 3, 15], 1), ([13, 14, 15, 16], 9), ([20, 20], 0)])
def test_codes_give_the_one_hot_region(norm, levels, numbers):
    data, fresh = table(700, levels, numbers, 0), table(200, levels, numbers, 1)
    scale = np.linspace(2, 0.7, data.shape[1])
    region = LOFRegion(data, 5, 1.3, norm, scale=scale)
    features = region.features
    points, unseen = features.encode(data), features.encode(fresh, unknown_as_zeros=True)
    unseen = unseen[unseen[:, features.one_hot].sum(axis=1) == len(levels)]
    plain = LOFRegion(points, 5, 1.3, norm, scale=scale[features.owners] * 2 ** (features.one_hot / norm))
    np.testing.assert_allclose(region.own_scores, plain.own_scores, rtol=1e-9)
    np.testing.assert_array_equal(region.anchors, plain.anchors)
    np.testing.assert_allclose(region.radii, plain.radii, atol=1e-9)
    for each in region, pickle.loads(pickle.dumps(region)):
        np.testing.assert_allclose(each.scores(unseen), plain.scores(unseen), rtol=1e-9)
        np.testing.assert_array_equal(each.holds(unseen), plain.holds(unseen))
    np.testing.assert_array_equal(region.neighbours(unseen, 7), plain.neighbours(unseen, 7))

    # A box that is excluded holds no realistic point, whether or not it fixes the categories.
    reach, others = 0.01 * ~features.one_hot, np.where(features.one_hot, np.roll(unseen, 1, axis=0), unseen)
    assert not (region.excludes(unseen - reach, unseen + reach) & region.holds(unseen)).any()
    assert not (region.excludes(np.minimum(unseen, others), np.maximum(unseen, others)) & region.holds(others)).any()
    np.testing.assert_array_equal(region.excludes(unseen, unseen), plain.excludes(unseen, unseen))


def test_small_matched_groups_are_each_their_own_region():
    data = table(1500, [60], 2, 0)
    region = LOFRegion(data, 4, scale=None, match="c0")
    for _, rows in data.groupby("c0", observed=True):
        own = LOFRegion(rows[["x0", "x1"]], 4, scale=None)
        np.testing.assert_allclose(region.own_scores[rows.index], own.own_scores, rtol=1e-9)
        np.testing.assert_allclose(region.radii[np.isin(region.anchors, rows.index)], own.radii, atol=1e-9)
