"""What a context says about its decisions: their usual values, and the box that nearly all real ones lie in."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..features import Features, Flagged
from ..numerics import Array
from .usual import Usual, cross_fitted

#: A spread counts as at least this share of the mean one.
_LEAST_SPREAD = 0.25
#: A category with this part of an even chance is always allowed.
_FAIR_CHANCE = 0.5


class Expected(NamedTuple):
    """For each context: bounds on the decisions' columns, and the `usual` value of each shifted one.

    Where all decisions are categories, their chances stand in for those values.
    """

    usual: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False)
class Habits:
    """A `shifted` column lies within `reaches` of its usual value, in spreads. A `chosen` column stands for a category,
    which is allowed where its chance is at least `least_chances`.

    `models` give each shifted column's usual value, then each one's spread, and then each chance.
    """

    width: int
    shifted: Array
    chosen: Array
    models: list[Usual]
    least_spreads: Array
    reaches: Array
    least_chances: Array

    @classmethod
    def fitted(
        cls, given: Features, table: Array, decisions: Features, values: Array, shifted: Array, missed: float
    ) -> tuple["Habits", Expected]:
        """The habits whose box misses that share of rows, and what they expect of each row if it is left out."""
        chosen, owners = np.flatnonzero(decisions.one_hot), decisions.owners
        flagged = np.array([isinstance(decisions[owners[j]], Flagged) for j in shifted], dtype=bool)
        known = (values[:, shifted + flagged] == 0) | ~flagged
        missed /= len(shifted) + len(set(owners[chosen]))

        def each(targets: Array, masks: Array) -> tuple[list[Usual], Array]:
            fits = [cross_fitted(given, table, *pair) for pair in zip(targets.T, masks.T, strict=True)]
            return [model for model, _ in fits], np.reshape([unseen for _, unseen in fits], targets.T.shape).T

        usual_models, usual = each(values[:, shifted], known)
        deviations = np.where(known, values[:, shifted] - usual, np.nan)
        spread_models, spreads = each(np.abs(deviations), known)
        chance_models, chances = each(values[:, chosen], np.ones((len(values), len(chosen)), dtype=bool))
        least_spreads = _LEAST_SPREAD * np.nanmean(np.abs(deviations), axis=0)
        ratios = deviations / np.maximum(spreads, least_spreads)
        reaches = np.nanquantile(ratios, [missed / 2, 1 - missed / 2], axis=0).reshape(2, -1)
        least_chances = np.zeros(len(chosen))
        for own in (owners[chosen] == owner for owner in np.unique(owners[chosen])):
            taken = (chances * values[:, chosen])[:, own].sum(axis=1)
            least_chances[own] = min(np.quantile(taken, missed), _FAIR_CHANCE / own.sum())
        models = [*usual_models, *spread_models, *chance_models]
        habits = cls(decisions.width, shifted, chosen, models, least_spreads, reaches, least_chances)
        return habits, habits._expected(usual, spreads, chances)

    def __call__(self, table: Array) -> Expected:
        predicted = np.column_stack([model(table) for model in self.models])
        return self._expected(*np.split(predicted, [len(self.shifted), 2 * len(self.shifted)], axis=1))

    def _expected(self, usual: Array, spreads: Array, chances: Array) -> Expected:
        lower, upper = (np.full((len(usual), self.width), end) for end in (-np.inf, np.inf))
        lower[:, self.shifted], upper[:, self.shifted] = usual + self.reaches[:, None] * np.maximum(
            spreads, self.least_spreads
        )
        lower[:, self.chosen], upper[:, self.chosen] = 0, chances >= self.least_chances
        return Expected(usual if len(self.shifted) else chances, lower, upper)

    def arrays(self) -> dict[str, Any]:
        return {**vars(self), "models": [model.arrays() for model in self.models]}

    @classmethod
    def restored(cls, models: list[dict[str, Any]], **others: Any) -> "Habits":
        return cls(models=[Usual.restored(**each) for each in models], **others)
