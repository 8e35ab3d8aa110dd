"""Choosing a reader, and checking what it returns."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from pyomo_realistic.errors import InputError, InputTypeError, UnsupportedError
from pyomo_realistic.readers import read_predictor, register_reader, registry
from tests.zoo.tabular import CASES, data, scaled


@dataclass
class Wrapper:
    inner: object


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", [])


@pytest.fixture
def model():
    return CASES["linear"]()[0]


def test_a_predictor_passes_through(model):
    predictor = read_predictor(model)
    assert read_predictor(predictor) is predictor


def test_a_reader_may_return_a_model_or_a_predictor(model):
    register_reader(Wrapper, lambda wrapper: wrapper.inner)
    predictor = read_predictor(Wrapper(Wrapper(model)))
    assert predictor.original.model is model
    assert read_predictor(Wrapper(predictor)) is predictor


def test_decorator_predicate_and_order(model):
    register_reader(Wrapper, lambda wrapper: None)

    @register_reader(lambda candidate: hasattr(candidate, "inner"))
    def unwrap(wrapper):
        return wrapper.inner

    assert unwrap(Wrapper(1)) == 1
    assert read_predictor(Wrapper(model)).original.model is model


def test_readers_apply_to_the_last_step_of_a_pipeline():
    class Logged(Ridge):
        def predict(self, X):
            return super().predict(X)

    def as_ridge(logged):
        ridge = Ridge()
        vars(ridge).update(vars(logged))
        return ridge

    register_reader(Logged, as_ridge)
    X, y = data()
    model = scaled(Logged()).fit(X, y)
    np.testing.assert_allclose(read_predictor(model).predict(X)[:, 0], model.predict(X))


def test_bad_registrations(model):
    with pytest.raises(InputTypeError, match="class or a predicate"):
        register_reader("Wrapper", print)
    with pytest.raises(InputTypeError, match="function of the model"):
        register_reader(Wrapper, 3)
    register_reader(Wrapper, lambda wrapper: None)
    with pytest.raises(InputTypeError, match="returned None"):
        read_predictor(Wrapper(model))
    register_reader(Wrapper, Wrapper)
    with pytest.raises(UnsupportedError, match="keep returning"):
        read_predictor(Wrapper(model))


@pytest.mark.parametrize(
    ("name", "change"), [("linear", {"link": "sigmoid"}), ("logistic", {"classes": ("yes", "no")})]
)
def test_a_wrong_reading_is_caught(name, change):
    register_reader(Wrapper, lambda wrapper: replace(read_predictor(wrapper.inner), **change))
    with pytest.raises(UnsupportedError, match="Wrapper cannot be read exactly"):
        read_predictor(Wrapper(CASES[name]()[0]))


@pytest.mark.parametrize("limit", [30, 3e3, 3e5])
def test_the_check_looks_far_from_the_centre(limit):
    model = Ridge().fit(*data("unit"))
    predict = model.predict
    model.predict = lambda X: predict(X.clip(-limit, limit))
    assert "cannot be read exactly" in read_predictor(model).function.obstacle


def test_the_check_looks_where_the_thresholds_are():
    predictor = read_predictor(CASES["forest"]()[0])
    trees = predictor.function
    trees.threshold[trees.column == 0] += 5  # Prices lie between 90 and 120.
    register_reader(Wrapper, lambda wrapper: wrapper.inner)
    with pytest.raises(UnsupportedError, match="cannot be read exactly"):
        read_predictor(Wrapper(predictor))


@pytest.mark.parametrize("option", [{"input_shape": (3,)}, {"lipschitz": 1.0}])
def test_options_of_other_kinds(model, option):
    for candidate in (model, read_predictor(model)):
        with pytest.raises(InputError, match=f"`{next(iter(option))}` applies to"):
            read_predictor(candidate, **option)


def test_lipschitz_does_not_apply_to_onnx():
    with pytest.raises(InputError, match="`lipschitz` applies to torch"):
        read_predictor("model.onnx", lipschitz=1.0)


def test_no_framework_is_imported_up_front():
    frameworks = {"torch", "lightgbm", "xgboost", "catboost", "keras"}
    code = f"import sys, pyomo_realistic.readers; assert not {frameworks} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
