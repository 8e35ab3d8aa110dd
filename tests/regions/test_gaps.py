"""Blanks in a region's data."""

import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

from pyomo_realistic import EllipsoidRegion, HullRegion, LOFRegion, RealisticConstraint
from tests.support import solve, status

KINDS = pytest.mark.parametrize("kind", [LOFRegion, HullRegion, EllipsoidRegion])


def table():
    """Where the income is blank, the loan is small."""
    rng = np.random.default_rng(0)
    blank = rng.random(400) < 0.3
    income = np.where(blank, np.nan, rng.uniform(20, 60, 400))
    return pd.DataFrame({"income": income, "loan": rng.uniform(0, 2, 400) + 10 * ~blank})


@KINDS
def test_a_blank_is_like_other_blanks(kind):
    rows, region = pd.DataFrame({"income": [np.nan, np.nan, 40, 40], "loan": [1, 11, 1, 11]}), kind(table())
    for each in region, pickle.loads(pickle.dumps(region)), kind(table().convert_dtypes()):
        assert each.contains(rows).tolist() == [True, False, False, True]


@KINDS
@pytest.mark.parametrize(("blank", "least"), [(True, 0), (False, 10)])
def test_a_fixed_input_may_be_blank_and_a_variable_never_is(kind, blank, least):
    m = pyo.ConcreteModel()
    m.loan, m.income = pyo.Var(), pyo.Var()
    m.real = RealisticConstraint(inputs={"income": None if blank else m.income, "loan": m.loan}, region=kind(table()))
    m.obj = pyo.Objective(expr=m.loan)
    assert status(solve(m)) == "optimal"
    assert m.loan.value == pytest.approx(least, abs=0.5)
    assert pd.isna(m.real.report().table.loc["income", "decision"]) == blank
