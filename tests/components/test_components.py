import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.linear_model import LinearRegression

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint, RealisticError, read_predictor
from tests.support import cloud, linear, snapshot, solve, status

NAMES = ["prix à l'unité", "<b>dose</b>"]
X = pd.DataFrame(cloud()[0], columns=NAMES)
MODEL = LinearRegression().fit(X, X @ [1, -2])


def base():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(NAMES[::-1], bounds=(0, 1))
    m.by_position = pyo.Var([2, 1], bounds=(0, 1))
    m.table = pyo.Var(["a", "b"], NAMES, bounds=(0, 1))
    return m


FORMS = {
    "names in another order": lambda m: m.x,
    "mapping": lambda m: {name: m.x[name] for name in reversed(NAMES)},
    "series": lambda m: pd.Series({name: m.x[name] for name in NAMES}),
    "list": lambda m: [m.x[name] for name in NAMES],
    "array": lambda m: np.array([m.x[name] for name in NAMES], dtype=object),
    "generator": lambda m: (m.x[name] for name in NAMES),
    "integer index": lambda m: m.by_position,
    "slice": lambda m: m.table["a", :],
    "rule": lambda m: lambda model: model.x,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_inputs(form):
    m = base()
    m.f = PredictorBlock(predictor=MODEL, inputs=FORMS[form](m))
    m.obj = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    solve(m)
    assert {name: entry.value for name, entry in m.f.inputs.items()} == dict(zip(NAMES, [1, 0], strict=True))
    assert m.f.prediction_error() < 1e-12


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda m: {"inputs": {NAMES[0]: 1, "dose": 2}}, "lack '<b>dose</b>'.*not know 'dose'"),
        (lambda m: {"inputs": {**m.x, "extra": 2}}, "not know 'extra'"),
        (lambda m: {"inputs": [1, 2, 3]}, "2 features.*3 inputs"),
        (lambda m: {"inputs": [1, np.nan]}, "dose.*missing"),
        (lambda m: {"inputs": [1, "high"]}, "dose.*'high'"),
        (lambda m: {"inputs": 3}, "inputs must be"),
        (lambda m: {"predictor": LinearRegression()}, "fit"),
        (lambda m: {"predictor": b"not a model"}, "ONNX"),
        (lambda m: {"predictor": "missing.onnx"}, "missing.onnx"),
        (lambda m: {"bounds": 1}, "bounds"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_no_block(arguments, words):
    m = base()
    before = snapshot(m)
    with pytest.raises(RealisticError, match=words):
        m.f = PredictorBlock(**({"predictor": MODEL, "inputs": m.x} | arguments(m)))
    assert snapshot(m) == before


def test_wrong_regions_and_inputs():
    m = base()
    with pytest.raises(RealisticError, match="LOFRegion"):
        m.real = RealisticConstraint(inputs=m.x, region=X)
    with pytest.raises(RealisticError, match="targets"):
        m.real = RealisticConstraint(inputs=m.x, region=LOFRegion(X), outputs=[1])
    m.f = PredictorBlock(predictor=MODEL, inputs=[m.x[NAMES[0]] ** 2, 1])
    with pytest.raises(RealisticError, match="not linear"):
        solve(m)
    with pytest.raises(RealisticError, match="regressor"):
        m.f.predicts(1)


def test_one_variable_as_two_inputs_and_a_predictor_for_each_index():
    m = base()
    other, x = LinearRegression().fit(X, X @ [3, 1]), m.by_position[1]
    m.f = PredictorBlock(["a", "b"], predictor={"a": read_predictor(MODEL), "b": other}, inputs=[x, x])
    m.obj = pyo.Objective(expr=m.f["a"].outputs[0] + m.f["b"].outputs[0], sense=pyo.maximize)
    assert solve(m).problem.lower_bound == pytest.approx(3)


def test_the_report():
    m = base()
    m.f = PredictorBlock(predictor=MODEL, inputs=m.x)
    m.real = RealisticConstraint(inputs=m.x, region=LOFRegion(X[NAMES[1:]], threshold=2))
    m.obj = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    assert "Not solved" in str(m.real.report())
    assert status(solve(m)) == "optimal"
    report, anchor = m.real.report(), m.real.anchor
    assert m.real.centre[NAMES[1]] == X.iloc[anchor, 1]
    assert report.edges == (NAMES[1],)
    predictions = report.table.loc["f: prediction 0"]
    assert predictions["decision"] == pytest.approx(pyo.value(m.obj))
    assert predictions[f"anchor (row {anchor})"] == pytest.approx(1 - 2 * X.iloc[anchor, 1])
    assert all(words in str(report) for words in ("optimal", "gap", "LOF", NAMES[1]))
    assert "<b>dose" not in report._repr_html_()
    assert "&lt;b&gt;dose" in report._repr_html_()


def test_a_model_without_names_gets_the_columns_in_the_frames_order():
    """Pyomo holds a pandas index as an unordered set."""
    names, m = pd.Index(list("qwertyuiop")), pyo.ConcreteModel()
    m.x, m.loose = pyo.Var(names), pyo.Var(set(names))
    m.f = PredictorBlock(predictor=linear(range(10)), inputs=m.x)
    assert list(m.f.inputs.values()) == [m.x[name] for name in names]
    with pytest.raises(RealisticError, match="no order"):
        m.g = PredictorBlock(predictor=linear(range(10)), inputs=m.loose)
