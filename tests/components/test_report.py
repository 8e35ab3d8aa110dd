"""The report with targets, against brute force over the rows."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from pyomo_realistic import Committee, EllipsoidRegion, HullRegion, LOFRegion, PredictorBlock, RealisticConstraint
from pyomo_realistic.errors import InputError
from tests.support import solve

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 1, (200, 2))
Y = 10 + X @ [3, 2] + RNG.normal(0, 0.2, len(X))
COST = np.array([1.0, 2.0])


def cheapest(predictor, region=None, least=13, data=X):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), bounds=(0, data.max()))
    m.f = PredictorBlock(predictor=predictor, inputs=m.x)
    m.real = RealisticConstraint(inputs=m.x, region=region or LOFRegion(data, scale=None))
    value = m.f.low(level=0.9) if isinstance(predictor, Committee) else m.f.outputs[0]
    m.good = pyo.Constraint(expr=value >= least)
    m.cost = pyo.Objective(expr=COST @ list(m.x.values()))
    return m


def by_brute_force(allowed):
    return int(np.where(allowed, X @ COST, np.inf).argmin())


@pytest.mark.parametrize("kind", [LOFRegion, HullRegion, EllipsoidRegion])
@pytest.mark.parametrize("estimator", [LinearRegression(), Committee(LinearRegression(), 4, random_state=0)])
def test_the_best_real_row_is_judged_by_what_was_measured(kind, estimator):
    m = cheapest(estimator.fit(X, Y), kind(X))
    m.cap = pyo.Constraint(expr=m.x[0] <= 0.8)
    solve(m)
    before = [v.value for v in m.component_data_objects(pyo.Var)], m.real.result
    report = m.real.report(targets=Y)
    best = by_brute_force((Y >= 13) & (X[:, 0] <= 0.8))
    assert report.best_row == best
    assert f"{X[best] @ COST:.6g}" in report.facts["Best real row"]
    assert report.table.loc["f: measured 0", f"best (row {best})"] == Y[best]
    assert ([v.value for v in m.component_data_objects(pyo.Var)], m.real.result) == before
    assert not report.doubts
    assert pyo.check_optimal_termination(solve(m))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e7])
def test_the_best_real_row_in_any_units(unit):
    m = cheapest(LinearRegression().fit(X * unit, Y / unit), least=13 / unit, data=X * unit)
    solve(m)
    assert m.real.report(targets=Y / unit).best_row == by_brute_force(Y >= 13)


def test_an_output_behind_a_link_is_measured_as_it_is_shown():
    m = cheapest(PoissonRegressor(alpha=0).fit(X, Y))
    solve(m)
    assert m.real.report(targets=Y).best_row == by_brute_force(Y >= 13)


def test_the_nearest_rows_show_what_was_measured():
    m = cheapest(LinearRegression().fit(X, Y))
    solve(m)
    report = m.real.report(5, targets=pd.Series(Y, index=RNG.permutation(len(Y))))
    near = NearestNeighbors().fit(X).kneighbors([[x.value for x in m.x.values()]], 5)[1][0]
    assert report.facts["f: measured 0"].startswith(f"{Y[near].mean():.4g} on average at the 5 nearest rows")
    for row in set(near) - {m.real.anchor}:
        assert report.table.loc["f: measured 0", f"row {row}"] == Y[row]
    assert "nan" not in str(report)


def test_a_prediction_that_rests_on_one_wrong_label_is_doubted():
    y = Y.copy()
    y[np.linalg.norm(X - 0.3, axis=1).argmin()] += 6
    m = cheapest(DecisionTreeRegressor(random_state=0).fit(X, y), least=16)
    solve(m)
    report = m.real.report(targets=y)
    assert report.doubts == ("f: measured 0",)
    assert "DOUBT THE PREDICTION" in str(report)


def test_repeats_are_averaged_and_missing_targets_are_left_out():
    first = by_brute_force(Y >= 13)
    second = by_brute_force((Y >= 13) & (np.arange(len(Y)) != first))
    data, y = np.vstack([X, X[[first]]]), np.append(Y, 5.0)
    y[second] = np.nan
    m = cheapest(LinearRegression().fit(X, Y), data=data)
    solve(m)
    expected = by_brute_force((Y >= 13) & ~np.isin(np.arange(len(Y)), [first, second]))
    assert m.real.report(targets=y).best_row == expected
    assert m.real.report(targets=y * np.nan).best_row is None


def test_no_row_may_meet_the_constraints():
    m = cheapest(LinearRegression().fit(X, Y))
    m.x[0].fix(0.654321)
    solve(m)
    report = m.real.report(targets=Y)
    assert (report.best_row, report.facts["Best real row"]) == (None, "none meets the constraints")


def test_the_range_of_a_committee():
    committee = Committee(DecisionTreeRegressor(max_depth=3), 4, random_state=0).fit(X, Y)
    m = cheapest(committee)
    solve(m)
    row = [[x.value for x in m.x.values()]]
    ends = f"{committee.low(row, 0.9)[0]:.4g} to {committee.high(row, 0.9)[0]:.4g}"
    assert ends in m.real.report().facts["f: prediction 0"]


def test_the_range_of_a_gaussian_process():
    process = GaussianProcessRegressor(alpha=0.1, optimizer=None, normalize_y=True).fit(X[:20], Y[:20])
    m = cheapest(process)
    solve(m)
    (mean,), (deviation,) = process.predict([[x.value for x in m.x.values()]], return_std=True)
    low, high = norm.ppf([0.1, 0.9], mean, deviation)
    assert f"{low:.4g} to {high:.4g} (the process" in m.real.report().facts["f: prediction 0"]


def test_categories_and_several_predictors():
    data = pd.DataFrame({"dose": X[:, 0], "site": np.where(X[:, 1] > 0.5, "north", "south")})
    columns = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    labels = np.where(X[:, 0] + RNG.normal(0, 0.1, len(X)) > 0.5, "harm", "safe")
    m = pyo.ConcreteModel()
    m.dose = pyo.Var(bounds=(0, 0.4))
    inputs = {"dose": m.dose, "site": "south"}
    m.f = PredictorBlock(predictor=make_pipeline(columns, LinearRegression()).fit(data, Y), inputs=inputs)
    m.g = PredictorBlock(predictor=make_pipeline(columns, LogisticRegression()).fit(data, labels), inputs=inputs)
    m.real = RealisticConstraint(inputs=inputs, region=LOFRegion(data))
    m.safe = m.g.predicts("safe")
    m.most = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    solve(m)
    report = m.real.report(targets={m.f: Y, m.g: labels})
    best = np.where((data.site == "south") & (data.dose <= 0.4), Y, -np.inf).argmax()
    assert report.best_row == best
    assert report.table.loc["g: measured P('safe')", f"best (row {best})"] == (labels[best] == "safe")
    with pytest.raises(InputError, match="2 predictors share"):
        m.real.report(targets=Y)
    with pytest.raises(InputError, match="must be predictor blocks"):
        m.real.report(targets={"f": Y})


@pytest.mark.parametrize(
    ("targets", "words"),
    [(Y[1:], "each of the region's 200 rows"), (["high"] * len(Y), "must be numbers"), (Y * np.inf, "finite")],
)
def test_bad_targets(targets, words):
    with pytest.raises(InputError, match=words):
        cheapest(LinearRegression().fit(X, Y)).real.report(targets=targets)
