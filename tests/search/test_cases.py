"""Small inputs on which comparable tools fail."""

import numpy as np
import pyomo.environ as pyo
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neighbors import LocalOutlierFactor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import LOFRegion, RealisticConstraint, RealisticError
from tests.support import (
    assert_best,
    band,
    cloud,
    fitted,
    grid,
    linear,
    model_over,
    network,
    point,
    random_network,
    solve,
    status,
    stump,
    transformed,
)


@pytest.mark.parametrize("route", ["auto", "local", "transformation"])
def test_a_stump_is_crossed_by_enough_for_float32(route):
    m = model_over(stump(), width=1)
    m.obj.expr = m.f.outputs[0] - m.x[0]
    m = transformed(m) if route == "transformation" else (solve(m, method=route), m)[1]
    assert 0.5 < m.x[0].value < (0.501 if route == "local" else 0.50001)
    assert (
        stump().predict(point(m))[0]
        == stump().predict(point(m).astype(np.float32))[0]
        == pytest.approx(m.f.outputs[0].value)
        == 10
    )


def test_a_constraint_at_a_threshold_keeps_the_answer_on_its_side():
    m = model_over(stump(), width=1)
    m.cap = pyo.Constraint(expr=2 * m.x[0] <= 1)
    assert_best(solve(m), np.array([0.0]))


def test_a_strict_split():
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBRegressor(
        n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0, base_score=0, min_child_weight=0
    )
    m = model_over(model.fit([[0.0], [0.5]], [0, 10]), width=1)
    for value, expected in (0.1, 0), (0.5, 10):
        m.x[0].fix(value)
        assert solve(m).problem.lower_bound == pytest.approx(expected)


@pytest.mark.parametrize(("value", "expected"), [(0, 0), (1e-3, 10)])
def test_a_split_at_1e_minus_9(value, expected):
    tree = stump()
    tree.tree_.threshold[0] = 1e-9
    m = model_over(tree, width=1)
    m.x[0].fix(value)
    assert solve(m).problem.lower_bound == transformed(m).f.outputs[0].value == expected


def test_boosting_keeps_its_base_score():
    X = np.linspace(0, 1, 50)[:, None]
    model = GradientBoostingRegressor(n_estimators=20).fit(X, 100 + X[:, 0])
    m = model_over(model, width=1)
    for value in np.random.default_rng(0).random(20):
        m.x[0].fix(value)
        assert solve(m).problem.lower_bound == pytest.approx(model.predict([[value]])[0], abs=1e-9)


def test_three_class_lightgbm_beats_both_other_classes():
    lightgbm, (X, y) = pytest.importorskip("lightgbm"), cloud()
    model = lightgbm.LGBMClassifier(n_estimators=8, verbose=-1).fit(X, y.argsort().argsort() * 3 // len(y))
    m = model_over(model)
    m.third = m.f.predicts(2)
    m.obj.expr = -m.x[1]
    assert_best(solve(m), -grid()[model.predict(grid()) == 2, 1])
    assert model.predict(point(m))[0] == 2


def test_balls_cut_off_one_after_another():
    region = LOFRegion([[0], [0.1], [5], [5.1], [10], [10.1]], n_neighbors=1, threshold=1.2, scale=None)
    m = model_over(linear([1]), region, width=1, bounds=(-5, 20))
    m.other = pyo.Var(bounds=(0, 1))
    m.limit = pyo.Param(initialize=4, mutable=True)
    m.cap = pyo.Constraint(expr=m.x[0] + m.other <= m.limit)
    assert_best(solve(m), np.array([0.22]), slack=1e-9)
    assert m.real.anchor == 1
    m.limit = -1
    assert status(solve(m)) == "infeasible"
    assert m.f.outputs[0].value is m.real.anchor is m.real.centre is m.real.radius is None
    assert m.x[0].stale


def test_an_unreachable_target():
    m = model_over(network([[[1]], [[1]]], [[0], [0]]), width=1)
    m.target = pyo.Constraint(expr=m.f.outputs[0] >= 2)
    assert status(solve(m)) == "infeasible"


@pytest.mark.parametrize("shape", [[2], [1, 2], ["batch", 2]])
def test_onnx_input_shapes(shape):
    weights = numpy_helper.from_array(np.array([[1], [-2]], dtype=np.float32), "w")
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, s)]
        for name, s in (("x", shape), ("y", [*shape[:-1], 1]))
    ]
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "g", *ends, [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    assert_best(solve(model_over(model)), np.array([1.0]), slack=1e-9)


def test_unbounded_inputs():
    assert_best(solve(model_over(fitted(), band(), bounds=None)), fitted().predict(grid(band())))
    m = model_over(fitted())
    m.x[1].setub(None)
    for refuser in solve, transformed:
        with pytest.raises(RealisticError, match="input 1 of f is unbounded"):
            refuser(m)


def test_an_unbounded_objective():
    m = model_over(fitted(), band())
    m.free = pyo.Var()
    m.obj.expr += m.free
    assert status(solve(m)) == "unbounded"


def test_a_scaler_keeps_the_users_units():
    X = np.array([[90.0], [110.0]])
    m = model_over(make_pipeline(StandardScaler(), linear([1])).fit(X, [-1, 1]), width=1, bounds=(90, 120))
    solve(m)
    assert (m.x[0].value, m.f.outputs[0].value) == pytest.approx((120, 2))


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (0, 1e9), (0, 1e-7), (-1e4, 1e3)])
@pytest.mark.parametrize("kind", ["network", "trees"])
def test_units_do_not_change_the_optimum(kind, offset, scale):
    X = cloud()[0] * scale + offset
    scaler = StandardScaler().fit(X)
    scaler.mean_, scaler.scale_ = np.full(2, float(offset)), np.full(2, float(scale))
    m = model_over(make_pipeline(scaler, fitted(kind)), LOFRegion(X, threshold=1.5), bounds=(offset, offset + scale))
    m.cut = pyo.Constraint(expr=(m.x[0] + m.x[1] - 2 * offset) / scale <= 0.9)
    points = grid(band())
    assert_best(solve(m), fitted(kind).predict(points[points.sum(axis=1) <= 0.9]))
    assert pyo.value(m.cut.body) <= m.cut.ub + 1e-6


def test_stable_neurons_get_no_binary():
    m = transformed(model_over(network([[[1, -1]], [[2], [3]]], [[1, -1], [0]]), width=1))
    assert not any(v.is_integer() for v in m.component_data_objects(pyo.Var))
    assert pyo.value(m.obj) == pytest.approx(4)


def test_a_huge_big_m_gives_the_right_answer_or_a_refusal():
    model = random_network([2, *[24] * 18, 1], gain=3)
    m = model_over(model)
    with pytest.raises(RealisticError, match="big-M"):
        transformed(m)
    results, values = solve(m, time_limit=20), model.predict(grid())
    assert_best(results, values, slack=0.01 * np.ptp(values))


def test_the_true_lof_cuts_a_ball():
    region = LOFRegion([[0], [1], [3], [10], [16]], n_neighbors=1, threshold=1.2, scale=None)
    m = model_over(linear([1]), region, width=1, bounds=(0, 6))
    results = solve(m)
    assert results.problem.upper_bound >= 5.4 - 1e-9
    assert 5.39 <= m.x[0].value <= 5.4 + 1e-8
    assert status(results) == "optimal"
    m.x[0].setlb(5.5)
    assert status(solve(m)) == "infeasible"


@pytest.mark.parametrize("seed", range(4))
def test_scikit_learns_default_lof_accepts_the_answer(seed):
    from sklearn.datasets import load_diabetes, load_wine

    X = (load_diabetes, load_wine)[seed % 2]().data
    region = LOFRegion(X)
    m = model_over(
        linear(np.random.default_rng(seed).normal(size=X.shape[1]) / region.scales), region, X.shape[1], None
    )
    solve(m, time_limit=5)
    assert LocalOutlierFactor(novelty=True).fit(X / region.scales).predict(point(m) / region.scales)[0] == 1


def test_a_small_mlp_regressor_as_it_is():
    model = MLPRegressor(hidden_layer_sizes=(3, 2), random_state=1).fit(*cloud())
    assert_best(solve(model_over(model)), model.predict(grid()))


def test_coupled_one_variable_regions_are_proved_under_the_true_lof():
    region, m = LOFRegion([[0], [1], [3], [10], [16]], n_neighbors=1, threshold=1.2, scale=None), pyo.ConcreteModel()
    m.x = pyo.Var(range(8), bounds=(0, 6))
    m.real = RealisticConstraint(range(8), inputs=lambda m, i: [m.x[i]], region=region)
    m.obj = pyo.Objective(expr=sum(m.x.values()), sense=pyo.maximize)
    assert_best(solve(m), np.array([8 * 5.4]), slack=1e-6)
