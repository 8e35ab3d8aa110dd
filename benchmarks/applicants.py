"""Applicants and models as a lender would have them: raw columns, default settings, and features that cannot change."""

from dataclasses import dataclass
from functools import cache

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

HELD_OUT = 0.25


@dataclass(frozen=True)
class Book:
    X: pd.DataFrame
    y: pd.Series
    held_out: pd.DataFrame
    immutable: list
    tolerance: dict

    def rejected(self, model, count):
        return self.held_out[model.predict(self.held_out) == 0].head(count)


@cache
def book(data, name):
    """`dummies` is Adult after `pd.get_dummies`, and `wide` has 80 generated real columns."""
    if name == "credit":
        X = pd.read_csv(data / "tabular" / "mace_credit.csv")
        y, amounts = X.pop(X.columns[0]).astype(int), [column for column in X if "Amount" in column]
        X, immutable = X.astype(dict.fromkeys(amounts, float)).astype({"AgeGroup": int}), ["isMale", "isMarried"]
        immutable, tolerance = [*immutable, "AgeGroup"], dict.fromkeys(amounts, 50)
    elif name == "wide":
        X, y = make_classification(5000, 80, n_informative=10, random_state=0)
        X, y, immutable = pd.DataFrame(X).add_prefix("x"), pd.Series(y), []
        tolerance = dict.fromkeys(X, 0.05)
    else:
        X = pd.read_csv(data / "tabular" / "adult_raw.csv").drop(columns=["split", "fnlwgt", "education"])
        y, fixed = (X.pop("income") == ">50K").astype(int), ("age", "race", "sex", "native", "marital", "relation")
        X = pd.get_dummies(X) if name == "dummies" else X
        immutable = [column for column in X if column.startswith(fixed)]
        tolerance = {"capital_gain": 200, "capital_loss": 50, "hours_per_week": 2}
    held_out = X.sample(frac=HELD_OUT, random_state=0)
    return Book(X.drop(held_out.index), y.drop(held_out.index), held_out, immutable, tolerance)


@cache
def lender(data, name, kind):
    from lightgbm import LGBMClassifier

    rows = book(data, name)
    classifier = {
        "booster": LGBMClassifier(verbose=-1),
        "500 trees": LGBMClassifier(n_estimators=500, verbose=-1),
        "forest": RandomForestClassifier(random_state=0),
        "network": MLPClassifier((20, 20), max_iter=30, random_state=0),
        "neighbours": KNeighborsClassifier(),
    }[kind]
    words = list(rows.X.select_dtypes(exclude=["number", "bool"]))
    numbers = StandardScaler() if kind in ("network", "neighbours") else "passthrough"
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, words), remainder=numbers), classifier).fit(rows.X, rows.y)
