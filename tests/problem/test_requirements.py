"""The rule for ties."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from pyomo_realistic import read_predictor
from pyomo_realistic.problem.requirements import InRange
from tests.support import linear


@dataclass
class Doubling:
    """Twice its input, less an error in batches."""

    error: float

    def values(self, rows):
        return 2 * rows.to_numpy() - self.error * (len(rows) > 1)


@pytest.mark.parametrize(("error", "holds"), [(0, True), (2**-50, False)])
def test_an_exact_tie_must_hold_in_a_batch_too(error, holds):
    predictor, point = replace(read_predictor(linear([2])), original=Doubling(error)), np.array([[1.5]])
    assert InRange(predictor, 3, np.inf).holds_in_original(point, predictor.scores(point)) == holds
