"""Without equations, functions are ordered in waves. An equation that defines nothing must give the same order."""

import numpy as np
import pytest
from scipy import sparse

from pyomo_realistic.errors import InputError
from pyomo_realistic.predictors.formula import Formula
from pyomo_realistic.problem.ordering import Ordering
from pyomo_realistic.problem.problem import Embedding
from pyomo_realistic.programs.program import Constraints

FUNCTIONS = [Formula((name, ("input", 0), ("input", 1)), 2) for name in ("sum", "product")]
COUNT = 30


def levels(embeddings, equations):
    constraints = Constraints(sparse.csr_array((equations, COUNT)), np.zeros(equations), np.zeros(equations))
    order = Ordering(embeddings, {}, constraints, np.ones(COUNT), np.arange(0), np.zeros(COUNT))
    return {output: level for level, copies in order.embedded for output in copies.outputs.flat}


@pytest.mark.parametrize("seed", range(5))
def test_both_ways_give_the_same_levels(seed):
    rng = np.random.default_rng(seed)
    outputs = rng.permutation(np.arange(5, COUNT))
    embeddings = [Embedding(FUNCTIONS[j % 2], rng.choice(j, 2, replace=False), np.array([j])) for j in outputs]
    found = levels(embeddings, 0)
    assert found == levels(embeddings, 1)
    assert all(found[own] == 1 + max(found.get(j, 0) for j in inputs) for _, inputs, (own,) in embeddings)


@pytest.mark.parametrize("equations", [0, 1])
def test_a_cycle_is_refused(equations):
    with pytest.raises(InputError, match="its own outputs"):
        levels([Embedding(FUNCTIONS[0], np.array([0, j]), np.array([3 - j])) for j in (1, 2)], equations)
