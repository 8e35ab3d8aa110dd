"""Where a model is defined: a logarithm in its pipeline takes positive numbers only."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..features import BLANK, Features
from ..numerics import TINY, Array


class Domain(NamedTuple):
    """Limits on the encoded columns."""

    lower: Array
    upper: Array

    def confine(self, program: Any, columns: Array, features: Features, names: Sequence[Any]) -> None:
        """Narrow the bounds of the variables `columns`, of which each named copy has a row."""
        lower, upper = program.lower[columns], program.upper[columns]
        known = upper > BLANK
        for k, j in np.argwhere(known & ((upper < self.lower) | (lower > self.upper))):
            low = "above 0" if self.lower[j] == TINY else f"from {self.lower[j]:.6g}"
            raise InputError(
                f"The input {features.names[features.owners[j]]!r} of {names[k]} is outside the range in which the "
                f"model is defined: {low} up to {self.upper[j]:.6g}."
            )
        # Integers are rounded with a tolerance later, which would let a zero through to a logarithm.
        whole = program.integer[columns]
        np.maximum.at(program.lower, columns[known], np.where(whole, np.ceil(self.lower), self.lower)[known])
        np.minimum.at(program.upper, columns[known], np.where(whole, np.floor(self.upper), self.upper)[known])
