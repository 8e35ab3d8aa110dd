"""The tasks of `field`: default estimators on real tables, with every column scaled to [0, 1]."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import cycle, product

import numpy as np
import pandas as pd
from sklearn import datasets

from pyomo_realistic import LOFRegion

MOST_ROWS, REGION_ROWS = 5000, 500

#: The module, the stem of the class's name, and the settings beyond a seed.
ESTIMATORS = {
    "lightgbm": ("lightgbm", "LGBM", {"n_jobs": 1, "verbose": -1}),
    "xgboost": ("xgboost", "XGB", {"n_jobs": 1, "n_estimators": 100}),  # The default, which PySCIPOpt-ML needs stated.
    "boosting": ("sklearn.ensemble", "GradientBoosting", {}),
    "forest": ("sklearn.ensemble", "RandomForest", {}),
    "network": ("sklearn.neural_network", "MLP", {}),
    "deep": ("sklearn.neural_network", "MLP", {"hidden_layer_sizes": (20, 20, 20)}),
}

TABLES = ("diabetes", "concrete", "diet", "avocado", "reformer", "wine", "cancer")
SHAPES = ("box", "budget", "region", "nearest")

#: Each is `table-estimator-shape`. The search is profiled and mended on these.
TUNING = (
    "diabetes-lightgbm-box",
    "diabetes-xgboost-box",
    "diabetes-boosting-budget",
    "diabetes-forest-box",
    "diabetes-network-box",
    "diabetes-deep-region",
    "concrete-xgboost-budget",
    "concrete-forest-box",
    "concrete-boosting-region",
    "concrete-network-budget",
    "concrete-deep-box",
    "diet-lightgbm-box",
    "diet-boosting-box",
    "diet-xgboost-region",
    "diet-network-box",
    "diet-deep-budget",
    "avocado-xgboost-box",
    "avocado-lightgbm-budget",
    "reformer-forest-budget",
    "reformer-network-region",
    "wine-boosting-box",
    "wine-xgboost-box",
    "wine-network-region",
    "cancer-xgboost-nearest",
    "cancer-forest-nearest",
    "wine-forest-nearest",
    "concrete-xgboost-nearest",
    "diabetes-network-nearest",
)


def _held_out():
    """Each estimator in each shape, on the tables in turn. A tuning task is passed over."""
    tables = cycle(TABLES)
    for estimator, shape in product(ESTIMATORS, SHAPES):
        yield next(name for table in tables if (name := f"{table}-{estimator}-{shape}") not in TUNING)


HELD_OUT = tuple(_held_out())


@dataclass(frozen=True)
class Task:
    """Maximise the prediction over the unit box, or find the point of class 1 nearest to `query` in the l1 norm.

    `budget` caps the sum of the inputs. `region` is a union of boxes, so that each mixed-integer solver can take it.
    """

    X: np.ndarray
    model: object
    budget: float | None = None
    region: LOFRegion | None = None
    query: np.ndarray | None = None

    @property
    def width(self):
        return self.X.shape[1]

    @property
    def is_network(self):
        return hasattr(self.model, "coefs_")

    def boxes(self):
        centres, reach = self.region.pieces.centres, self.region.radii[:, None] * self.region.scales
        return centres - reach, centres + reach

    def value(self, point):
        """By the model's own `predict`. Larger is better, and NaN is no answer."""
        prediction = self.model.predict(np.array([point], dtype=float))[0]
        if self.query is None:
            return float(prediction)
        return -float(np.abs(point - self.query).sum()) if prediction == 1 else np.nan


def _table(data, name):
    if name in ("diabetes", "cancer"):
        load = datasets.load_diabetes if name == "diabetes" else datasets.load_breast_cancer
        X, y = load(return_X_y=True, as_frame=True)
        return X.drop(columns="sex", errors="ignore"), y
    file = {"diet": "wfp_palatability", "avocado": "avocado_2015_2022", "wine": "wine_quality_red"}.get(name, name)
    rows = pd.read_csv(data / "decision" / f"{file}.csv").head(MOST_ROWS)
    if name == "avocado":
        rows = rows.query("region != 'Total_US'")
        size = rows.groupby("region")["units_sold"].transform("mean")
        return rows[["price", "year", "month"]].assign(size=size), rows["units_sold"]
    if name == "reformer":
        return rows.iloc[:, :2], rows["H2"]
    return rows.iloc[:, :-1], rows.iloc[:, -1]


@cache
def task(data, name):
    table, estimator, shape = name.split("-")
    X, y = (part.to_numpy(dtype=float) for part in _table(data, table))
    X = X[:, np.ptp(X, axis=0) > 0]
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    module, stem, settings = ESTIMATORS[estimator]
    kind = getattr(import_module(module), stem + ("Classifier" if shape == "nearest" else "Regressor"))
    model = kind(random_state=0, **settings)
    if shape == "nearest":
        model.fit(X, (y > y.mean()).astype(int))
        # The row of median confidence among those that get the other class.
        refused = X[model.predict(X) == 0]
        return Task(X, model, query=refused[np.argsort(model.predict_proba(refused)[:, 1])[len(refused) // 2]])
    model.fit(X, (y - y.mean()) / y.std())
    if shape == "region":
        rows = np.random.default_rng(0).permutation(X)[:REGION_ROWS]
        return Task(X, model, region=LOFRegion(rows, norm=np.inf))
    return Task(X, model, budget=float(np.quantile(X.sum(axis=1), 0.25)) if shape == "budget" else None)
