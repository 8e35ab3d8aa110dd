"""Steps as trees, which then share the trees' exact thresholds: bins, and the class that a classifier predicts."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ...numerics import TIE, Array
from ..trees.tables import NodeTable
from .columns import Table
from .kinds import Obstacle
from .reading import Forest, Reading

#: The tree that finds the largest of `k` scores has `2 ** (k - 1)` leaves.
_MOST_CLASSES = 10


def staircase(thresholds: Array, values: Array) -> Forest:
    """A balanced tree on one column. It gives `values[b]` above `b` of the thresholds."""
    count, leaves = len(thresholds), np.arange(len(values))
    left, right = np.zeros((2, 2 * count + 1), dtype=int)

    def grow(first: int, last: int) -> int:
        if first == last:
            return count + first
        node = (first + last) // 2
        left[node], right[node] = grow(first, node), grow(node + 1, last)
        return node

    roots, column = np.array([grow(0, count)]), np.append(np.zeros(count, dtype=int), -1 - leaves)
    value = np.vstack([np.zeros((count, values.shape[1])), values])
    return Forest(NodeTable(roots, column, np.append(thresholds, 0.0 * leaves), left, right, value), 0.0 * value[0])


def vote(reading: Reading) -> Table:
    """For each class, 1 where the classifier predicts it, and else 0."""
    body, count = reading.body, len(reading.classes or ())
    by_largest_share = reading.probability == "shares" and not (reading.threshold or reading.second_wins_ties)
    if isinstance(body, Forest) and len(body.nodes.roots) == 1 and by_largest_share:
        nodes = replace(body.nodes, value=np.eye(count)[body.nodes.value.argmax(axis=1)])
        return reading.table.through(Forest(nodes, np.zeros(count)))
    if count > _MOST_CLASSES:
        raise Obstacle(f"a vote among more than {_MOST_CLASSES} classes")
    pairs, classes = list(combinations(range(count), 2)), np.eye(count)[-reading.n_outputs :]
    leads = np.column_stack([classes[:, second] - classes[:, first] for first, second in pairs])
    # Scores that count trees or votes are tied if they differ by the order of a sum alone.
    tie = TIE if reading.probability == "shares" else 0.5 if _counts(reading) else 0.0
    threshold = np.nextafter(-tie, -1) if reading.second_wins_ties else tie
    table = reading.scores().mixed(leads, np.full(len(pairs), -reading.threshold))
    return table.through(_tournament(pairs, count, threshold))


def _counts(reading: Reading) -> bool:
    """Whether the scores are whole numbers of votes, as an SVM's are."""
    return reading.ask is not None and isinstance(reading.body, Forest)


def _tournament(pairs: list[tuple[int, int]], count: int, threshold: float) -> Forest:
    """Node `(best, next)` tests whether `next` beats the best class so far. `(best, count)` is a leaf."""
    states = [*pairs, *((best, count) for best in range(count))]
    children = [(states.index((best, new + 1)), states.index((new, new + 1))) for best, new in pairs]
    left, right = np.vstack([children, np.zeros((count, 2), dtype=int)]).T
    column = np.append(np.arange(len(pairs)), [-1] * count)
    value = np.eye(len(states), count, -len(pairs))
    nodes = NodeTable(np.zeros(1, dtype=int), column, np.full(len(states), threshold), left, right, value)
    return Forest(nodes, np.zeros(count))
