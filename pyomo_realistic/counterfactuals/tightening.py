"""Neuron bounds from linear programs over the triangle relaxation (Ehlers, 2017), layer by layer."""

from dataclasses import replace

import numpy as np

from ..encodings.cones import Roundness
from ..encodings.forms import encode
from ..numerics import Array
from ..predictors.network import Network
from ..predictors.network.folding import fold
from ..programs.scaling import Compact
from ..search.state import Search
from ..search.subproblems import Subproblem


def tightened(search: Search, shell: Subproblem) -> Subproblem | None:
    """The shell, with its network folded under the tighter bounds. None means that it is empty."""
    problem = search.space.problem
    network, inputs, scores = problem.embeddings[0]
    if not isinstance(network, Network) or not shell.forms[0].effort:
        return shell
    program = problem.program.copy()
    program.narrow(np.arange(len(program)), shell.where.lower[0], shell.where.upper[0])
    program.narrow(np.flatnonzero(search.space.graph.cost), -np.inf, -shell.cutoff)
    for embedding, form in zip(problem.embeddings[1:], shell.forms[1:], strict=True):
        encode(form, program, embedding.inputs, embedding.outputs, Roundness(tolerance=1e-2))
    program.integer[:] = False

    def least(cost: Array) -> float:
        search.clock.check()
        result = search.solver.solve(Compact(program, cost, 0.0, inputs), [], search.clock.left)
        if result.status != "optimal":
            return np.inf if result.status == "infeasible" else -np.inf
        return result.bound - 1e-6 * (1 + abs(result.bound))

    relaxation, earlier = network.relax(shell.where.select(inputs)), inputs
    for layer, ((lower,), (upper,)) in zip(network.hidden, relaxation.ranges, strict=True):
        z = program.variables(len(lower))
        program.equal((layer.weights.T, earlier), (-1.0, z), to=-layer.bias)
        for j in np.flatnonzero((lower < 0) & (upper > 0) & (layer.leak != 1)):
            unit = np.eye(1, len(program), z[j])[0]
            lower[j] = max(lower[j], least(unit))
            if lower[j] == np.inf:
                return None
            upper[j] = min(upper[j], -least(-unit)) if lower[j] < 0 else upper[j]
        slope, _, above = layer.rule.lines(lower, upper)
        active, earlier = program.variables(len(z), 0), program.variables(len(z))
        program.rows((1.0, active), (-1.0, z), lower=0)
        program.rows((1.0, active), (-slope, z), upper=above)
        program.equal((layer.leak, z), (1 - layer.leak, active), (-1.0, earlier))
    program.equal((network.weights.T, earlier), (-1.0, scores), to=-network.bias)
    if least(np.zeros(len(program))) == np.inf:
        return None
    return replace(shell, forms=[fold(network.layers, relaxation), *shell.forms[1:]])
