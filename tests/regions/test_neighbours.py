import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pyomo_realistic.regions import distinct
from pyomo_realistic.regions.neighbours import MaximumScanIndex, ScanIndex, TreeIndex
from pyomo_realistic.regions.neighbours.screens import GridScreen, ProductScreen

NORMS = [1, 2, math.inf]


def scan(rows, norm):
    return (MaximumScanIndex if norm == math.inf else ScanIndex)(rows, norm)


def table(kind, count, rng):
    if kind == "cloud":
        return rng.normal(size=(count, 7))
    if kind == "grid":
        return rng.integers(0, 4, size=(count, 5)) / 3
    if kind == "pixels":
        return rng.choice([0, 0.3, 0.9999999, 1], size=(count, 70), p=[0.9, 0.07, 0.01, 0.02])
    if kind == "categories":
        numbers = rng.choice([0, 1e-6, 0.5, 1 - 1e-6, 1], size=(count, 3))
        return np.hstack([numbers, np.eye(20)[rng.integers(0, 20, count)], np.eye(15)[rng.integers(0, 15, count)]])
    if kind == "far clusters":
        return rng.normal(size=(count, 6)) * 1e-3 + 1e3 * rng.integers(0, 3, size=(count, 1))
    if kind == "outliers":
        return rng.standard_cauchy(size=(count, 40)) ** 3
    return rng.normal(size=(count, 6)) * {"tiny": 1e-40, "huge": 1e40}[kind]


KINDS = ["cloud", "grid", "pixels", "categories", "far clusters", "outliers", "tiny", "huge"]


def distances_between(points, rows, norm):
    return cdist(points, rows, "minkowski", p=norm)


def assert_exact(index, points, k):
    exact = distances_between(points, index.rows, index.norm)
    expected = np.argsort(exact, axis=1)
    ordered = np.take_along_axis(exact, expected, axis=1)
    runs = np.cumsum(np.diff(ordered, prepend=0) > 1e-12 * ordered, axis=1)
    expected = np.take_along_axis(expected, np.lexsort((expected, runs)), axis=1)
    distances, positions = index.query(points, k)
    np.testing.assert_array_equal(positions, expected[:, :k])
    np.testing.assert_allclose(distances, ordered[:, :k], rtol=1e-11)


@pytest.mark.parametrize("index_type", [TreeIndex, scan])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_equal_brute_force_and_the_earlier_row_wins_a_tie(index_type, norm, kind):
    rng = np.random.default_rng(0)
    rows = table(kind, 500, rng)
    points = np.vstack([rows[:30], table(kind, 30, rng), 3 * table(kind, 5, rng)])
    index = index_type(rows, norm)
    for k in (1, 7, 500):
        assert_exact(index, points, k)


@pytest.mark.parametrize("norm", NORMS)
def test_a_wide_table_of_low_rank_is_searched_exactly_in_threads(norm):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(9000, 8)) @ rng.normal(size=(8, 100)) + 0.1 * rng.normal(size=(9000, 100))
    index = scan(rows, norm)
    assert_exact(index, rows[:20] + 0.5, 20)
    assert index.query(rows[:800], 1)[1].ravel().tolist() == list(range(800))
    if norm == 2:
        assert index._screen._axes is not None


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_screens_never_exceed_the_distance(norm, kind):
    rng = np.random.default_rng(2)
    rows = table(kind, 2500, rng)
    points = np.vstack([rows[:20], rows[:20] * (1 + 1e-7), 1e30 * table(kind, 5, rng)])
    screen = ProductScreen(rows) if norm == 2 else GridScreen(rows, norm)
    assert (screen.bounds(points) <= screen.limits(distances_between(points, rows, norm))).all()


@pytest.mark.parametrize("index_type", [TreeIndex, scan])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("count", [50, 900])
def test_covers_equals_brute_force(index_type, norm, count):
    rng = np.random.default_rng(3)
    rows, points = rng.normal(size=(300, 4)), rng.normal(size=(count, 4))
    points[:20] = rows[:20]
    radii = np.where(rng.random(300) < 0.3, -1, rng.random(300))
    expected = (distances_between(points, rows, norm) <= radii).any(axis=1)
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(index_type(rows, norm).covers(points, radii), expected)


@pytest.mark.parametrize("collide", [False, True])
def test_distinct_rows_keep_the_first_and_ignore_the_sign_of_zero(collide, monkeypatch):
    if collide:
        monkeypatch.setattr(distinct, "_hashes", lambda points: np.zeros(len(points)))
    first, places = distinct.distinct_rows(np.array([[2, 0], [1, 5], [2, -0.0], [5, 1], [1, 5]]))
    assert (first.tolist(), places.tolist()) == ([0, 1, 3], [0, 1, 0, 2, 1])
