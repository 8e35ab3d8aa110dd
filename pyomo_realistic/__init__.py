"""Optimise over trained models in Pyomo, and get decisions that still look like the data.

Importing the package registers `SolverFactory("realistic")` and `TransformationFactory("realistic.mip")`.
"""

from . import migrations, plots  # noqa: F401  (`migrations` opens old pickles)
from .analysis.frontiers import frontier
from .analysis.margins import error_margin
from .committees import Committee
from .components import PredictorBlock, RealisticConstraint
from .components.solver import RealisticSolver
from .components.transformation import RealisticToMIP
from .counterfactuals import CounterfactualExplainer, Explanation, Explanations
from .errors import RealisticError
from .predictors.predictor import Predictor
from .readers import read_predictor, register_reader
from .regions import EllipsoidRegion, HullRegion, LOFRegion
from .version import __version__

__all__ = [
    "Committee",
    "CounterfactualExplainer",
    "EllipsoidRegion",
    "Explanation",
    "Explanations",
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
