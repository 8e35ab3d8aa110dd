"""Public decision problems, each as the Pyomo model that its user would write."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint

FOOD_GROUPS = ([1, 11, 12, 14, 15, 22, 23], [0, 6, 10, 13], [21], [5, 24, 16, 17, 18, 19], [2, 3, 4, 7, 8])


def regressor(kind, layers=(16, 16), seed=0):
    if kind == "trees":
        return GradientBoostingRegressor(n_estimators=100, max_depth=3, random_state=seed)
    return MLPRegressor(hidden_layer_sizes=layers, max_iter=1000, learning_rate_init=0.005, tol=1e-5, random_state=seed)


def palatability(baskets):
    """The ground truth of the diet problem, after Maragno and colleagues (OptiCL)."""
    grams = np.stack(
        [100 * np.asarray(baskets, dtype=float)[..., group].sum(axis=-1) for group in FOOD_GROUPS], axis=-1
    )
    distance = np.linalg.norm((grams - [400, 65, 27, 45, 30]) * [1, 5.7, 16.6, 4.4, 6.6], axis=-1)
    return 1 - (distance - 71.969) / 372.878


def diet_rows(data, count, seed):
    rows = pd.read_csv(data / "decision" / "wfp_palatability.csv").sample(count, random_state=seed)
    return rows.drop(columns="label"), rows["label"]


def nourishing(data, X):
    """The cheapest basket that meets the nutrient needs."""
    folder = data / "decision"
    nutrients = pd.read_csv(folder / "wfp_nutrient_values.csv", index_col=0)
    needs = pd.read_csv(folder / "wfp_nutrient_requirements.csv", index_col=0).iloc[0]
    cost = pd.read_csv(folder / "wfp_food_cost.csv", index_col=0).iloc[0]
    m = pyo.ConcreteModel()
    m.x = pyo.Var(X.columns, bounds=lambda _, food: (0, X[food].max()))
    m.x["Salt"].fix(0.05)
    m.x["Sugar"].fix(0.2)
    m.needs = pyo.Constraint(needs.index, rule=lambda m, n: sum(nutrients.loc[f, n] * m.x[f] for f in X) >= needs[n])
    m.cost = pyo.Objective(expr=sum(cost[food] * m.x[food] for food in X))
    return m


def diet(data, X, predictor, least=0.5):
    """The cheapest basket that is also predicted palatable. It has no region yet."""
    m = nourishing(data, X)
    m.f = PredictorBlock(predictor=predictor, inputs=m.x)
    m.palatable = pyo.Constraint(expr=m.f.outputs[0] >= least)
    return m


def reformer(data):
    """OMLT's example: the most hydrogen under a cap on nitrogen."""
    rows = pd.read_csv(data / "decision" / "reformer.csv")
    X, y = rows.iloc[:, :2], rows[["H2", "N2"]]
    scale = StandardScaler().fit(y)
    network = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), regressor("network", (20, 20))), transformer=scale
    )
    m = pyo.ConcreteModel()
    m.x = pyo.Var(X.columns, bounds=lambda _, name: (X[name].min(), X[name].max()))
    m.f = PredictorBlock(predictor=network.fit(X, y), inputs=m.x)
    m.real = RealisticConstraint(inputs=m.x, region=LOFRegion(X))
    m.nitrogen = pyo.Constraint(expr=m.f.outputs[1] <= 0.34)
    m.hydrogen = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    return m


def avocado(data, kind):
    """Prices in eight regions for a peak week of the next year, under one supply (after Gurobi's example)."""
    rows = pd.read_csv(data / "decision" / "avocado_2015_2022.csv").query("region != 'Total_US'")
    X, regions = rows[["region", "price", "year", "peak"]], sorted(set(rows["region"]))
    columns = make_column_transformer((OneHotEncoder(), ["region"]), remainder=StandardScaler())
    demand = make_pipeline(columns, regressor(kind)).fit(X, rows["units_sold"])

    m = pyo.ConcreteModel()
    m.price = pyo.Var(regions, bounds=(0, 3))
    m.supply = pyo.Var(regions, bounds=(0, 30))
    m.sold = pyo.Var(regions, bounds=(0, 30))
    m.total = pyo.Constraint(expr=sum(m.supply.values()) == 30)
    m.stocked = pyo.Constraint(regions, rule=lambda m, r: m.sold[r] <= m.supply[r])
    m.revenue = pyo.Objective(
        expr=sum(m.price[r] * m.sold[r] - 0.1 * (m.supply[r] - m.sold[r]) for r in regions), sense=pyo.maximize
    )

    def week(m, r):
        return {"region": r, "price": m.price[r], "year": 2023, "peak": 1}

    m.demand = PredictorBlock(regions, predictor=demand, inputs=week)
    m.real = RealisticConstraint(
        regions, inputs=week, region=LOFRegion(X.drop(columns="year"), match=["region", "peak"])
    )
    m.wanted = pyo.Constraint(regions, rule=lambda m, r: m.sold[r] <= m.demand[r].outputs[0])
    return m


def enrolment(data, kind, students=250):
    """Scholarships under a budget, for the most students expected to enrol (after JANOS)."""
    history = pd.read_csv(data / "decision" / "janos_student_enroll.csv")
    applicants = pd.read_csv(data / "decision" / "janos_applications.csv").head(students)
    classifier = (
        LogisticRegression() if kind == "logistic" else MLPClassifier(hidden_layer_sizes=(10, 10), random_state=0)
    )
    enrols = make_pipeline(StandardScaler(), classifier).fit(history[["SAT", "GPA", "merit"]], history["enroll"])
    m = pyo.ConcreteModel()
    m.merit = pyo.Var(applicants.index, bounds=(0, 2.5))
    m.budget = pyo.Constraint(expr=sum(m.merit.values()) <= 0.2 * students)
    m.f = PredictorBlock(
        applicants.index,
        predictor=enrols,
        inputs=lambda m, i: {"SAT": applicants.SAT[i], "GPA": applicants.GPA[i], "merit": m.merit[i]},
    )
    m.expected = pyo.Objective(expr=sum(block.probability(1) for block in m.f.values()), sense=pyo.maximize)
    return m
