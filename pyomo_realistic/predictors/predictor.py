"""A trained model in a form that no longer depends on its framework.

features --encode--> columns --function--> scores --link--> outputs
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Protocol, SupportsIndex

import numpy as np
import pandas as pd

from ..errors import InputError, UnsupportedError
from ..features import Features, listing, plain
from ..numerics import AGREEMENT, FLOAT64_STEP, LEAST_PRECISION, Array
from .caution import Caution
from .domain import Domain
from .function import Function
from .intervals import Term
from .links import LINKS, Link


class Original(Protocol):
    """The user's own model, against which everything is verified. It must pickle."""

    def values(self, rows: pd.DataFrame) -> Array:
        """Shape (rows, k): class probabilities if `Predictor.shows_probabilities`, else the outputs."""

    def labels(self, rows: pd.DataFrame) -> Array:
        """The class that the model predicts for each row."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """What `read_predictor` returns.

    `function` is any `Function` of the encoded features, such as a `Chain` of preprocessing and a model.
    A classifier has `classes`, and either one score for each class (the first of the largest wins) or a
    single score (the second class wins when it is above zero, or at zero with `second_wins_ties`). Of two classes,
    the second must lead by `threshold`. With `votes`, the class scores are the second half of the scores, and the
    probabilities are the first.
    `probability` says how scores become probabilities: `"logits"` by a sigmoid or softmax, `"shares"` as they are,
    `None` not at all. `precision` is the relative rounding error of the original's arithmetic. `shape` is that
    of one input.
    """

    features: Features
    function: Function
    original: Original
    link: Link = "identity"
    classes: tuple[Any, ...] | None = None
    probability: Literal["logits", "shares"] | None = None
    shows_probabilities: bool = False
    precision: float = FLOAT64_STEP
    shape: tuple[int, ...] | None = None
    second_wins_ties: bool = False
    #: For a committee: its held-out errors, and a predictor whose outputs are its means and then their spreads.
    caution: Caution | None = None
    with_spread: "Predictor | None" = None
    threshold: float = 0.0
    votes: bool = False
    domain: Domain | None = None
    #: Reads it again. A pickle holds this call, and so the user's model, in place of our own objects.
    source: "partial[Predictor] | None" = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Predictor":
        return self  # Immutable, and large: clones of a model share it.

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return super().__reduce_ex__(protocol) if self.source is None else (self.source, ())

    @cached_property
    def as_read(self) -> "Predictor":
        """A copy that pickles as it is, for workers, which may lack the time or the readers to read it again."""
        return self if self.source is None else replace(self, source=None)

    def scores(self, points: Array) -> Array:
        return self.function.predict(points)

    def outputs(self, scores: Array) -> Array:
        return LINKS[self.link].values(scores)

    def predict(self, rows: Any) -> Array:
        """The outputs for rows in the user's units, of shape (rows, outputs)."""
        return self.outputs(self.scores(self.features.encode(rows)))

    def class_scores(self, scores: Array) -> Array:
        """One score for each class."""
        if self.votes:
            return scores[:, scores.shape[1] // 2 :]
        return np.hstack([np.zeros_like(scores), scores]) if self.single_score else scores

    def standings(self, scores: Array) -> Array:
        """The class scores less the threshold. The model predicts the class of the largest."""
        standings = self.class_scores(scores)
        return standings - [0, self.threshold] if self.threshold else standings

    def winners(self, scores: Array) -> Array:
        """The position of the predicted class."""
        standings = self.standings(scores)
        return 1 - standings[:, ::-1].argmax(axis=1) if self.second_wins_ties else standings.argmax(axis=1)

    @property
    def single_score(self) -> bool:
        return self.classes is not None and len(self.classes) == 2 and self.function.n_outputs == 1

    def probabilities(self, scores: Array) -> Array:
        if self.probability == "logits":
            return LINKS["softmax"].values(self.class_scores(scores))
        return scores[:, : len(self.classes or ())] if self.votes else scores

    def probability_term(self, index: int) -> Term:
        """One class's probability, as a formula of `class_scores`."""
        self.require_probabilities()
        return LINKS["softmax" if self.probability == "logits" else "identity"].term(index, len(self.classes or ()))

    def class_index(self, label: Any) -> int:
        if self.classes is None:
            raise InputError("The predictor is a regressor, so it has no classes. Constrain its outputs.")
        if label not in self.classes:
            raise InputError(f"The model has no class {plain(label)!r}. Its classes are {listing(self.classes)}.")
        return self.classes.index(label)

    def require_committee(self) -> tuple[Caution, "Predictor"]:
        if self.caution is None or self.with_spread is None:
            raise InputError(
                "Only a committee, or a Gaussian process with one RBF or Matern kernel, has a spread. Wrap the whole "
                "estimator or pipeline: Committee(estimator).fit(X, y)."
            )
        return self.caution, self.with_spread

    def require_probabilities(self) -> None:
        if self.probability is None:
            raise UnsupportedError("The model gives no class probabilities that can be encoded. Use its scores.")

    def shown(self, scores: Array) -> Array:
        """What `original.values` gives at points with these scores."""
        return self.probabilities(scores) if self.shows_probabilities else self.outputs(scores)

    def rounding(self, points: Array) -> Array:
        """For each encoded point, by how much the original's scores may differ from ours."""
        return AGREEMENT * max(self.precision, LEAST_PRECISION) * self.function.magnitude(points)

    def agrees(self, points: Array, scores: Array, theirs: Array | None = None) -> Array:
        """For each encoded point, whether the original model, which gives `theirs`, gives `scores` up to rounding."""
        ours = self.shown(scores)
        theirs = self.original.values(self.features.decode(points)) if theirs is None else theirs
        differences, sizes = np.abs(ours - theirs).max(axis=1), np.abs(ours).max(axis=1)
        allowed = AGREEMENT * max(self.precision, LEAST_PRECISION) * sizes
        if not (differences <= allowed).all():
            allowed += self.rounding(points) * (np.maximum(sizes, 1) if self.link in ("exp", "expm1") else 1)
        return differences <= allowed
