"""Thousands of prices, each for its own customer: against a grid with the model's own `predict` and an LP.

The time counts declaring the Pyomo model and solving it. Fitting the model and the region comes before, for both.
The grid has 101 prices between the bounds. It asks the same region, and under a shared supply gives the allowed prices
to HiGHS: all of them, or when "pruned" only each customer's efficient ones. Its value is the LP's, which no rounding
of it can beat. Each time is the least of three runs. The grid uses all cores, and we keep the default of one job.
"""

import gc
import resource
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from scipy import sparse
from scipy.optimize import linprog
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint

from .common import options, show, solve, timed

CONTEXT = [f"c{j}" for j in range(12)]
BOUNDS, COST, GRID = (4.0, 16.0), 3.0, 101
RUNS = 3


def customers(count, seed):
    """Their last price followed three of their columns."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, len(CONTEXT))), columns=CONTEXT)
    return X.assign(price=np.clip(10 + X.c0 + 0.8 * np.sin(2 * X.c1) + 0.5 * X.c2 + rng.normal(0, 0.6, count), *BOUNDS))


def demand(X):
    """Richer customers paid more and bought more, which hides how fast demand falls far from the usual price."""
    worth = 11 + 1.2 * X.c0 + 0.8 * np.sin(2 * X.c1) + 0.6 * X.c3
    return (10 + X.c4) / (1 + np.exp((X.price - worth) / 0.9))


@cache
def history(rows=8000):
    X = customers(rows, 0)
    return X, demand(X) + np.random.default_rng(1).normal(0, 1, rows)


@cache
def fitted(kind):
    from lightgbm import LGBMRegressor
    from xgboost import XGBRegressor

    return {
        "xgboost": XGBRegressor(n_estimators=300, max_depth=5, learning_rate=0.05),
        "lightgbm": LGBMRegressor(n_estimators=300, learning_rate=0.05, verbose=-1),
        "network": make_pipeline(
            StandardScaler(), MLPRegressor(hidden_layer_sizes=(32, 32), early_stopping=True, random_state=0)
        ),
    }[kind].fit(*history())


@cache
def region(kind="context"):
    X = history()[0]
    return {
        "context": lambda: LOFRegion(X, context=CONTEXT),
        "plain": lambda: LOFRegion(X, coverage=0.9),
        "none": lambda: None,
    }[kind]()


def declare(model, within, new, supply):
    m = pyo.ConcreteModel()
    m.I = pyo.Set(initialize=new.index.tolist())
    m.price = pyo.Var(m.I, bounds=BOUNDS)
    inputs = new.assign(price=list(m.price.values()))
    m.f = PredictorBlock(m.I, predictor=model, inputs=inputs)
    if within is not None:
        m.real = RealisticConstraint(m.I, inputs=inputs, region=within, otherwise=new[["price"]])
    if supply is not None:
        m.supply = pyo.Constraint(expr=sum(m.f[i].outputs[0] for i in m.I) <= supply)
    m.profit = pyo.Objective(expr=sum((m.price[i] - COST) * m.f[i].outputs[0] for i in m.I), sense=pyo.maximize)
    return m


def ours(*arguments, **settings):
    m = declare(*arguments)
    return m, solve(m, gap=1e-3, time_limit=300, **settings)[1]


def grid(model, within, new, supply, pruned=True):
    prices = np.column_stack([np.tile(np.linspace(*BOUNDS, GRID), (len(new), 1)), new.price])
    rows = new.loc[new.index.repeat(GRID + 1)].assign(price=prices.ravel())
    allowed = np.ones(prices.shape, dtype=bool) if within is None else within.contains(rows).reshape(prices.shape)
    allowed[:, -1], sales = True, np.full(prices.shape, np.inf)
    sales[allowed] = model.predict(rows[allowed.ravel()])
    profits = np.where(allowed, (prices - COST) * sales, -np.inf)
    if supply is None:
        return profits.max(axis=1).sum()
    sales, profits = (np.take_along_axis(each, np.argsort(sales, axis=1), axis=1) for each in (sales, profits))
    efficient = np.diff(np.maximum.accumulate(profits, axis=1), axis=1, prepend=-np.inf) > 0
    efficient = efficient if pruned else profits > -np.inf
    one_each = sparse.csr_array((np.ones(efficient.sum()), (np.nonzero(efficient)[0], np.arange(efficient.sum()))))
    return -linprog(
        -profits[efficient], sales[efficient][None], [supply], one_each, np.ones(len(new)), method="highs-ipm"
    ).fun


def problem(kind, within, count, shared):
    new = customers(count, 2)
    return fitted(kind), region(within), new, 0.9 * fitted(kind).predict(new).sum() if shared else None


def quickest(call, *arguments, **settings):
    """The least seconds of some runs, none of which pays for the garbage of another; and the result."""
    runs = []
    for _ in range(RUNS):
        gc.collect()
        runs.append(timed(call, *arguments, **settings))
    return min(runs, key=lambda run: run[0])


def results_of(*arguments):
    return ours(*arguments)[1]


def speed(count):
    rows = []
    ours(*problem("network", "context", 50, True))  # Imports.
    for within, kind, shared in product(("context", "none"), ("lightgbm", "xgboost", "network"), (True, False)):
        arguments = problem(kind, within, count, shared)
        seconds, results = quickest(results_of, *arguments)
        pruned, value = quickest(grid, *arguments)
        plain = quickest(grid, *arguments, pruned=False)[0] if shared else pruned
        found, bound = results.problem.lower_bound, results.problem.upper_bound
        rows.append(
            {"model": kind, "region": within, "supply": shared, "ours, s": seconds}
            | {"over the grid": plain / seconds, "over the pruned grid": pruned / seconds}
            | {"gain, %": 100 * (found / value - 1), "gap, %": 100 * (bound / found - 1)}
        )
    show(f"{count:,} customers", rows)


def growth(count):
    rows = []
    for kind in "xgboost", "network":
        runs = [quickest(results_of, *problem(kind, "context", size, True)) for size in (count, 10 * count)]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        status = runs[1][1].solver.termination_condition
        rows.append(
            {
                "model": kind,
                "s": runs[0][0],
                "at 10x": runs[1][0],
                "ratio": runs[1][0] / runs[0][0],
                "status": status,
                "peak GB": peak,
            }
        )
    show("Ten times the customers", rows)


def truth(count):
    rows = []
    for kind in "xgboost", "lightgbm", "network":
        new = customers(count // 10, 2)
        rows.append({"model": kind, "last prices": ((new.price - COST) * demand(new)).mean()})
        for within in "none", "plain", "context":
            prices = np.array([each.value for each in ours(fitted(kind), region(within), new, None)[0].price.values()])
            rows[-1][within] = ((prices - COST) * demand(new.assign(price=prices))).mean()
    show("True profit for each customer, by region", rows)


def main():
    parser = options(__doc__, data=False, parts=("speed", "growth", "truth"))
    parser.add_argument("--count", type=int, default=5000)
    arguments = parser.parse_args()
    for part in arguments.parts:
        globals()[part](arguments.count)


if __name__ == "__main__":
    np.seterr(invalid="ignore")
    main()
