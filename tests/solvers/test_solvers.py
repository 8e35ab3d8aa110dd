"""One set of problems for every solver, and the traps of their interfaces."""

import gc
import math
from contextlib import nullcontext

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.contrib.solver.common.factory import SolverFactory as NewFactory
from scipy.special import expit

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticError
from pyomo_realistic.search.proof import branching
from tests.support import (
    assert_best,
    band,
    cloud,
    fitted,
    grid,
    linear,
    logistic,
    model_over,
    need_solver,
    point,
    random_network,
    solve,
    status,
)

NAMES = [
    "highs",
    "appsi_highs",
    "scip_direct",
    "scip_persistent",
    "gurobi",
    "gurobi_direct",
    "gurobi_persistent",
    "gurobi_persistent_v2",
    "cbc",
    "glpk",
]


@pytest.fixture(params=[(name, by) for name in NAMES for by in ("name", "instance")], ids="-".join)
def solver(request):
    name, by = request.param
    need_solver(name)
    return name if by == "name" else pyo.SolverFactory(name)


def constrained(kind, norm):
    """A problem that needs the solver: an integer, and a row that binds."""
    m, points = model_over(fitted(kind), band(norm)), grid(band(norm))
    m.steps = pyo.Var(within=pyo.Integers, bounds=(0, 10))
    m.paid = pyo.Constraint(expr=m.x[0] + m.x[1] <= 0.8 + 0.1 * m.steps)
    m.obj.expr = m.f.outputs[0] - 0.15 * m.steps
    return m, fitted(kind).predict(points) - 0.15 * np.maximum(np.ceil((points.sum(axis=1) - 0.8) / 0.1), 0)


@pytest.mark.parametrize("norm", [1, 2, math.inf])
@pytest.mark.parametrize("kind", ["network", "trees"])
def test_every_solver_proves_the_same_optimum(solver, norm, kind):
    m, values = constrained(kind, norm)
    assert_best(solve(m, solver=solver), values)
    assert band(norm).contains(point(m))[0]
    assert pyo.value(m.paid.body) <= pyo.value(m.paid.upper) + 1e-6


def test_infeasibility_that_only_a_solver_sees(solver):
    m = model_over(linear([1, 1]))
    m.n = pyo.Var(range(3), within=pyo.Binary)
    m.odd = pyo.Constraint(range(3), rule=lambda m, i: m.n[i] + m.n[(i + 1) % 3] == 1)
    assert status(solve(m, solver=solver)) == "infeasible"


@pytest.mark.parametrize("radius", [1, 1e-3])
@pytest.mark.parametrize("method", ["exact", "sampling"])
def test_an_l2_ball_of_any_size(solver, radius, method):
    """A solver's tolerance is large beside a small ball."""
    region = LOFRegion([[0, 0], [-radius / 2**0.5, -radius / 2**0.5]], n_neighbors=1, threshold=1, scale=None)
    m = model_over(linear([1 / radius] * 2), region, bounds=(-5, 5))
    solve(m, solver=solver, method=method)
    assert pyo.value(m.obj) == pytest.approx(1.41421, abs=2e-5)
    assert np.linalg.norm(point(m)) <= radius * (1 + 1e-9)


def test_one_solver_object_forgets_each_problem(solver):
    """A persistent solver answers the previous problem."""
    m, _ = constrained("network", 2)
    driver, answers = pyo.SolverFactory("realistic"), []
    for upper in 1, 0.5, 1:
        m.x[1].setub(upper)
        answers.append(driver.solve(m, solver=solver).problem.lower_bound)
        assert answers[-1] == pytest.approx(solve(m.clone()).problem.lower_bound, rel=2e-4)
    assert answers[1] < answers[0] == pytest.approx(answers[2])


@pytest.mark.parametrize("name", ["highs", "appsi_highs", "scip_direct", "gurobi_direct", "cbc"])
def test_an_instance_keeps_its_settings(name):
    """A time limit stays set."""
    need_solver(name)
    instance, (m, _) = pyo.SolverFactory(name), constrained("network", 2)

    def settings():
        return dict(instance.options.items()), getattr(getattr(instance, "config", None), "time_limit", None)

    before = settings()
    solve(m, solver=instance, time_limit=7)
    assert settings() == before


@pytest.mark.parametrize("name", ["highs", "scip_direct"])
def test_an_instance_from_the_newer_factory(name):
    m, values = constrained("network", 2)
    assert_best(solve(m, solver=NewFactory(name)), values)


@pytest.mark.parametrize("norm", [1, 2, math.inf])
@pytest.mark.parametrize("method", ["local", "sampling", "auto"])
def test_ipopt_solves_polytopes(norm, method):
    """A polytope has no integer left in it."""
    need_solver("ipopt")
    m, points = model_over(fitted(), band(norm)), grid(band(norm))
    m.budget = pyo.Constraint(expr=m.x[0] + m.x[1] <= 0.95)
    results = solve(m, solver="ipopt", method=method, samples=10)
    values = fitted().predict(points[points.sum(axis=1) <= 0.95])
    assert results.problem.lower_bound == pytest.approx(
        solve(m, method=method, samples=10).problem.lower_bound, abs=1e-3
    )
    assert results.problem.upper_bound >= values.max()


@pytest.mark.parametrize("name", ["highs", "cbc", "glpk", "ipopt"])
def test_a_solver_that_cannot_take_the_model_names_one_that_can(name):
    """HiGHS gets no quadratic program."""
    need_solver(name)
    m, _ = constrained("network", 2)
    m.obj.expr = m.x[0] * m.f.outputs[0]
    with pytest.raises(RealisticError, match=r"cannot take this model.*SCIP"):
        solve(m, solver=name)


@pytest.mark.parametrize("name", ["scip", "gurobi_direct"])
def test_price_times_demand(name):
    need_solver("scip_direct" if name == "scip" else name)
    m, points = model_over(fitted(), band(1)), grid(band(1))
    m.obj.expr = m.x[0] * m.f.outputs[0]
    assert_best(solve(m, solver=name), points[:, 0] * fitted().predict(points))


def test_a_coefficient_that_highs_would_drop():
    m, points = model_over(fitted(), band()), grid(band())
    m.huge = pyo.Constraint(expr=1e16 * m.x[1] - 1e16 * m.x[0] <= 0)
    assert_best(solve(m), fitted().predict(points[points[:, 1] <= points[:, 0]]))


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_a_wide_ball_takes_many_rounds_of_cuts(solver):
    """Re-solves add up against HiGHS's time limit."""
    X, slope = np.random.default_rng(0).random((2, 120)), np.random.default_rng(1).normal(size=120)
    region = LOFRegion(X, n_neighbors=1, threshold=1, scale=None)
    m = model_over(linear(slope), region, 120, (-20, 20))
    solve(m, solver=solver, method="sampling")
    assert pyo.value(m.obj) == pytest.approx((X @ slope).max() + region.radii[0] * np.linalg.norm(slope), rel=3e-4)
    assert region.contains(point(m))[0]


def test_solver_options():
    """HiGHS ignores an unknown option, and fails when its thread count changes."""
    m, values = constrained("network", 2)
    with pytest.raises(RealisticError, match="no_such_option"):
        solve(m, solver_options={"no_such_option": 1})
    for threads in 1, 2:
        assert_best(solve(m, solver_options={"threads": threads}), values)


def test_a_missing_solver():
    with pytest.raises(RealisticError, match="no_such_solver"):
        pyo.SolverFactory("realistic:no_such_solver").solve(model_over(fitted(), band()))
    for name in "no_such_solver", "cplex_direct":
        with pytest.raises(RealisticError, match=f"{name}.*not available"):
            solve(model_over(fitted(), band()), solver=name)


def test_gurobis_size_limit_names_another_solver():
    need_solver("gurobi_direct")
    m = model_over(random_network([2, 4, 1]), LOFRegion(cloud()[0]))
    m.many = pyo.Var(range(2500), bounds=(0, 1))
    m.rows = pyo.Constraint(expr=sum(m.many.values()) + m.x[0] == 7)
    unlimited = pytest.importorskip("gurobipy").Model()
    unlimited.addVars(2500)
    with pytest.raises(RealisticError, match="HiGHS") if is_size_limited(unlimited) else nullcontext():
        assert status(solve(m, solver="gurobi_direct")) == "optimal"


def is_size_limited(model):
    import gurobipy

    try:
        model.optimize()
    except gurobipy.GurobiError as error:
        return error.errno == gurobipy.GRB.Error.SIZE_LIMIT_EXCEEDED
    return False


@pytest.mark.parametrize("steepness", [10, 45, 300])
@pytest.mark.parametrize("seed", range(3))
def test_steep_sigmoids_on_scip(steepness, seed, monkeypatch):
    """SCIP calls models with huge exponentials infeasible."""
    monkeypatch.setattr(branching, "_MOST_SPLIT", 0)
    centres, steps, m = (np.random.default_rng(seed).uniform(-0.2, 1.2, 6), np.linspace(0, 1, 201), pyo.ConcreteModel())
    m.x = pyo.Var(range(6), bounds=(0, 1))
    m.f = PredictorBlock(
        range(6), predictor=logistic([-steepness, steepness], 0), inputs=lambda m, i: [centres[i], m.x[i]]
    )
    m.budget = pyo.Constraint(expr=sum(m.x.values()) <= 2)
    m.obj = pyo.Objective(expr=sum(block.probability(1) for block in m.f.values()), sense=pyo.maximize)
    best = np.zeros(401)
    for values in expit(steepness * (steps - centres[:, None])):
        best = np.max(
            [np.append(np.full(k, -np.inf), best[: 401 - k]) + value for k, value in enumerate(values)], axis=0
        )
    assert_best(solve(m, method="exact"), best)


def test_no_discarded_gurobi_interface_is_collected_during_a_call(monkeypatch):
    """Pyomo fails if one closes the licence while another is closing it."""
    need_solver("gurobi_persistent_v2")
    kind = type(pyo.SolverFactory("gurobi_persistent_v2"))
    original, collecting = kind.solve, []

    def watched(*arguments, **options):
        collecting.append(gc.isenabled())
        return original(*arguments, **options)

    monkeypatch.setattr(kind, "solve", watched)
    m, values = constrained("network", 1)
    assert_best(solve(m, solver="gurobi_persistent_v2"), values)
    assert set(collecting) == {False}
    assert gc.isenabled()
