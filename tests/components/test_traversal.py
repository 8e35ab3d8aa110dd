"""Each part of a Pyomo model is honoured or refused."""

import logging

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.dae import ContinuousSet, DerivativeVar
from pyomo.mpec import Complementarity, complements

from pyomo_realistic import PredictorBlock, RealisticConstraint, RealisticError
from tests.support import band, fitted, linear, model_over, solve, status


def sos_by_suffix(m):
    m.sosno, m.ref = pyo.Suffix(direction=pyo.Suffix.EXPORT), pyo.Suffix(direction=pyo.Suffix.EXPORT)
    for j in m.x:
        m.sosno[m.x[j]], m.ref[m.x[j]] = 1, j


def complementarity_for_ampl(m):
    m.pair = Complementarity(expr=complements(m.x[0] >= 0, m.x[1] >= 0))
    pyo.TransformationFactory("mpec.nl").apply_to(m)


def condition(m):
    m.obj.expr = pyo.Expr_if(m.x[0] >= 0.5, m.x[1], m.x[0])


def derivative(m):
    m.t = ContinuousSet(bounds=(0, 1))
    m.level = pyo.Var(m.t)
    m.rate = DerivativeVar(m.level)


def scaled(m):
    m.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.scaling_factor[m.x] = 10
    pyo.TransformationFactory("core.scale_model").apply_to(m, rename=False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (sos_by_suffix, "sosno.*SOSConstraint"),
        (complementarity_for_ampl, "complementarity"),
        (condition, "obj uses.*Expr_if"),
        (derivative, "DerivativeVar"),
        (scaled, "scale_model"),
    ],
)
def test_refusals(change, words):
    m = model_over(linear([1, 1]))
    change(m)
    with pytest.raises(RealisticError, match=words):
        solve(m)


def test_duals_are_cleared_and_said_to_be(caplog):
    m = model_over(linear([1, 1]))
    m.cap = pyo.Constraint(expr=m.x[0] <= 0.5)
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    m.dual[m.cap] = 7
    solve(m)
    assert not len(m.dual)
    assert "dual" in caplog.text


def test_a_discretised_model_solves_in_silence(caplog):
    m = pyo.ConcreteModel()
    m.t = ContinuousSet(bounds=(0, 1))
    m.u, m.level = pyo.Var(m.t, range(2), bounds=(0, 1)), pyo.Var(m.t)
    m.rate = DerivativeVar(m.level)
    m.f = PredictorBlock(m.t, predictor=fitted("linear"), inputs=lambda m, t: [m.u[t, 0], m.u[t, 1]])
    m.real = RealisticConstraint(m.t, inputs=lambda m, t: [m.u[t, 0], m.u[t, 1]], region=band())
    m.flow = pyo.Constraint(m.t, rule=lambda m, t: m.rate[t] == m.f[t].outputs[0])
    m.level[0].fix(0)
    m.obj = pyo.Objective(expr=m.level[1], sense=pyo.maximize)
    with caplog.at_level(logging.WARNING):
        pyo.TransformationFactory("dae.finite_difference").apply_to(m, nfe=3)
        results = solve(m)
    assert not caplog.records
    assert (status(results), len(m.f), len(m.real)) == ("optimal", 4, 4)
    assert pyo.value(m.obj) == pytest.approx(solve(model_over(fitted("linear"), band())).problem.lower_bound, rel=1e-3)


def test_a_zero_param_in_a_product():
    m = model_over(linear([1, 2]))
    m.weight = pyo.Param(initialize=0, mutable=True)
    m.obj.expr = m.f.outputs[0] * (m.weight * m.x[0] + m.x[1]) + pyo.exp(m.weight * m.x[1])
    assert solve(m).problem.lower_bound == pytest.approx(4)
    m.weight = 1
    assert solve(m).problem.lower_bound == pytest.approx(6 + np.e)


def test_options_as_on_other_solvers():
    m, solver = model_over(fitted(), band()), pyo.SolverFactory("realistic")
    solver.options["time_limit"] = 0
    assert status(solver.solve(m)) == "maxTimeLimit"
    assert status(solver.solve(m, time_limit=50)) == status(solver.solve(m, options={"time_limit": 50})) == "optimal"
    solver.options = {"method": "local"}
    assert status(solver.solve(m)) == "feasible"
    solver.options["no_such_option"] = 1
    with pytest.raises(RealisticError, match="no_such_option"):
        solver.solve(m)
