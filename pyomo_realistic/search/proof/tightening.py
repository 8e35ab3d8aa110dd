"""Neuron bounds from linear programs over the triangle relaxation (Ehlers, 2017), layer by layer."""

from dataclasses import replace

import numpy as np

from ...encodings.cones import ConeStyle
from ...numerics import SOLVER_GAP, Array
from ...predictors.network import Network
from ...predictors.network.folding import fold
from ...problem.assembly import Subproblem
from ...programs.scaling import Objective
from ..state import Search
from ..subproblems import assemble, solve_subproblems

#: A rough ball serves, since these are only bounds.
_STYLE = ConeStyle("lifted", tolerance=1e-2)


def tightened(search: Search, shell: Subproblem) -> Subproblem | None:
    """The shell, with its network folded under the tighter bounds. None means that it is empty."""
    network, inputs, scores = search.presolved.problem.embeddings[0]
    if not isinstance(network, Network) or not shell.forms[0].effort:  # type: ignore[union-attr]
        return shell
    assembly = assemble(search, replace(shell, unions=(), forms=[None, *shell.forms[1:]], style=_STYLE))
    program = assembly.program
    program.integer[:] = False

    def most(cost: Array, span: float = 0.0) -> float:
        (result,) = solve_subproblems(search, [assembly], objective=Objective(cost))
        return result.bound + 10 * SOLVER_GAP * span

    relaxation, earlier = network.relax(shell.where.select(inputs)), inputs
    for layer, ((lower,), (upper,)) in zip(network.hidden, relaxation.ranges, strict=True):
        z = program.variables(len(lower), lower, upper)
        program.equal((layer.weights.T, earlier), (-1.0, z), to=-layer.bias)
        for j in np.flatnonzero((lower < 0) & (upper > 0) & (layer.leak != 1)):
            cost, span = np.eye(1, len(program), z[j])[0], upper[j] - lower[j]
            lower[j] = max(lower[j], -most(-cost, span))
            if lower[j] == np.inf:
                return None
            upper[j] = min(upper[j], most(cost, span)) if lower[j] < 0 else upper[j]
        slope, _, above = layer.rule.lines(lower, upper)
        size = np.maximum(-lower, upper) * (np.abs(layer.leak) + np.abs(1 - layer.leak))
        active = program.variables(len(z), 0, np.maximum(upper, 0))
        earlier = program.variables(len(z), -size, size)
        program.constrain((1.0, active), (-1.0, z), lower=0)
        program.constrain((1.0, active), (-slope, z), upper=above)
        program.equal((layer.leak, z), (1 - layer.leak, active), (-1.0, earlier))
    program.equal((network.weights.T, earlier), (-1.0, scores), to=-network.bias)
    if most(np.zeros(0)) == -np.inf:
        return None
    return replace(shell, forms=[fold(network.layers, relaxation), *shell.forms[1:]])
