"""From a graph of symbolic tensors to a chain of layers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...errors import UnsupportedError
from ...numerics import Array
from ...predictors.network import Network
from ...predictors.network.activations import ACTIVATIONS
from ...predictors.network.layers import Layer, dense
from .tensors import Tensor, Vector

_DENSE_FROM = 0.2
_FINAL_ONLY = {"exp": "Exp", "softmax": "Softmax", "log_softmax": "LogSoftmax", "trees": "TreeEnsemble"}


class AffineForm(NamedTuple):
    """`h @ matrix + bias`, where `h` are the neurons of the latest layer. The matrix is dense or sparse."""

    matrix: Any
    bias: Array


def affine(tensor: Tensor) -> tuple[Vector, AffineForm] | None:
    """The flattened tensor as an affine function of one input or nonlinear vector, if it is one."""
    steps, sources, stack = set(), set(), [tensor.vector]
    while stack:
        vector = stack.pop()
        if vector.kind != "linear":
            sources.add(vector)
        elif vector not in steps:
            steps.add(vector)
            stack += vector.parents
    if len(sources) != 1:
        return None
    source = sources.pop()
    forms = {source: _neurons(source.size, 0, source.size)}
    for vector in sorted(steps, key=lambda vector: vector.serial):
        forms[vector] = _combine(vector, forms)
    return source, _entries(tensor, forms)


def network_of(output: Tensor) -> Network:
    """Each activation goes in the first layer that can hold it; what later layers need passes through."""
    vectors = output.vector.ancestry()
    depth, activations = _schedule(vectors)
    needed_until = {output.vector: len(activations)}
    for vector in vectors:
        for parent in vector.parents:
            needed_until[parent] = max(needed_until.get(parent, 0), depth[vector] - (vector.kind != "linear"))

    forms = {vector: _neurons(vector.size, 0, vector.size) for vector in vectors if vector.kind == "input"}
    layers = []
    for level in range(len(activations) + 1):
        for vector in vectors:
            if vector.kind == "linear" and depth[vector] == level:
                forms[vector] = _combine(vector, forms)
        if level < len(activations):
            active = [vector for vector in vectors if vector.kind != "linear" and depth[vector] == level + 1]
            carried = [vector for vector in forms if needed_until[vector] > level]
            layer, forms = _layer(active, carried, forms)
            layers.append(layer)
    weights, bias = _entries(output, forms)
    *hidden, last = map(_stored, _pruned([*layers, Layer(weights, bias, np.ones(len(bias)))]))
    return Network(hidden, last.weights, last.bias)


def _schedule(vectors: Sequence[Vector]) -> tuple[dict[Vector, int], list[str]]:
    """The layer after which each vector is known, and each layer's activation."""
    depth: dict[Vector, int] = {}
    activations: list[str] = []
    for vector in vectors:
        if vector.kind == "erf":
            raise UnsupportedError("The ONNX operator Erf is supported only within a GELU.")
        if vector.kind in _FINAL_ONLY:
            raise UnsupportedError(
                f"The ONNX operator {_FINAL_ONLY[vector.kind]} is supported only as the last step of a graph, "
                "giving its whole output. Export the model up to that step, or pass the model itself."
            )
        depth[vector] = max((depth[parent] for parent in vector.parents), default=0)
        if vector.kind in ACTIVATIONS:
            if vector.kind not in activations[depth[vector] :]:
                activations.append(vector.kind)
            depth[vector] = activations.index(vector.kind, depth[vector]) + 1
    return depth, activations


def _layer(
    active: list[Vector], carried: list[Vector], forms: dict[Vector, AffineForm]
) -> tuple[Layer, dict[Vector, AffineForm]]:
    """The next layer, and the forms of `active` and `carried` over its neurons."""
    parts = [_combine(vector, forms) for vector in active]
    leaks = [vector.detail if vector.kind == "relu" else np.zeros(vector.size) for vector in active]
    recover = {}
    if carried:
        passing = _side_by_side([forms[vector].matrix for vector in carried])
        used = np.flatnonzero(_nonzero(passing, axis=1))
        # Pass the carried values themselves, or the neurons that they are made of: whichever are fewer.
        if len(used) < passing.shape[1]:
            passing, back = sparse.eye_array(passing.shape[0], format="csc")[:, used], passing[used]
        else:
            back = sparse.eye_array(passing.shape[1], format="csc")
        parts.append(AffineForm(passing, np.zeros(passing.shape[1])))
        leaks.append(np.ones(passing.shape[1]))
        skipped = sparse.csc_array((sum(vector.size for vector in active), back.shape[1]))
        back = sparse.vstack([skipped, sparse.csc_array(back)], format="csc")
        for vector, start in _offsets(carried):
            recover[vector] = AffineForm(back[:, start : start + vector.size], forms[vector].bias)
    bias = np.concatenate([part.bias for part in parts])
    layer = Layer(_side_by_side([part.matrix for part in parts]), bias, np.concatenate(leaks), active[0].kind)
    return layer, recover | {vector: _neurons(len(bias), start, vector.size) for vector, start in _offsets(active)}


def _pruned(layers: list[Layer]) -> list[Layer]:
    """Without constant neurons, unused neurons, and layers that only pass values on."""
    for k in range(len(layers) - 1):
        layers[k : k + 2] = _keeping(_nonzero(layers[k].weights, axis=0), *layers[k : k + 2])
    for k in reversed(range(len(layers) - 1)):
        first, second = _keeping(_nonzero(layers[k + 1].weights, axis=1), *layers[k : k + 2])
        layers[k : k + 2] = first, second
        if (first.leak == 1).all():
            weights, bias = first.weights @ second.weights, first.bias @ second.weights + second.bias
            layers[k : k + 2] = [Layer(weights, bias, second.leak, second.activation)]
    return layers


def _keeping(keep: Array, first: Layer, second: Layer) -> list[Layer]:
    """Two layers without the other neurons of the first, each of which is constant or unused."""
    if keep.all():
        return [first, second]
    values = first.mix(first.bias, first.rule.value(first.bias))
    bias = second.bias + np.where(keep, 0, values) @ second.weights
    kept = np.flatnonzero(keep)
    return [
        Layer(first.weights[:, kept], first.bias[kept], first.leak[kept], first.activation),
        Layer(second.weights[kept], bias, second.leak, second.activation),
    ]


def _stored(layer: Layer) -> Layer:
    weights = layer.weights
    if sparse.issparse(weights) and weights.nnz < _DENSE_FROM * weights.shape[0] * weights.shape[1]:
        weights = sparse.csr_array(weights)
    else:
        weights = np.ascontiguousarray(dense(weights))
    return Layer(weights, layer.bias, layer.leak, layer.activation)


def _combine(vector: Vector, forms: dict[Vector, AffineForm]) -> AffineForm:
    total, bias = None, vector.bias
    for tensor, matrix in vector.terms:
        form = _entries(tensor, forms)
        if matrix is not None:
            form = AffineForm(form.matrix @ matrix, form.bias @ matrix)
        total, bias = form.matrix if total is None else total + form.matrix, bias + form.bias
    return AffineForm(total, np.asarray(bias))


def _entries(tensor: Tensor, forms: dict[Vector, AffineForm]) -> AffineForm:
    form, index = forms[tensor.vector], tensor.index.ravel()
    if np.array_equal(index, np.arange(tensor.vector.size)):
        return form
    return AffineForm(form.matrix[:, index], form.bias[index])


def _neurons(width: int, start: int, size: int) -> AffineForm:
    return AffineForm(sparse.eye_array(width, size, k=-start, format="csc"), np.zeros(size))


def _offsets(vectors: Sequence[Vector]) -> list[tuple[Vector, int]]:
    return list(zip(vectors, np.cumsum([0, *(vector.size for vector in vectors)]).tolist(), strict=False))


def _side_by_side(matrices: list[Any]) -> Any:
    if any(map(sparse.issparse, matrices)):
        return sparse.hstack([sparse.csc_array(matrix) for matrix in matrices], format="csc")
    return np.hstack(matrices)


def _nonzero(matrix: Any, axis: int) -> Array:
    return (matrix != 0).sum(axis=axis) > 0
