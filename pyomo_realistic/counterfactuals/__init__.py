"""Nearest counterfactual explanations: the least change to a row that makes a model say something else."""

from .explainer import CounterfactualExplainer
from .explanation import Explanation
from .explanations import Explanations

__all__ = ["CounterfactualExplainer", "Explanation", "Explanations"]
