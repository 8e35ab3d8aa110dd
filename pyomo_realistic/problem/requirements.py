"""What a prediction must be: a class, perhaps with a least probability, or a value in a range."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from ..errors import InputError
from ..numerics import Array
from ..predictors.predictor import Predictor
from ..programs.program import Program

#: Each class's odds against the wanted one are known to this share of the odds allowed in all.
ODDS_TOLERANCE = 1e-5


class Verdict(ABC):
    """Something that the original model must say, exactly: rounding or a tie may not decide against it."""

    predictor: Predictor

    @abstractmethod
    def slack(self, scores: Array) -> Array:
        """How far each row of scores is from failing: negative where it fails, zero at a tie."""

    @abstractmethod
    def holds_in_original(self, columns: Array, scores: Array) -> bool:
        """Ask the user's own model about one encoded point, whose scores are `scores`."""

    @abstractmethod
    def encode(self, program: Program, scores: Array, margin: float = 0.0) -> None:
        """Add the rows. They exclude no valid point, unless a `margin` keeps them clear of ties and rounding."""


@dataclass(frozen=True)
class InRange(Verdict):
    """A regressor's only output is from `low` to `high`."""

    predictor: Predictor
    low: float
    high: float

    @property
    def _ends(self) -> tuple[float, float]:
        """The range of the score."""
        ends, link = np.array([self.low, self.high]), self.predictor.link
        with np.errstate(divide="ignore"):
            if link != "identity":
                ends = np.log(np.maximum(ends, 0)) if link == "exp" else logit(np.clip(ends, 0, 1))
        return tuple(np.clip(ends, [-np.inf, -1e12], [1e12, np.inf]))

    def slack(self, scores: Array) -> Array:
        return np.minimum(scores[:, 0] - self._ends[0], self._ends[1] - scores[:, 0])

    def holds_in_original(self, columns: Array, scores: Array) -> bool:
        value = float(self.predictor.original.values(self.predictor.features.decode(columns))[0, 0])
        return self.low <= value <= self.high

    def encode(self, program: Program, scores: Array, margin: float = 0.0) -> None:
        low, high = (
            end + side * margin * max(1, min(abs(end), 1e12)) for end, side in zip(self._ends, (1, -1), strict=True)
        )
        program.rows((1.0, scores), lower=low, upper=high)


@dataclass(frozen=True)
class IsClass(Verdict):
    """The predictor's class number `index` wins, with at least `probability` if that is given."""

    predictor: Predictor
    index: int
    probability: float | None

    @classmethod
    def of(cls, predictor: Predictor, label: object, probability: float | None) -> "IsClass":
        index = predictor.class_index(label)
        if probability is not None:
            predictor.require_probabilities()
            certain = predictor.probability == "shares"
            if not (
                isinstance(probability, int | float | np.number)
                and (0 <= probability < 1 or (certain and probability == 1))
            ):
                raise InputError(f"probability must be at least 0 and below 1, not {probability!r}.")
        return cls(predictor, index, probability or None)

    @cached_property
    def leads(self) -> Array:
        """`leads @ scores` is the wanted class's lead over each other class."""
        classes = self.predictor.class_scores(np.eye(self.predictor.function.n_outputs)).T
        return np.delete(classes[self.index] - classes, self.index, axis=0)

    @cached_property
    def loses_ties(self) -> Array:
        """For each other class, whether it wins a tie, as the earlier class does."""
        return (np.arange(len(self.leads)) < self.index) ^ self.predictor.second_wins_ties

    def slack(self, scores: Array) -> Array:
        slack = (scores @ self.leads.T).min(axis=1)
        if self.probability is None:
            return slack
        return np.minimum(slack, self.predictor.probabilities(scores)[:, self.index] - self.probability)

    def holds_in_original(self, columns: Array, scores: Array) -> bool:
        predictor = self.predictor
        rows = predictor.features.decode(columns)
        if predictor.class_index(predictor.original.labels(rows)[0]) != self.index:
            return False
        if self.probability is None:
            return True
        chances = predictor.original.values(rows) if predictor.shows_probabilities else predictor.probabilities(scores)
        return bool(chances[0, self.index] >= self.probability)

    def encode(self, program: Program, scores: Array, margin: float = 0.0) -> None:
        leads, function = self.leads, self.predictor.function
        program.rows((leads, scores), lower=margin * (self.loses_ties | (not function.stepwise)))
        if self.probability is None:
            return
        if self.predictor.probability == "shares":
            program.rows((1.0, scores[self.index]), lower=self.probability)
            return
        # The probability is met when the sum over the other classes of exp(least - lead) is at most 1.
        least = math.log(self.probability / (1 - self.probability))
        program.rows((leads, scores), lower=least + margin)
        if len(leads) > 1:
            # Tangents to exp at evenly spaced square roots miss it by at most the tolerance.
            touch = np.linspace(0, 1, math.ceil(math.sqrt(0.5 / ODDS_TOLERANCE)) + 1)[1:] ** 2
            odds = program.variables(len(leads), 0, 1)
            for lead, odd in zip(leads, odds, strict=True):
                program.rows((np.outer(touch, lead), scores), (1.0, odd), lower=touch * (1 + least - np.log(touch)))
            program.rows((np.ones((1, len(odds))), odds), upper=1 - (margin and margin + len(leads) * ODDS_TOLERANCE))
