"""A folded network as an OMLT block: our constraints and bounds in OMLT's layer hook, and OMLT's activations."""

from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo
from omlt.neuralnet import FullSpaceNNFormulation, NetworkDefinition
from omlt.neuralnet.layer import DenseLayer, InputLayer
from scipy import sparse

from ..errors import UnsupportedError
from ..numerics import Array
from ..predictors.network.activations import GELU_CUBIC, GELU_RATE
from ..predictors.network.folding import FoldedLayer, FoldedNetwork
from ..programs.program import Constraints
from ..programs.to_pyomo import write_constraints


class _Layer(DenseLayer):
    """Its weights cover the inputs and all earlier layers, each of which is a predecessor in the network."""

    def __init__(self, folded: FoldedLayer, weights: Any) -> None:
        super().__init__([weights.shape[0]], [weights.shape[1]], weights, folded.bias, activation=folded.activation)
        self.folded = folded


def _layer_constraints(net_block: Any, net: Any, layer_block: Any, layer: _Layer) -> None:
    """`earlier @ weights - zhat == -bias`, with the bounds on `zhat` from which OMLT takes its big-M."""
    earlier = [z for source in net.predecessors(layer) for z in net_block.layer[id(source)].z.values()]
    zhat = list(layer_block.zhat.values())
    for variable, lower, upper in zip(zhat, layer.folded.lower.tolist(), layer.folded.upper.tolist(), strict=True):
        variable.bounds = lower, upper
    entries = sparse.coo_array(layer.weights)
    own = np.arange(len(zhat))
    where = np.append(entries.col, own), np.append(entries.row, own + len(earlier))
    matrix = sparse.csr_array((np.append(entries.data, np.full(len(own), -1.0)), where))
    layer_block.dense_layer = pyo.ConstraintList()
    write_constraints(layer_block.dense_layer, Constraints(matrix, -layer.biases, -layer.biases), earlier + zhat)


def _gated(name: str, net_block: Any, net: Any, layer_block: Any, layer: _Layer) -> None:
    if name == "gelu":
        raise UnsupportedError(
            "GELU has no formula that a plain solver takes. Solve with SolverFactory('realistic'), or use "
            "approximate='tanh'."
        )
    layer_block.activations = pyo.ConstraintList()
    for index, z in layer_block.zhat.items():
        gate = z if name == "silu" else GELU_RATE * (z + GELU_CUBIC * z**3)
        layer_block.activations.add(layer_block.z[index] == z / (1 + pyo.exp(-gate)))


def _elu(net_block: Any, net: Any, layer_block: Any, layer: _Layer) -> None:
    """`negative = min(zhat, 0)`, by a binary."""
    layer_block.negative = pyo.Var(layer_block.zhat.index_set(), within=pyo.NonPositiveReals)
    layer_block.rises = pyo.Var(layer_block.zhat.index_set(), within=pyo.Binary)
    layer_block.activations = rows = pyo.ConstraintList()
    for index, z in layer_block.zhat.items():
        negative, rises = layer_block.negative[index], layer_block.rises[index]
        rows.add(negative <= z)
        rows.add(negative >= min(z.lb, 0) * (1 - rises))
        rows.add(z - negative <= max(z.ub, 0) * rises)
        rows.add(layer_block.z[index] == z - negative + pyo.exp(negative) - 1)


_ACTIVATIONS = {"elu": _elu, **{name: partial(_gated, name) for name in ("silu", "gelu", "tanh_gelu")}}


def build_network(block: Any, network: FoldedNetwork) -> Array:
    """Build on an `OmltBlock`. Returns the positions of the inputs that it has: those that can move."""
    used = np.flatnonzero(network.lower < network.upper)
    definition, layers = NetworkDefinition(), [InputLayer([len(used)])]
    definition.add_layer(layers[0])
    for folded in network.layers:
        sources = np.append(used, np.arange(len(network.lower), folded.weights.shape[0]))
        layer = _Layer(folded, folded.weights[sources])
        definition.add_layer(layer)
        for source in layers:
            definition.add_edge(source, layer)
        layers.append(layer)
    block.build_formulation(FullSpaceNNFormulation(definition, {_Layer: _layer_constraints}, _ACTIVATIONS))
    return used
