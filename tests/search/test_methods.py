"""How the methods relate, what they say when they stop, warm starts, and models of awkward shapes."""

import itertools
from types import SimpleNamespace

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from pyomo_realistic import LOFRegion, clock
from pyomo_realistic.clock import Clock
from pyomo_realistic.progress import Progress
from pyomo_realistic.search import methods
from pyomo_realistic.search.incumbent import Incumbent
from pyomo_realistic.search.local.ascent import QUICK, Ascent
from pyomo_realistic.search.local.polytopes import walk
from pyomo_realistic.search.proof import stopping
from pyomo_realistic.search.state import Search, Settings
from pyomo_realistic.solvers import choose_solver
from tests.support import (
    assert_best,
    band,
    cloud,
    fitted,
    grid,
    linear,
    model_over,
    point,
    presolved,
    random_network,
    solve,
    status,
)


def hard(seed=0, width=14):
    rows = np.random.default_rng(seed).random((150, width))
    return model_over(random_network([width, 40, 40, 40, 1], seed, gain=1.5), LOFRegion(rows), width)


@pytest.mark.parametrize("seed", range(2))
def test_auto_is_no_worse_than_local_and_says_why_it_stops(seed, monkeypatch):
    monkeypatch.setattr(methods, "_FIRST_WORK", 0.01)
    monkeypatch.setattr(stopping.StoppingRule, "is_hopeless", lambda rule, nodes: rule.is_too_long(np.inf))
    local, auto = (solve(hard(seed), method=method, seed=seed) for method in ("local", "auto"))
    assert auto.problem.lower_bound >= local.problem.lower_bound
    assert (status(auto), status(local)) == ("feasible", "feasible")
    assert "stopped by choice" in auto.solver.message and "method='exact'" in auto.solver.message
    assert "method='auto'" in local.solver.message


def test_auto_takes_the_very_steps_of_local_even_when_the_clock_cuts_them_short(monkeypatch):
    """Each look at this clock takes a second, so that a run can be repeated."""
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    runs, improve, offer = [], methods._improve, Incumbent.offer

    def recorded(search, seconds):
        runs.append(offered := [])
        with monkeypatch.context() as patch:
            patch.setattr(Incumbent, "offer", lambda own, x, **how: offered.append(x.sum()) or offer(own, x, **how))
            improve(search, seconds)

    monkeypatch.setattr(methods, "_improve", recorded)
    for limit in 110, 250:
        local, auto = (solve(hard(), method=method, time_limit=limit) for method in ("local", "auto"))
        assert runs[-1] == runs[-2] and auto.problem.lower_bound >= local.problem.lower_bound
    assert runs[0] != runs[2]


def test_a_search_that_runs_out_of_time_gives_no_such_advice():
    results = solve(hard(), method="exact", time_limit=0.4)
    assert status(results) == "maxTimeLimit" and "choice" not in results.solver.message


def test_trees_under_a_thin_constraint():
    X, y = cloud(3, 300)
    model = GradientBoostingRegressor(n_estimators=40, random_state=0).fit(X, y)
    m = model_over(model, LOFRegion(X), 3, sense=pyo.minimize)
    m.thin = pyo.Constraint(expr=(1.6, sum(m.x.values()), 1.61))
    m.enough = pyo.Constraint(expr=m.f.outputs[0] >= np.median(y[np.abs(X.sum(axis=1) - 1.6) < 0.1]))
    m.obj.expr = m.x[0] + 3 * m.x[2]
    local, exact = (solve(m, method=method) for method in ("local", "exact"))
    assert status(exact) == "optimal" and local.problem.upper_bound <= 1.005 * exact.problem.upper_bound


def with_auxiliaries(kind, model, width=2):
    """Also returns the objective as a function of the inputs and the prediction."""
    m = model_over(model, width=width)
    y, m.rules = m.f.outputs[0], pyo.ConstraintList()
    m.a, m.b = (pyo.Var(range(width), bounds=(0, None)) for _ in range(2))
    m.t, m.n = pyo.Var(), pyo.Var(domain=pyo.NonNegativeIntegers)
    away = [x - 0.4 for x in m.x.values()]
    sizes = [m.a[j] >= side * away[j] for j in m.a for side in (1, -1)]
    rules, objective, value = {
        "least": ([m.t <= y, m.t <= 4 - 3 * m.x[0]], m.t, lambda x, y: np.minimum(y, 4 - 3 * x[:, 0])),
        "sizes": (sizes, y - sum(m.a.values()), lambda x, y: y - np.abs(x - 0.4).sum(axis=1)),
        "split": (
            [m.a[j] - m.b[j] == away[j] for j in m.a],
            y - sum(m.a.values()) - sum(m.b.values()),
            lambda x, y: y - np.abs(x - 0.4).sum(axis=1),
        ),
        "nested": ([*sizes, *(m.t >= m.a[j] for j in m.a)], y - m.t, lambda x, y: y - np.abs(x - 0.4).max(axis=1)),
        "budget": (
            [*sizes, sum(m.a.values()) <= 0.3],
            y,
            lambda x, y: np.where(np.abs(x - 0.4).sum(axis=1) <= 0.3, y, -np.inf),
        ),
        "sales": (
            [m.t <= y, m.t <= 2.2, m.t >= -9],
            (1 + m.x[0]) * m.t,
            lambda x, y: (1 + x[:, 0]) * np.minimum(y, 2.2),
        ),
        "trucks": ([0.3 * m.n >= m.x[1]], y - 0.4 * m.n, lambda x, y: y - 0.4 * np.ceil(x[:, 1] / 0.3 - 1e-9)),
    }[kind]
    for rule in rules:
        m.rules.add(rule)
    m.obj.expr = objective
    return m, value


@pytest.mark.parametrize("kind", ["least", "sizes", "split", "nested", "budget", "sales", "trucks"])
def test_auxiliary_variables_follow_the_decisions(kind):
    m, value = with_auxiliaries(kind, fitted())
    problem, numbers = presolved(m)
    inputs, graph = numbers(m.x.values()), problem.simulation
    assert np.flatnonzero(graph.free & (problem.root.half[0] > 0)).tolist() == inputs.tolist()
    x = np.random.default_rng(0).random((50, 2))
    points = problem.points_with(inputs, x)
    values, gradient = graph.linearise(points)
    expected = value(x, fitted().predict(x))
    met = (graph.excess(points) <= 1e-9).all(axis=1)
    np.testing.assert_allclose(np.where(met, values, -np.inf), expected, atol=1e-9)
    if kind != "trucks":
        step = problem.points_with(inputs, x + np.array([1e-7, 0]))
        slopes = gradient(np.tile(graph.cost, (len(x), 1)))[:, inputs[0]]
        np.testing.assert_allclose(slopes[met], (graph.evaluate(step) - values)[met] / 1e-7, atol=1e-4)
    assert_best(solve(m), value(grid(), fitted().predict(grid())))


@pytest.mark.parametrize("kind", ["sizes", "split"])
def test_the_ascent_is_as_good_with_auxiliary_variables_as_without(kind):
    m, _ = with_auxiliaries(kind, random_network([12, 30, 30, 1], 1), 12)
    found = solve(m, method="local").problem.lower_bound
    m.rules.deactivate()
    m.obj.expr = m.f.outputs[0] - sum(abs(x - 0.4) for x in m.x.values())
    assert found >= solve(m, method="local").problem.lower_bound - 1e-3


def searched(m):
    """A search that has not begun, and the numbers of the inputs."""
    problem, numbers = presolved(m)
    solver = choose_solver(None, {}, 1e-4, problem.problem.program, 9)
    with np.errstate(all="ignore"):
        problem.bound_outputs()
    return Search(problem, solver, Settings(), Progress(Clock(9))), numbers(m.x.values())


def test_auxiliary_variables_do_not_change_the_hops_on_trees():
    model, found = GradientBoostingRegressor(n_estimators=20, random_state=0).fit(*cloud(6, 300)), []
    for kind in "sizes", "split", "abs":
        m, _ = with_auxiliaries(kind.replace("abs", "sizes"), model, 6)
        if kind == "abs":
            m.rules.deactivate()
            m.obj.expr = m.f.outputs[0] - sum(abs(x - 0.4) for x in m.x.values())
        search, numbers = searched(m)
        with np.errstate(all="ignore"):
            found.append(Ascent(search).run(QUICK, walks=0).points[:, numbers])
    np.testing.assert_allclose(found[:2], [found[2]] * 2, atol=1e-9)


def test_tangents_are_followed_across_the_whole_box():
    model = make_pipeline(PolynomialFeatures(), LinearRegression())
    model.fit(grid(steps=5), -((grid(steps=5) - [0.9, 0.8]) ** 2).sum(axis=1))
    search, numbers = searched(model_over(model))
    with np.errstate(all="ignore"):
        walk(search, search.presolved.points_with(numbers, np.zeros((1, 2)))[0], [], steps=1)
    assert search.incumbent.point[numbers] == pytest.approx([0.9, 0.8], abs=2e-3)


def test_a_variable_with_an_optimum_of_its_own_does_not_follow():
    m = model_over(fitted())
    m.z = pyo.Var(bounds=(0, 9))
    m.most = pyo.Constraint(expr=m.z <= 5 + m.f.outputs[0])
    m.obj.expr = m.f.outputs[0] - (m.z - 3) ** 2
    problem, numbers = presolved(m)
    assert problem.simulation.free[numbers([m.z])].all()


def beside_a_plan(predictor, count=400):
    m, gains = model_over(predictor, band()), np.random.default_rng(0).random(count) - 0.3
    m.y = pyo.Var(range(count), bounds=(0, 1))
    m.pairs = pyo.Constraint(range(count - 1), rule=lambda m, i: m.y[i] + m.y[i + 1] <= 1.2)
    m.stock = pyo.Constraint(expr=sum(m.y.values()) <= 40 * m.f.outputs[0])
    m.obj.expr = sum(gains[i] * m.y[i] for i in m.y) - 20 * m.x[1]
    return m, gains


@pytest.mark.parametrize("kind", ["linear", "trees", "network"])
def test_a_large_model_beside_a_small_block(kind, monkeypatch):
    m, gains = beside_a_plan(fitted(kind))
    matrix = np.vstack([np.ones(400), (np.eye(400) + np.eye(400, k=1))[:-1]])
    stocks = np.linspace(20, 130, 12)
    worth = [-linprog(-gains, matrix, [stock, *[1.2] * 399], bounds=(0, 1)).fun for stock in stocks]
    values = np.interp(40 * fitted(kind).predict(grid(band())), stocks, worth) - 20 * grid(band())[:, 1]
    results = solve(m)
    assert_best(results, values, slack=0.6)
    assert "ascend" not in set(results.history.step)
    monkeypatch.setattr(methods, "_EASY_EFFORT", 0)
    assert solve(m, method="local").problem.lower_bound >= 0.99 * results.problem.lower_bound


def test_a_large_model_that_is_infeasible():
    m, _ = beside_a_plan(fitted("linear"))
    m.many = pyo.Constraint(expr=sum(m.y.values()) >= 241)
    assert status(solve(m)) == "infeasible"


def test_a_warm_start_is_never_lost():
    m = hard(1)
    best = solve(m, method="local").problem.lower_bound
    start = point(m)
    cold = solve(m.clone(), method="sampling", samples=1).problem.lower_bound
    warm = solve(m, method="sampling", samples=1, warmstart=True)
    assert cold < best - 1e-3 and warm.problem.lower_bound >= best - 1e-9
    assert warm.history.incumbent.dropna().iloc[0] == pytest.approx(best)
    assert m.real.region.contains(start)[0]


def test_a_warm_start_needs_the_decisions_alone():
    m, value = with_auxiliaries("least", fitted())
    m.x.set_values({0: 0.31, 1: 0.97})
    expected = value(point(m), fitted().predict(point(m)))[0]
    assert solve(m, warmstart=True).history.incumbent.dropna().iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize("values", [{0: 0.02, 1: 0.98}, {0: 7, 1: None}, {0: None, 1: None}, {0: np.nan, 1: 0.5}])
def test_a_bad_warm_start_does_no_harm(values):
    m = model_over(fitted(), band())
    m.x.set_values(values, skip_validation=True)
    assert_best(solve(m, warmstart=True), fitted().predict(grid(band())))


@pytest.mark.parametrize("bounds", [(0, 1), (None, None)])
def test_an_infeasible_result_names_its_cause(bounds):
    m = model_over(linear([1.0, 1.0]), band(), bounds=bounds)
    m.high = pyo.Constraint(expr=m.f.outputs[0] >= 1.9)
    results = solve(m)
    assert status(results) == "infeasible" and "The region causes this" in results.solver.message
    m.high.set_value(m.f.outputs[0] >= 1.1)
    m.low = pyo.Constraint(expr=m.x[0] + m.x[1] <= 1)
    results = solve(m)
    assert status(results) == "infeasible" and "own constraints cause this" in results.solver.message
    assert ("spans of the data" in results.solver.message) == (bounds[0] is None)
