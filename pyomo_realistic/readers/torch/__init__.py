"""torch modules."""

from .reader import read_torch

__all__ = ["read_torch"]
