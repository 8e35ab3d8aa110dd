import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from pyomo_realistic.encodings.cones import ConeStyle, cone
from pyomo_realistic.programs.program import Program


@pytest.mark.parametrize("width", [2, 3, 7, 20])
@pytest.mark.parametrize("style", ["lifted", "cuts"])
@pytest.mark.parametrize("inner", [True, False])
def test_a_linear_ball_is_within_its_tolerance_on_the_stated_side(width, style, inner):
    tolerance = 1e-3
    for direction in np.random.default_rng(width).normal(size=(4, width)):
        program = Program()
        d = program.variables(width, -2, 2)
        cone(program, d, program.variables(1, 1, 1)[0], 2, ConeStyle(style, tolerance, inner))
        cost = np.append(-direction / np.linalg.norm(direction), np.zeros(len(program) - width))
        while True:
            result = milp(
                cost, bounds=Bounds(program.lower, program.upper), constraints=LinearConstraint(*program.constraints())
            )
            if not any(separate(result.x) for separate in program.separators):
                break
        if inner:
            assert np.linalg.norm(result.x[d]) <= 1 + 1e-7
            assert -result.fun >= 1 - 1.01 * tolerance
        else:
            assert 1 - 1e-7 <= -result.fun <= 1 + 1.01 * tolerance
