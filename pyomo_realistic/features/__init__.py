"""Names and kinds of inputs, and the mapping between users' rows and arrays.

A *feature* is what the user names. A *column* is one coordinate of an encoded point: a numeric feature
takes one column, in the user's units, and a categorical feature takes one 0/1 column for each category.
"""

from .features import Features
from .kinds import BLANK, Dated, Feature, Flagged
from .tables import converted, listing, plain
from .verbatim import Hashed, Verbatim

__all__ = ["BLANK", "Dated", "Feature", "Features", "Flagged", "Hashed", "Verbatim", "converted", "listing", "plain"]
