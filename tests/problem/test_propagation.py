import numpy as np
import pytest
from scipy import sparse

from pyomo_realistic.problem.propagation import Propagator
from pyomo_realistic.programs.program import Constraints


@pytest.mark.parametrize("seed", range(30))
def test_no_feasible_point_is_lost_in_any_units(seed):
    rng = np.random.default_rng(seed)
    integer = np.arange(5) < seed % 3
    units, offsets = np.where(integer, 1, 10.0 ** rng.integers(-9, 10, 5)), rng.choice([0, 10**6], 5)
    points = (np.where(integer, rng.integers(0, 11, (20_000, 5)), rng.uniform(0, 10, (20_000, 5))) + offsets) * units
    matrix = rng.normal(size=(4, 5)) * (rng.random((4, 5)) < 0.5) / units * 10.0 ** rng.integers(-9, 10, (4, 1))
    lower, upper = np.quantile(points @ matrix.T, [0.02, 0.6], axis=0)
    cost = rng.normal(size=5) / units
    least = np.quantile(points @ cost, 0.2)
    kept = points[((lower <= points @ matrix.T) & (points @ matrix.T <= upper)).all(axis=1) & (points @ cost >= least)]
    propagator = Propagator(Constraints(sparse.csr_array(matrix), lower, upper), cost, integer)
    low, high = propagator.tighten((offsets * units)[None], ((offsets + 10) * units)[None], least, rounds=20)
    assert ((low <= kept) & (kept <= high)).all()


def test_bounds_are_as_tight_as_one_constraint_allows():
    constraints = Constraints(sparse.csr_array([[2.0, 3, -1]]), np.array([-np.inf]), np.array([6.0]))
    propagator = Propagator(constraints, np.array([1.0, 0, 0]), np.array([False, True, False]))
    low, high = propagator.tighten(np.zeros((1, 3)), np.array([[np.inf, 9, 2]]), least=0.5, rounds=5)
    assert low[0] == pytest.approx([0.5, 0, 0])
    assert high[0] == pytest.approx([4, 2, 2])
