"""The names with which to add a model or a region."""

from .encodings.forms import encode
from .encodings.regions import encode_shape
from .features import Feature, Features
from .geometry.unions import Pieces
from .predictors.affine import Affine
from .predictors.differentiable import Differentiable
from .predictors.formula import Formula
from .predictors.function import Form, Function, Relaxation
from .predictors.links import LinkStage
from .predictors.network import Layer, Network
from .predictors.stages import Chain, Stack, weighted_sum
from .predictors.trees import TreeEnsemble
from .programs.program import Nonlinear, Program
from .regions import Region

__all__ = [
    "Affine", "Chain", "Differentiable", "Feature", "Features", "Form", "Formula", "Function",
    "Layer", "LinkStage", "Network", "Nonlinear", "Pieces", "Program", "Region", "Relaxation", "Stack", "TreeEnsemble",
    "encode", "encode_shape", "weighted_sum",
]  # fmt: skip
