import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from pyomo_realistic.errors import InputError
from pyomo_realistic.regions import EllipsoidRegion, HullRegion


def cloud(count, width, seed=0):
    mixing = np.triu(np.ones((width, width)))
    return np.random.default_rng(seed).normal(size=(count, width)) @ mixing


@pytest.mark.parametrize("width", [1, 2, 4, 7])
def test_hull_agrees_with_a_linear_program(width):
    data, fresh = cloud(150, width), 1.2 * cloud(40, width, seed=1)
    system = np.vstack([data.T, np.ones(150)])
    expected = [linprog(np.zeros(150), A_eq=system, b_eq=[*point, 1]).success for point in fresh]
    units = 10.0 ** np.arange(-3, 3 * width - 3, 3)
    region = HullRegion((data + 1e3) * units)
    assert region.contains((fresh + 1e3) * units).tolist() == expected
    assert region.holds(region.points).all()
    assert (len(region.vertices) < 100) == (width <= 4)


def test_hull_score_is_the_distance_in_spans():
    region = HullRegion([[0, 0], [10, 0], [0, 1], [1, 0.1], [10, 0], [0, 1]])
    assert region.vertices.tolist() == [[0, 0], [10, 0], [0, 1]]
    assert region.score([[2, 0.2], [10, 1], [-1e9, 0]]) == pytest.approx([0, 0.5**0.5, 1e8])
    assert region.contains([[5, 0.5 + 1e-7], [5, 0.5 + 1e-5]]).tolist() == [True, False]
    pieces = region.pieces
    assert (pieces.lower.tolist(), pieces.upper.tolist(), pieces.anchors) == ([0, 0], [10, 1], None)


@pytest.mark.parametrize("kind", [HullRegion, EllipsoidRegion])
@pytest.mark.parametrize("rank", [1, 2])
def test_flat_data_is_held_to_its_span(kind, rank):
    free = cloud(200, rank)
    region = kind(np.column_stack([free, free.sum(axis=1) + 3, np.full(200, 0.1)]))
    centre = region.pieces.centres
    assert region.holds(centre).all()
    assert not region.holds(centre + 1e-3 * np.eye(rank + 2)).any()
    if kind is HullRegion:
        assert len(region.vertices) == len(HullRegion(free).vertices) < 20
    else:
        assert (region.whitening.shape, region.flat.shape) == ((rank + 2, rank), (rank + 2, 2))


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.DataFrame, lambda y: np.array(y)[:, None]])
def test_hull_with_targets_binds_the_prediction(form):
    region = HullRegion([[0], [1], [2]], form([0, 1, 4]))
    assert (region.n_targets, region.points.shape) == (1, (3, 2))
    assert region.contains([[1], [1], [1]], form([0.9, 1.5, 2.1])).tolist() == [False, True, False]
    assert region.contains([[1], [3]]).tolist() == [True, False]


def test_hull_matches_several_targets_by_name():
    targets = pd.DataFrame({"a": [0, 1], "b": [0, 10]})
    region = HullRegion([[0], [1]], targets)
    assert region.contains([0.5], {"b": 5, "a": 0.5}).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: HullRegion([[0], [1]], [1, 2, 3]), "2 rows but 3 targets"),
        (lambda: HullRegion([[0], [1]], ["a", "b"]), "must be numbers"),
        (lambda: HullRegion([[0], [1]], [1, np.nan]), "NaN"),
        (lambda: HullRegion([[0], [1]]).contains([0], [1]), "without targets"),
        (lambda: HullRegion([[1], [1]]), "2 distinct rows"),
        (lambda: EllipsoidRegion([[1], [1]]), "2 distinct rows"),
        (lambda: EllipsoidRegion([[0], [1]], coverage=0), "coverage"),
        (lambda: EllipsoidRegion([[-1], [0], [0], [1]], coverage=0.5), "single point"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_ellipsoid_is_the_mahalanobis_ball_of_the_quantile():
    data = cloud(400, 3) * [1e-3, 1, 1e3]
    region = EllipsoidRegion(data, coverage=0.9)
    distances = cdist(data, [data.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(data.T))).ravel()
    size = np.sort(distances)[359]
    np.testing.assert_allclose(region.score(data), distances / size)
    assert region.contains(data).sum() == 360
    np.testing.assert_allclose(region.pieces.upper - region.mean, size * data.std(axis=0, ddof=1))


@pytest.mark.parametrize("kind", [HullRegion, EllipsoidRegion])
def test_coverage_is_that_of_fresh_rows(kind):
    region = pickle.loads(pickle.dumps(kind(cloud(400, 4))))
    assert region.coverage == pytest.approx(region.contains(cloud(1000, 4, seed=1)).mean(), abs=0.05)
    assert "400 rows, 4 features" in repr(region)


@pytest.mark.parametrize("kind", [HullRegion, EllipsoidRegion])
@pytest.mark.parametrize("flat", [False, True])
def test_only_boxes_without_a_realistic_point_are_excluded(kind, flat):
    rng, mixing = np.random.default_rng(0), np.array([[1e-4, 0, 1e3 * flat], [0, 1e5, 0]])[:, : 2 + flat]
    region, middles = kind(cloud(60, 2) @ mixing + 7), 1.5 * cloud(80, 2, seed=1)
    samples = (middles[:, None] + rng.uniform(-0.2, 0.2, (80, 12, 2))) @ mixing + 7
    holds = region.holds(np.vstack(samples)).reshape(80, 12).any(axis=1)
    excluded = region.excludes(samples.min(axis=1), samples.max(axis=1))
    assert not (excluded & holds).any()
    assert excluded.sum() > 0.7 * (~holds).sum() > 0
    assert not region.excludes(region.points, region.points)[region.holds(region.points)].any()
