"""The margin, the frontier and the plots."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

from pyomo_realistic import (
    CounterfactualExplainer,
    HullRegion,
    LOFRegion,
    RealisticConstraint,
    RealisticError,
    error_margin,
    frontier,
    plots,
)
from tests.support import band, cloud, fitted, linear, logistic, model_over, snapshot, solve


@pytest.mark.parametrize(("side", "expected"), [("lower", 3), ("upper", 13), ("both", 13)])
def test_the_margin_is_the_conformal_order_statistic(side, expected):
    errors = np.arange(-14.0, 5)
    assert error_margin(linear([0]), np.zeros((19, 1)), -errors, level=0.9, side=side) == expected


def test_the_margin_covers_fresh_rows():
    rng, shares = np.random.default_rng(0), []
    for _ in range(60):
        X = rng.random((1040, 1))
        y = X[:, 0] + rng.standard_t(3, len(X))
        shares.append(np.mean(y[40:] >= X[40:, 0] - error_margin(linear([1]), X[:40], y[:40])))
    assert 0.885 <= np.mean(shares) <= 0.93


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"level": 0.99}, "at least 99"),
        ({"side": "left"}, "side"),
        ({"y": [np.nan] * 20}, "finite"),
        ({"predictor": logistic([1], 0)}, "regressor"),
    ],
)
def test_a_wrong_margin_argument_is_named(options, words):
    with pytest.raises(RealisticError, match=words):
        error_margin(**{"predictor": linear([1]), "X": np.zeros((20, 1)), "y": np.zeros(20)} | options)


def test_the_frontier_equals_separate_solves():
    m = model_over(fitted(), band())
    before, table = snapshot(m), frontier(m, [0.5, 1.1, 1.5, 2])
    assert (snapshot(m), m.x[0].value, m.real.region) == (before, None, band())
    assert table["status"].tolist() == ["infeasible", "optimal", "optimal", "optimal"]
    for row in table.iloc[1:].to_dict("records"):
        alone = model_over(fitted(), LOFRegion(cloud()[0], threshold=row["threshold"]))
        assert row["objective"] == pytest.approx(solve(alone).problem.lower_bound, rel=2e-4)
        assert fitted().predict([[row["x[0]"], row["x[1]"]]])[0] == pytest.approx(row["objective"])
    with pytest.raises(RealisticError, match="LOFRegion"):
        frontier(model_over(fitted(), HullRegion(cloud()[0])))


def test_a_threshold_without_anchors_is_not_infeasible_beside_a_fallback():
    m = model_over(fitted())
    m.real = RealisticConstraint(inputs=m.x, region=band(), otherwise={0: 0.0, 1: 0.0})
    with pytest.raises(ValueError, match=r"No row is an anchor at threshold=0\.5"):
        frontier(m, [0.5])


def test_plots_show_the_answer():
    matplotlib = pytest.importorskip("matplotlib")
    matplotlib.use("Agg")
    X = pd.DataFrame(cloud()[0], columns=[r"$\frac in $", "b"])
    m = model_over(fitted(), LOFRegion(X))
    with pytest.raises(RealisticError, match="no answer"):
        plots.plot_decision(m.real)
    results, table = solve(m), frontier(m, [0.5, 1.2, 2])
    e = CounterfactualExplainer(logistic([1, 2], -2), X).explain(X.iloc[0] * 0 + 0.3, count=2)
    region, decision = plots.plot_region(m.real), plots.plot_decision(m.real)
    progress, costs, changes = plots.plot_progress(results), plots.plot_frontier(table), plots.plot_changes(e)
    assert region.collections[-1].get_offsets().tolist() == [[m.x[0].value, m.x[1].value]]
    assert decision.collections[-1].get_offsets()[1, 0] == pytest.approx((m.x[1].value - X.b.min()) / np.ptp(X.b))
    assert progress.lines[1].get_ydata()[-1] == pyo.value(m.obj)
    assert costs.lines[0].get_ydata()[-1] == table["objective"].iloc[-1]
    assert sum(bar.get_width() for bar in changes.containers[0]) == pytest.approx(2 * e.distance)
    for axes in region, decision, progress, costs, changes, plots.plot_region(HullRegion(X), "b"):
        axes.figure.canvas.draw()
    with pytest.raises(RealisticError, match="numeric columns"):
        plots.plot_region(m.real, "c")
