"""The Pyomo components that users declare."""

from .constraint import RealisticConstraint, RealisticConstraintData
from .predictor import PredictorBlock, PredictorBlockData

__all__ = ["PredictorBlock", "PredictorBlockData", "RealisticConstraint", "RealisticConstraintData"]
