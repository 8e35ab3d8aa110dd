"""Optimise over trained models in Pyomo, and get decisions that still look like the data.

Importing the package registers `SolverFactory("realistic")` and `TransformationFactory("realistic.mip")`.
"""

from . import plots
from .components import PredictorBlock, RealisticConstraint
from .counterfactuals import CounterfactualExplainer, Explanation
from .errors import RealisticError
from .frontiers import frontier
from .margins import error_margin
from .predictors.predictor import Predictor
from .readers import read_predictor, register_reader
from .regions import EllipsoidRegion, HullRegion, LOFRegion
from .search.driver import RealisticSolver
from .search.transformation import RealisticToMIP
from .version import __version__

__all__ = [
    "CounterfactualExplainer",
    "EllipsoidRegion",
    "Explanation",
    "HullRegion",
    "LOFRegion",
    "Predictor",
    "PredictorBlock",
    "RealisticConstraint",
    "RealisticError",
    "RealisticSolver",
    "RealisticToMIP",
    "__version__",
    "error_margin",
    "frontier",
    "plots",
    "read_predictor",
    "register_reader",
]
