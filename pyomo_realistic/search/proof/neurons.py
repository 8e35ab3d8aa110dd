"""Branching on neurons. A node keeps a sign and a dual for each hidden neuron of the problem's ReLU networks."""

from dataclasses import dataclass

import numpy as np

from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import Array
from ...predictors.function import Form, Relaxation
from ...predictors.network import Network
from ...predictors.network.bounds import NetworkRelaxation
from ...predictors.network.enclosure import Neurons
from ...predictors.network.folding import fold
from ...problem.graph import Graph, Step
from ...problem.presolve import Presolved

#: The most neurons that a node keeps.
_MOST_NEURONS = 1024
#: Halving an input decides many neurons at once. It pays from about this many undecided neurons for each input,
#: and from fewer among fewer inputs.
_NEURONS_PER_INPUT = 8
#: In a program, a neuron may pass zero against its sign by this share of its range, so that it is not folded away.
_OVERLAP = 1e-9


@dataclass(frozen=True)
class Layout:
    """For the number of each step that is a ReLU network, its entries among a node's neurons, copy after copy."""

    spans: dict[int, slice]
    width: int

    @classmethod
    def of(cls, graph: Graph) -> "Layout":
        spans, width = {}, 0
        for k, step in enumerate(graph.steps):
            if isinstance(step.function, Network) and step.function.degree == 1:
                count = len(step.inputs) * sum(len(layer.bias) for layer in step.function.hidden)
                if 0 < count <= _MOST_NEURONS - width:
                    spans[k], width = slice(width, width + count), width + count
        return cls(spans, width)

    def relax(self, k: int, step: Step, where: Neighbourhoods, neurons: Neurons) -> Relaxation:
        where = where.select(step.inputs)
        if k not in self.spans:
            return step.function.relax(where)
        assert isinstance(step.function, Network)
        own = Neurons(*(part[:, self.spans[k]].reshape(len(where), -1) for part in neurons))
        return NetworkRelaxation(step.function.layers, where, own)


def neuron_scores(relaxation: NetworkRelaxation, weights: Array) -> Array:
    """What splitting each neuron is worth, in the unit of the scores for splitting inputs."""
    where, undecided = relaxation.where, np.hstack([each.undecided for each in relaxation.enclosures])
    # No neuron's sign makes an integer whole, so those of few values are split first.
    inputs = (where.half > np.where(where.integer, _NEURONS_PER_INPUT, 0)).sum(axis=1)
    share = np.minimum(inputs, _NEURONS_PER_INPUT) * inputs / np.maximum(undecided.sum(axis=1), 1)
    return np.hstack(relaxation.looseness(weights)) * undecided * np.where(share < 1, 0, share)[:, None]


def restricted(presolved: Presolved, where: Neighbourhoods, signs: Array | None) -> list[Form]:
    """Each embedding's form for those points of one neighbourhood whose neurons have the signs."""
    if signs is None or not signs.any():
        return presolved.restricted(where)
    by_output: dict[int, Array] = {}
    for k, span in Layout.of(presolved.graph).spans.items():
        outputs = presolved.graph.steps[k].outputs
        by_output.update(zip(outputs[:, 0].tolist(), signs[span].reshape(len(outputs), 1, -1), strict=True))
    return [
        _folded(function, where.select(inputs), by_output[outputs[0]])
        if isinstance(function, Network) and outputs[0] in by_output
        else function.restrict(where.select(inputs))
        for function, inputs, outputs in presolved.problem.embeddings
    ]


def _folded(network: Network, where: Neighbourhoods, signs: Array) -> Form:
    relaxation = NetworkRelaxation(network.layers, where, Neurons.unknown(*signs.shape)._replace(signs=signs))
    effort = fold(network.layers, relaxation).effort
    ends = np.cumsum([len(layer.bias) for layer in network.hidden])[:-1]
    for (lower, upper), own in zip(relaxation.ranges, np.split(signs, ends, axis=1), strict=True):
        overlap = _OVERLAP * (upper - lower)
        lower -= overlap * (own > 0)
        upper += overlap * (own < 0)
    form = fold(network.layers, relaxation)
    form.effort = effort
    return form
