"""Claims at extreme scales, with loose bounds, and with outliers."""

import numpy as np
import onnxruntime
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.ensemble import RandomForestRegressor

from pyomo_realistic import HullRegion, LOFRegion, RealisticConstraint
from tests.restating import Unit, regressor_in
from tests.support import band, cloud, fitted, grid, linear, model_over, network, point, presolved, solve, status
from tests.zoo.graphs import Graph


def optimum(m, **options):
    results = solve(m, time_limit=20, **options)
    assert status(results) == "optimal"
    return pyo.value(m.obj)


def test_units_come_from_the_data_the_function_and_the_constraints():
    X = cloud()[0] * [1e6, 1e-3]
    X[0, 0] = 1e15
    m = model_over(linear([1e-2, 1e7]), HullRegion(X), bounds=None)
    m.short, m.open = pyo.Var(bounds=(0, 1e12)), pyo.Var(within=pyo.Binary)
    m.need = pyo.Constraint(expr=1e-5 * m.f.outputs[0] + m.short >= 0.1)
    m.gate = pyo.Constraint(expr=m.short <= 1e12 * m.open)
    m.obj.expr = m.f.outputs[0] - 1e5 * m.short - 1e13 * m.open
    problem, numbers = presolved(m)
    units = problem.scales.units[numbers([*m.x.values(), m.f.outputs[0], m.short])]
    assert np.abs(np.log10(units / [1e6, 1e-3, 1e4, 0.1])).max() < 0.5
    assert 3e3 < problem.scales.objective < 3e4


@pytest.mark.parametrize("loose", [1e3, 1e6, 1e9, 1e12])
@pytest.mark.parametrize("whole", [False, True])
def test_loose_bounds_on_inputs(loose, whole):
    m = model_over(linear([2, 1], 1), bounds=(0, loose), sense=pyo.minimize)
    m.x.domain = pyo.Integers if whole else pyo.Reals
    m.enough = pyo.Constraint(expr=m.f.outputs[0] >= 8)
    m.obj.expr = 3 * m.x[0] + 2 * m.x[1]
    assert optimum(m) == pytest.approx(11 if whole else 10.5, rel=1e-4)
    assert point(m)[0] @ [2, 1] >= 7 - 1e-6


@pytest.mark.parametrize("loose", [1e3, 1e6, 1e9])
def test_a_small_peak_in_a_loose_box(loose):
    """The peak is 2 at x = 3, and the far slopes fall."""
    m = model_over(network([[[1, -1]], [[-1], [-1]]], [[-3, 3], [2]]), width=1, bounds=(-loose, loose))
    assert optimum(m) == pytest.approx(2, rel=1e-4)
    m.obj.expr = -((m.f.outputs[0] - 1) ** 2)
    results = solve(m, time_limit=5)
    assert results.problem.upper_bound >= 0
    assert status(results) != "optimal" or results.problem.lower_bound > -1e-4


@pytest.mark.parametrize("wide", [1, 1e6, 1e12])
def test_wide_variables_that_are_no_inputs(wide):
    m = model_over(linear([1, 1]))
    m.spent, m.kept, m.hire = pyo.Var(bounds=(0, wide)), pyo.Var(bounds=(0, wide)), pyo.Var(within=pyo.Binary)
    m.capacity = pyo.Constraint(expr=m.f.outputs[0] <= 0.2 + 1.5 * m.spent / wide)
    m.cash = pyo.Constraint(expr=m.spent + m.kept <= wide)
    m.wage = pyo.Constraint(expr=m.kept >= 0.2 * wide * m.hire)
    m.obj.expr += 0.5 * m.hire
    assert optimum(m) == pytest.approx(1.9, rel=1e-4)


@pytest.mark.parametrize("big", [1e3, 1e6, 1e9])
def test_a_big_m_lets_nothing_through(big):
    m = model_over(linear([1, 1]))
    m.open = pyo.Var(within=pyo.Binary)
    m.gate = pyo.Constraint(expr=m.x[0] + m.x[1] <= 0.5 + big * m.open)
    m.obj.expr -= 1.6 * m.open
    assert optimum(m) == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize("factor", [1e-12, 1, 1e12])
def test_the_factor_on_a_constraint(factor):
    m = model_over(linear([1, 2]))
    m.cap = pyo.Constraint(expr=factor * m.x[0] + factor * m.x[1] <= 1.25 * factor)
    assert optimum(m) == pytest.approx(2.25)
    m.x.fix(0.625)
    assert optimum(m) == pytest.approx(1.875)
    m.x.fix(0.626)
    assert status(solve(m)) == "infeasible"


@pytest.mark.parametrize("output", [Unit(1e-9), Unit(1e10), Unit(1, 1e9), Unit(1e3, -1e12)])
def test_an_offset_or_a_factor_on_the_objective(output):
    m = model_over(regressor_in(fitted(), [Unit()] * 2, output), band())
    assert output.back(optimum(m)) == pytest.approx(optimum(model_over(fitted(), band())), abs=5e-4)


@pytest.mark.parametrize("factor", [1e-9, 1, 1e9])
def test_an_optimum_of_zero(factor):
    m = model_over(fitted(), band(), sense=pyo.minimize)
    m.miss = pyo.Var()
    m.sides = pyo.Constraint([-1, 1], rule=lambda m, side: m.miss >= side * factor * (m.f.outputs[0] - 1.7))
    m.obj.expr = m.miss
    assert abs(optimum(m)) <= 3e-6 * factor


def test_wide_integers_meet_an_equation_exactly():
    m = model_over(linear([1e-9, 3e-9]), bounds=(0, 10**9))
    m.x.domain = pyo.Integers
    m.total = pyo.Constraint(expr=7 * m.x[0] + 11 * m.x[1] == 10**10 + 3)
    assert optimum(m) == pytest.approx(30 / 11, rel=1e-4)
    assert 7 * m.x[0].value + 11 * m.x[1].value == 10**10 + 3


def test_trees_on_timestamps_in_nanoseconds():
    unit, (X, y) = Unit(3e16, 1.7e18), cloud()
    model = RandomForestRegressor(5, max_depth=4, random_state=0).fit(unit.to(X), y)
    m = model_over(model, LOFRegion(unit.to(X), threshold=1.5), bounds=(int(unit.to(0)), int(unit.to(1))))
    m.x.domain = pyo.Integers
    assert optimum(m) == pytest.approx(model.predict(point(m))[0])
    assert pyo.value(m.obj) >= model.predict(unit.to(grid(band()))).max() - 1e-9


@pytest.mark.parametrize("doses", [(0.1, 0.2), (1e-10, 2e-10), (100_000.1, 100_000.7)])
def test_a_matched_value_may_have_been_cast_to_float32(doses):
    X = pd.DataFrame(cloud()[0], columns=["a", "b"]).assign(dose=doses * 100).astype("float32")
    region, m = LOFRegion(X, match="dose"), model_over(linear([1, 1]))
    m.dose = pyo.Param(initialize=float(X.dose[0]), mutable=True)
    m.real = RealisticConstraint(inputs={"a": m.x[0], "b": m.x[1], "dose": m.dose}, region=region)
    expected, m.dose = optimum(m), sum(doses) / 2
    assert status(solve(m)) == "infeasible"
    m.dose = doses[0]
    if doses[0] < 1:
        assert optimum(m) == pytest.approx(expected)


@pytest.mark.parametrize("centred_first", [True, False])
def test_a_float32_graph_on_inputs_far_from_zero(centred_first):
    g, pressure = Graph("batch", 2), 101_325.0
    weights, bias = g.random(2, 8) / 10, g.random(8)
    x = g.Sub(g.x, pressure) if centred_first else g.x
    hidden = g.Gemm(x, weights, bias - (not centred_first) * pressure * weights.sum(axis=0))
    graph = g.model(g.dense(g.Relu(hidden), 8, 1))
    m = model_over(graph, None, bounds=(pressure - 20, pressure + 20))
    mesh = np.stack(np.meshgrid(*[np.linspace(pressure - 20, pressure + 20, 161)] * 2), axis=-1).reshape(-1, 2)
    values = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"x": mesh.astype(np.float32)})[0]
    assert optimum(m) == pytest.approx(values.max(), abs=0.01 * float(np.ptp(values)))
