"""Several models of one thing, whose disagreement shows where they are wrong."""

from ..readers import register_reader
from .estimator import Committee
from .reading import read_committee

__all__ = ["Committee"]

register_reader(Committee, read_committee)
