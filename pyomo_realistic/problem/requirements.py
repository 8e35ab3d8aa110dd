"""What a prediction must be, and the rule for ties.

A requirement is a few inequalities on the scores, each of which a point meets by some *lead*. A lead of zero is a
tie. Bounds always include ties, so that they exclude no valid point. Answers keep a margin from them.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.special import logsumexp

from ..errors import InputError
from ..numerics import LEAD_ROUNDINGS, LEAST_LEAD, ODDS_TOLERANCE, ROUNDING, TIE, Array
from ..predictors.caution import HIGH, LOW
from ..predictors.links import LINKS
from ..predictors.predictor import Predictor
from ..programs.program import Program

#: The original model is asked wherever a lead is below this many times the least one.
_DOUBT = 100
#: A lead, in the scores' unit, that none of the search's solvers takes for a tie.
CLEAR_LEAD = 1e-5
#: The lead, in the scores themselves, that is asked of a plain solver.
_PLAIN_LEAD = 1e-4
#: Copies of a tied point that the original is asked for. Matrix products take rows in blocks of 8, 4, 2 and 1.
_TIE_BATCH = 15


class Requirement(ABC):
    """`weights @ scores >= limits`, and not equal where `strict`. Each `unit` below is that of the scores."""

    def __init__(self, predictor: Predictor, weights: Array, limits: Array, strict: Array) -> None:
        self.predictor, self.weights, self.limits, self.strict = predictor, weights, limits, strict
        self.stepwise = predictor.function.stepwise
        # What the original may round by at the limits. Trees add up a rounding error for each of them.
        self._rounding = (LEAD_ROUNDINGS if self.stepwise else 2) * predictor.precision * np.abs(limits).max()

    def holds_in_original(self, columns: Array, scores: Array) -> bool:
        """Ask the user's own model whether it holds at all these encoded points, whose scores are `scores`.

        A batch's sums may round otherwise than one row's, so an exact tie has to hold in a batch too.
        """
        tied = np.flatnonzero((self.lead(scores) == 0) & (not self.stepwise)).repeat(_TIE_BATCH)
        holds = self._original_meets(columns, scores)
        return holds and (not len(tied) or self._original_meets(columns[tied], scores[tied]))

    @abstractmethod
    def _original_meets(self, columns: Array, scores: Array) -> bool: ...

    def lead(self, scores: Array) -> Array:
        """The least lead at each point: negative where the requirement fails."""
        return (scores @ self.weights.T - self.limits).min(axis=1)

    def least_lead(self, unit: float) -> float:
        """The lead that the original's rounding cannot undo."""
        return max(LEAST_LEAD, LEAD_ROUNDINGS * self.predictor.precision) * unit + self._rounding

    def margin(self, unit: float, *, across_cells: bool = False) -> float | None:
        """The lead to ask of a solver for an answer. Within one cell, trees have but one lead."""
        if across_cells:
            return max(CLEAR_LEAD * unit, 2 * self.least_lead(unit))
        return None if self.stepwise else 2 * self.least_lead(unit)

    @property
    def plain_margin(self) -> Array:
        return _PLAIN_LEAD * (self.strict | (not self.stepwise))

    def is_met(self, scores: Array, unit: float) -> bool | None:
        """Whether the scores of one point meet it, or None where only the original can say."""
        lead, least = self.lead(scores)[0], self.least_lead(unit)
        if lead < -self._rounding - self._tie(unit) or self.excludes(scores, scores, unit)[0]:
            return False
        # A lead within rounding could vanish when the user predicts a batch. An exact tie is up to the model.
        if not self.stepwise and lead != 0 and lead < least:
            return False
        return True if lead > _DOUBT * least else None

    def excludes(self, lower: Array, upper: Array, unit: float) -> Array:
        """For each box of scores, whether it holds nothing better than a tie that is lost."""
        weights = self.weights[self.strict]
        best = np.where(weights > 0, upper[:, None], np.where(weights < 0, lower[:, None], 0))
        return ((best * weights).sum(axis=2) - self.limits[self.strict] <= self._tie(unit)).any(axis=1)

    def _tie(self, unit: float) -> float:
        return self.stepwise * (TIE * unit + ROUNDING * np.abs(self.limits).max())

    def encode(self, program: Program, scores: Array, margin: float | Array | None = None) -> None:
        """Add the constraints. They exclude no valid point, unless a `margin` keeps them clear of ties."""
        program.constrain((self.weights, scores), lower=self.limits + (-self._rounding if margin is None else margin))


class InRange(Requirement):
    """A regressor's only output is from `low` to `high`."""

    def __init__(self, predictor: Predictor, low: float, high: float) -> None:
        self.low, self.high, inverse = low, high, LINKS[predictor.link].inverse
        if inverse is None:
            raise InputError(f"A range as target needs a regressor, not a model that ends in {predictor.link}.")
        with np.errstate(divide="ignore"):
            limits = inverse(np.array([low, high])) * [1, -1]
        # A side without a limit always holds, and one beyond the link's values never does.
        weights = np.where(np.isfinite(limits), [1.0, -1.0], 0.0)[:, None]
        limits = np.where(np.isfinite(limits), limits, np.sign(limits))
        kept = (weights[:, 0] != 0) | (limits > 0)
        kept[0] |= not kept.any()
        super().__init__(predictor, weights[kept], limits[kept], np.zeros(kept.sum(), dtype=bool))

    def _original_meets(self, columns: Array, scores: Array) -> bool:
        values = self.predictor.original.values(self.predictor.features.decode(columns))[:, 0]
        return bool(((self.low <= values) & (values <= self.high)).all())


class IsClass(Requirement):
    """The class `label` wins, with at least `probability` if that is given."""

    def __init__(self, predictor: Predictor, label: object, probability: float | None) -> None:
        self.index, self.probability = predictor.class_index(label), probability or None
        if probability is not None:
            predictor.require_probabilities()
            certain = predictor.probability == "shares" and probability == 1
            if not (isinstance(probability, int | float | np.number) and (0 <= probability < 1 or certain)):
                raise InputError(f"probability must be at least 0 and below 1, not {probability!r}.")
        classes = predictor.class_scores(np.eye(predictor.function.n_outputs)).T
        self._over_others = weights = np.delete(classes[self.index] - classes, self.index, axis=0)
        # The earlier class wins a tie.
        limits = np.zeros(len(weights))
        strict = (np.arange(len(weights)) < self.index) ^ predictor.second_wins_ties
        limits += predictor.threshold * (1 if self.index else -1)
        self._log_odds = None
        if self.probability is not None:
            if predictor.probability == "shares":
                more, limit = np.eye(1, weights.shape[1], self.index), self.probability
            else:
                more, limit = weights, math.log(self.probability / (1 - self.probability))
                self._log_odds = limit if len(weights) > 1 else None
            weights, limits = np.vstack([weights, more]), np.append(limits, np.full(len(more), limit))
        super().__init__(predictor, weights, limits, np.append(strict, np.zeros(len(limits) - len(strict), dtype=bool)))

    def lead(self, scores: Array) -> Array:
        if self._log_odds is None:
            return super().lead(scores)
        return np.minimum(super().lead(scores), -logsumexp(-scores @ self._over_others.T, axis=1) - self._log_odds)

    def _original_meets(self, columns: Array, scores: Array) -> bool:
        predictor = self.predictor
        rows = predictor.features.decode(columns)
        if any(predictor.class_index(label) != self.index for label in set(predictor.original.labels(rows))):
            return False
        if self.probability is None:
            return True
        chances = predictor.original.values(rows) if predictor.shows_probabilities else predictor.probabilities(scores)
        return bool((chances[:, self.index] >= self.probability).all())

    def encode(self, program: Program, scores: Array, margin: float | Array | None = None) -> None:
        """Among several classes, the probability is met when the sum of exp(log odds - lead) is at most 1."""
        super().encode(program, scores, margin)
        if self._log_odds is None:
            return
        # Tangents to exp at evenly spaced square roots miss it by at most the tolerance.
        touch = np.linspace(0, 1, math.ceil(math.sqrt(0.5 / ODDS_TOLERANCE)) + 1)[1:] ** 2
        odds = program.variables(len(self._over_others), 0, 1)
        sides = touch * (1 + self._log_odds - np.log(touch))
        for weights, odd in zip(self._over_others, odds, strict=True):
            program.constrain((np.outer(touch, weights), scores), (1.0, odd), lower=sides)
        spare = 0 if margin is None else np.max(margin) + len(odds) * ODDS_TOLERANCE
        program.constrain((np.ones((1, len(odds))), odds), upper=1 - spare)


class Cautious(Requirement):
    """A committee's whole range, from its `low` to its `high`, meets what `plain` asks of its mean.

    For a class without a least probability, the low probability must be one half. The scores are the means and then
    the spreads.
    """

    def __init__(self, plain: Requirement, level: float | None) -> None:
        caution, predictor = plain.predictor.require_committee()
        weights, limits, strict = plain.weights, plain.limits, plain.strict
        if isinstance(plain, IsClass) and plain.probability is None:
            weights = np.vstack([weights, np.eye(1, weights.shape[1], plain.index)])
            limits, strict = np.append(limits, 0.5), np.append(strict, False)
        on_spreads = weights * np.where(weights > 0, caution.factors(LOW, level), caution.factors(HIGH, level))
        # Which class wins is up to the means alone.
        on_spreads[(weights != 0).sum(axis=1) > 1] = 0
        limits = limits - (on_spreads * caution.floors).sum(axis=1) * (level is not None)
        super().__init__(predictor, np.hstack([weights, on_spreads]), limits, strict)

    def _original_meets(self, columns: Array, scores: Array) -> bool:
        values = self.predictor.original.values(self.predictor.features.decode(columns))
        leads = values @ self.weights.T - self.limits
        return bool(np.where(self.strict, leads > 0, leads >= 0).all())
