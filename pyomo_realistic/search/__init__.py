"""The search. `solve` is the only way in."""

from .methods import METHODS
from .nearest import NEAREST_METHODS
from .solving import solve, unfinished
from .state import Settings

__all__ = ["METHODS", "NEAREST_METHODS", "Settings", "solve", "unfinished"]
