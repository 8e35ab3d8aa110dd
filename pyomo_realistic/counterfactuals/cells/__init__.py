"""The nearest point for a tree ensemble, by branch and bound over boxes. It needs no solver.

A leaf counts in a box only if some point of both is nearer than the best answer. That is far tighter than the box
alone, since the distance that one change spends is lost to all others.
"""

from .search import nearest_cell

__all__ = ["nearest_cell"]
