"""Other ways to tie many parts together. Each is held to the transformation, which shares no search code."""

import itertools
import os
from functools import cache

import joblib
import numpy as np
import pyomo.environ as pyo
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from pyomo_realistic import Committee, LOFRegion, PredictorBlock, RealisticConstraint
from pyomo_realistic.clock import OutOfTime
from pyomo_realistic.problem import presolve
from pyomo_realistic.search.bulk.answers import Answers
from pyomo_realistic.search.bulk.batch import Batch
from pyomo_realistic.search.proof import decomposition, root
from tests.portfolios import Portfolio
from tests.support import fitted, solve, status, stump, transformed

COUNT = 13
CONTEXTS = np.linspace(0.2, 0.8, COUNT)


def copies(predictor, domain=pyo.Reals):
    m = pyo.ConcreteModel()
    m.I, m.rules = pyo.RangeSet(0, COUNT - 1), pyo.ConstraintList()
    m.x = pyo.Var(m.I, bounds=(0, 1), domain=domain)
    m.f = PredictorBlock(m.I, predictor=predictor, inputs=lambda m, i: [CONTEXTS[i], m.x[i]])
    return m, list(m.x.values()), [block.outputs[0] for block in m.f.values()]


def maximising(m, goal, *rules):
    for rule in rules:
        m.rules.add(rule)
    m.obj = pyo.Objective(expr=goal, sense=pyo.maximize)
    return m


def an_exact_budget(kind):
    m, x, y = copies(fitted(kind))
    return maximising(m, sum(y), sum(x) == 0.41 * COUNT)


def the_worst_copy(kind):
    m, x, y = copies(fitted(kind))
    m.worst = pyo.Var()
    return maximising(m, m.worst, sum(x) <= 0.3 * COUNT, *(m.worst <= each for each in y))


def a_fee_for_each_offer(kind):
    m, x, y = copies(fitted(kind))
    m.on = pyo.Var(m.I, domain=pyo.Binary)
    return maximising(
        m, sum(y) - 0.3 * sum(m.on.values()), sum(m.on.values()) <= COUNT // 2, *(x[i] <= m.on[i] for i in m.I)
    )


def whole_lorries(kind):
    m, x, y = copies(fitted(kind))
    m.lorries = pyo.Var(domain=pyo.NonNegativeIntegers)
    return maximising(m, sum(y) - 4 * m.lorries, sum(x) <= 2.2 * m.lorries)


def a_ladder(kind):
    m, x, y = copies(fitted(kind))
    return maximising(m, sum(y), sum(x) <= 0.46 * COUNT, *(x[i] + 0.25 / COUNT <= x[i + 1] for i in range(COUNT - 1)))


def sales_capped_by_stock(kind):
    m, x, y = copies(fitted(kind))
    m.sold = pyo.Var(m.I, bounds=(None, 2))
    return maximising(m, sum(m.sold.values()) - 0.5 * sum(x), sum(x) <= 0.46 * COUNT, *(m.sold[i] <= y[i] for i in m.I))


def the_size_of_each_change(kind):
    m, x, y = copies(fitted(kind))
    m.change = pyo.Var(m.I)
    rules = [(1 + i % 3) * m.change[i] >= sign * (x[i] - CONTEXTS[i]) for i in m.I for sign in (1, -1)]
    return maximising(m, sum(y) - 0.5 * sum(m.change.values()), sum(m.change.values()) + sum(x) <= 0.5 * COUNT, *rules)


def sales_that_use_up_a_supply(kind):
    """Selling more is better for the objective and worse for the supply, so the sales follow nothing."""
    m, x, y = copies(fitted(kind))
    m.sold = pyo.Var(m.I, bounds=(-3, None))
    goal = sum((1 + i % 2) * m.sold[i] - x[i] for i in m.I)
    return maximising(m, goal, sum(m.sold.values()) + 0.1 * sum(x) <= -COUNT, *(m.sold[i] <= y[i] for i in m.I))


def stock_sent_to_each(kind):
    m, x, y = copies(fitted(kind))
    m.sent, m.sold = pyo.Var(m.I, bounds=(0, 5)), pyo.Var(m.I, bounds=(0, 5))
    rules = [m.sold[i] <= each for i in m.I for each in (y[i], m.sent[i])]
    return maximising(
        m, sum(1.1 * m.sold[i] - 0.1 * m.sent[i] - x[i] for i in m.I), sum(m.sent.values()) == 1.5 * COUNT, *rules
    )


def two_models(kind):
    m, x, y = copies(fitted(kind))
    m.g = PredictorBlock(m.I, predictor=fitted("network", seed=1), inputs=lambda m, i: [1 - x[i], y[i] / 4])
    return maximising(m, sum(y), sum(block.outputs[0] for block in m.g.values()) <= 1.7 * COUNT)


def a_price_and_its_ratio_to_a_rivals(kind):
    m, x, _ = copies(fitted("linear"))
    m.g = PredictorBlock(m.I, predictor=fitted(kind), inputs=lambda m, i: [x[i] / (0.7 + CONTEXTS[i]), 1 - x[i]])
    return maximising(m, sum(block.outputs[0] for block in m.g.values()) - 0.1 * sum(x), sum(x) <= 0.2 * COUNT)


def some_are_fixed(kind):
    m, x, y = copies(fitted(kind), pyo.Binary)
    x[0].fix(1)
    return maximising(m, sum(y), sum(x) <= 0.4 * COUNT)


def a_class_for_each(kind):
    X = np.random.default_rng(0).random((200, 2))
    classifier = GradientBoostingClassifier(n_estimators=8) if kind == "trees" else LogisticRegression()
    m, x, _ = copies(classifier.fit(X, X[:, 1] > 0.2 + X[:, 0] / 2))
    m.good = m.f.predicts(True)
    return maximising(m, -sum(x))


def a_committee(kind):
    m, x, _ = copies(Committee([fitted(kind), fitted(kind, seed=1)]))
    return maximising(m, sum(block.low() for block in m.f.values()), sum(x) <= 0.4 * COUNT)


SHAPES = [
    an_exact_budget,
    the_worst_copy,
    a_fee_for_each_offer,
    whole_lorries,
    a_ladder,
    sales_capped_by_stock,
    the_size_of_each_change,
    sales_that_use_up_a_supply,
    stock_sent_to_each,
    two_models,
    a_price_and_its_ratio_to_a_rivals,
    some_are_fixed,
    a_class_for_each,
    a_committee,
]


@pytest.mark.parametrize("kind", ["trees", "network"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_optimum_is_the_transformations(shape, kind):
    expected, results = pyo.value(transformed(shape(kind)).obj), solve(shape(kind), time_limit=20)
    assert status(results) == "optimal"
    assert results.problem.lower_bound == pytest.approx(expected, rel=3e-4)
    assert results.problem.upper_bound >= expected - 1e-5 * abs(expected)


@pytest.mark.parametrize("kind", ["trees", "network"])
def test_shared_constraints_that_contradict_each_other(kind, monkeypatch):
    monkeypatch.setattr(presolve, "_BULKY_COPIES", 1)
    m, x, y = copies(fitted(kind))
    least = sum(fitted(kind).predict(np.column_stack([CONTEXTS, np.full(COUNT, 0.8)])))
    results = solve(maximising(m, sum(y), sum(x) <= 1, sum(y) >= least), time_limit=20)
    assert status(results) == "infeasible"


@pytest.mark.parametrize("cost", [-0.5, 0.9])
def test_a_margin_times_capped_sales(cost):
    """At the higher cost some margins are negative, and it is then best to sell nothing."""
    m, x, y = copies(fitted("trees"))
    m.sold = pyo.Var(m.I, bounds=(0, 2))
    goal = sum((x[i] - cost) * m.sold[i] - 1.5 * x[i] for i in m.I)
    results = solve(maximising(m, goal, *(m.sold[i] <= y[i] + 1 for i in m.I)), time_limit=20)
    prices = np.linspace(0, 1, 2001)
    most = np.minimum(fitted("trees").predict(list(itertools.product(CONTEXTS, prices))) + 1, 2).reshape(COUNT, -1)
    best = np.where(most >= 0, np.maximum((prices - cost) * most, 0) - 1.5 * prices, -np.inf).max(axis=1).sum()
    assert status(results) == "optimal"
    assert (results.problem.lower_bound, results.problem.upper_bound) == pytest.approx((best, best), abs=0.01)


def test_many_copies_need_no_first_bound(monkeypatch):
    monkeypatch.setattr(presolve, "_BULKY_COPIES", 1)
    monkeypatch.setattr(root, "bound_by_root", None)
    m, x, y = copies(fitted("trees"))
    assert status(solve(maximising(m, sum(y) - sum(x)))) == "optimal"


def test_many_copies_get_the_best_sample_when_the_time_is_up(monkeypatch):
    def too_slow(family):
        raise OutOfTime

    monkeypatch.setattr(presolve, "_BULKY_COPIES", 1)
    monkeypatch.setattr(Batch, "of", too_slow)
    m, x, y = copies(fitted("trees"))
    results = solve(maximising(m, sum(y)))
    found = fitted("trees").predict(np.column_stack([CONTEXTS, [each.value for each in x]])).sum()
    assert (status(results), results.problem.lower_bound) == ("maxTimeLimit", pytest.approx(found))


@pytest.mark.parametrize("seed", range(6))
def test_a_core_too_small_for_the_optimum_proves_nothing_false(seed, monkeypatch):
    monkeypatch.setattr(decomposition, "_CORE_SIZES", (1, 3, 6000))
    monkeypatch.setattr(Answers, "offer_near", lambda *arguments: None)
    (m, x, y), weights = copies(fitted("trees"), pyo.Binary), np.random.default_rng(seed).uniform(1, 3, (2, COUNT))
    results = solve(maximising(m, weights[0] @ y, weights[1] @ x <= 9))
    choices = np.array(list(itertools.product([0, 1], repeat=COUNT)))
    choices = choices[choices @ weights[1] <= 9]
    values = fitted("trees").predict(np.column_stack([np.resize(CONTEXTS, choices.size), choices.ravel()]))
    assert status(results) == "optimal"
    assert results.problem.lower_bound == pytest.approx((values.reshape(-1, COUNT) @ weights[0]).max(), rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_rounding_in_a_constraint_that_always_binds_rules_out_no_cell(seed, monkeypatch):
    monkeypatch.setattr(Answers, "offer_near", lambda *arguments: None)
    found = []
    for with_identities in False, True:
        (m, x, y), factors = copies(fitted("trees")), np.random.default_rng(seed).uniform(0.1, 1, COUNT)
        pairs = zip(factors, y, strict=True) if with_identities else ()
        identities = [pyo.log(pyo.exp(factor * each)) == factor * each for factor, each in pairs]
        found.append(solve(maximising(m, sum(y), sum(x) <= 0.4 * COUNT, *identities), time_limit=5).problem)
    assert found[1].upper_bound >= found[0].lower_bound - 1e-7


def test_an_answer_beside_its_fallback_stays_on_its_side_of_a_threshold():
    m, rows = pyo.ConcreteModel(), np.linspace(0, 1, 50)[:, None]
    m.x = pyo.Var(range(COUNT), bounds=(0, 1))
    m.f = PredictorBlock(range(COUNT), predictor=stump(0.25, 0.75), inputs=lambda m, i: [m.x[i]])
    m.real = RealisticConstraint(range(COUNT), inputs=lambda m, i: [m.x[i]], region=LOFRegion(rows), otherwise={0: 0.5})
    m.obj = pyo.Objective(expr=sum(m.f[i].outputs[0] - m.x[i] for i in m.x), sense=pyo.maximize)
    results = solve(m, time_limit=5)
    assert (status(results), results.problem.lower_bound) == ("optimal", pytest.approx(9.5 * COUNT))


def test_a_model_with_values_alone_is_as_good_as_on_a_grid():
    portfolio = Portfolio(kind="neighbours", count=64)
    results = solve(m := portfolio.declare(), gap=1e-3)
    assert status(results) == "feasible"
    assert portfolio.verified_value(m) >= 0.998 * portfolio.grid_value()


@cache
def in_plain_units(kind):
    return restated(kind, np.ones(3), np.zeros(3))


def restated(kind, factors, offsets):
    """Revenue under a supply and a budget, with the decisions, the constraints and the objective in other units."""
    m, (size, rule, goal), (origin, side, constant) = pyo.ConcreteModel(), factors, factors * offsets
    m.I, m.rules = pyo.RangeSet(0, COUNT - 1), pyo.ConstraintList()
    m.u = pyo.Var(m.I, bounds=(origin, origin + size))
    x = [(u - origin) / size for u in m.u.values()]
    m.f = PredictorBlock(m.I, predictor=fitted(kind), inputs=lambda m, i: [CONTEXTS[i], x[i]])
    y = [block.outputs[0] for block in m.f.values()]
    supply = fitted(kind).predict(np.column_stack([CONTEXTS, np.full(COUNT, 0.35)])).sum()
    rules = rule * sum(x) + side <= rule * 0.41 * COUNT + side, rule * sum(y) <= rule * supply
    results = solve(
        maximising(m, goal * sum((1 + a) * b for a, b in zip(x, y, strict=True)) + constant, *rules), gap=1e-3
    )
    assert status(results) == "optimal"
    return (np.array([results.problem.lower_bound, results.problem.upper_bound]) - constant) / goal


@pytest.mark.parametrize("seed", range(int(os.environ.get("PORTFOLIOS", "4"))))
def test_units_do_not_matter(seed):
    rng, kind = np.random.default_rng(seed), ["trees", "network"][seed % 2]
    found, bound = restated(kind, 10 ** rng.uniform(-9, 9, 3), 10 ** rng.uniform(0, 7, 3) * rng.choice([-1, 0, 1], 3))
    plain, plain_bound = in_plain_units(kind)
    assert max(found, plain) <= min(bound, plain_bound) + 1e-5
    # Under an offset the gap is a share of the objective's span, which is about twice its value here.
    assert found == pytest.approx(plain, rel=2e-3)


@cache
def serial():
    return solve(Portfolio(count=60).declare()).problem.lower_bound


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(decomposition, "_BATCH_SIZES", (16, 16))


@pytest.mark.usefixtures("small_batches")
def test_threads_give_the_same_answer_and_the_bar_counts_parts(capsys):
    assert solve(Portfolio(count=60).declare(), n_jobs=2, progress=True).problem.lower_bound == pytest.approx(serial())
    assert "60 of 60 parts" in capsys.readouterr().err


@pytest.mark.usefixtures("small_batches")
def test_a_lost_dask_worker_loses_nothing(tmp_path, monkeypatch):
    distributed = pytest.importorskip("dask.distributed")
    mark = tmp_path / "lost"

    def dies_once(*arguments):
        if not mark.exists():
            mark.touch()
            os._exit(1)
        return Batch.refined(*arguments)

    expected = serial()
    monkeypatch.setattr(Batch, "refined", dies_once)
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        results = solve(Portfolio(count=60).declare(), n_jobs=2)
    assert mark.exists()
    assert (status(results), results.problem.lower_bound) == ("optimal", pytest.approx(expected))
