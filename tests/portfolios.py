"""Random models of many customers, and their optimum by a grid and SciPy's MILP solver."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from scipy import sparse
from scipy.optimize import LinearConstraint, milp
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pyomo_realistic import EllipsoidRegion, HullRegion, LOFRegion, PredictorBlock, RealisticConstraint

CHANNELS = ["call", "mail", "shop"]
BOUNDS = {"price": (5, 15), "bonus": (0, 6), "gift": (0, 4), "visits": (0, 8)}
DECISIONS = [
    ("price",),
    ("visits",),
    ("channel",),
    ("price", "bonus"),
    ("price", "channel"),
    ("price", "visits"),
    ("price", "bonus", "gift"),
]
OPTIONS = {
    "decisions": DECISIONS,
    "kind": ["network", "trees", "tanh", "linear"],
    "region": [None, "plain", "context", "context", "context", "hull", "ellipsoid"],
    "shared": [None, "supply", "spend", "both", "overtime", "groups"],
    "local": [None, None, "change", "floor"],
    "goal": ["sales", "profit", "least"],
}


def customers(count, seed):
    rng = np.random.default_rng(seed)
    age, income = rng.uniform(-1, 1, (2, count))
    columns = {
        "price": 10 + 2 * income + rng.normal(0, 0.7, count),
        "bonus": 3 + age + rng.normal(0, 0.5, count),
        "gift": 2 + rng.normal(0, 0.5, count),
        "visits": np.round(4 + 1.5 * age + rng.normal(0, 1, count)).astype(int),
    }
    channel = np.where(rng.random(count) < 0.5, "mail", np.where(age > 0, "call", "shop"))
    clipped = {name: np.clip(values, *BOUNDS[name]) for name, values in columns.items()}
    return pd.DataFrame({"age": age, "income": income, **clipped, "channel": channel})


def table(decisions, count=500, seed=0):
    return customers(count, seed)[["age", "income", *decisions]]


@cache
def model(kind, decisions):
    X = table(decisions)
    whole = X.reindex(columns=list(BOUNDS), fill_value=0).assign(call=X.get("channel", "") == "call")
    y = 12 + X.income - 0.8 * whole.price + np.sin(2 * whole.price + X.age) + np.sin(whole.bonus * (1 + X.age / 3))
    y += whole.gift * (3 - whole.gift) / 2 + np.sin(whole.visits + X.age) + whole.call * X.income
    network = {"solver": "lbfgs", "max_iter": 60, "random_state": 0}
    last = {
        "network": MLPRegressor(hidden_layer_sizes=(8, 6), **network),
        "tanh": MLPRegressor(hidden_layer_sizes=(5,), activation="tanh", **network),
        "trees": GradientBoostingRegressor(n_estimators=15, max_depth=3, learning_rate=0.3, random_state=0),
        "linear": LinearRegression(),
        "neighbours": KNeighborsRegressor(),
    }[kind]
    categories = [name for name in X if name == "channel"]
    return make_pipeline(make_column_transformer((OneHotEncoder(), categories), remainder=StandardScaler()), last).fit(
        X, y
    )


@cache
def region(kind, decisions):
    X = table(decisions)
    if kind in ("hull", "ellipsoid"):
        return (HullRegion if kind == "hull" else EllipsoidRegion)(X[:100])
    return LOFRegion(X, context=["age", "income"]) if kind == "context" else LOFRegion(X, coverage=0.9)


@dataclass
class Portfolio:
    """The customers' last decisions meet every constraint, and `otherwise` allows them."""

    decisions: tuple = ("price",)
    kind: str = "trees"
    region: str | None = "context"
    shared: str | None = "supply"
    local: str | None = None
    goal: str = "profit"
    count: int = 14
    seed: int = 1

    @classmethod
    def random(cls, seed, **fixed):
        rng = np.random.default_rng(seed)
        return cls(**{name: each[rng.integers(len(each))] for name, each in OPTIONS.items()} | fixed, seed=seed + 1)

    def __post_init__(self):
        self.last, self.model = table(self.decisions, self.count, self.seed), model(self.kind, self.decisions)
        self.last_sales = self.model.predict(self.last)
        self.within = self.region and region(self.region, self.decisions)
        self.sense = -1 if self.goal == "least" else 1

    def worth(self, sales, effort):
        return sales * (effort if self.goal == "profit" else 1)

    def effort(self, rows):
        return 1.0 * (rows["channel"] == "call") if self.decisions[0] == "channel" else rows[self.decisions[0]]

    def loads(self, i, sales, effort):
        """What customer `i` adds to each shared constraint."""
        supply, spend = self.sense * sales, effort * (-1 if self.decisions[0] == "price" else 1)
        groups = [supply * (1.0 * (i % 3 == group)) for group in range(3)]
        choices = {
            "supply": [supply],
            "overtime": [supply],
            "spend": [spend],
            "both": [supply, spend],
            "groups": groups,
        }
        return choices.get(self.shared, [])

    def limits(self):
        return [np.sum(each) for each in self.loads(np.arange(self.count), self.last_sales, self.effort(self.last))]

    def rooms(self, i, sales, effort):
        """What must be at least zero for customer `i`."""
        change = effort - np.asarray(self.effort(self.last))[i]
        return {"change": [1 - change, change + 1], "floor": [sales - self.last_sales[i] + 0.3]}.get(self.local, [])

    def declare(self):
        m, cells = pyo.ConcreteModel(), {}
        m.I = pyo.RangeSet(0, self.count - 1)
        for name in self.decisions:
            if name == "channel":
                m.channel = pyo.Var(m.I, CHANNELS, domain=pyo.Binary)
                cells[name] = [{label: m.channel[i, label] for label in CHANNELS} for i in m.I]
            else:
                m.add_component(
                    name, pyo.Var(m.I, bounds=BOUNDS[name], domain=pyo.Integers if name == "visits" else pyo.Reals)
                )
                cells[name] = list(m.component(name).values())
        inputs = self.last.assign(**cells)
        m.f = PredictorBlock(m.I, predictor=self.model, inputs=inputs)
        if self.within:
            m.real = RealisticConstraint(
                m.I, inputs=inputs, region=self.within, otherwise=self.last[list(self.decisions)]
            )
        efforts = [cell["call"] if isinstance(cell, dict) else cell for cell in cells[self.decisions[0]]]
        each = [(i, m.f[i].outputs[0], efforts[i]) for i in m.I]
        m.overtime, m.rules = pyo.Var(bounds=(0, 2 * (self.shared == "overtime"))), pyo.ConstraintList()
        for loads, limit in zip(zip(*itertools.starmap(self.loads, each), strict=True), self.limits(), strict=True):
            m.rules.add(sum(loads) <= limit + m.overtime)
        for room in itertools.chain(*itertools.starmap(self.rooms, each)):
            m.rules.add(room >= 0)
        total = sum(self.worth(*own[1:]) for own in each) - self.sense * 0.5 * m.overtime
        m.obj = pyo.Objective(expr=total, sense=pyo.maximize if self.sense > 0 else pyo.minimize)
        return m

    def _allowed(self, i, rows, sales, slack=0.0):
        allowed = np.all(
            [np.ones(len(rows)), *(room >= -slack for room in self.rooms(i, sales, self.effort(rows)))], axis=0
        )
        unchanged = (rows.to_numpy() == self.last.to_numpy()[i]).all(axis=1)
        return allowed & (unchanged | self.within.contains(rows)) if self.within else allowed

    def verified_value(self, m):
        """The value of the loaded answer, by the model's own `predict`, to be maximised."""
        rows, i = self.last.copy(), np.arange(self.count)
        for name in self.decisions:
            values = np.reshape([each.value for each in m.component(name).values()], (self.count, -1))
            rows[name] = np.array(CHANNELS)[values.argmax(axis=1)] if name == "channel" else values[:, 0]
        sales = self.model.predict(rows)
        assert self._allowed(i, rows, sales, 1e-5).all()
        for loads, limit in zip(self.loads(i, sales, self.effort(rows)), self.limits(), strict=True):
            assert np.sum(loads) <= limit + m.overtime.value + 1e-4
        return self.sense * np.sum(self.worth(sales, self.effort(rows))) - 0.5 * m.overtime.value

    def grid_value(self):
        steps = {1: 201, 2: 25, 3: 11}[len(self.decisions)]
        axes = {"channel": CHANNELS, "visits": range(9)}
        axes = [axes.get(name) or np.linspace(*BOUNDS[name], steps) for name in self.decisions]
        choices = pd.DataFrame(itertools.product(*axes), columns=self.decisions)
        rows = pd.concat([self.last, self.last[["age", "income"]].merge(choices, how="cross")], ignore_index=True)
        i, sales = (
            np.append(np.arange(self.count), np.arange(self.count).repeat(len(choices))),
            self.model.predict(rows),
        )
        kept = self._allowed(i, rows, sales)
        i, sales, effort = i[kept], sales[kept], np.asarray(self.effort(rows))[kept]
        values, loads = self.sense * self.worth(sales, effort), np.reshape(self.loads(i, sales, effort), (-1, len(i)))
        kept = np.concatenate(
            [own[_efficient(values[own], loads[:, own])] for own in (np.flatnonzero(i == k) for k in range(self.count))]
        )
        one_each = sparse.csr_array((np.ones(len(kept)), (i[kept], np.arange(len(kept)))), (self.count, len(kept) + 1))
        shared = LinearConstraint(np.column_stack([loads[:, kept], -np.ones(len(loads))]), ub=self.limits())
        upper, whole = (
            np.append(np.ones(len(kept)), 2 * (self.shared == "overtime")),
            np.arange(len(kept) + 1) < len(kept),
        )
        # Any solution checks a bound, so a hard knapsack need not be finished.
        options = {"mip_rel_gap": 3e-4, "node_limit": 20}
        constraints, costs = [LinearConstraint(one_each, 1, 1), shared], np.append(-values[kept], 0.5)
        result = milp(costs, constraints=constraints, integrality=whole, bounds=(0, upper), options=options)
        return -np.inf if result.x is None else -result.fun


def _efficient(values, loads):
    """The choices that no other beats in value and in every load."""
    kept = []
    for k in np.argsort(-values, kind="stable"):
        if not (loads[:, kept] <= loads[:, [k]]).all(axis=0).any():
            kept.append(k)
    return kept
