"""Which variables a chain of relations connects."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..numerics import Array


def connected(relations: Array, variables: Array, count: int) -> Array:
    """A label for each of `count` variables, from 0. `variables[k]` is in `relations[k]`, and those are in order.

    >>> connected(np.array([0, 0, 1, 1]), np.array([0, 2, 2, 3]), count=5).tolist()
    [0, 1, 0, 0, 2]
    """
    firsts = variables[np.searchsorted(relations, relations)]
    links = sparse.coo_array((np.ones(len(variables), dtype=bool), (variables, firsts)), shape=(count, count))
    return connected_components(links, directed=False)[1]
