"""Sorting as a network: `min(a, b) = a - relu(a - b)` and `max(a, b) = b + relu(a - b)`."""

import numpy as np

from .layers import Layer
from .network import Network


def sorting_network(count: int) -> Network:
    """Its inputs in rising order, by odd-even transposition.

    >>> sorting_network(3).predict(np.array([[3.0, 1.0, 2.0]]))
    array([[1., 2., 3.]])
    """
    identity = np.eye(count)
    values, layers = identity, []
    for turn in range(count if count > 2 else 1):
        first = np.arange(turn % 2, count - 1, 2)
        differences = identity[:, first] - identity[:, first + 1]
        leak = np.append(np.ones(count), np.zeros(len(first)))
        layers.append(Layer(values @ np.hstack([identity, differences]), np.zeros(len(leak)), leak))
        values = np.vstack([identity, -differences.T])
    return Network(layers, values, np.zeros(count))
