"""The contract between the search and whatever a model computes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

from ..features import Array

Pullback: TypeAlias = Callable[[Array], Array]


class Function(ABC):
    """A map from `n_inputs` columns to `n_outputs` scores. Points come in batches, one a row."""

    n_inputs: int
    n_outputs: int

    @abstractmethod
    def predict(self, points: Array) -> Array:
        """The scores, of shape (points, n_outputs)."""
