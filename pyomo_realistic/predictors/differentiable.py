"""Models known only through their values and gradients."""

from abc import abstractmethod

import numpy as np

from ..geometry import norms
from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array
from .function import Function, Pullback, Relaxation


class Differentiable(Function):
    """A reader supplies `predict` and `linearise`.

    With a `lipschitz` constant L (l2 norm, for each score), `|f(x) - f(c)| <= L |x - c|` bounds the scores.
    """

    lipschitz: float | None = None

    @abstractmethod
    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        """The scores, and a map from weights on the scores to the gradient of their weighted sum."""

    def relax(self, where: Neighbourhoods) -> Relaxation:
        if self.lipschitz is None:
            return super().relax(where)
        centres, reach = where.middle.copy(), norms.length(where.half, 2)
        for ball in where.balls[:1]:
            outside = np.delete(where.half, ball.columns, axis=1)
            spread = norms.length(1 / ball.weights, 2 if ball.norm == np.inf else np.inf)
            around = np.hypot(ball.radii * spread, norms.length(outside, 2))
            better = np.flatnonzero(around < reach)
            centres[np.ix_(better, ball.columns)], reach[better] = ball.centres[better], around[better]
        scores, slack = self.predict(centres), self.lipschitz * reach[:, None]
        return Relaxation(where, scores - slack, scores + slack)
