import math

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.util.infeasible import find_infeasible_constraints
from sklearn.linear_model import PoissonRegressor

from pyomo_realistic import EllipsoidRegion, HullRegion, LOFRegion, RealisticError
from pyomo_realistic.components import transformation
from tests.support import band, cloud, fitted, model_over, need_solver, point, snapshot, solve

transform = pyo.TransformationFactory("realistic.mip")
REGIONS = {
    **{
        f"l{norm}": lambda norm=norm: LOFRegion(cloud()[0][:50], 10, norm=norm, scale="range")
        for norm in (1, 2, math.inf)
    },
    "hull": lambda: HullRegion(cloud()[0]),
    "ellipsoid": lambda: EllipsoidRegion(cloud()[0]),
}


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize("kind", ["network", "trees", "linear"])
def test_a_plain_solver_finds_the_drivers_optimum(kind, region):
    m = model_over(fitted(kind), REGIONS[region]())
    m.budget = pyo.Constraint(expr=m.x[0] + m.x[1] <= 1.1)
    plain = transform.create_using(m)
    pyo.SolverFactory("highs").solve(plain)
    assert pyo.value(plain.obj) == pytest.approx(solve(m).problem.lower_bound, abs=1e-3)
    assert plain.f.prediction_error() < 1e-6
    assert solve(plain).problem.lower_bound == pytest.approx(pyo.value(m.obj), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "quadratic"), [("cbc", False), ("glpk", False), ("scip_direct", True), ("highs", False)]
)
def test_the_answer_is_in_a_ball(name, quadratic):
    need_solver(name)
    m = model_over(fitted(), REGIONS["l2"]())
    transform.apply_to(m, quadratic=quadratic)
    pyo.SolverFactory(name).solve(m)
    assert np.linalg.norm((point(m)[0] - m.real.centre) / m.real.region.scales) <= m.real.radius * (1 + 1e-5)


def test_a_smooth_network_gets_nonlinear_rows():
    m = model_over(fitted("tanh"))
    plain = transform.create_using(m)
    need_solver("ipopt")
    pyo.SolverFactory("ipopt").solve(plain)
    assert plain.f.prediction_error() < 1e-6


@pytest.mark.parametrize("suffix", ["lp", "mps", "nl"])
def test_writers(tmp_path, suffix):
    import highspy

    m, path = model_over(fitted(), REGIONS["l2"]()), str(tmp_path / f"model.{suffix}")
    with pytest.raises(RealisticError, match=r"SolverFactory\('realistic'\).*realistic\.mip"):
        m.write(path)
    transform.create_using(m).write(path, io_options={"symbolic_solver_labels": True})
    if suffix != "nl":
        highs = highspy.Highs()
        highs.readModel(path)
        highs.run()
        assert highs.getInfo().objective_function_value == pytest.approx(solve(m).problem.lower_bound, abs=1e-3)


@pytest.mark.parametrize(
    "name",
    ["highs", "appsi_highs", "scip_direct", "scip_persistent", "gurobi", "gurobi_direct", "cbc", "glpk", "ipopt"],
)
def test_a_plain_solver_fails_with_both_routes_named(name):
    need_solver(name)
    m = model_over(fitted(), band())
    solve(m)
    assert not list(find_infeasible_constraints(m))
    m.pprint()
    m.display()
    with pytest.raises(Exception, match=r"SolverFactory\('realistic'\).*realistic\.mip"):
        pyo.SolverFactory(name).solve(m)


def test_targets_leave_the_other_blocks_to_the_driver():
    m = model_over(fitted(), REGIONS["l1"]())
    expected = solve(m).problem.lower_bound
    transform.apply_to(m, targets=[m.f])
    assert m.f.encoded
    assert not m.real.encoded
    assert solve(m).problem.lower_bound == pytest.approx(expected, abs=1e-3)


def test_a_refusal_leaves_the_model_as_it_was(monkeypatch):
    m = model_over(fitted(), band())
    before = snapshot(m)
    monkeypatch.setattr(transformation, "MOST_ENTRIES", 100)
    with pytest.raises(RealisticError, match=r"coefficients.*SolverFactory"):
        transform.apply_to(m)
    with pytest.raises(RealisticError, match="quadratic"):
        transform.apply_to(m, exact=True)
    assert snapshot(m) == before


def test_a_constraint_may_change_afterwards():
    m = model_over(fitted())
    m.limit = pyo.Param(initialize=0.2, mutable=True)
    m.cap = pyo.Constraint(expr=m.x[1] <= m.limit)
    plain = transform.create_using(m)
    plain.limit = m.limit = 0.9
    pyo.SolverFactory("highs").solve(plain)
    assert pyo.value(plain.obj) == pytest.approx(solve(m).problem.lower_bound, abs=1e-3)


def test_constraints_may_be_what_bounds_an_input():
    m = model_over(fitted(), bounds=(0, None))
    m.budget = pyo.Constraint(expr=m.x[0] + m.x[1] <= 1)
    plain = transform.create_using(m)
    pyo.SolverFactory("highs").solve(plain)
    assert pyo.value(plain.obj) == pytest.approx(solve(m).problem.lower_bound, abs=1e-3)


def test_an_infeasible_model_stays_infeasible():
    m = transform.create_using(model_over(fitted(), band(), bounds=(5, 6)))
    results = pyo.SolverFactory("highs").solve(m, load_solutions=False)
    assert results.solver.termination_condition == "infeasible"


def test_an_unused_nonlinear_output_needs_no_nonlinear_solver():
    X, y = cloud()
    model = PoissonRegressor().fit(X, np.exp(y))
    m = model_over(model)
    m.obj.expr = m.f.scores[0]
    transform.apply_to(m)
    pyo.SolverFactory("highs").solve(m)
    assert pyo.value(m.f.outputs[0]) == pytest.approx(model.predict(point(m))[0])
