"""Adult, COMPAS and Credit as MACE declares them, with models and queries."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

from pyomo_realistic import CounterfactualExplainer

SETS = ("adult", "compas", "credit")
TRAINING_ROWS = 10_000


@dataclass(frozen=True)
class Task:
    X: pd.DataFrame
    y: pd.Series
    categorical: list
    ordinal: dict
    target: int

    @property
    def numeric(self):
        return [name for name in self.X if name not in self.categorical and name not in self.ordinal]

    def explainer(self, model, **options):
        return CounterfactualExplainer(model, self.X, categorical=self.categorical, ordinal=self.ordinal, **options)

    def queries(self, model, count):
        """Rows outside the training rows, where there are any, that get the unwanted class."""
        rows = self.X.iloc[::-1].head(3000)
        return rows[model.predict(rows) != self.target].head(count)

    def changes(self, row, others):
        """Each feature's change from `row`, computed apart from the package."""
        changes = (others - row).abs() / (self.X.max() - self.X.min())
        changes[self.categorical] = (changes[self.categorical] > 0).astype(float)
        return changes.to_numpy(dtype=float)

    def distance(self, row, others, norm=1):
        changes = self.changes(row, others)
        if norm == 0:
            return (changes > 0).mean(axis=1)
        return np.linalg.norm(changes, norm, axis=1) / changes.shape[1] ** (1 / norm)


@cache
def task(data, name):
    schema = json.loads((data / "tabular" / "mace_schema.json").read_text())[f"mace_{name}.csv"]
    rows = pd.read_csv(data / "tabular" / f"mace_{name}.csv").sample(frac=1, random_state=0).reset_index(drop=True)
    kinds = {feature: about["type"] for feature, about in schema["features"].items()}
    X = rows[list(kinds)].astype({feature: float if kind == "numeric-real" else int for feature, kind in kinds.items()})
    ordinal = {feature: sorted(map(int, set(X[feature]))) for feature, kind in kinds.items() if kind == "ordinal"}
    categorical = [feature for feature, kind in kinds.items() if kind == "categorical"]
    return Task(X, rows[schema["label"]], categorical, ordinal, target=0 if name == "compas" else 1)


@cache
def model(data, name, layers):
    """A network with these hidden layers, or with `"forest"` 50 trees of depth 6."""
    job = task(data, name)
    levels = [*job.categorical, *job.ordinal]
    encoder = OneHotEncoder(categories=[sorted(set(job.X[each])) for each in levels], sparse_output=False)
    columns = make_column_transformer((encoder, levels), (MinMaxScaler(), job.numeric))
    if layers == "forest":
        classifier = RandomForestClassifier(50, max_depth=6, random_state=0)
    else:
        classifier = MLPClassifier(hidden_layer_sizes=layers, max_iter=40, learning_rate_init=0.003, random_state=0)
    return make_pipeline(columns, classifier).fit(job.X.head(TRAINING_ROWS), job.y.head(TRAINING_ROWS))
