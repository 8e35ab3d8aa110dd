"""The softmax within a model, where a member's probabilities feed another stage."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array
from .band import Band
from .formula import Formula, Formulas
from .function import Form, Function, Pullback
from .intervals import Interval
from .links import LINKS


class Softmax(Function):
    def __init__(self, count: int) -> None:
        self.n_inputs, self.n_outputs, self.cost = count, count, 300 * count

    def predict(self, points: Array) -> Array:
        return softmax(points, axis=1)

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        shares = self.predict(points)
        return shares, lambda weights: shares * (weights - (weights * shares).sum(axis=1, keepdims=True))

    def relax(self, where: Neighbourhoods) -> Band:
        """Along a step whose entries span `r`, the second derivative of a share `p` is at most `p (1 - p) r ** 2`."""
        own = np.eye(self.n_inputs, dtype=bool)

        def share(mine: Array, others: Array) -> Array:
            return expit(mine - logsumexp(np.where(own, -np.inf, others[:, None]), axis=2))

        values = Interval(share(where.lower, where.upper), share(where.upper, where.lower))
        middle = self.predict(where.middle)
        steepest = np.clip(0.5, *values)
        span = np.sort(where.half, axis=1)[:, -2:].sum(axis=1, keepdims=True)
        error = steepest * (1 - steepest) * span**2 / 2
        slopes = middle[:, :, None] * (own - middle[:, None, :])
        return Band(where, values, slopes, Interval(middle - error, middle + error), where.half)

    def restrict(self, where: Neighbourhoods) -> Form:
        return Formulas([Formula(LINKS["softmax"].term(j, self.n_inputs), self.n_inputs) for j in range(self.n_inputs)])
