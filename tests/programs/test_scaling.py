"""A scaled program has the points, the values and the optimum of its source, in numbers near one."""

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from pyomo_realistic.predictors.formula import Formula
from pyomo_realistic.programs.program import Nonlinear, Program
from pyomo_realistic.programs.scaling import Objective, ScaledProgram
from pyomo_realistic.solvers import Highs, Status


@pytest.mark.parametrize("seed", range(30))
def test_the_optimum_equals_that_in_plain_units(seed):
    rng = np.random.default_rng(seed)
    integer, upper = np.arange(6) < seed % 3, np.array([5.0, 5, 1, 1, 1, 0])
    matrix, cost, limits = rng.normal(size=(4, 6)), rng.normal(size=6), rng.uniform(0.5, 2, 4)
    best = -milp(
        -cost, integrality=integer, bounds=Bounds(0, upper), constraints=LinearConstraint(matrix, ub=limits)
    ).fun

    units, factors, size = (
        np.where(integer, 1, 10 ** rng.uniform(-9, 9, 6)),
        10 ** rng.uniform(-9, 9, 4),
        10.0 ** (seed - 15),
    )
    origin, program = units * rng.choice([0, 10**7], 6), Program()
    x = program.variables(6, origin, origin + units * upper, integer)
    program.constrain((factors[:, None] * matrix / units, x), upper=factors * (limits + matrix / units @ origin))
    objective = Objective(size * cost / units, -size * cost / units @ origin)
    scaled = ScaledProgram(program, objective, units * upper, origin)
    numbers = np.abs(scaled.program.constraints().matrix.data)
    assert len(scaled.program) == 5
    assert 1e-3 < numbers.min(initial=1) <= numbers.max(initial=1) <= 1e4

    result = Highs(1e-6, {}).solve(scaled)
    plain = (result.point - origin) / units
    assert result.status is Status.OPTIMAL
    assert (result.bound / size, cost @ plain) == pytest.approx((best, best), abs=1e-5)
    assert (matrix @ plain <= limits + 1e-6).all()


x, y = ("input", 0), ("input", 1)


@pytest.mark.parametrize(
    "term",
    [
        ("product", ("power", x, 8), ("power", ("sum", ("constant", 1e24), ("power", x, 8)), -1)),
        ("product", ("sum", y, ("constant", -1e9)), ("log", x)),
        ("abs", ("sum", ("product", ("constant", 1e-3), x), ("product", ("constant", -1.0), y), ("constant", 1e9))),
        ("exp", ("product", ("constant", 1e-3), ("product", x, ("sin", ("sum", y, ("constant", -1e9)))))),
    ],
)
def test_a_formula_keeps_its_graph(term):
    lower, upper, formula, program = np.array([1600, 1e9]), np.array([2000, 1e9 + 3]), Formula(term, 2), Program()
    inputs = np.random.default_rng(0).uniform(lower, upper, (50, 2))
    points = np.hstack([inputs, formula.predict(inputs)])
    variables = program.variables(3, points.min(axis=0), points.max(axis=0))
    program.nonlinear.append(Nonlinear(formula, variables[:2], variables[2]))
    scaled = ScaledProgram(program, Objective(np.zeros(3)), np.ptp(points, axis=0), points[0])
    origin, (nonlinear,) = scaled.point(np.zeros(3)), scaled.program.nonlinear
    seen = (points - origin) / (scaled.point(np.ones(3)) - origin)
    assert np.abs(nonlinear.formula.predict(seen)).max() < 1e-5
    assert np.abs(nonlinear.formula.predict(seen + np.array([0, 0, 1]))).min() > 1e-3
