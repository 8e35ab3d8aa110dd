"""The names with which to add a model or a region."""

from .encodings.forms import encode
from .encodings.regions import encode_shape
from .features import Feature, Features
from .geometry.unions import Pieces
from .predictors.affine import Affine
from .predictors.band import Band
from .predictors.differentiable import Differentiable
from .predictors.formula import Formula
from .predictors.function import Form, Function, Relaxation
from .predictors.kernels import KERNELS, KernelSum
from .predictors.links import LinkStage
from .predictors.network import Layer, Network
from .predictors.opaque import Opaque
from .predictors.polynomial import Monomials
from .predictors.stages import Chain, Stack, weighted_sum
from .predictors.trees import TreeEnsemble
from .predictors.univariate import Univariate
from .programs.program import Nonlinear, Program
from .regions import Region

__all__ = [
    "KERNELS", "Affine", "Band", "Chain", "Differentiable", "Feature", "Features", "Form", "Formula", "Function",
    "KernelSum", "Layer", "LinkStage", "Monomials", "Network", "Nonlinear", "Opaque", "Pieces", "Program", "Region",
    "Relaxation", "Stack", "TreeEnsemble", "Univariate", "encode", "encode_shape", "weighted_sum",
]  # fmt: skip
