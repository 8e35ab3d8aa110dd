"""Models known only through their values and gradients."""

from abc import abstractmethod

from ..features import Array
from .function import Function, Pullback


class Differentiable(Function):
    """A reader supplies `predict` and `linearise`.

    With a `lipschitz` constant L (l2 norm, for each score), `|f(x) - f(c)| <= L |x - c|` bounds the scores.
    """

    lipschitz: float | None = None

    @abstractmethod
    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        """The scores, and a map from weights on the scores to the gradient of their weighted sum."""
