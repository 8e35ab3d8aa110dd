"""Nearest counterfactual explanations: the same search, with the neighbourhood centred on the query."""

from .explainer import CounterfactualExplainer
from .explanation import Explanation

__all__ = ["CounterfactualExplainer", "Explanation"]
