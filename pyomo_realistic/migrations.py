"""Opens pickles of format 1, which held our own objects under their old names. Importing this module is enough."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from .components.constraint import RealisticConstraintData
from .components.predictor import PredictorBlockData, Predicts
from .errors import RealisticError
from .numerics import FLOAT64_STEP, SLACK
from .predictors.affine import Affine
from .predictors.network import Network
from .predictors.predictor import Predictor
from .predictors.stages import Chain
from .predictors.trees import TreeEnsemble
from .readers import read_predictor
from .regions import EllipsoidRegion, HullRegion, LOFRegion

State = dict[str, Any]


class _Record:
    """Holds the attributes of a class that is gone."""


class _Requirement:
    def __setstate__(self, state: State) -> None:
        verdict, self.__class__ = state["verdict"], Predicts  # type: ignore[assignment]
        vars(self).update(source=state["source"], label=verdict.predictor.classes[verdict.index])
        vars(self).update(probability=verdict.probability)


#: For each old module and name, the module that has the class now, or a class to stand in.
_MOVED: dict[str, dict[str, Any]] = {
    "components.constraint": {"Outcome": _Record},
    "components.predictor": {"Requirement": _Requirement},
    "encodings.verdicts": {"IsClass": _Record},
    "predictors.layers": {"Layer": "predictors.network"},
    "predictors.predictor": {"Projection": _Record},
    "predictors.tree_bounds": {"Nodes": _Record},
    "readers.lightgbm": {"BoosterClassifier": "readers.tabular.lightgbm"},
    "readers.original": {"Estimator": "readers.tabular.original"},
    "readers.tabular": {"Ignored": "readers.tabular.schema_features"},
    "readers.torch_function": {"TorchFunction": "readers.torch.function"},
    "readers.xgboost": {"BoosterEstimator": "readers.tabular.xgboost"},
    "regions.scaling": {"Scaling": _Record},
}


_REGION_ATTRIBUTES = (
    *("anchors", "features", "flat", "match", "mean", "n_neighbors", "n_targets", "norm", "own_scores", "pieces"),
    *("points", "radii", "scales", "threshold", "vertices", "whitening"),
)


def _find(names: dict[str, Any], name: str) -> type:
    if name not in names:
        raise AttributeError(name)
    return getattr(import_module(f".{names[name]}", __package__), name) if isinstance(names[name], str) else names[name]


def _is_ours(value: Any) -> bool:
    return type(value).__module__.startswith(f"{__package__}.")


def _predictor(old: State) -> State:
    """Read the user's model again. One that needs a reader of the user's keeps the function that was read."""
    original, function, projection = old["original"], old["function"], old.pop("projection")
    if _is_ours(original):
        model = next(getattr(original, name) for name in ("model", "module", "_model") if hasattr(original, name))
        options = {"input_shape": old["shape"], "lipschitz": getattr(function, "lipschitz", None)}
        with suppress(RealisticError):
            return vars(read_predictor(model.booster if _is_ours(model) else model, **options))
    if type(function) is Network:
        function = Network(function.hidden, function.weights, function.bias)
    elif type(function) is TreeEnsemble:
        function = TreeEnsemble(**{k: v for k, v in vars(function).items() if k not in ("_nodes", "cost", "n_outputs")})
    if projection is not None:
        function = Chain(Affine(projection.matrix.T, projection.offset), function)
    return old | {"function": function, "precision": FLOAT64_STEP if old["precision"] <= SLACK else old["precision"]}


def _region(region: Any, old: State) -> State:
    """The old attributes hold all that the present format stores."""
    vars(region).update(old, _own={name for name in old if name.startswith("_") or name in _REGION_ATTRIBUTES})
    state = region.__getstate__()
    vars(region).clear()
    return state


def _block(state: list[Any]) -> list[Any]:
    """Pyomo lists a block's slots, and then its attributes."""
    state[-1].setdefault("encoded", "guard" not in state[-1])
    if (outcome := state[-1].pop("outcome", None)) is not None:
        state[-1]["result"] = vars(outcome)
    return state


def _before_setstate(kind: Any, upgrade: Callable[[Any, Any], Any]) -> None:
    setstate = getattr(kind, "__setstate__", lambda self, state: self.__dict__.update(state))
    kind.__setstate__ = lambda self, state: setstate(self, upgrade(self, state))


for _module, _names in _MOVED.items():
    _name = f"{__package__}.{_module}"
    vars(sys.modules.setdefault(_name, ModuleType(_name)))["__getattr__"] = partial(_find, _names)
_before_setstate(Predictor, lambda _, state: _predictor(state) if "projection" in state else state)
for _component in RealisticConstraintData, PredictorBlockData:
    _before_setstate(_component, lambda _, state: _block(state))
for _kind in LOFRegion, HullRegion, EllipsoidRegion:
    _before_setstate(_kind, lambda region, state: state if "format" in state else _region(region, state))
