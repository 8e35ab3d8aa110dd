"""Views of a problem with as few free variables as can be: the decisions, from which all else is computed."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..numerics import Array
from .connections import connected
from .following import followers
from .graph import Graph

if TYPE_CHECKING:
    from .presolve import Presolved

#: Predictors that may feed one another, and auxiliary variables that may follow. More would take too long to order.
_MOST_TURNS, _MOST_FOLLOWERS = 2000, 2000


def causal_graph(presolved: "Presolved") -> Graph | None:
    """None unless an equation makes an input of one predictor follow from the outputs of another."""
    problem = presolved.problem
    if len(problem.uses) < 2 or not (tied := _tied_to_outputs(presolved)).any():
        return None
    columns = np.concatenate([use.columns for use in problem.uses])
    if not tied[columns].any():
        return None
    inputs = [_sources(presolved, use.columns) for use in problem.uses]
    turns = [own[tied[own]] for own in inputs if tied[own].any()]
    if len(turns) > _MOST_TURNS:
        return None
    sources = np.concatenate(inputs)
    # An input that is an expression of outputs leaves no turn, but its chain may be deep too.
    graph = Graph(problem, presolved.constraints, presolved.root, sources[~tied[sources]], turns or [sources[:0]])
    return graph if (tied & ~graph.free)[columns].any() else None


def _sources(presolved: "Presolved", columns: Array) -> Array:
    """The variables in these inputs, other than outputs."""
    sources = np.unique([j for i in columns.tolist() for j in presolved.problem.parents.get(i, [i])])
    return sources[~presolved.is_output[sources]]


def _tied_to_outputs(presolved: "Presolved") -> Array:
    """A mask of the outputs, and of the variables that a chain of equations connects with one."""
    program, (matrix, lower, upper) = presolved.problem.program, presolved.constraints
    equations = sparse.csr_array(matrix[np.flatnonzero(lower == upper)] * (program.lower < program.upper))
    equations.eliminate_zeros()
    entries = equations.tocoo()
    labels = connected(entries.row, entries.col, matrix.shape[1])
    return np.isin(labels, labels[presolved.is_output])


def with_followers(presolved: "Presolved") -> Graph | None:
    """None unless some auxiliary variable follows from the rest."""
    problem, graph = presolved.problem, presolved.causal
    if not len(graph.limits) or problem.program.ordered_sets:
        return None
    confined = np.concatenate([np.empty(0, dtype=int), *(each.columns.ravel() for each in problem.confinements)])
    auxiliary = graph.free & (presolved.root.half[0] > 0)
    auxiliary[np.concatenate([confined, *(use.columns for use in problem.uses)])] = False
    if not 0 < auxiliary.sum() <= _MOST_FOLLOWERS or not (more := followers(graph, presolved.root, confined)):
        return None
    free = np.flatnonzero(graph.free)
    return Graph(problem, presolved.constraints, presolved.root, free, [free[:0]], more)
