import copy
import math
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor

from pyomo_realistic.errors import InputError
from pyomo_realistic.regions import DEFAULT_THRESHOLD, LOFRegion, density

NORMS = [1, 2, math.inf]


def clusters(count, width, seed=0):
    """A dense cloud inside a sparse one, with columns of unlike sizes."""
    rng = np.random.default_rng(seed)
    spreads = rng.choice([0.2, 1.0], size=(count, 1))
    return rng.normal(size=(count, width)) * spreads * np.arange(1, width + 1)


def column(*values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("k", [1, 20])
@pytest.mark.parametrize(("width", "scale"), [(2, "robust"), (2, "range"), (5, "std"), (40, None), (3, [1, 5, 0.1])])
def test_scores_equal_scikit_learn(norm, k, width, scale):
    data, fresh = clusters(300, width), clusters(50, width, seed=1)
    inner = np.ptp(np.sort(data, axis=0)[3:-3], axis=0)
    divisors = {"robust": inner, "range": np.ptp(data, axis=0), "std": data.std(axis=0), "None": 1}.get(
        str(scale), scale
    )
    reference = LocalOutlierFactor(k, p=norm, novelty=True).fit(data / divisors)
    region = LOFRegion(data, k, norm=norm, scale=scale)
    np.testing.assert_allclose(region.own_scores, -reference.negative_outlier_factor_, rtol=1e-9)
    np.testing.assert_allclose(region.score(fresh), -reference.score_samples(fresh / divisors), rtol=1e-9)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("k", "threshold"), [(1, 1.0), (1, 1.2), (5, 1.1), (20, 1.5)])
def test_each_radius_is_the_largest_root(norm, k, threshold):
    data = clusters(200, 3)
    region = LOFRegion(data, k, threshold, norm, scale=None)
    between = cdist(data, data, "minkowski", p=norm)
    order, ordered = np.argsort(between, axis=1), np.sort(between, axis=1)
    k_distances = ordered[:, k]
    lrd = 1 / (np.maximum(ordered[:, 1 : k + 1], k_distances[order[:, 1 : k + 1]]).mean(axis=1) + 1e-10)

    def bound(rows, radii):
        near = order[rows, :k]
        reach = np.maximum(ordered[rows, :k] + radii[:, None], k_distances[near])
        return lrd[near].mean(axis=1) * (reach.mean(axis=1) + 1e-10)

    worst = np.maximum(region.own_scores, bound(np.arange(200), np.zeros(200)))
    np.testing.assert_array_equal(region.anchors, np.flatnonzero(worst <= threshold + 1e-9))
    np.testing.assert_allclose(bound(region.anchors, region.radii), threshold, rtol=1e-12)
    assert (bound(region.anchors, region.radii + 1e-6) > threshold + 1e-9).all()
    if k == 1:
        np.testing.assert_allclose(region.radii, threshold * k_distances[region.anchors], atol=1e-10)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("k", "width"), [(1, 2), (10, 2), (3, 6)])
def test_realistic_means_in_a_ball_and_of_low_lof(norm, k, width):
    data, fresh = clusters(300, width), clusters(1500, width, seed=1)
    region = LOFRegion(data, k, 1.3, norm)
    pieces = region.pieces
    np.testing.assert_array_equal(pieces.centres, data[region.anchors])
    between = cdist(fresh * pieces.weights, pieces.centres * pieces.weights, "minkowski", p=norm)
    expected = (between <= pieces.radii).any(axis=1) & (region.score(fresh) <= 1.3)
    np.testing.assert_array_equal(region.contains(fresh), expected)
    assert [region.contains(row)[0] for row in fresh[:40]] == expected[:40].tolist()
    assert region.holds(pieces.centres).all()


def test_own_scores_by_hand():
    assert LOFRegion(column(0, 1, 3, 7), 1).own_scores == pytest.approx([1, 1, 2, 2])


def test_a_nearer_row_cuts_off_part_of_a_ball():
    region = LOFRegion(column(0, 1, 3, 10, 16), 1, 1.2, scale=None)
    assert region.contains(column(5.39, 5.8)).tolist() == [True, False]
    boxes = column(5.39, 5.3, 5.7, -np.inf), column(5.39, 5.9, 5.9, 5.9)
    assert region.excludes(*boxes).tolist() == [False, False, True, False]


def test_repeated_rows_count_once():
    data = clusters(60, 2)
    picks = np.append(np.arange(60), np.random.default_rng(0).integers(0, 5, size=900))
    region, clean = LOFRegion(data[picks], 5), LOFRegion(data, 5)
    np.testing.assert_allclose(region.own_scores, clean.own_scores[picks])
    np.testing.assert_array_equal(region.anchors, clean.anchors)
    assert region.radii.min() > 0
    assert region.nearest(data[0], 3).tolist() == clean.nearest(data[0], 3).tolist()


@pytest.mark.parametrize("width", [2, 100])
@pytest.mark.parametrize("scale", [None, "range"])
def test_an_offset_changes_nothing(width, scale):
    data = clusters(300, width)
    region, moved = LOFRegion(data, scale=scale), LOFRegion(data + 1e6, scale=scale)
    np.testing.assert_allclose(moved.own_scores, region.own_scores, rtol=1e-7)
    np.testing.assert_allclose(moved.score(data[:9] + 0.1 + 1e6), region.score(data[:9] + 0.1), rtol=1e-7)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("k", [1, 4, 20])
def test_excludes_is_valid_and_decides_small_boxes(norm, k):
    rng = np.random.default_rng(k)
    region = LOFRegion(clusters(300, 2), k, 1.2, norm)
    middles = clusters(300, 2, seed=1)
    halves = 10 ** rng.uniform(-3, 0, size=(300, 1)) * rng.random((300, 2))
    excluded = region.excludes(middles - halves, middles + halves)
    assert excluded.any()
    steps = rng.uniform(-1.5, 1.5, size=(60, 1, 2)).clip(-1, 1)
    assert (region.scores((middles + steps * halves)[:, excluded].reshape(-1, 2)) > 1.2).all()
    small = region.excludes(middles - 1e-7, middles + 1e-7)
    assert small[region.scores(middles) > 1.21].all()


def test_with_threshold_equals_a_new_fit_without_a_search(monkeypatch):
    data = clusters(300, 3)
    region, expected = LOFRegion(data), LOFRegion(data, threshold=1.1)
    coverages = region.coverage, expected.coverage
    with monkeypatch.context() as patch:
        patch.setattr(density.Density, "__init__", None)
        tighter = region.with_threshold(1.1)
    np.testing.assert_array_equal(tighter.pieces.radii, expected.radii)
    np.testing.assert_array_equal(tighter.contains(data + 0.1), expected.contains(data + 0.1))
    assert (region.coverage, tighter.coverage) == coverages
    assert (region.threshold, tighter.threshold) == (DEFAULT_THRESHOLD, 1.1)


@pytest.mark.parametrize(("share", "width"), [(0.9, 2), (0.9, 8), (0.5, 4)])
def test_coverage_holds_on_fresh_rows(share, width):
    region = LOFRegion(clusters(1500, width), coverage=share)
    assert region.contains(clusters(4000, width, seed=1)).mean() == pytest.approx(share, abs=0.06)
    assert region.with_threshold(region.threshold * 0.9999).coverage < share <= region.coverage


def test_coverage_needs_rows_to_hold_out():
    assert math.isnan(LOFRegion(clusters(21, 2)).coverage)
    with pytest.raises(InputError, match="hold some out"):
        LOFRegion(clusters(21, 2), coverage=0.9)


@pytest.mark.parametrize("width", [2, 12])
def test_a_region_owns_its_data_and_pickles(width):
    data, fresh = clusters(200, width), clusters(20, width, seed=1)
    region = LOFRegion(data)
    scores, centres = region.score(fresh), region.pieces.centres.copy()
    data[:] = 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(region)).score(fresh), scores)
    np.testing.assert_array_equal(region.pieces.centres, centres)
    assert copy.deepcopy(region) is region
    assert f"of 200 rows, {width} features" in repr(region)


@pytest.mark.parametrize("width", [2, 12])
def test_no_points_and_unmeasurable_points(width):
    region, none = LOFRegion(clusters(200, width)), np.empty((0, width))
    assert region.contains(none).shape == region.score(none).shape == region.excludes(none, none).shape == (0,)
    assert not region.holds(column(np.nan, np.inf, 1e300, 1e100) * np.ones(width)).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_neighbors": 2.5}, "n_neighbors"),
        ({"n_neighbors": 50}, "51 distinct rows"),
        ({"norm": 3}, "norm"),
        ({"norm": "l2"}, "norm"),
        ({"threshold": math.nan}, "threshold"),
        ({"threshold": -1}, "threshold"),
        ({"threshold": 0.1}, "No row is an anchor"),
        ({"threshold": 1.2, "coverage": 0.9}, "not both"),
        ({"coverage": 90}, "coverage"),
        ({"scale": "minmax"}, "scale must be"),
        ({"scale": [1, 2, 3]}, "each of the 2 features"),
        ({"scale": [1, 0]}, "scale of 1"),
        ({"scale": [1, 1e-200]}, "too large"),
        ({"scale": {0: 1}}, "no number"),
        ({"match": "year"}, "'year'"),
        ({"match": [0]}, "largest group"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        LOFRegion(clusters(50, 2), **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (column(np.nan, np.nan, np.nan), "Column 0 has no values"),
        (column(0, 1, np.inf), "infinite"),
        (np.ones((50, 2)), "distinct"),
        (np.empty((0, 2)), "empty"),
        (np.arange(5), "shape"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(InputError, match=message):
        LOFRegion(data, 1)


def test_mnist_has_the_anchors_of_the_paper(shared_data):
    images = np.load(shared_data / "images" / "mnist_train.npz")["images"].reshape(60_000, -1) / 255
    assert len(LOFRegion(images, 1, 1, scale=None).anchors) == 22_160


@pytest.mark.parametrize("norm", [1, 2, math.inf])
@pytest.mark.parametrize("seed", range(3))
def test_excludes_decides_small_boxes_over_which_neighbours_tie(norm, seed):
    """Rows on a grid are equally far from whole stretches of a line."""
    rng = np.random.default_rng(seed)
    region = LOFRegion(np.round(rng.normal(size=(150, 3)) * 3), n_neighbors=8, threshold=1.1, norm=norm, scale=None)
    middles, moves = np.round(rng.normal(size=(300, 3)) * 3), np.array([1, seed % 2, 0])
    middles += rng.uniform(size=middles.shape) * moves
    small = region.excludes(middles - 1e-7 * moves, middles + 1e-7 * moves)
    assert small.tolist() == (region.score(middles) > 1.1).tolist()
    halves = 10 ** rng.uniform(-2, 0, size=(300, 1)) * moves
    excluded = region.excludes(middles - halves, middles + halves)
    points = (middles + rng.uniform(-1, 1, size=(40, 300, 3)) * halves)[:, excluded].reshape(-1, 3)
    assert len(points)
    assert region.score(points).min() > 1.1
