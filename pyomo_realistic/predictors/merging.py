"""Several functions of the same inputs as few: all networks as one network, and all trees as one ensemble.

The search bounds one network far more tightly than its parts, and walks one ensemble far faster.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ..numerics import Array
from .affine import Affine
from .curves import Spline
from .function import Function
from .network import Layer, Network
from .stages import Chain, Stack
from .trees import TreeEnsemble


def stages_of(function: Function) -> list[Function]:
    return (
        [inner for part in function.parts for inner in stages_of(part)] if isinstance(function, Chain) else [function]
    )


def chained(*functions: Function) -> Function:
    """A chain in which neighbouring networks and linear maps have become one."""
    stages: list[Function] = []
    for stage in (stage for function in functions for stage in stages_of(function)):
        last = stages[-1] if stages else None
        if _is_identity(last):
            stages[-1] = stage
        elif last is not None and _is_identity(stage):
            continue
        elif isinstance(last, Affine) and isinstance(stage, Affine):
            stages[-1] = Affine(stage.matrix @ last.matrix, stage.predict(last.offset[None])[0])
        elif isinstance(last, Affine | Network) and isinstance(stage, Affine | Network):
            stages[-1] = _composed(_as_network(last), _as_network(stage))
        else:
            stages.append(stage)
    return Chain(*stages) if len(stages) > 1 else stages[0]


def _is_identity(function: Function | None) -> bool:
    if not isinstance(function, Affine) or function.n_inputs != function.n_outputs or function.offset.any():
        return False
    return function.matrix.count_nonzero() == function.n_inputs and (function.matrix.diagonal() == 1).all()


def _as_network(function: Affine | Network) -> Network:
    return function if isinstance(function, Network) else Network([], function.matrix.T, function.offset)


def _composed(first: Network, second: Network) -> Network:
    joint = second.layers[0]
    weights = first.weights @ joint.weights
    joint = replace(joint, weights=weights, bias=first.bias @ joint.weights + joint.bias, blocks=1)
    *hidden, last = list(chain(first.hidden, [joint], second.layers[1:]))
    return Network(hidden, last.weights, last.bias)


def merged(functions: Sequence[Function]) -> tuple[Function, list[Array]]:
    """One function with all their outputs, and where each one's outputs are in it."""
    kinds: dict[Any, list[int]] = defaultdict(list)
    for k, function in enumerate(functions):
        *before, last = stages_of(function)
        if isinstance(last, Network) and not before and len({layer.activation for layer in last.hidden}) <= 1:
            kinds[_networks, last.hidden[0].activation if last.hidden else "relu"].append(k)
        elif _is_ensemble(function):
            kinds[_ensembles, None].append(k)
        else:
            kinds[None, k].append(k)
    parts = [merge([functions[k] for k in own]) if merge else functions[own[0]] for (merge, _), own in kinds.items()]
    order = [k for own in kinds.values() for k in own]
    ends = np.cumsum([functions[k].n_outputs for k in order])
    places = dict(zip(order, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    return Stack(*parts) if len(parts) > 1 else parts[0], [places[k] for k in range(len(functions))]


def _is_ensemble(function: Function) -> bool:
    *before, last = stages_of(function)
    return isinstance(last, TreeEnsemble) and len(before) <= 1 and all(isinstance(each, Affine) for each in before)


def combined(functions: Sequence[Function], weights: Array, bias: Array) -> Function:
    """`[all the functions' outputs] @ weights + bias`. Trees and splines take their weights into themselves."""
    shares = np.split(weights, np.cumsum([function.n_outputs for function in functions])[:-1])
    trees = [(each, share) for each, share in zip(functions, shares, strict=True) if _is_ensemble(each)]
    others = [_absorbed(each, share) for each, share in zip(functions, shares, strict=True) if not _is_ensemble(each)]
    if trees:
        ensembles, weights_of_trees = zip(*trees, strict=True)
        others.append((_ensembles(ensembles, weights_of_trees, bias), np.eye(len(bias))))
    whole, places = merged([function for function, _ in others])
    matrix = np.vstack([share for _, share in others])[np.argsort(np.concatenate(places))]
    return chained(whole, Affine(matrix.T, bias * (not trees)))


def _absorbed(function: Function, weights: Array) -> tuple[Function, Array]:
    *before, last = stages_of(function)
    if not isinstance(last, Spline):
        return function, weights
    return chained(*before, last.mixed(weights)), np.eye(weights.shape[1])


def _networks(networks: list[Any]) -> Network:
    """A shallower network passes its last hidden values through the layers that it lacks."""
    depth = max(len(network.hidden) for network in networks)
    activation = next((network.hidden[0].activation for network in networks if network.hidden), "relu")
    columns = []
    for network in networks:
        count = network.weights.shape[0]
        passing = Layer(np.eye(count), np.zeros(count), np.ones(count))
        columns.append([*network.hidden, *[passing] * (depth - len(network.hidden)), network.layers[-1]])
    layers = []
    for level, parts in enumerate(zip(*columns, strict=True)):
        matrices = [part.weights for part in parts]
        if any(map(sparse.issparse, matrices)):
            matrices = list(map(sparse.csr_array, matrices))
            weights, blocks = (sparse.block_diag if level else sparse.hstack)(matrices, "csr"), 1
        else:
            weights = block_diag(*matrices) if level else np.hstack(matrices)
            blocks = len(parts) if level and len({matrix.shape for matrix in matrices}) == 1 else 1
        bias = np.concatenate([part.bias for part in parts])
        leak = np.concatenate([part.leak for part in parts])
        layers.append(Layer(weights, bias, leak, activation, blocks))
    return Network(layers[:-1], layers[-1].weights, layers[-1].bias)


def _ensembles(functions: Sequence[Function], weights: Sequence[Array] = (), bias: Array | float = 0.0) -> Function:
    """Side by side, or summed with `weights`. Columns that several ensembles compute alike are computed once."""
    count, chains = functions[0].n_inputs, list(map(stages_of, functions))
    identity = Affine(sparse.eye_array(count), np.zeros(count))
    maps: list[Any] = [stages[0] if len(stages) > 1 else identity for stages in chains]
    ensembles: list[Any] = [stages[-1] for stages in chains]
    if all(each is identity for each in maps):
        before, places = [], [np.arange(count)] * len(maps)
    else:
        table = np.vstack([np.column_stack([each.matrix.toarray(), each.offset]) for each in maps])
        table, inverse = np.unique(table, axis=0, return_inverse=True)
        before, count = [Affine(table[:, :-1], table[:, -1])], len(table)
        places = np.split(inverse.ravel(), np.cumsum([each.n_outputs for each in maps])[:-1])
    starts = np.cumsum([0, *(len(each.column) for each in ensembles)])

    def renumbered(name: str) -> Array:
        return np.concatenate([getattr(each, name) + start for each, start in zip(ensembles, starts, strict=False)])

    columns = [np.where(each.column >= 0, own[each.column], -1) for each, own in zip(ensembles, places, strict=True)]
    if weights:
        value = np.vstack([each.value @ own for each, own in zip(ensembles, weights, strict=True)])
        base = bias + np.sum([each.base @ own for each, own in zip(ensembles, weights, strict=True)], axis=0)
    else:
        value = block_diag(*(each.value for each in ensembles))
        base = np.concatenate([each.base for each in ensembles])
    ensemble = TreeEnsemble(
        n_inputs=count,
        roots=renumbered("roots"),
        column=np.concatenate(columns),
        threshold=np.concatenate([each.threshold for each in ensembles]),
        left=renumbered("left"),
        right=renumbered("right"),
        value=value,
        base=base,
        blank_left=np.concatenate([each.blank_left for each in ensembles]),
    )
    return chained(*before, ensemble)
