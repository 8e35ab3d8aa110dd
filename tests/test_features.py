"""Every form of table gives the same features and points, or an error that names the column and the value."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pyomo_realistic import (
    CounterfactualExplainer,
    EllipsoidRegion,
    HullRegion,
    LOFRegion,
    PredictorBlock,
    RealisticConstraint,
    read_predictor,
)
from pyomo_realistic.errors import InputError, InputTypeError, RealisticError
from pyomo_realistic.features import Features
from tests.zoo.tabular import LABELS, NUMBERS, data, encoded, forest, histogram, lgbm, scaled, xgb

STAMP = 1_700_000_000_000_000_001


@pytest.fixture
def pl():
    return pytest.importorskip("polars")


@pytest.fixture(params=["polars", "lazy polars", "pyarrow"])
def foreign(request):
    """Makes a table of another library from a pandas one."""
    library = pytest.importorskip(request.param.split()[-1])
    build = getattr(library, {"polars": "DataFrame", "lazy polars": "LazyFrame", "pyarrow": "table"}[request.param])
    return lambda frame: build(frame.to_dict("list"))


def through(table):
    return Features.of(table).frame(table)


@pytest.mark.parametrize("kind", [LOFRegion, HullRegion, EllipsoidRegion])
def test_regions_take_other_frames_by_name(kind, foreign):
    X, _ = data("mixed")
    fresh = X[:20].assign(size=X["size"][:20] + 0.3)
    region = kind(foreign(X))
    assert region.features.names == list(X)
    np.testing.assert_allclose(region.score(foreign(fresh.iloc[:, ::-1])), kind(X).score(fresh), atol=1e-12)


def test_targets_are_matched_by_name(foreign):
    region = HullRegion([[0], [1]], foreign(pd.DataFrame({"a": [0, 1], "b": [0, 10]})))
    assert region.contains([0.5, 0.5], foreign(pd.DataFrame({"b": [5, 0.5], "a": [0.5, 5]}))).tolist() == [True, False]


def test_a_polars_series(pl):
    region = HullRegion(pl.Series("x", [0, 1, 2]), pl.Series([0, 1, 4]))
    assert region.features.names == ["x"]
    assert region.contains(pl.Series("x", [1, 1]), pl.Series("y", [0.9, 1.5])).tolist() == [False, True]
    assert region.contains({"x": pl.Series([1, 3])}).tolist() == [True, False]


def test_polars_types_are_kept(pl):
    pl.Series(["another column's"], dtype=pl.Categorical)
    columns = {
        "small": pl.Series([1, 2], dtype=pl.Int8),
        "single": pl.Series([0.1, None], dtype=pl.Float32),
        "stamp": [STAMP, None],
        "count": pl.Series([None, 2], dtype=pl.UInt16),
        "flag": [True, None],
        "town": pl.Series(["b", "a"], dtype=pl.Categorical),
        "size": pl.Series(["s", None], dtype=pl.Enum(["s", "m", "l"])),
    }
    expected = {
        "small": np.array([1, 2], dtype="int8"),
        "single": np.array([0.1, np.nan], dtype="float32"),
        "stamp": pd.array([STAMP, None], dtype="Int64"),
        "count": pd.array([None, 2], dtype="UInt16"),
        "flag": pd.array([True, None], dtype="boolean"),
        "town": pd.Categorical(["b", "a"]),
        "size": pd.Categorical(["s", None], ["s", "m", "l"], ordered=True),
    }
    pd.testing.assert_frame_equal(through(pl.DataFrame(columns)), pd.DataFrame(expected), check_exact=True)


def test_pyarrow_types_are_kept():
    pa = pytest.importorskip("pyarrow")
    columns = {
        "single": np.array([0.1, np.nan], dtype="float32"),
        "stamp": pd.array([STAMP, None], dtype="Int64"),
        "town": pd.Categorical([7, 5]),
        "size": pd.Categorical(["s", None], ["s", "m", "l"], ordered=True),
    }
    frame = pd.DataFrame(columns)
    pd.testing.assert_frame_equal(through(pa.Table.from_pandas(frame)), frame, check_exact=True)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([[1], [2], [3]], r"'a' has \[1\]"),
        (pd.date_range("2020-01-01", periods=3).tolist(), "'a' has type datetime"),
        (pd.date_range("2020-01-01", periods=3, tz="UTC").tolist(), "'a' has type datetime"),
        (pd.date_range("2020-01-01", periods=3).date.tolist(), "'a' has type datetime"),
    ],
)
def test_bad_columns_of_other_frames(column, message, foreign):
    with pytest.raises(RealisticError, match=message):
        HullRegion(foreign(pd.DataFrame({"a": pd.Series(column, dtype=object)})))


def with_output(library):
    columns = make_column_transformer((OneHotEncoder(sparse_output=False), LABELS), remainder="passthrough")
    return make_pipeline(columns, StandardScaler(), Ridge()).set_output(transform=library)


@pytest.mark.parametrize(
    ("build", "labels"),
    [
        (lambda: scaled(Ridge()), None),
        (forest, None),
        (lgbm, None),
        (xgb, None),
        (lambda: encoded(Ridge()), "String"),
        (lambda: encoded(forest()), "Categorical"),
        (lambda: with_output("polars"), "String"),
        (histogram, "Categorical"),
        (histogram, "Enum"),
        (lambda: xgb(enable_categorical=True), "Enum"),
    ],
)
def test_models_fitted_on_polars(build, labels, pl):
    X, y = data("mixed")
    table, model = pl.DataFrame(X.to_dict("list")), build()
    kind = pl.Enum(["web", "west", "south", "north", "east"]) if labels == "Enum" else getattr(pl, labels or "String")
    table = table.cast({"shop": kind}) if labels else table.select(NUMBERS)
    if type(model).__module__.startswith(("lightgbm", "xgboost")):
        pytest.importorskip("pyarrow")  # They take polars through it.
    predictor = read_predictor(model.fit(table, y))
    np.testing.assert_allclose(predictor.predict(table[:, ::-1])[:, 0], model.predict(table), atol=1e-5)
    points = predictor.features.encode(table)
    assert predictor.agrees(points, predictor.scores(points)).all()


def test_a_counterfactual_from_polars(pl):
    X, y = data()
    table = pl.DataFrame(X.to_dict("list"))
    model = Ridge().fit(table, y)
    found = CounterfactualExplainer(model, table.lazy()).explain(table[[int(y.argmin())]], (1, None)).counterfactuals
    assert model.predict(found) == pytest.approx(1, abs=1e-3)


def test_a_frame_of_one_row_as_inputs(foreign):
    X, y = data()
    model, row, m = Ridge().fit(X, y), X[:1].iloc[:, ::-1], pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 1))
    m.constant = PredictorBlock(predictor=model, inputs=foreign(row))
    m.varying = PredictorBlock(predictor=model, inputs=row.assign(size=[m.x]))
    assert m.constant.inputs == X.iloc[0].to_dict()
    assert m.varying.inputs["size"] is m.x
    with pytest.raises(InputTypeError, match="one row, not 150"):
        m.real = RealisticConstraint(inputs=foreign(X), region=HullRegion(X))


@pytest.mark.parametrize(
    "rows",
    [
        {"t": STAMP, "x": 0.5},
        {"t": [STAMP], "x": [0.5]},
        pd.Series({"t": STAMP, "x": 0.5}, dtype=object),
        pd.Series({"t": STAMP, "x": 1}),
        [pd.Series({"t": STAMP, "x": 1}), pd.Series({"t": 1, "x": 0.5}, dtype=object)],
        [{"t": STAMP, "x": 0.5}],
        [STAMP, 0.5],
        [(STAMP, 0.5)],
        np.array([[STAMP, 1]]),
        pd.DataFrame({"x": [0.5], "t": [STAMP]}),
    ],
)
def test_large_integers_stay_exact(rows):
    assert int(Features.of(pd.DataFrame({"t": [0], "x": [0.0]})).frame(rows)["t"].iloc[0]) == STAMP


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, np.ma.masked_invalid])
def test_sparse_and_masked_arrays(form):
    X, y = data("array")
    np.testing.assert_array_equal(LOFRegion(form(X)).score(form(X + 1)), LOFRegion(X).score(X + 1))
    model = Ridge().fit(X, y)
    np.testing.assert_allclose(read_predictor(model).predict(form(X))[:, 0], model.predict(X))


def test_a_masked_value_is_missing():
    X = np.ma.masked_equal([[0, 1], [2, -999], [4, 0]], -999)
    with pytest.raises(InputError, match=r"Column 1 has 1 missing .* position 1"):
        HullRegion(X.data).contains(X)
    m = pyo.ConcreteModel()
    with pytest.raises(InputError, match="input 1 is missing"):
        m.real = RealisticConstraint(inputs=X[1], region=HullRegion(X.data))
    assert X.data[1, 1] == -999


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(("stray", "count"), [("", 3), (" ", 3), ("?", 3), ("n/a", 50), ([1, 2], 3), ({"a": 1}, 3)])
def test_a_stray_cell_is_named(stray, count, as_text):
    clean = pd.DataFrame({"x": 1.0, "pay": np.arange(count) / 2})
    cells = [str(value) if as_text else value for value in clean["pay"]]
    cells[1] = stray
    dirty = clean.assign(pay=cells)
    rows = dirty.to_numpy().tolist()
    for use, name in [
        (lambda: HullRegion(dirty), "'pay'"),
        (lambda: HullRegion(clean).contains(dirty), "'pay'"),
        (lambda: HullRegion(clean).contains(dirty.iloc[1]), "'pay'"),
        (lambda: HullRegion(rows), "1"),
    ]:
        with pytest.raises(RealisticError) as caught:
            use()
        assert f"Column {name}" in str(caught.value) and f"{stray!r} at row position" in str(caught.value)


def test_a_list_among_labels_is_named():
    with pytest.raises(InputTypeError, match=r"'town' has \['a'\]"):
        HullRegion(pd.DataFrame({"town": ["a", "b"]})).contains(pd.DataFrame({"town": ["a", ["a"]]}))


@pytest.mark.parametrize(
    "labels", [["2", "4", "5more"], ["01234", "99999"], ["", "a"], [(1, 2), (3, 4)], pd.Categorical(["", "1", "2"])]
)
def test_labels_that_look_like_numbers(labels):
    assert Features.of(pd.DataFrame({"a": labels}))[0].categories == tuple(labels)


@pytest.mark.parametrize("rows", [[[1, 2], [3]], [1, [2, 3]], {0: [1, 2], 1: [3]}])
def test_ragged_rows(rows):
    with pytest.raises(InputError, match="do not form a table"):
        Features.positional(2).frame(rows)
