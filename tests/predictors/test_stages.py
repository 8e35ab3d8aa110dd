"""Any function can be a stage, follow a pipeline or be summed, and says what solver it needs."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import CounterfactualExplainer, Predictor, RealisticError, read_predictor
from pyomo_realistic.extending import (
    Affine,
    Chain,
    Features,
    Form,
    Formula,
    Function,
    LinkStage,
    Nonlinear,
    Pieces,
    Region,
    Stack,
    encode,
    weighted_sum,
)
from pyomo_realistic.predictors.network.sorting import sorting_network
from pyomo_realistic.readers import registry
from tests.support import assert_best, band, cloud, fitted, grid, linear, model_over, point, solve, status, transformed

PRODUCT = Formula(("product", ("input", 0), ("input", 1)), 2)


@dataclass
class Truth:
    predict: object

    def values(self, rows):
        return self.predict(np.asarray(rows))[:, None]


def predictor(function, truth):
    return Predictor(Features.positional(2), function, Truth(truth))


def parts():
    return [read_predictor(fitted(kind)).function for kind in ("network", "trees")]


def both(X):
    return np.column_stack([fitted("network").predict(X), fitted("trees").predict(X)])


COMPOSITES = {
    "sum": (lambda: weighted_sum(parts(), [0.7, -1.5]), lambda X: both(X) @ [0.7, -1.5]),
    "least": (lambda: Chain(Stack(*parts()), sorting_network(2), Affine([[1, 0]], [0])), lambda X: both(X).min(axis=1)),
    "product": (lambda: Chain(Stack(*parts()), PRODUCT), lambda X: both(X).prod(axis=1)),
    "inner link": (
        lambda: Chain(Stack(*parts()), LinkStage("sigmoid", 2), Affine([[2, 1]], [-1])),
        lambda X: expit(both(X)) @ [2, 1] - 1,
    ),
    "features first": (
        lambda: Chain(Stack(Affine([[1, 0]], [0]), PRODUCT), parts()[0]),
        lambda X: fitted().predict(np.column_stack([X[:, 0], X.prod(axis=1)])),
    ),
}


@pytest.mark.parametrize("name", COMPOSITES)
def test_a_composite_through_each_route(name):
    build, truth = COMPOSITES[name]
    model, X = predictor(build(), truth), np.vstack([cloud()[0], [0, 0], [1, 1]])
    assert_best(solve(model_over(model, band())), truth(grid(band())), slack=0.1)
    plain = transformed(model_over(model), "highs" if model.function.degree == 1 else "scip_direct")
    assert pyo.value(plain.obj) == pytest.approx(truth(point(plain))[0], abs=1e-4)
    assert pyo.value(plain.obj) >= truth(grid()).max() - 1e-3
    values, row = truth(grid()), X[truth(X).argmin()]
    e = CounterfactualExplainer(model, X).explain(row, (np.median(values) + 1e-6, None))
    assert e.status == "optimal"
    assert e.distance == pytest.approx(np.abs(grid() - row).mean(axis=1)[values > np.median(values)].min(), abs=0.005)


@pytest.mark.parametrize("count", range(1, 7))
def test_the_sorting_network(count):
    points = np.random.default_rng(count).normal(size=(200, count))
    assert sorting_network(count).predict(points) == pytest.approx(np.sort(points, axis=1))


def test_stages_that_do_not_fit():
    with pytest.raises(RealisticError, match="1 outputs cannot feed one of 2"):
        Chain(PRODUCT, PRODUCT)


class Multiplier(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.n_features_in_ = 2
        return self

    def predict(self, X):
        return np.asarray(X).prod(axis=1)


def test_a_registered_predictor_inside_a_pipeline_and_a_target_transform(monkeypatch):
    monkeypatch.setattr(registry, "_registered", [(Multiplier, lambda model: predictor(PRODUCT, model.predict))])
    X, y = pd.DataFrame(cloud()[0], columns=["a", "b"]), cloud()[1]
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), Multiplier()), transformer=StandardScaler())
    assert_best(
        solve(model_over(model.fit(X, y), band())), model.predict(pd.DataFrame(grid(band()), columns=X.columns))
    )


class Bare(Function):
    n_inputs, n_outputs = 2, 1

    def predict(self, points):
        return PRODUCT.predict(points)


class Product(Form):
    pass


@encode.register
def product_constraints(form: Product, program, inputs, outputs, style):
    program.nonlinear.append(Nonlinear(PRODUCT, inputs, outputs[0]))


class Encoded(Bare):
    def __init__(self, degree, form):
        self.degree, self.form = degree, form

    def restrict(self, where):
        return self.form


def budgeted(function):
    m = model_over(predictor(function, lambda X: X.prod(axis=1)))
    m.budget = pyo.Constraint(expr=m.x[0] + m.x[1] <= 1)
    return m


def test_a_function_with_predict_alone_gets_an_answer_and_no_proof():
    results = solve(budgeted(Bare()))
    assert (status(results), results.problem.upper_bound) == ("feasible", math.inf)
    assert results.problem.lower_bound > 0.2
    with pytest.raises(RealisticError, match="Bare is known only"):
        transformed(budgeted(Bare()))


def test_a_nonlinear_form_is_never_dropped():
    assert_best(solve(budgeted(Encoded(2, Product()))), np.array([0.25]), slack=1e-6)
    assert pyo.value(transformed(budgeted(Encoded(2, Product())), "scip_direct").obj) == pytest.approx(0.25, abs=1e-4)
    with pytest.raises(RealisticError, match="HiGHS cannot take this model"):
        solve(budgeted(Encoded(2, Product())), solver="highs")
    with pytest.raises(RealisticError, match="degree"):
        solve(budgeted(Encoded(1, Product())))
    for route in solve, transformed:
        with pytest.raises(RealisticError, match="Form has no constraints"):
            route(budgeted(Encoded(1, Form())))


class Disc(Region):
    def __init__(self):
        super().__init__([[0.5, 0.5], [0.6, 0.5]])
        self.pieces = Pieces.box(np.zeros(2), np.ones(2), self.points[0])

    def scores(self, points):
        return 2 * np.linalg.norm(points - 0.5, axis=1)

    def holds(self, points):
        return self.scores(points) <= 1


def test_a_region_without_constraints_is_never_taken_for_its_box():
    m = model_over(linear([1, 1]), Disc())
    results = solve(m, time_limit=5)
    assert status(results) == "feasible"
    assert Disc().contains(point(m))[0]
    assert results.problem.upper_bound >= 1 + 0.5**0.5
    with pytest.raises(RealisticError, match="Disc of real has no constraints"):
        transformed(m)
