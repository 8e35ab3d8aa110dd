"""No point of a box beats the bounds of a smooth function there, and they close as the box shrinks."""

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel

from pyomo_realistic import read_predictor
from pyomo_realistic.geometry.neighbourhoods import Neighbourhoods
from pyomo_realistic.predictors import curves
from pyomo_realistic.predictors.kernels import KernelSum, PosteriorDeviation
from pyomo_realistic.predictors.linear_trees import LinearTrees
from pyomo_realistic.predictors.network.activations import ACTIVATIONS
from pyomo_realistic.predictors.polynomial import Monomials
from pyomo_realistic.predictors.softmax import Softmax
from pyomo_realistic.predictors.univariate import Univariate
from tests.zoo import pipelines
from tests.zoo.tabular import data, lgbm


def parts(function, kind):
    own = [function] if isinstance(function, kind) else []
    return own + [inner for part in getattr(function, "parts", ()) for inner in parts(part, kind)]


def assert_sound(function, centres, closes=True):
    rng = np.random.default_rng(0)
    for width in 3, 0.3, 0.03, 1e-4:
        half = width * rng.random(centres.shape) * (rng.random(centres.shape) < 0.8)
        where = Neighbourhoods.box(centres - half, centres + half)
        with np.errstate(all="ignore"):
            relaxation, weights = function.relax(where), rng.normal(size=(len(centres), function.n_outputs))
            assert not ((relaxation.lower > relaxation.upper) & np.isfinite(relaxation.lower)).any()
            bound, gaps = relaxation.above(weights), []
            for k in range(60):
                points = centres + half * (
                    rng.uniform(-1, 1, centres.shape) if k % 2 else rng.choice([-1, 1], centres.shape)
                )
                values = function.predict(points)
                slack = 1e-9 * (1 + np.abs(values))
                assert not (values < relaxation.lower - slack).any() and not (values > relaxation.upper + slack).any()
                gaps.append((bound.slopes * points).sum(axis=1) + bound.intercepts - (weights * values).sum(axis=1))
                assert not (gaps[-1] < -10 * slack.sum(axis=1)).any()
    assert not closes or np.nanmedian(gaps) < 1e-5


def assert_gradient(function, points):
    weights, step = np.random.default_rng(0).normal(size=(len(points), function.n_outputs)), 1e-6
    gradient = function.linearise(points)[1](weights)
    for j, move in enumerate(step * np.eye(function.n_inputs)):
        rise = ((function.predict(points + move) - function.predict(points - move)) * weights).sum(axis=1)
        known = np.isfinite(rise)
        np.testing.assert_allclose(gradient[known, j], rise[known] / (2 * step), rtol=1e-3, atol=1e-4)


def normal(count):
    return 1.5 * np.random.default_rng(1).normal(size=(300, count))


@pytest.mark.parametrize(
    "function",
    [
        *curves.NAMED.values(),
        *map(curves.power, (3, -2, 1.5, -0.5)),
        curves.clip(-1, 0.5),
        Softmax(4),
        Monomials([[0, 0], [0, 1], [2, 2]], 3),
        Monomials([[0, 0, 0], [0, 1, 1], [0, 1, 2]], 3),
    ],
    ids=lambda function: getattr(function, "name", type(function).__name__),
)
def test_named_functions(function):
    assert_sound(function, normal(function.n_inputs))
    assert_gradient(function, normal(function.n_inputs))


@pytest.mark.parametrize(
    "name", ["yeo_johnson_mlp", "quantile_normal_linear", "splines_linear", "target_power", "target_quantile_normal"]
)
def test_fitted_curves(name):
    functions = parts(read_predictor(pipelines.CASES[name]()[0]).function, Univariate)
    assert functions
    for function in functions:
        assert_sound(function, normal(1))


@pytest.mark.parametrize("noise", [1e-6, 0.1])
@pytest.mark.parametrize("kernel", [RBF([2, 1, 3]), *(Matern(2, nu=nu) for nu in (0.5, 1.5, 2.5))], ids=str)
def test_gaussian_processes(kernel, noise):
    model = pipelines.process(3 * kernel + WhiteKernel(noise) + 0.5).set_params(gaussianprocessregressor__alpha=0)
    both = read_predictor(model.fit(*data(rows=60))).with_spread.function
    for kind in KernelSum, PosteriorDeviation:
        (function,) = parts(both, kind)
        assert_sound(function, normal(3), closes=getattr(kernel, "nu", 3) > 2 or kind is KernelSum)
        assert_gradient(function, normal(3))


def test_linear_leaves():
    (function,) = parts(read_predictor(lgbm(linear_tree=True).fit(*data("unit"))).function, LinearTrees)
    assert_sound(function, normal(3))
    assert_gradient(function, normal(3))


@pytest.mark.parametrize("name", ["softplus", "elu", "silu", "gelu", "tanh_gelu"])
def test_the_lines_of_a_smooth_activation_touch_it(name):
    rule, rng = ACTIVATIONS[name], np.random.default_rng(0)
    lower = 3 * rng.normal(size=2000)
    upper = lower + 10 ** rng.uniform(-9, 2, 2000)
    slope, below, above = rule.lines(lower, upper)
    z = np.linspace(lower, upper, 500)
    distances = rule.value(z) - slope * z
    assert (distances >= below - 1e-12).all() and (distances <= above + 1e-12).all()
    assert (above - below <= 1.05 * np.ptp(distances, axis=0) + 1e-3 * (upper - lower)).all()
    np.testing.assert_allclose(
        rule.derivative(z, None), (rule.value(z + 1e-6) - rule.value(z - 1e-6)) / 2e-6, atol=1e-6
    )
