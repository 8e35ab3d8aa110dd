"""Small models, and brute force that does not use the search."""

import itertools
from functools import cache

import numpy as np
import pyomo.environ as pyo
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint
from pyomo_realistic.components.translation import Translation
from pyomo_realistic.problem.presolve import Presolved


def solve(model, **options):
    return pyo.SolverFactory("realistic").solve(model, **options)


def status(results):
    return str(results.solver.termination_condition)


def need_solver(name):
    if not pyo.SolverFactory(name).available(exception_flag=False):
        pytest.skip(f"{name} is not installed")


@cache
def cloud(width=2, rows=200, seed=0):
    """Rows along a curved band in the unit box, and a wavy response."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(0.15, 0.85, (rows, 1))
    X = np.clip(
        np.hstack([t, 0.5 + 0.25 * np.sin(5 * t + np.arange(width - 1))]) + rng.normal(0, 0.05, (rows, width)), 0, 1
    )
    return X, np.sin(6 * X[:, 0]) + 2 * X[:, -1] + X[:, 0]


@cache
def fitted(kind="network", width=2, seed=0):
    model = {
        "network": MLPRegressor(hidden_layer_sizes=(8, 8), solver="lbfgs", max_iter=60, random_state=seed),
        "tanh": MLPRegressor(
            hidden_layer_sizes=(6,), activation="tanh", solver="lbfgs", max_iter=60, random_state=seed
        ),
        "trees": GradientBoostingRegressor(n_estimators=12, max_depth=2, random_state=seed),
        "linear": LinearRegression(),
    }[kind]
    return model.fit(*cloud(width, seed=seed))


def network(weights, biases):
    """An `MLPRegressor` with these layers."""
    weights, biases = [np.array(w, dtype=float) for w in weights], [np.array(b, dtype=float) for b in biases]
    model = MLPRegressor(hidden_layer_sizes=[len(b) for b in biases[:-1]], max_iter=1)
    model.fit(np.zeros((2, len(weights[0]))), np.zeros((2, len(biases[-1]))).squeeze())
    model.coefs_, model.intercepts_ = weights, biases
    return model


def random_network(sizes, seed=0, gain=1.0):
    rng = np.random.default_rng(seed)
    weights = [gain * rng.normal(size=shape) * np.sqrt(2 / shape[0]) for shape in itertools.pairwise(sizes)]
    return network(weights, [0.1 * rng.normal(size=size) for size in sizes[1:]])


def linear(coefficients, intercept=0.0):
    model = LinearRegression().fit(np.eye(len(coefficients)), np.zeros(len(coefficients)))
    model.coef_, model.intercept_ = np.array(coefficients, dtype=float), intercept
    return model


def stump(left=0.0, right=1.0):
    """0 up to the midpoint of `left` and `right`, and 10 above it."""
    return DecisionTreeRegressor().fit([[left], [right]], [0, 10])


def model_over(predictor, region=None, width=2, bounds=(0, 1), sense=pyo.maximize):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(width), bounds=bounds)
    m.f = PredictorBlock(predictor=predictor, inputs=m.x)
    if region is not None:
        m.real = RealisticConstraint(inputs=m.x, region=region)
    m.obj = pyo.Objective(expr=m.f.outputs[0], sense=sense)
    return m


def point(m):
    return np.array([[variable.value for variable in m.x.values()]])


@cache
def band(norm=2):
    return LOFRegion(cloud()[0], threshold=1.5, norm=norm)


@cache
def grid(region=None, steps=241):
    """The points of a grid over the unit square that are in the region."""
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, steps)] * 2), axis=-1).reshape(-1, 2)
    return points if region is None else points[region.contains(points)]


def assert_best(results, values, slack=0.06):
    """The maximum is proved, and matches the sampled values: none beats the bound, and the best come near it."""
    assert status(results) == "optimal"
    found, bound = results.problem.lower_bound, results.problem.upper_bound
    assert values.max() <= bound + 1e-9
    assert bound - found <= max(1e-4 * abs(found), 1e-5)
    assert found <= values.max() + slack


def transformed(m, solver="highs", **options):
    m = pyo.TransformationFactory("realistic.mip").create_using(m, **options)
    pyo.SolverFactory(solver).solve(m)
    return m


def presolved(m):
    """The model's problem after presolve, and a function from its Pyomo variables to their numbers."""
    translation = Translation(m)
    with np.errstate(all="ignore"):
        result = Presolved(translation.read())
        result.bound_outputs()
    return result, translation.imported.numbers


def snapshot(m):
    """All that a solve must leave alone."""
    parts = [(part.name, part.active) for part in m.component_objects(descend_into=True)]
    return parts, [(v.name, v.bounds, v.fixed, str(v.domain)) for v in m.component_data_objects(pyo.Var)]


def logistic(weights, intercept):
    model = LogisticRegression().fit(np.eye(2, len(weights)), [0, 1])
    model.coef_, model.intercept_ = np.array([weights], dtype=float), np.array([intercept], dtype=float)
    return model
