"""Models of awkward shapes, each beside the few lines that a user would write instead. The data is generated."""

from functools import partial

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from lightgbm import LGBMRegressor
from scipy.optimize import differential_evolution
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint

from .common import options, show, solve, timed
from .stock import network_block, plain_solve

LIMIT = 5


def regressor(kind):
    network = MLPRegressor(hidden_layer_sizes=(32, 32), max_iter=100, random_state=0)
    return LGBMRegressor(n_estimators=300, verbose=-1) if kind == "trees" else make_pipeline(StandardScaler(), network)


def seconds_to(results, value):
    """When a maximisation first reached the value."""
    return results.history.seconds[results.history.incumbent >= value].min()


def shop_history(rng, count=3000):
    """This week's price, last week's price and sales, and this week's sales. Buyers return, and notice a rise."""
    rows, sold, price = [], 5.0, 2.0
    for _ in range(count):
        new = np.clip(2 + 0.7 * (price - 2) + rng.normal(0, 0.3), 1, 3)
        rows.append([new, price, sold])
        sold, price = max(6.5 - 1.9 * new + 0.5 * sold - 1.5 * max(new - price, 0) + rng.normal(0, 0.2), 0), new
        rows[-1].append(sold)
    return np.array(rows)[:, :3], np.array(rows)[:, 3]


def season(model, region, periods):
    m = pyo.ConcreteModel()
    m.T = pyo.RangeSet(periods)
    m.p, m.q = pyo.Var(m.T, bounds=(1, 3)), pyo.Var(m.T)

    def week(m, t):
        return [m.p[t], m.p[t - 1], m.q[t - 1]] if t > 1 else [m.p[t], 2.0, 5.0]

    m.f = PredictorBlock(m.T, predictor=model, inputs=week)
    m.real = RealisticConstraint(m.T, inputs=week, region=region)
    m.link = pyo.Constraint(m.T, rule=lambda m, t: m.q[t] == m.f[t].outputs[0])
    m.profit = pyo.Objective(expr=sum((m.p[t] - 0.8) * m.q[t] for t in m.T), sense=pyo.maximize)
    return m


def beam_search(model, region, periods, width=200):
    prices, states, profits = np.linspace(1, 3, 51), np.array([[2.0, 5.0]]), np.zeros(1)
    for _ in range(periods):
        rows = np.column_stack([np.tile(prices, len(states)), states.repeat(len(prices), axis=0)])
        kept = region.contains(rows)
        rows, sold = rows[kept], model.predict(rows[kept])
        profits = profits.repeat(len(prices))[kept] + (rows[:, 0] - 0.8) * sold
        best = np.argsort(-profits)[:width]
        states, profits = np.column_stack([rows[best, 0], sold[best]]), profits[best]
    return profits[0]


def process():
    X, y = shop_history(np.random.default_rng(0))
    region, rows = LOFRegion(X), []
    for kind in "trees", "network":
        model = regressor(kind).fit(X, y)
        for periods in 12, 52:
            seconds, theirs = timed(beam_search, model, region, periods)
            m = season(model, region, periods)
            _, results = solve(m, time_limit=LIMIT)
            m.p.fix(2.0)
            rows.append(
                {
                    "model": kind,
                    "periods": periods,
                    "beam search": f"{theirs:.2f} in {seconds:.1f} s",
                    f"ours at {LIMIT} s": f"{results.problem.lower_bound:.2f}",
                    "seconds to the beam's value": seconds_to(results, 0.995 * theirs),
                    "prices fixed": "{1.solver.termination_condition} in {0:.2f} s".format(*solve(m)),
                }
            )
    show("Each prediction feeds the next", rows)


def blend_history(rng, count=1000):
    """Shares of seven ingredients, in clusters as recipes are, and a strength."""
    recipes = rng.dirichlet(np.full(7, 4), 40)
    X = np.abs(recipes[rng.integers(40, size=count)] + rng.normal(0, 0.015, (count, 7)))
    return X, 90 * X[:, 0] + 200 * X[:, 1] * X[:, 2] + 8 * np.sin(15 * X[:, 3]) - 40 * X[:, 4] + rng.normal(0, 2, count)


def random_search(X, value, rng, seconds):
    """Jitter the best points so far, in batches, for this long."""
    points, spent = X, 0.0
    values = value(points)
    while spent < seconds:
        trials = points[rng.integers(len(points), size=2000)]
        trials = trials + X.std(axis=0) * rng.normal(size=trials.shape) * 10 ** rng.uniform(-2, 0, (2000, 1))
        took, found = timed(value, trials)
        points, values, spent = np.vstack([points, trials]), np.append(values, found), spent + took
        best = np.argsort(-values)[:100]
        points, values = points[best], values[best]
    return values[0]


def blend_value(model, region, prices, need, x):
    valid = (x >= 0).all(axis=1) & (np.abs(x.sum(axis=1) - 1) <= 0.01) & (x[:, 4] >= 0.3 * x[:, 0])
    valid &= (model.predict(x) >= need) & region.contains(x)
    return np.where(valid, -x @ prices, -np.inf)


def blend():
    rows = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, y = blend_history(rng)
        model = LGBMRegressor(n_estimators=500, learning_rate=0.05, verbose=-1).fit(X, y)
        region, prices, need = LOFRegion(X), rng.uniform(1, 9, 7) * [3, 2, 1, 1, 0.1, 1, 1], np.quantile(y, 0.7)
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(7), bounds=(0, 1))
        m.f = PredictorBlock(predictor=model, inputs=m.x)
        m.real = RealisticConstraint(inputs=m.x, region=region)
        m.whole = pyo.Constraint(expr=(0.99, sum(m.x.values()), 1.01))
        m.wet = pyo.Constraint(expr=m.x[4] >= 0.3 * m.x[0])
        m.strong = pyo.Constraint(expr=m.f.outputs[0] >= need)
        m.cost = pyo.Objective(expr=sum(prices[j] * m.x[j] for j in m.x))
        row = {"seed": seed}
        row["random search"] = f"{-random_search(X, partial(blend_value, model, region, prices, need), rng, LIMIT):.4f}"
        for method in "local", "auto":
            seconds, results = solve(m, method=method, time_limit=LIMIT)
            row[method] = (
                f"{results.problem.upper_bound:.4f}, {results.solver.termination_condition} in {seconds:.1f} s"
            )
        rows.append(row)
    show(f"The cheapest blend under 500 trees, in {LIMIT} s", rows)


def plan(count, network, region=None, *, stock=False):
    """A chain of lots that share machines, whose first lots depend on a small network."""
    gains, m = np.random.default_rng(0).random(count) - 0.3, pyo.ConcreteModel()
    m.lot = pyo.Var(range(count), bounds=(0, 1))
    if stock:
        m.f = network_block(network.coefs_, network.intercepts_, [(-3, 3)] * 3)
    else:
        m.x = pyo.Var(range(3), bounds=(-3, 3))
        m.f = PredictorBlock(predictor=network, inputs=m.x)
    if region is not None:
        m.real = RealisticConstraint(inputs=m.x, region=region)
    m.shared = pyo.Constraint(range(count - 2), rule=lambda m, i: m.lot[i] + m.lot[i + 1] + m.lot[i + 2] <= 1.7)
    m.supply = pyo.Constraint(expr=sum(m.lot[i] for i in range(100)) <= 20 + 5 * m.f.outputs[0])
    effort = m.f.inputs[0] if stock else m.x[0]
    m.gain = pyo.Objective(expr=sum(gains[i] * m.lot[i] for i in m.lot) - effort, sense=pyo.maximize)
    return m


def transformed_solve(m):
    pyo.TransformationFactory("realistic.mip").apply_to(m)
    plain_solve("highs", m, 60)


def planning():
    X, rows = np.random.default_rng(0).normal(size=(200, 3)), []
    network = MLPRegressor(hidden_layer_sizes=(8,), solver="lbfgs", random_state=0).fit(X, np.sin(X).sum(axis=1))
    for count in 1000, 10_000, 100_000:
        for region in (None, LOFRegion(X)) if count < 100_000 else (None,):  # That would take minutes.
            row = {"variables": f"{count:,}", "region": region is not None}
            row["ours"], results = solve(plan(count, network, region))
            row["transformation"] = timed(transformed_solve, m := plan(count, network, region))[0]
            assert abs(results.problem.lower_bound / pyo.value(m.gain) - 1) < 2e-4
            row["OMLT"] = np.nan if region else timed(plain_solve, "highs", plan(count, network, stock=True), 60)[0]
            rows.append(row)
    show("Seconds to a proof on HiGHS, for a large model beside a small block", rows)


def auxiliary():
    rng, rows = np.random.default_rng(0), []
    X = rng.random((1500, 12))
    for kind in "trees", "network":
        model, row = regressor(kind).fit(X, np.sin(X @ rng.normal(size=(12, 4))).sum(axis=1)), {"model": kind}
        for form in "abs()", "two inequalities", "two parts":
            m = pyo.ConcreteModel()
            m.x = pyo.Var(range(12), bounds=(0, 1))
            m.up, m.down = (pyo.Var(range(12), bounds=(0, None)) for _ in range(2))
            m.f = PredictorBlock(predictor=model, inputs=m.x)
            m.real = RealisticConstraint(inputs=m.x, region=LOFRegion(X))
            sizes = [abs(x - 0.5) for x in m.x.values()] if form == "abs()" else [m.up[j] + m.down[j] for j in m.x]
            if form == "two parts":
                m.parts = pyo.Constraint(range(12), rule=lambda m, j: m.x[j] - 0.5 == m.up[j] - m.down[j])
            if form == "two inequalities":
                m.down.fix(0)
                m.sides = pyo.Constraint(range(12), [1, -1], rule=lambda m, j, side: m.up[j] >= side * (m.x[j] - 0.5))
            m.gain = pyo.Objective(expr=m.f.outputs[0] - 0.4 * sum(sizes), sense=pyo.maximize)
            row[form] = f"{solve(m, method='local', time_limit=LIMIT)[1].problem.lower_bound:.4f}"
        rows.append(row)
    show('What "local" finds, with a cost on each absolute change written in three ways', rows)


class Counted:
    """A plain function, which counts its calls."""

    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, rows):
        self.calls += 1
        return self.function(np.asarray(rows))


def ripples(x):
    return (np.cos(20 * np.pi * (x - 0.37)) - 10 * (x - 0.37) ** 2).sum(axis=1)


def realistic_value(function, region, x):
    return np.where(region.contains(x) & (x.sum(axis=1) <= 0.5 * x.shape[1]), function(x), -1e9)


def opaque():
    rows = []
    for width in 3, 10:
        rng = np.random.default_rng(width)
        X = np.clip(rng.random((12, width))[rng.integers(12, size=1500)] + rng.normal(0, 0.08, (1500, width)), 0, 1)
        region, neighbours = LOFRegion(X), KNeighborsRegressor().fit(X, ripples(X) + np.sin(7 * X).sum(axis=1))
        for name, function in ("smooth", ripples), ("5 neighbours", neighbours.predict):
            m, counted, value = pyo.ConcreteModel(), Counted(function), partial(realistic_value, function, region)
            m.x = pyo.Var(range(width), bounds=(0, 1))
            m.f = PredictorBlock(predictor=counted, inputs=m.x)
            m.real = RealisticConstraint(inputs=m.x, region=region)
            m.budget = pyo.Constraint(expr=sum(m.x.values()) <= 0.5 * width)
            m.best = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
            seconds, results = solve(m, time_limit=LIMIT)
            # SciPy starts from the best real rows too, and goes on for 1,000 generations unless it converges.
            settings = {"init": X[np.argsort(-value(X))[: 15 * width]], "tol": 1e-6, "polish": False, "rng": 0}
            settings |= {"vectorized": True, "updating": "deferred"}
            took, theirs = timed(differential_evolution, lambda x, f=value: -f(x.T), [(0, 1)] * width, **settings)
            steps = np.linspace(0, 1, int(200_000 ** (1 / width)) + 2)[1:-1]
            grid = np.stack(np.meshgrid(*[steps] * width), axis=-1).reshape(-1, width)
            gridded, best = timed(lambda f=value, x=grid: f(np.vstack([x, X])).max())  # noqa: B023
            rows.append(
                {
                    "function": name,
                    "inputs": width,
                    "ours": f"{results.problem.lower_bound:.3f} in {seconds:.1f} s, {counted.calls} calls",
                    "SciPy's differential evolution": f"{-theirs.fun:.3f} in {took:.1f} s",
                    "a grid and the rows": f"{best:.3f} in {gridded:.1f} s",
                }
            )
    show("The greatest value of a plain function, in a region and under a budget", rows)


def levels():
    rng, rows = np.random.default_rng(0), []
    for count in 5000, 20_000, 100_000:
        for match in (), "shop":
            row = {"rows": f"{count:,}", "match": bool(match)}
            for size in (50, 500) if count > 5000 or not match else ():
                X = pd.DataFrame(rng.normal(size=(count, 4))).assign(shop=rng.integers(size, size=count).astype(str))
                row[f"{size} levels"] = float(np.median([timed(LOFRegion, X, match=match)[0] for _ in range(3)]))
            rows += [row] * (len(row) > 2)
    show("Seconds to fit a region on four numbers and a category", rows)


PARTS = {part.__name__: part for part in (process, blend, planning, auxiliary, opaque, levels)}

if __name__ == "__main__":
    for name in options(__doc__, data=False, parts=PARTS).parse_args().parts:
        PARTS[name]()
