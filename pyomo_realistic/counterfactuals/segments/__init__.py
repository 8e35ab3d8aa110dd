"""The nearest point for a small ReLU network under the l1 distance, by branch and bound on one linear program.

Near the query few neurons bend. The program is then so small that a mixed-integer solver's start, or the general
search's, takes longer than all its nodes.
"""

from .search import nearest_by_segments

__all__ = ["nearest_by_segments"]
