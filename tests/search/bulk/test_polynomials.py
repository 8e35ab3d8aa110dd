"""The line above a polynomial, against the function's own values."""

import numpy as np
import pytest

from pyomo_realistic.predictors.affine import Affine
from pyomo_realistic.predictors.formula import Formula
from pyomo_realistic.search.bulk.polynomials import Polynomial, composed

X, Y = ("input", 0), ("input", 1)
FUNCTIONS = {
    "line": Affine([[2.0, -3.0]], [1.0]),
    "constant": Affine([[0.0, 0.0]], [1.0]),
    "product": Formula(("product", ("sum", X, ("constant", -3.0)), Y), 2),
    "cube": Formula(("sum", ("power", X, 3), ("product", Y, ("power", X, 2.0))), 2),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_line_is_above_and_near(name):
    rng = np.random.default_rng(0)
    (middles, slopes), half = rng.normal(size=(2, 2, 200)), rng.random(200) ** 4
    (polynomial,) = composed(FUNCTIONS[name], list(map(Polynomial, middles, slopes)))
    value, slope = polynomial.line_above(half)
    steps = np.linspace(-half, half, 21)
    excess = np.array([value + slope * t - FUNCTIONS[name].predict((middles + slopes * t).T)[:, 0] for t in steps])
    assert excess.min() >= -1e-12
    assert (excess.min(axis=0) <= 1e-12 + (name == "cube") * 100 * half**3).all()
