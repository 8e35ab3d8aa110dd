"""The result of one query."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pyomo.opt import TerminationCondition

from ..components.report import Report
from ..features import plain
from .wording import number, stretch


def no_ranges() -> pd.DataFrame:
    index = pd.MultiIndex.from_arrays([[], []], names=["answer", "feature"])
    return pd.DataFrame({"low": [], "high": []}, index=index)


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Prints as text, and shows as HTML in a notebook.

    Attributes:
        query: The row that was explained, as a one-row frame with the data's columns and dtypes.
        counterfactuals: The answers in the same form, nearest first. Empty when none was found.
        distances: The distance of each from the query.
        sizes: For each answer and feature, the change as a share of the range, before its weight.
        lower_bound: No valid point is nearer than this.
        status: `optimal` or `infeasible` only when proved; else `maxTimeLimit`, `feasible` or `noSolution`. In
            `explain_many`, a row that cannot be read has `error`.
        message: The status in words.
        name: The row's label in the user's frame, or None.
        predictions: What the model says of the query and then of each answer: the probability of the target class,
            or the class if it has no probabilities, or a regressor's prediction.
        ranges: For each answer and each changed feature with an order, the values from `low` to `high` that meet the
            target too, while the answer's other values stay.
    """

    query: pd.DataFrame
    counterfactuals: pd.DataFrame
    distances: tuple[float, ...]
    sizes: pd.DataFrame
    lower_bound: float
    status: TerminationCondition
    message: str
    name: Hashable = None
    predictions: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    ranges: pd.DataFrame = field(default_factory=no_ranges)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks the later fields."""
        vars(self).update(vars(Explanation(**state)))

    @property
    def distance(self) -> float:
        """The distance of the nearest answer, or infinity without one."""
        return self.distances[0] if self.distances else math.inf

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each feature that an answer changes: its original value, then each answer's, or None."""
        original, answers = self.query.astype(object).iloc[0], self.counterfactuals.astype(object)
        known = original.notna().to_numpy()
        original, answers = original[known], answers.loc[:, known]
        changed = answers.ne(original)
        table = answers.where(changed, None).T.add_prefix("counterfactual ")
        table.insert(0, "original", original)
        return table[changed.any()]

    @property
    def advice(self) -> list[str]:
        """Each answer as one line of text, with the range over which each new value holds."""
        changes = self.changes
        changed = (changes.index[changes[column].notna()] for column in changes.columns[1:])
        lines = ("; ".join(f"{name}: {self.change(k, name)}" for name in names) for k, names in enumerate(changed))
        return [line or "no change" for line in lines]

    def change(self, answer: int, feature: Hashable) -> str:
        """One feature of one answer as text: from what, to what, and over which range that holds."""
        new, holds = self._shown(answer, feature, plain(self.counterfactuals[feature].iloc[answer]))
        old = number(plain(self.query[feature].iloc[0]))
        return f"{old} \N{RIGHTWARDS ARROW} {new}" + f" ({holds})" * bool(holds)

    def _shown(self, answer: int, name: Hashable, value: Any) -> tuple[str, str]:
        """A new value as text, rounded to within its range, and that range as text."""
        if (answer, name) not in self.ranges.index:
            return number(value), ""
        return stretch(value, *self.ranges.to_numpy(dtype=object)[self.ranges.index.get_loc((answer, name))])

    def _report(self) -> Report:
        facts, changes = {"Status": f"{self.status}. {self.message}"}, self.changes
        if self.distances:
            distances = ", ".join(f"{each:.6g}" for each in self.distances)
            facts["Distance"] = f"{distances} (at least {self.lower_bound:.6g})"
        if len(self.predictions):
            before, *after = (f"{each:.4g}" if isinstance(each, float) else str(each) for each in self.predictions)
            facts[str(self.predictions.name).capitalize()] = " \N{RIGHTWARDS ARROW} ".join(
                filter(None, [before, ", ".join(after)])
            )
        table = changes[["original"]].map(number)
        for k, column in enumerate(changes.columns[1:]):
            cells = [("", "") if new is None else self._shown(k, name, new) for name, new in changes[column].items()]
            table[column] = [value for value, _ in cells]
            if any(holds for _, holds in cells):
                table["range" if len(self.distances) == 1 else f"range {k}"] = [holds for _, holds in cells]
        return Report("Counterfactual explanation" + f" of {self.name!r}" * (self.name is not None), facts, table)

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()
