"""Tree ensembles."""

from .ensemble import TreeEnsemble

__all__ = ["TreeEnsemble"]
