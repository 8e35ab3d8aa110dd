import math

import numpy as np
import pandas as pd
import pytest

from pyomo_realistic.errors import InputError
from pyomo_realistic.regions import EllipsoidRegion, HullRegion, LOFRegion


def people(count=240, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "âge": rng.integers(20, 40, count),
            "net pay": rng.integers(0, 64, count) / 8,
            "owner": rng.integers(0, 2, count),
            "city": rng.choice(["Lyon", "Oslo", "Pune"], count).astype(object),
        }
    )


MESSY = {
    "column order": lambda frame: frame[frame.columns[::-1]],
    "shuffled index": lambda frame: frame.set_axis(np.arange(len(frame))[::-1]),
    "repeated index": lambda frame: frame.set_axis([7] * len(frame)),
    "category": lambda frame: frame.astype({"city": pd.CategoricalDtype(["Pune", "Rome", "Oslo", "Lyon"])}),
    "narrow": lambda frame: frame.astype({"city": "string", "owner": bool, "net pay": "float32"}),
    "nullable": lambda frame: frame.astype({"âge": "Int64", "owner": "boolean", "net pay": "Float64"}),
}


@pytest.mark.parametrize("kind", [LOFRegion, HullRegion, EllipsoidRegion])
@pytest.mark.parametrize("mess", MESSY.values(), ids=MESSY)
def test_messy_frames_give_the_same_region(kind, mess):
    data, fresh = people(), people(30, seed=1)
    clean, messy = kind(data), kind(mess(data))
    for region, rows in (messy, fresh), (clean, mess(fresh).assign(note="extra")):
        np.testing.assert_allclose(region.score(rows), clean.score(fresh), atol=1e-9)
        np.testing.assert_array_equal(region.contains(rows), clean.contains(fresh))


@pytest.mark.parametrize("kind", [LOFRegion, HullRegion, EllipsoidRegion])
def test_categories(kind):
    data = people()
    region = kind(data)
    assert not region.contains(data.assign(city="Rome")).any()
    assert region.holds(region.pieces.centres).all()
    assert set(region.pieces.centres[:, 3:].ravel()) == {0, 1}
    assert (region.pieces.lower[3:] == 0).all() and (region.pieces.upper[3:] == 1).all()
    assert region.nearest(region.points[5], 2)[0] == 5
    with pytest.raises(InputError, match="'net pay'"):
        kind(data.assign(**{"net pay": np.nan}))


@pytest.mark.parametrize("norm", [1, 2, math.inf])
def test_a_changed_category_is_a_distance_of_one(norm):
    region = LOFRegion(pd.DataFrame({"x": [0, 0], "city": ["Lyon", "Oslo"]}), 1, 1, norm)
    assert region.radii == pytest.approx([1, 1])
    assert region.score({"x": 0, "city": "Rome"}) == np.inf


@pytest.mark.parametrize("scale", ["robust", "range", "std"])
def test_a_constant_column_is_held(scale):
    data = people()
    region, without = LOFRegion(data.assign(rate=0.1), scale=scale), LOFRegion(data, scale=scale)
    assert region.pieces.weights[-1] == np.inf
    np.testing.assert_allclose(region.score(data.assign(rate=np.float32(0.1))), without.score(data))
    assert not region.contains(data.assign(rate=0.10001)).any()
    assert LOFRegion(data.assign(rate=0.1), scale=None).contains(data.assign(rate=0.10001)).any()


def test_scales_are_matched_by_name():
    data = people()
    expected = LOFRegion(data, scale=[5, 2, 1, 1]).own_scores
    by_name = {"owner": 1, "net pay": 2, "âge": 5}
    for scale in by_name, pd.Series(by_name):
        np.testing.assert_array_equal(LOFRegion(data, scale=scale).own_scores, expected)
    with pytest.raises(InputError, match="'age'"):
        LOFRegion(data, scale={**by_name, "age": 1})


@pytest.mark.parametrize("match", ["city", ["owner"], ("city", "owner")])
def test_matched_groups_are_separate_regions(match):
    data, fresh = people(), people(60, seed=1)
    names = [match] if isinstance(match, str) else list(match)
    region = LOFRegion(data, 5, scale=None, match=match)
    assert np.isinf(region.pieces.weights).sum() == 3 * ("city" in names) + ("owner" in names)
    for key, group in data.groupby(names):
        alone = LOFRegion(group.drop(columns=names), 5, scale=None)
        rows = fresh[(fresh[names] == list(key)).all(axis=1)]
        np.testing.assert_allclose(region.own_scores[group.index], alone.own_scores)
        np.testing.assert_allclose(region.score(rows), alone.score(rows))
        np.testing.assert_array_equal(region.contains(rows), alone.contains(rows))
        assert set(group.index[alone.anchors]) == set(region.anchors) & set(group.index)


def test_small_and_unseen_groups_are_never_realistic():
    data = people()
    data.loc[:2, "owner"] = 5
    region = LOFRegion(data, 5, match="owner")
    assert np.isinf(region.own_scores[:3]).all() and region.anchors.min() >= 3
    for owner in (5, 0.5, 9):
        assert np.isinf(region.score(data.assign(owner=owner))).all()
        assert not region.contains(data.assign(owner=owner)).any()
    assert region.contains(data.assign(owner=1 + 1e-10)).any()
    assert set(region.nearest(region.features.encode(data.assign(owner=9))[50], 3)) == {0, 1, 2}
    with pytest.raises(InputError, match="No threshold reaches"):
        LOFRegion(data, 5, match="owner", coverage=1)


def test_a_box_is_excluded_only_if_each_group_that_it_meets_is():
    x = np.linspace(0, 1, 30)
    region = LOFRegion(np.column_stack([np.append(x, x + 10), np.repeat([0, 1], 30)]), 3, match=[1])
    lower = np.array([[10.4, 0], [10.4, 0], [10.4, 1], [10.4, 2]])
    upper = np.array([[10.6, 0], [10.6, 1], [10.6, 1], [10.6, 3]])
    assert region.excludes(lower, upper).tolist() == [True, False, False, True]
