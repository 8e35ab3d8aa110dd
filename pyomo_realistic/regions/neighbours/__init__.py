"""Exact nearest neighbours: a k-d tree for few columns, and a screened scan for many.

Distances come from float64 differences, so an offset in the data costs no precision. Distances that agree
to rounding are tied and the earlier row wins, so neither the method nor the order of the columns matters.
"""

import math

from ...numerics import Array
from .coded import CodedIndex
from .index import Index, lengths
from .scan import MaximumScanIndex, ScanIndex
from .tree import TreeIndex

__all__ = ["CodedIndex", "Index", "TreeIndex", "index_rows", "lengths"]


def index_rows(rows: Array, norm: float) -> Index:
    """The faster index. A tree prunes only while its rows far outnumber the 2^columns corners of a cell."""
    count, width = rows.shape
    narrow = count < 100 or width <= max((math.log2(count) - 8) * (0.9 if norm == 1 else 1.2), 3)
    if narrow:
        return TreeIndex(rows, norm)
    return MaximumScanIndex(rows, norm) if norm == math.inf else ScanIndex(rows, norm)
