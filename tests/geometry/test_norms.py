import math

import numpy as np
import pytest
from scipy.optimize import minimize

from pyomo_realistic.geometry import norms


def sets(norm, seed, count=12, width=4):
    """Boxes that meet their balls. Some miss the origin, and some have a fixed column."""
    rng = np.random.default_rng(seed)
    low = rng.uniform(-1, 0.3, (count, width))
    high = low + rng.uniform(0, 1.5, (count, width)) * (rng.random((count, width)) > 0.15)
    radius = np.linalg.norm(np.clip(0, low, high), norm, axis=1) + rng.uniform(0.01, 1, count)
    return rng.normal(size=(count, width)) * (rng.random((count, width)) > 0.1), low, high, radius


def best(objective, low, high, radius, norm):
    """By a general solver, with each norm as smooth rows."""
    signs = np.array(np.meshgrid(*[[-1, 1]] * len(low))).reshape(len(low), -1).T
    rows = {1: lambda u: radius - signs @ u, 2: lambda u: radius**2 - u @ u, math.inf: lambda u: radius**2 - u * u}
    bounds = list(zip(low, high + 1e-12, strict=True))
    return minimize(
        objective, np.clip(0, low, high), bounds=bounds, constraints={"type": "ineq", "fun": rows[norm]}, tol=1e-12
    ).fun


def assert_inside(points, low, high, radius, norm):
    assert ((low - 1e-12 <= points) & (points <= high + 1e-12)).all()
    assert (np.linalg.norm(points, norm, axis=1) <= radius + 1e-12).all()


@pytest.mark.parametrize("norm", [1, 2, math.inf])
@pytest.mark.parametrize("seed", range(3))
def test_maximise_and_project_equal_a_general_solver(norm, seed):
    slope, *shape = sets(norm, seed)
    bound, points = norms.maximise(slope, *shape, norm)
    projected = norms.project(slope, *shape, norm)
    assert_inside(points, *shape, norm)
    assert_inside(projected, *shape, norm)
    assert (norms.support(slope, *shape, norm) >= bound - 1e-6).all()
    for i, (a, *one) in enumerate(zip(slope, *shape, strict=True)):
        most = -best(lambda u, a=a: -a @ u, *one, norm)
        assert bound[i] == pytest.approx(most, abs=1e-5)
        assert a @ points[i] == pytest.approx(most, abs=1e-5)
        assert ((projected[i] - a) ** 2).sum() == pytest.approx(
            best(lambda u, a=a: ((u - a) ** 2).sum(), *one, norm), abs=1e-5
        )


def test_a_ball_of_no_radius_is_its_centre():
    for norm in 1, 2, math.inf:
        shape = -np.ones((1, 2)), np.ones((1, 2)), np.zeros(1)
        assert norms.maximise(np.ones((1, 2)), *shape, norm)[0] == pytest.approx(0, abs=1e-12)
        assert norms.project(np.ones((1, 2)), *shape, norm) == pytest.approx(0, abs=1e-12)


def test_a_thin_box_far_from_the_centre_gets_the_exact_maximum():
    """The first column is as good as fixed, so the second takes what is left of the radius, up to its end."""
    rng = np.random.default_rng(0)
    fixed, slope = rng.uniform(0.5, 0.99, 500), np.abs(rng.normal(size=(500, 2))) * 10 ** rng.uniform(-2, 2, (500, 2))
    free = np.sqrt(1 - fixed**2)
    low = np.column_stack([fixed, free * rng.uniform(0.6, 0.95, 500)])
    high = np.column_stack([fixed + 1e-9, free * rng.uniform(1.02, 1.3, 500)])
    bound, point = norms.maximise(slope, low, high, np.ones(500), 2)
    assert point[:, 1] == pytest.approx(free, rel=1e-5)
    assert bound == pytest.approx(slope[:, 0] * fixed + slope[:, 1] * free, rel=1e-5)
