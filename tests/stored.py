"""Things that users store. Run as a script, it pickles them with whichever version is importable."""

import pickle
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyomo.environ as pyo
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from pyomo_realistic import (
    EllipsoidRegion,
    HullRegion,
    LOFRegion,
    Predictor,
    PredictorBlock,
    RealisticConstraint,
    read_predictor,
)

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RNG.random(150), "b": RNG.random(150), "shop": RNG.choice(list("nsew"), 150), "year": 2020})
TARGET = np.sin(5 * FRAME.a) + FRAME.b + (FRAME.shop == "s")
PLAIN, WIDE = FRAME[["a", "b"]].to_numpy(), RNG.random((200, 12))


class Doubling:
    """An original model of the user's own."""

    def values(self, rows):
        return 2 * rows.to_numpy()[:, :1]


def regions():
    """Each with rows to score."""
    noted = LOFRegion(PLAIN, 5, norm=1, scale=[2, 1])
    noted.note = "mine"
    return {
        "lof": (LOFRegion(FRAME, 10, match="shop", coverage=0.8), FRAME.assign(a=FRAME.a + 0.05)),
        "wide": (LOFRegion(WIDE).with_threshold(1.4), WIDE * np.linspace(1, 2, 200)[:, None]),
        "noted": (noted, PLAIN * 1.2),
        "hull": (HullRegion(FRAME, targets=TARGET), FRAME.assign(a=FRAME.a * 1.2)),
        "ellipsoid": (EllipsoidRegion(PLAIN, 0.9), PLAIN * 1.2),
    }


def row(m, *index):
    return {"a": m.x[0], "b": m.x[1], "shop": m.shop, "year": 2020}


def model(predictor, inputs, region, *sets):
    m = pyo.ConcreteModel()
    m.x, m.shop = pyo.Var(range(2), bounds=(0, 1)), pyo.Var(list("nsew"), within=pyo.Binary)
    m.f = PredictorBlock(*sets, predictor=predictor, inputs=inputs or m.x)
    m.real = RealisticConstraint(inputs=inputs or m.x, region=region)
    m.obj = pyo.Objective(expr=sum(block.scores[0] for block in m.f.values()) - m.x[0], sense=pyo.maximize)
    return m


def models(folder):
    from pyomo_realistic.features import Features
    from pyomo_realistic.predictors.network import Network

    def pipeline(encoder, last, y=TARGET):
        return make_pipeline(make_column_transformer((encoder, ["shop"]), ("passthrough", ["a", "b"])), last).fit(
            FRAME, y
        )

    weights = onnx.numpy_helper.from_array(np.array([[3], [-2]], dtype=np.float32), "w")
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, n])] for name, n in (("x", 2), ("y", 1))
    ]
    graph = onnx.helper.make_graph([onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], "g", *ends, [weights])
    path = Path(folder) / "gone.onnx"
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=8), path)
    own = Predictor(Features.positional(2), Network([], np.array([[2.0], [0]]), np.zeros(1)), Doubling())
    lof, plain = LOFRegion(FRAME, 10), LOFRegion(PLAIN)
    built = {
        "network": model(pipeline(OneHotEncoder(), MLPRegressor(hidden_layer_sizes=(6,), max_iter=30)), row, lof),
        "forest": model(pipeline(OrdinalEncoder(), RandomForestRegressor(4, max_depth=4)), row, lof, range(2)),
        "classifier": model(pipeline(OneHotEncoder(), RandomForestClassifier(5, max_depth=3), TARGET > 1), row, lof),
        "onnx": model(str(path), None, HullRegion(PLAIN)),
        "read": model(read_predictor(Ridge().fit(PLAIN, TARGET)), None, EllipsoidRegion(PLAIN)),
        "own": model(own, None, plain),
    }
    path.unlink()
    built["classifier"].wanted = built["classifier"].f.predicts(True, 0.6)
    if find_spec("xgboost") and find_spec("lightgbm"):
        import lightgbm
        import xgboost

        booster = xgboost.XGBRegressor(n_estimators=3).fit(PLAIN, TARGET).get_booster()
        built["xgboost"] = model(booster, None, plain)
        booster = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(PLAIN, TARGET > 1).booster_
        built["lightgbm"] = model(booster, None, plain)
    if find_spec("torch"):
        from torch import nn

        built["torch"] = model(nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 1)), None, plain)
        smooth = read_predictor(nn.Sequential(nn.Linear(2, 4), nn.GELU(), nn.Linear(4, 1)), lipschitz=3)
        built["lipschitz"] = model(smooth, None, plain)
    return built


def solved(m):
    results = pyo.SolverFactory("realistic").solve(m, gap=1e-2 if next(iter(m.f.values())).predictor.shape else 1e-5)
    return str(results.solver.termination_condition), results.problem.lower_bound


def store(folder):
    """Pickles by name, each with what it gave when it was stored."""
    stored = {name: (pickle.dumps(region), rows, region.contains(rows)) for name, (region, rows) in regions().items()}
    for name, m in models(folder).items():
        result = solved(m)
        stored[name] = pickle.dumps(m), result, m.real.report().facts["Status"]
    (Path(folder) / "stored.pickle").write_bytes(pickle.dumps(stored))


if __name__ == "__main__":
    from tests import stored

    warnings.simplefilter("ignore")
    stored.store(sys.argv[1])
