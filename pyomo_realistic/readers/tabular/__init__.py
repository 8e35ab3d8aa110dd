"""scikit-learn's estimators and pipelines, LightGBM and XGBoost."""

from .reader import read_tabular

__all__ = ["read_tabular"]
