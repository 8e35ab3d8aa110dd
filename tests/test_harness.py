"""Every kind of model, held to its own `predict` through the solver."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

from pyomo_realistic import CounterfactualExplainer, PredictorBlock, read_predictor
from pyomo_realistic.errors import UnsupportedError
from pyomo_realistic.features import Hashed
from pyomo_realistic.predictors.differentiable import Differentiable
from pyomo_realistic.predictors.trees import TreeEnsemble
from pyomo_realistic.readers.tabular.calibration import _PREFERS_PROBABILITIES
from tests.support import solve, status
from tests.zoo import graphs, pipelines, tabular

CASES = tabular.CASES | pipelines.CASES | graphs.CASES
NO_FORMULA = [
    "quantile_normal_linear",
    "target_quantile_normal",
    "isotonic_three",
    "temperature_three",
    "temperature_forest_folds",
]


class Case:
    def __init__(self, name):
        self.model, X = CASES[name]()
        # Zero has a cell to itself, 2e-35 wide. Only the driver can put an answer in it.
        self.has_point_cells = name == "lightgbm_zero_as_missing"
        self.is_graph = name in graphs.CASES
        self.predictor = read_predictor(self.model, **({"input_shape": X.shape[1:]} if "torch" in name else {}))
        self.table = X.reshape(len(X), -1) if self.is_graph else X
        self.name, self.is_exact = name, not isinstance(self.predictor.function, Differentiable)
        assert not self.is_exact or self.predictor.function.obstacle is None
        self.rows = self.predictor.features.frame(self.table) if not isinstance(X, pd.DataFrame) else X

    def pyomo(self):
        """Numbers are variables and categories are decisions. Text that the model drops is context."""
        m, entries = pyo.ConcreteModel(), {}
        m.x, m.choice = pyo.VarList(), pyo.VarList(within=pyo.Binary)
        for feature, (name, column) in zip(self.predictor.features, self.rows.infer_objects().items(), strict=True):
            if feature.categories is not None:
                entries[name] = {label: m.choice.add() for label in feature.categories}
            elif isinstance(feature, Hashed):
                entries[name] = {label: m.choice.add() for label in column.unique()}
            elif column.dtype.kind in "biuf":
                entries[name] = m.x.add()
                entries[name].bounds = float(column.min()), float(column.max())
            else:
                entries[name] = column.iloc[0]
        m.f = PredictorBlock(predictor=self.predictor, inputs=entries)
        m.obj = pyo.Objective(expr=m.f.scores[0])
        return m

    def check(self, m, tolerance=1e-4):
        """The loaded values against the model itself."""
        assert m.f.prediction_error() <= tolerance * max(1, *(abs(y.value) for y in m.f.scores.values()))
        if not self.is_graph and hasattr(self.model, "fit") and self.predictor.classes is None:
            values = [
                max(e, key=lambda k, e=e: e[k].value) if isinstance(e, dict) else getattr(e, "value", e)
                for e in m.f.inputs.values()
            ]
            row = pd.DataFrame([values], columns=self.rows.columns)
            row = row.astype({name: kind for name, kind in self.rows.dtypes.items() if kind == "category"})
            expected = self.model.predict(row if isinstance(self.table, pd.DataFrame) else row.to_numpy())
            assert self.predictor.outputs(np.array([[y.value for y in m.f.scores.values()]])).ravel() == pytest.approx(
                np.ravel(expected), rel=1e-4, abs=1e-4
            )


def pin(m, row):
    for entry, value in zip(m.f.inputs.values(), row, strict=True):
        if isinstance(entry, dict):
            for label, choice in entry.items():
                choice.fix(int(label == value))
        elif hasattr(entry, "fix"):
            entry.fix(float(value))


@pytest.fixture(params=CASES)
def case(request):
    return Case(request.param)


def test_at_the_minimum_and_the_maximum(case):
    m, seen = (case.pyomo(), case.predictor.scores(case.predictor.features.encode(case.rows.dropna().to_numpy()))[:, 0])
    exact = case.is_exact
    for sense, sign in (pyo.maximize, 1), (pyo.minimize, -1):
        m.obj.sense = sense
        results = solve(m, method="exact" if exact else "local", time_limit=20, gap=1e-3)
        assert status(results) == "optimal" or (not exact and status(results) == "feasible")
        assert sign * pyo.value(m.obj) >= (sign * seen).max() - 1e-3 * np.abs(seen).max()
        bound = results.problem.upper_bound if sign > 0 else results.problem.lower_bound
        assert sign * bound >= (sign * seen).max() - 1e-9 * np.abs(seen).max()
        case.check(m)


def test_pinned_through_the_driver_and_the_transformation(case):
    m, rows = case.pyomo(), case.rows.dropna().to_numpy()[:2]
    encoded = pyo.TransformationFactory("realistic.mip").create_using(m) if case.predictor.function.degree else None
    for row in rows:
        pin(m, row)
        assert status(solve(m)) == "optimal"
        case.check(m)
        if encoded is not None and not m.f.predictor.function.stepwise:
            pin(encoded, row)
            pyo.SolverFactory("highs").solve(encoded)
            case.check(encoded)
    if encoded is not None and m.f.predictor.function.stepwise and not case.has_point_cells:
        for sense in pyo.maximize, pyo.minimize:
            encoded.obj.sense = sense
            pyo.SolverFactory("highs").solve(encoded)
            case.check(encoded)


@pytest.mark.parametrize("name", [*pipelines.CASES, *graphs.SMOOTH])
def test_nonlinear_rows_for_a_plain_solver(name):
    case = Case(name)
    if case.predictor.function.degree == 1:
        pytest.skip("its rows are linear")
    m = case.pyomo()
    if (name in NO_FORMULA and not (_PREFERS_PROBABILITIES and name == "temperature_forest_folds")) or name.endswith(
        "_gelu"
    ):
        with pytest.raises(UnsupportedError, match="no formula"):
            pyo.TransformationFactory("realistic.mip").apply_to(m)
        return
    pyo.TransformationFactory("realistic.mip").apply_to(m)
    pin(m, case.rows.to_numpy()[3])
    pyo.SolverFactory("scip_direct").solve(m, options={"nlp/disable": True, "display/verblevel": 0})
    case.check(m)


@pytest.mark.parametrize("name", pipelines.CASES)
def test_a_counterfactual_is_valid_and_no_farther_than_a_real_row(name):
    model, X = CASES[name]()
    predicted = model.predict(X)
    if hasattr(model, "classes_") and len(model.classes_):
        labels = np.ravel(predicted)
        target = labels[np.argmax(labels != labels[0])]
        meets = lambda values: np.ravel(values) == target  # noqa: E731
    elif predicted.ndim > 1:
        pytest.skip("a range is for one output")
    else:
        target = np.median(predicted) + 1e-3, None
        meets = lambda values: values >= target[0]  # noqa: E731
    frame = pd.DataFrame(X)
    query, labelled = frame[~meets(predicted)].iloc[[0]], [each for each in frame if each in tabular.LABELS]
    explanation = CounterfactualExplainer(model, X, categorical=labelled).explain(
        query, target, gap=1e-2, time_limit=20
    )
    found = explanation.counterfactuals
    assert explanation.status == "optimal"
    assert meets(model.predict(found if isinstance(X, pd.DataFrame) else found.to_numpy())).all()
    numbers, valid = frame.drop(columns=labelled), frame[meets(predicted)]
    changes = ((valid[numbers.columns] - query[numbers.columns].iloc[0]).abs() / np.ptp(numbers, axis=0)).sum(axis=1)
    changes += (valid[labelled] != query[labelled].iloc[0]).sum(axis=1)
    assert explanation.distances[0] <= 1.011 * changes.min() / frame.shape[1]


def test_on_and_beside_thresholds(case):
    trees, features = case.predictor.function, case.predictor.features
    if not isinstance(trees, TreeEnsemble):
        pytest.skip("no thresholds on the inputs themselves")
    m, row = case.pyomo(), case.rows.dropna().to_numpy(dtype=object)[0].copy()
    roots = [
        root
        for root in trees.roots
        if trees.column[root] >= 0 and features[features.owners[trees.column[root]]].width == 1
    ]
    for root in roots[:2]:
        threshold = trees.threshold[root]
        for value in (
            np.nextafter(threshold, -np.inf),
            threshold,
            np.nextafter(threshold, np.inf),
            np.float32(threshold),
        ):
            row[features.owners[trees.column[root]]] = value
            pin(m, row)
            assert status(solve(m)) == "optimal"
            case.check(m)
