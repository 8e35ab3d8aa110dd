"""A decision for each of many cases: frames as inputs, a context, `otherwise`, and the report on them all."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

from pyomo_realistic import EllipsoidRegion, HullRegion, LOFRegion, PredictorBlock, RealisticConstraint, frontier, plots
from pyomo_realistic.errors import InputError, NotEncodedError, UnsupportedError
from tests.portfolios import Portfolio, model, region, table
from tests.support import solve, status, transformed

PRICE, PRICES = ("price",), np.linspace(5, 15, 1001)
#: Few copies are solved one by one, and many in batches.
COUNTS = pytest.mark.parametrize("count", [3, 14])


def new(count):
    """Named customers. The second has an income far from all rows."""
    rows = table(PRICE, count, seed=5).rename(index="c{}".format)
    rows.loc["c1", "income"] = 9
    return rows


def pricing(rows, within=None, predictor=None, convert=lambda frame: frame, **options):
    m = pyo.ConcreteModel()
    m.I = pyo.Set(initialize=list(rows.index))
    m.price = pyo.Var(m.I, bounds=(5, 15))
    inputs = convert(rows.assign(price=list(m.price.values())))
    m.f = PredictorBlock(m.I, predictor=predictor or model("trees", PRICE), inputs=inputs)
    m.real = RealisticConstraint(m.I, inputs=inputs, region=within or region("context", PRICE), **options)
    m.obj = pyo.Objective(expr=sum(m.f[i].outputs[0] for i in m.I), sense=pyo.maximize)
    return m


def best_on_grid(rows, within, predictor):
    """Each row's most sales at a realistic price or at its own."""
    tried = rows.drop(columns="price").assign(k=range(len(rows))).merge(pd.Series(PRICES, name="price"), how="cross")
    sales = pd.Series(predictor.predict(tried[rows.columns])).where(within.contains(tried[rows.columns]))
    return np.fmax(sales.groupby(tried.k).max().to_numpy(), predictor.predict(rows))


def prices(m):
    return [each.value for each in m.price.values()]


@cache
def solved(count):
    m = pricing(new(count), otherwise=new(count)[["price"]])
    return m, solve(m)


@COUNTS
def test_each_case_gets_its_best_realistic_decision_or_its_own(count):
    (m, results), rows = solved(count), new(count)
    assert status(results) == "optimal"
    best = best_on_grid(rows, region("context", PRICE), model("trees", PRICE))
    assert model("trees", PRICE).predict(rows.assign(price=prices(m))) == pytest.approx(best, abs=1e-4 * best.sum())
    assert m.price["c1"].value == rows.price["c1"]


def test_a_frame_builds_the_blocks_that_rules_do():
    rows = new(4)
    m = pricing(rows, convert=lambda frame: frame.iloc[::-1, ::-1].assign(spare=1), otherwise=rows)
    cells = {i: {**rows.loc[i], "price": m.price[i]} for i in m.I}
    m.g = PredictorBlock(m.I, predictor=model("trees", PRICE), inputs=lambda m, i: cells[i])
    m.ruled = RealisticConstraint(
        m.I, inputs=lambda m, i: cells[i], region=region("context", PRICE), otherwise=lambda m, i: dict(rows.loc[i])
    )
    for i in m.I:
        for ours, theirs in (m.f[i], m.g[i]), (m.real[i], m.ruled[i]):
            assert vars(ours).keys() == vars(theirs).keys()
            assert len(ours.__getstate__()) == len(theirs.__getstate__())  # It reads each slot.
            assert list(ours.inputs) == list(theirs.inputs)
            assert all(a is b or a == b for a, b in zip(ours.entries, theirs.entries, strict=True))
        assert m.real[i].fallback == m.ruled[i].fallback == {"price": rows.price[i]}


@pytest.mark.parametrize("sets", [[], [[]], [["c0"]], [[1, 2], ["a", "b"]]])
def test_a_frame_of_one_row_serves_any_index_sets(sets):
    m, row = pyo.ConcreteModel(), new(3).iloc[:1]
    m.price = pyo.Var(bounds=(5, 15))
    m.f = PredictorBlock(*sets, predictor=model("trees", PRICE), inputs=row.assign(price=[m.price]))
    m.real = RealisticConstraint(
        *sets, inputs=row.assign(price=[m.price]), region=region("context", PRICE), otherwise=row
    )
    assert len(m.f) == len(m.real) == np.prod(list(map(len, sets)))
    for i in m.f:
        assert m.f[i].inputs["price"] is m.real[i].inputs["price"] is m.price
        assert (len(m.f[i].outputs), m.real[i].fallback) == (1, {"price": row.price.item()})


def test_each_index_has_outputs_of_its_own():
    m = pricing(new(3))
    m.plain = pyo.Var([0])
    first, second, _ = (block.outputs for block in m.f.values())
    assert vars(first).keys() == vars(m.plain).keys()
    first[0].setub(1)
    first.fix(0.5)
    assert (second[0].name, second[0].fixed, second[0].ub, second[0].value) == ("f[c1].outputs[0]", False, None, None)


@COUNTS
def test_the_report_has_a_row_for_each_index(count):
    m, rows, within, data = solved(count)[0], new(count), region("context", PRICE), table(PRICE)
    report, answers = m.real.report(1, targets=data.price), rows.assign(price=prices(m))
    found = report.table
    assert list(found.index) == list(rows.index)
    assert list(found) == ["price", "usual price", "prediction", "measured", "score", "status"]
    assert found.dtypes.astype(str).tolist() == [*["float64"] * 5, "category"]
    np.testing.assert_allclose(found.prediction, model("trees", PRICE).predict(answers))
    np.testing.assert_allclose(found.score, within.score(answers))
    assert found.status.tolist() == np.where(within.contains(answers), "realistic", "otherwise").tolist()
    assert found.drop("c1")["usual price"].to_numpy() == pytest.approx(10 + 2 * rows.drop("c1").income, abs=0.8)
    assert found.drop("c1").measured.to_numpy() == pytest.approx(answers.drop("c1").price, abs=1)
    assert f"{(found.status == 'otherwise').sum()} otherwise" in str(report)
    assert "taken" in m.real["c1"].report().facts["Otherwise"]
    assert "'income' is 9" in m.real["c1"].report().facts["Context"]


def test_the_report_keeps_integers_and_categories():
    for name, dtype in ("visits", "int64"), ("channel", "category"):
        m = Portfolio(("price", name), shared=None).declare()
        assert (m.real.report().table.status == "no answer").all()
        solve(m, gap=0.01)
        assert str(m.real.report().table[name].dtype) == dtype


@COUNTS
def test_a_far_context_is_named_when_nothing_else_is_allowed(count):
    results = solve(m := pricing(new(count)))
    assert status(results) == "infeasible"
    assert all(part in results.solver.message for part in ("real[c1]", "'income' is 9", "otherwise="))
    assert (m.real.report().table.status == "no answer").all()


def test_fixed_inputs_without_a_context_lead_to_one():
    message = solve(pricing(new(3), LOFRegion(table(PRICE)))).solver.message
    assert message.startswith("Make the fixed inputs a context: LOFRegion(X, context=['age', 'income'])")
    assert f"{LOFRegion(table(PRICE)).coverage:.0%}" in message
    assert len(message) < 420


@COUNTS
@pytest.mark.parametrize("kind", [LOFRegion, HullRegion, EllipsoidRegion])
def test_otherwise_with_each_kind_of_region(kind, count):
    rows, within, predictor = new(count), kind(table(PRICE, 120)), model("linear", PRICE)
    rows.loc["c2", "price"] = 5.5  # Not realistic, and better than all that is.
    results = solve(m := pricing(rows, within, predictor, otherwise=rows), time_limit=20)
    assert status(results) == "optimal"
    assert [m.price[i].value for i in ("c1", "c2")] == rows.price[["c1", "c2"]].tolist()
    assert pyo.value(m.obj) == pytest.approx(best_on_grid(rows, within, predictor).sum(), rel=2e-3)


def test_otherwise_in_the_transformation():
    m = transformed(pricing(new(3), otherwise=new(3)[["price"]]))
    assert pyo.value(m.obj) == pytest.approx(pyo.value(solved(3)[0].obj), rel=1e-3)
    assert m.price["c1"].value == pytest.approx(new(3).price["c1"])


@COUNTS
def test_otherwise_as_a_mapping_a_rule_and_a_param(count):
    for otherwise in {"price": 14.5}, lambda m, i: {"price": 14.5} if i == "c1" else None:
        solve(m := pricing(new(count), otherwise=otherwise))
        assert m.price["c1"].value == 14.5
    m.last = pyo.Param(initialize=12, mutable=True)
    m.real.deactivate()
    m.again = RealisticConstraint(
        m.I, inputs=lambda m, i: m.f[i].inputs, region=m.real["c1"].region, otherwise={"price": m.last}
    )
    for m.last in 13, 6:
        solve(m)
        assert m.price["c1"].value == m.last.value


@COUNTS
def test_otherwise_does_not_override_bounds(count):
    assert status(solve(pricing(new(count), otherwise={"price": 20}))) == "infeasible"


@pytest.mark.parametrize(
    ("otherwise", "message"),
    [
        ({"cost": 3}, "otherwise names 'cost'"),
        (3, "must be a mapping"),
        (pd.DataFrame({"price": [1, 2]}), "no row for"),
    ],
)
def test_a_bad_otherwise_is_refused(otherwise, message):
    with pytest.raises((InputError, TypeError), match=message):
        pricing(new(3), otherwise=otherwise)


def test_a_context_that_can_move_is_refused():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(["age", "income", "price"], bounds=(0, 15), initialize=0.5)
    m.real = RealisticConstraint(inputs=m.x, region=region("context", PRICE))
    m.obj = pyo.Objective(expr=m.x["price"])
    with pytest.raises(UnsupportedError, match=r"'age' of real is in its region's context"):
        solve(m)
    m.x["age"].fix()
    m.x["income"].fix()
    assert status(solve(m)) == "optimal"
    realistic = region("context", PRICE).contains(pd.DataFrame({"age": 0.5, "income": 0.5, "price": PRICES}))
    assert m.x["price"].value == pytest.approx(PRICES[realistic].min(), abs=0.011)


def as_polars(frame):
    pl = pytest.importorskip("polars")
    return pl.DataFrame(
        [pl.Series(name, list(each), pl.Object if name == "price" else None) for name, each in frame.items()]
    )


@pytest.mark.parametrize("convert", [lambda X: X.iloc[::-1, ::-1], lambda X: X.assign(note="spare"), as_polars])
def test_frames_are_matched_by_label_and_name(convert):
    solve(m := pricing(new(14), convert=convert, otherwise=new(14).iloc[::-1]))
    assert prices(m) == prices(solved(14)[0])


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda X: X.iloc[1:], r"no row for f\[c0\]"),
        (lambda X: pd.concat([X, X]), "repeats the index"),
        (lambda X: X.drop(columns="age"), "lack 'age'"),
        (lambda X: X.assign(age=[0, np.nan, 0]), r"'age' of f\[c1\] is missing"),
    ],
)
def test_a_bad_frame_is_refused(convert, message):
    with pytest.raises(InputError, match=message):
        pricing(new(3), convert=convert)


def test_a_frame_with_two_levels_in_its_index():
    rows = new(4).set_axis(pd.MultiIndex.from_product([["north", "south"], [1, 2]]))
    solve(m := pricing(rows, otherwise=rows))
    assert m.real.report().table.index.equals(rows.index)
    assert m.price["north", 2].value == rows.price["north", 2]


@COUNTS
def test_blanks_and_dates_as_context(count):
    def gappy(rows):
        days = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(len(rows)) * 37 % 300, "D")
        return rows.assign(age=rows.age.mask(rows.age > 0.3), day=days)

    data, rows = gappy(table(PRICE)), gappy(new(count))
    within = LOFRegion(data, context=["age", "income", "day"])
    predictor = HistGradientBoostingRegressor(max_iter=10).fit(
        data.drop(columns="day"), 9 * data.age.isna() - data.price
    )
    m = pricing(rows, within, predictor, otherwise=rows)
    assert status(solve(m)) == "optimal"
    answers, found = rows.assign(price=prices(m)), m.real.report().table
    assert rows.age.isna().any()
    np.testing.assert_allclose(found.prediction, predictor.predict(answers.drop(columns="day")))
    assert (within.contains(answers) == (found.status == "realistic")).all()
    assert (found.status == "realistic").mean() > 0.6


def test_clones_and_pickles_solve_alike():
    m = pricing(new(14), otherwise=new(14)[["price"]])
    for twin in m.clone(), pickle.loads(pickle.dumps(m)):
        solve(twin)
        assert prices(twin) == prices(solved(14)[0])
    assert prices(m) == [None] * 14


@pytest.mark.parametrize("change", [lambda block: block["c0"].deactivate(), lambda block: block.__delitem__("c0")])
def test_a_plain_solver_is_stopped_for_as_long_as_one_index_is_left(change):
    m = pricing(new(3))
    m.f.deactivate()
    change(m.real)
    with pytest.raises(NotEncodedError):
        pyo.SolverFactory("highs").solve(m)


def test_outputs_answer_to_names_and_positions():
    X = np.random.default_rng(0).random((20, 2))
    m, predictor = pyo.ConcreteModel(), LinearRegression().fit(X, X * [2, 3])
    m.x = pyo.Var(range(2), bounds=(0, 1))
    m.f = PredictorBlock(predictor=predictor, inputs=m.x, outputs=["H2", "CO"])
    m.most = pyo.Constraint(expr=m.f.outputs["CO"] <= 1.5)
    m.obj = pyo.Objective(expr=m.f.outputs["H2"] + m.f.outputs[1], sense=pyo.maximize)
    for each in transformed(m), m:
        solve(m)
        assert [each.f.outputs[key].value for key in ("H2", 0, "CO")] == pytest.approx([2, 2, 1.5])
    with pytest.raises(InputError, match="2 output"):
        m.g = PredictorBlock(predictor=predictor, inputs=m.x, outputs=["H2"])


def test_a_frontier_over_a_param():
    m = pricing(new(14), otherwise=new(14)[["price"]])
    m.least = pyo.Param(initialize=0, mutable=True)
    m.level = pyo.Constraint(expr=sum(m.price.values()) >= 14 * m.least)
    found = frontier(m, over=m.least, values=[5, 10, 15])
    assert found.status.tolist() == ["optimal", "optimal", "infeasible"]
    assert (m.least.value, prices(m)) == (0, [None] * 14)
    for m.least, objective in zip(found.least[:2], found.objective, strict=False):
        assert solve(m).problem.lower_bound == pytest.approx(objective, rel=2e-4)
    assert found.objective[0] > found.objective[1]
    with pytest.raises(TypeError, match="mutable Param"):
        frontier(m, over=m.price, values=[1])


def test_plots_show_the_users_units():
    pytest.importorskip("matplotlib")
    m = solved(3)[0]
    ax = plots.plot_region(m.real["c0"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "price")
    assert ax.collections[-1].get_offsets().tolist() == [[new(3).age["c0"], m.price["c0"].value]]
    assert "usual in this context" in plots.plot_decision(m.real["c0"]).get_legend_handles_labels()[1]
