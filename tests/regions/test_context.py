"""A region with a context takes the decisions that are usual for a case, and few others."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

from pyomo_realistic import LOFRegion
from pyomo_realistic.errors import InputError

NOISE = 0.5


def rows(count, seed, width=12, decisions=1):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, width))).add_prefix("c")
    for j in range(decisions):
        X[f"d{j}"] = 10 + X[f"c{j}"] + np.sin(2 * X[f"c{(j + 1) % 3}"]) + rng.normal(0, NOISE, count)
    return X


@cache
def fitted(width=12, decisions=1, **options):
    X = rows(1500, 0, width, decisions)
    return LOFRegion(X, context=list(X.filter(like="c")), **options)


@pytest.mark.parametrize(("width", "decisions"), [(3, 1), (12, 1), (30, 2), (5, 3)])
def test_real_rows_pass_and_absurd_decisions_do_not(width, decisions):
    region, unseen = fitted(width, decisions), rows(600, 1, width, decisions)
    accepted = region.contains(unseen).mean()
    assert accepted >= 0.85
    assert region.coverage == pytest.approx(accepted, abs=0.05)
    for shift in -5 * NOISE, 5 * NOISE:
        assert region.contains(unseen.assign(d0=unseen.d0 + shift)).mean() <= 0.1


def test_a_threshold_or_a_coverage_replaces_the_default():
    unseen, strict = rows(600, 1), fitted(coverage=0.6)
    assert strict.contains(unseen).mean() == pytest.approx(0.6, abs=0.07)
    assert fitted(threshold=1.1).threshold == 1.1
    assert (strict.score(unseen)[strict.contains(unseen)] <= strict.threshold).all()
    assert (fitted().with_threshold(1.1).contains(unseen) <= fitted().contains(unseen)).all()


def test_a_far_context_is_not_realistic():
    row = rows(1, 2).assign(c7=40.0)
    assert not fitted().contains(row)[0]
    assert fitted().score(row)[0] == np.inf


def test_units_and_the_order_of_columns_do_not_matter():
    def restated(X):
        return X.assign(c0=1e9 + 1e6 * X.c0, d0=1e-7 * X.d0).iloc[:, ::-1]

    X, unseen = rows(1500, 0), rows(600, 1).eval("d0 = d0 + c5")
    region = LOFRegion(restated(X), context=list(X.filter(like="c")))
    assert (region.contains(restated(unseen)) == fitted().contains(unseen)).mean() > 0.95


def test_an_array_takes_positions():
    region, unseen = LOFRegion(rows(1500, 0).to_numpy(), context=range(12)), rows(200, 1)
    assert (region.contains(unseen.to_numpy()) == fitted().contains(unseen)).all()


def mixed(count, seed):
    """The price follows a store, a season and whether an income is known. Only the north gets calls."""
    rng = np.random.default_rng(seed)
    store, day = rng.choice(["north", "south", None], count), rng.integers(0, 730, count)
    income = np.where(rng.random(count) < 0.2, np.nan, rng.normal(size=count))
    price = 10 + 4 * (store == "north") + 2 * np.sin(2 * np.pi * day / 365.25) - 4 * np.isnan(income)
    columns = {"store": store, "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "income": income}
    channel = np.where((store == "north") & (rng.random(count) < 0.5), "call", "mail")
    return pd.DataFrame(columns).assign(
        member=rng.random(count) < 0.5, price=price + rng.normal(0, 0.3, count), channel=channel
    )


@cache
def mixed_region(*decisions, **options):
    context = ["store", "day", "income", "member"]
    return LOFRegion(mixed(1500, 0)[[*context, *decisions]], context=context, **options)


def test_categories_dates_and_blanks_are_context():
    region, unseen = mixed_region("price"), mixed(600, 1)
    assert region.contains(unseen).mean() >= 0.85
    assert region.contains(unseen.assign(day=unseen.day + pd.DateOffset(years=1))).mean() >= 0.75
    assert region.contains(unseen[unseen.income.notna()].assign(income=np.nan)).mean() < 0.05
    assert region.contains(unseen[unseen.store.isna()].assign(store="north")).mean() < 0.05
    assert not region.contains(unseen.assign(store="east")).any()


@pytest.mark.parametrize("decisions", [("channel",), ("price", "channel")])
def test_a_category_is_realistic_only_where_it_is_chosen(decisions):
    region, unseen = mixed_region(*decisions), mixed(600, 1)
    assert region.contains(unseen).mean() >= 0.85
    assert region.contains(unseen[unseen.store != "north"].assign(channel="call")).mean() < 0.05


def test_a_blank_decision_in_the_data():
    X = rows(1500, 0).pipe(lambda X: X.assign(d0=X.d0.mask(X.index % 10 == 0)))
    before, unseen = X.copy(), rows(600, 1)
    region = LOFRegion(X, context=list(X.filter(like="c")))
    assert region.contains(unseen).mean() >= 0.85
    assert region.contains(unseen.assign(d0=unseen.d0 + 5 * NOISE)).mean() <= 0.1
    pd.testing.assert_frame_equal(X, before)


def test_a_pickle_gives_the_same_verdicts():
    region, unseen = mixed_region("price", "channel", match="member"), mixed(300, 1)
    opened = pickle.loads(pickle.dumps(region))
    np.testing.assert_array_equal(opened.score(unseen), region.score(unseen))
    np.testing.assert_array_equal(opened.contains(unseen), region.contains(unseen))
    assert (opened.coverage, opened.context, opened.match) == (region.coverage, region.context, ("member",))


@pytest.mark.parametrize(
    ("context", "message"), [(["c0", "age"], "context names 'age'"), (["c0", "c1", "c2", "d0"], "leaves no decision")]
)
def test_a_bad_context_is_refused(context, message):
    with pytest.raises(InputError, match=message):
        LOFRegion(rows(100, 0, 3), context=context)
