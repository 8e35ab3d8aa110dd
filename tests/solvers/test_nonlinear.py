"""Nonlinear terms, against a grid."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_realistic import LOFRegion, RealisticConstraint
from pyomo_realistic.search.proof import branching
from tests.support import assert_best, grid, linear, model_over, solve, status

TERMS = {
    "abs": lambda y, f: -abs(y - 1.1),
    "atan": lambda y, f: f.atan(3 * y - 2),
    "tanh": lambda y, f: f.tanh(y - 1),
    "steep tanh": lambda y, f: f.tanh(400 * (y - 1)),
    "saturated tanh": lambda y, f: f.tanh(y + 900),
    "sin": lambda y, f: f.sin(4 * y) * f.cos(y),
    "logarithms": lambda y, f: f.log(y + 0.1) + f.log10(3 - y) + f.sqrt(y),
    "exp": lambda y, f: y * f.exp(-2 * y),
    "ratio": lambda y, f: y / (1 + y**3),
    "hill": lambda y, f: 40 * (1600 + 200 * y) ** 8 / (1000.0**8 + (1600 + 200 * y) ** 8),
}


@pytest.mark.parametrize("name", TERMS)
@pytest.mark.parametrize("splitting", [True, False])
def test_each_documented_function(name, splitting, monkeypatch):
    if not splitting and "tanh" not in name:
        monkeypatch.setattr(branching, "_MOST_SPLIT", 0)
    m, points = model_over(linear([1, 1])), grid()
    m.cap = pyo.Constraint(expr=m.x[0] + 2 * m.x[1] <= 1.5)
    m.obj.expr = TERMS[name](m.f.outputs[0], pyo) - 0.2 * m.x[0]
    assert_best(solve(m), (TERMS[name](points.sum(axis=1), np) - 0.2 * points[:, 0])[points @ [1, 2] <= 1.5])


def test_huge_powers_in_a_constraint():
    m = model_over(linear([200, 200], 1600), sense=pyo.minimize)
    y = m.f.outputs[0]
    m.enough = pyo.Constraint(expr=y**8 / (1000**8 + y**8) >= 0.99)
    results = solve(m, solver="scip")
    assert (status(results), y.value) == ("optimal", pytest.approx(1000 * 99 ** (1 / 8), rel=1e-4))


def test_no_bound_is_finite_across_a_pole():
    m = model_over(linear([1, 0]))
    m.obj.expr = 1 / (m.f.outputs[0] - 0.5)
    results = solve(m, time_limit=2)
    assert status(results) != "optimal"
    assert results.problem.upper_bound == math.inf


def test_a_pole_that_the_objective_avoids():
    m = model_over(linear([1, 1]), sense=pyo.minimize)
    m.obj.expr = 0.25 / m.x[0] + 0.09 / m.x[1] + m.f.outputs[0]
    assert (status(solve(m)), pyo.value(m.obj)) == ("optimal", pytest.approx(1.6, rel=1e-4))


@pytest.mark.parametrize("reward", [0.05, -0.05])
def test_an_integer_divisor_is_never_zero(reward):
    m = model_over(linear([1, 1]))
    m.crews = pyo.Var(within=pyo.Integers, bounds=(0, 9))
    m.share = pyo.Constraint(expr=m.f.outputs[0] <= 9 / m.crews)
    m.obj.expr += reward * m.crews
    assert_best(solve(m), np.array([min(2, 9 / n) + reward * n for n in range(1, 10)]), slack=1e-6)


@pytest.mark.parametrize(("low", "expected"), [(5.5, "infeasible"), (5.3, "unbounded")])
def test_unbounded_is_said_only_with_a_realistic_point(low, expected):
    """From 5.4 to 6 a ball holds the points, and the true LOF rejects them."""
    m = model_over(linear([1, 0]), bounds=(0, 0.001))
    m.x[0].bounds = low, 6
    rows = [[0, 0], [1, 0], [3, 0.001], [10, 0], [16, 0]]
    m.real = RealisticConstraint(inputs=m.x, region=LOFRegion(rows, n_neighbors=1, threshold=1.2, scale=None))
    m.endless = pyo.Var()
    m.obj.expr += m.endless
    assert status(solve(m)) == expected
