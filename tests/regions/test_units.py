"""A region's answers depend neither on the units of the data nor on one wild value."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import ConvexHull

from pyomo_realistic.regions import EllipsoidRegion, HullRegion, LOFRegion

KINDS = {
    "robust": LOFRegion,
    "range": partial(LOFRegion, scale="range", norm=1),
    "std": partial(LOFRegion, scale="std", threshold=1.5),
    "hull": HullRegion,
    "ellipsoid": EllipsoidRegion,
}


def table(rng, count, mixing, spread=1.0):
    """Correlated columns, one that is their sum, and one that is constant."""
    free = spread * rng.normal(size=(count, len(mixing))) @ mixing
    return np.column_stack([free, free.sum(axis=1), np.zeros(count)])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_other_units_give_the_same_answers(kind, seed):
    rng = np.random.default_rng(seed)
    mixing = np.triu(np.ones((1 + seed % 6,) * 2))
    data, fresh = table(rng, 120, mixing), table(rng, 60, mixing, 1.2)
    fresh[:10, -2] += 0.1  # Off the sum.
    width = data.shape[1]
    factors = rng.choice([-1, 1], width) * 10 ** rng.uniform(-9, 9, width)
    # An offset of 1e10 spans leaves six digits. A constant column needs none.
    offsets = np.clip(factors * rng.choice([0, 1e3, -1e7, 1e10], width), -1e12, 1e12)
    offsets[-1] = rng.choice([0, 1e-9, 0.1, 1e12])
    region, restated = kind(data), kind(data * factors + offsets)
    points = fresh * factors + offsets
    np.testing.assert_array_equal(restated.contains(points), region.contains(fresh))
    np.testing.assert_allclose(restated.score(points), region.score(fresh), rtol=1e-3, atol=1e-5)
    assert restated.holds(restated.pieces.centres).all()
    assert restated.nearest(points[-1], 3).tolist() == region.nearest(fresh[-1], 3).tolist()
    points[:, -1] = offsets[-1] * 1.001 or 1e-12
    assert not restated.contains(points).any()


@pytest.mark.parametrize("kind", [HullRegion, EllipsoidRegion])
def test_flat_data_at_an_offset_that_leaves_four_digits(kind):
    rng = np.random.default_rng(0)
    data, inner = table(rng, 200, np.eye(2)), table(rng, 50, np.eye(2), 0.3)
    region = kind(data + 1e12)
    assert region.contains(inner + 1e12).all()
    assert not region.contains(inner + 1e12 + [0, 0, 0.01, 0]).any()


@pytest.mark.parametrize("count", [200, 40_000])
@pytest.mark.parametrize("wild", [500, -1e12])
def test_one_wild_value_leaves_the_default_region_as_it_was(wild, count):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=count)
    clean = np.column_stack([x, x + 0.02 * rng.normal(size=count)])
    dirty = np.vstack([[wild, 0.5], clean])
    grid = rng.uniform(size=(1000, 2))
    assert (LOFRegion(dirty).contains(grid) == LOFRegion(clean).contains(grid)).mean() > 0.99
    assert LOFRegion(dirty, scale="range").contains(grid).mean() > 2 * LOFRegion(clean).contains(grid).mean()


def test_spans_of_a_large_table():
    rows = np.arange(24 * 2000)
    data = np.column_stack([rows, rows % 24, 7.0 * (rows == 12_345), np.full(len(rows), 0.1)])
    assert LOFRegion(data).scales == pytest.approx([0.98 * len(rows), 23, 7, 0], rel=0.01)


@pytest.mark.parametrize("wild", [1e3, 1e9, 1e13])
def test_one_wild_value_does_not_loosen_a_hull(wild):
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(300, 2))
    region = HullRegion(np.vstack([[wild, 0], clean]))
    # The facets that face away from the wild row are those of the clean hull.
    hull = ConvexHull(clean)
    away = hull.equations[:, 0] < -0.1
    middles, normals = clean[hull.simplices[away]].mean(axis=1), hull.equations[away, :2]
    assert region.contains(middles - 1e-4 * normals).all()
    assert not region.contains(middles + 1e-4 * normals).any()
    assert region.contains([[wild, 0], [wild / 2, 0.1], [wild / 2, 3]]).tolist() == [True, True, False]


def test_one_wild_row_does_not_loosen_the_span_of_an_ellipsoid():
    data = table(np.random.default_rng(0), 200, np.eye(2))
    data[0] = [1e6, 0, 1e6, 0]
    region = EllipsoidRegion(data)
    assert region.contains(data).mean() == 0.95
    assert not region.contains(data + np.array([0, 0, 1e-3, 0])).any()


@pytest.mark.parametrize("kind", [HullRegion, EllipsoidRegion])
def test_one_wild_value_does_not_change_the_nearest_rows(kind):
    clean = np.random.default_rng(0).uniform(size=(300, 2))
    assert (kind(np.vstack([clean, [1e6, 0]])).nearest(clean[0], 3) == kind(clean).nearest(clean[0], 3)).all()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_matched_float32_column_takes_the_numbers_as_written(unit):
    doses = np.array([0.1, 0.7]) * unit
    data = pd.DataFrame({"x": np.linspace(0, 1, 100), "dose": np.tile(doses, 50)}).astype("float32")
    region = LOFRegion(data, match="dose")
    assert region.contains({"x": 0.5, "dose": [*doses, 1.001 * doses[0]]}).tolist() == [True, True, False]
