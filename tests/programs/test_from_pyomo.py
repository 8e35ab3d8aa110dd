"""An expression that was read has the value that Pyomo gives it."""

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_realistic.programs.from_pyomo import PyomoImport
from pyomo_realistic.programs.program import Program

#: Each with the number of its nonlinear terms.
EXPRESSIONS = [
    (lambda m: sum((m.x[i] - i) * m.y[i] for i in m.x), 3),
    (lambda m: 2 - m.p * ((3 * m.x[0] + m.p) * m.y[0] - m.x[1]) / 4 + pyo.exp(m.x[2]), 2),
    (lambda m: m.x[0] * m.y[0] - 2 * m.named + m.y[1], 1),
    (lambda m: (m.fixed - 1) * m.y[0] + m.x[0] * m.y[1], 1),
    (lambda m: (m.zero * m.x[0] + 2) * m.y[0] + m.x[0] * m.y[1], 1),
    (lambda m: (m.x[0] - m.x[0] + 2) * m.y[0] + m.x[1] ** 1 + m.x[0] * m.y[1], 1),
    (lambda m: m.zero * (m.x[0] * m.y[0]) + m.x[1], 0),
]


@pytest.mark.parametrize(("expression", "count"), EXPRESSIONS)
def test_products_among_other_terms(expression, count):
    m, rng = pyo.ConcreteModel(), np.random.default_rng(0)
    m.x, m.y = (pyo.Var(range(3), initialize=dict(enumerate(rng.normal(size=3)))) for _ in range(2))
    m.p, m.zero = pyo.Param(initialize=1.5, mutable=True), pyo.Param(initialize=0, mutable=True)
    m.fixed, m.named = pyo.Var(), pyo.Expression(expr=m.x[0] * m.y[0])
    m.fixed.fix(0.3)
    imported = PyomoImport(Program())
    variables, factors, constant = imported.linear(expression(m), m)
    point = np.full(len(imported.program), np.nan)
    point[list(imported.variables)] = [each.value for each in imported.variables.values()]
    for formula, inputs, output in imported.program.nonlinear:
        point[output] = formula.predict(point[None, inputs])[0, 0]
    assert point[variables] @ factors + constant == pytest.approx(pyo.value(expression(m)))
    assert len(imported.program.nonlinear) == count
