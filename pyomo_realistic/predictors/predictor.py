"""A trained model in a form that no longer depends on its framework.

features --encode--> columns --projection--> function --> scores --link--> outputs
"""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, softmax

from ..errors import InputError, UnsupportedError
from ..features import Features, listing, plain
from ..numerics import Array
from .function import Function

Link = Literal["identity", "exp", "sigmoid", "softmax", "log_softmax"]

_LINKS: dict[Link, Any] = {
    "identity": lambda scores: scores,
    "exp": np.exp,
    "sigmoid": expit,
    "softmax": lambda scores: softmax(scores, axis=1),
    "log_softmax": lambda scores: log_softmax(scores, axis=1),
}


class Original(Protocol):
    """The user's own model, against which everything is verified. It must pickle."""

    def values(self, rows: pd.DataFrame) -> Array:
        """Shape (rows, k): class probabilities if `Predictor.shows_probabilities`, else the outputs."""

    def labels(self, rows: pd.DataFrame) -> Array:
        """The class that the model predicts for each row."""


@dataclass(frozen=True, eq=False)
class Projection:
    """`columns @ matrix + offset`, for functions that cannot absorb it. `matrix` is a SciPy CSR array."""

    matrix: Any
    offset: Array


@dataclass(frozen=True, eq=False)
class Predictor:
    """What `read_predictor` returns.

    A classifier has `classes`, and either one score for each class (the first of the largest wins) or a
    single score (the second class wins when it is above zero). `probability` says how scores become
    probabilities: `"logits"` by a sigmoid or softmax, `"shares"` as they are, `None` not at all.
    `precision` is the relative rounding error of the original's arithmetic. `shape` is that of one input.
    """

    features: Features
    function: Function
    original: Original
    projection: Projection | None = None
    link: Link = "identity"
    classes: tuple[Any, ...] | None = None
    probability: Literal["logits", "shares"] | None = None
    shows_probabilities: bool = False
    precision: float = 1e-9
    shape: tuple[int, ...] | None = None
    #: Whether a single score of exactly zero gives the second class.
    second_wins_ties: bool = False

    def __deepcopy__(self, memo: dict[int, Any]) -> "Predictor":
        return self  # Immutable, and large: clones of a model share it.

    def project(self, points: Array) -> Array:
        """The function's inputs at encoded points."""
        return points if self.projection is None else points @ self.projection.matrix + self.projection.offset

    def scores(self, points: Array) -> Array:
        return self.function.predict(self.project(points))

    def outputs(self, scores: Array) -> Array:
        return _LINKS[self.link](scores)

    def predict(self, rows: Any) -> Array:
        """The outputs for rows in the user's units, of shape (rows, outputs)."""
        return self.outputs(self.scores(self.features.encode(rows)))

    def class_scores(self, scores: Array) -> Array:
        """One score for each class."""
        return np.hstack([np.zeros_like(scores), scores]) if self.single_score else scores

    @property
    def single_score(self) -> bool:
        return self.classes is not None and len(self.classes) == 2 and self.function.n_outputs == 1

    def probabilities(self, scores: Array) -> Array:
        return softmax(self.class_scores(scores), axis=1) if self.probability == "logits" else scores

    def class_index(self, label: Any) -> int:
        if self.classes is None:
            raise InputError("The predictor is a regressor, so it has no classes. Constrain its outputs.")
        if label not in self.classes:
            raise InputError(f"The model has no class {plain(label)!r}. Its classes are {listing(self.classes)}.")
        return self.classes.index(label)

    def require_probabilities(self) -> None:
        if self.probability is None:
            raise UnsupportedError("The model gives no class probabilities that can be encoded. Use its scores.")

    def shown(self, scores: Array) -> Array:
        """What `original.values` gives at points with these scores."""
        return self.probabilities(scores) if self.shows_probabilities else self.outputs(scores)

    def agrees(self, points: Array, scores: Array) -> Array:
        """For each encoded point, whether the original model gives `scores`, up to its own rounding."""
        ours, theirs = self.shown(scores), self.original.values(self.features.decode(points))
        size = max(1.0, float(np.abs(scores).max()), float(np.abs(ours).max()))
        return (np.abs(ours - theirs) <= 1000 * self.precision * size).all(axis=1)
