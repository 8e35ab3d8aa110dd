"""The result of one query."""

import math
from dataclasses import dataclass

import pandas as pd
from pyomo.opt import TerminationCondition

from ..components.report import Report


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Prints as text, and shows as HTML in a notebook.

    Attributes:
        query: The row that was explained, as a one-row frame with the data's columns and dtypes.
        counterfactuals: The answers in the same form, nearest first. Empty when none was found.
        distances: The distance of each from the query.
        sizes: For each answer and feature, the change as a share of the range, before its weight.
        lower_bound: No valid point is nearer than this.
        status: `optimal` or `infeasible` only when proved; else `maxTimeLimit`, `feasible` or `noSolution`.
        message: The status in words.
    """

    query: pd.DataFrame
    counterfactuals: pd.DataFrame
    distances: tuple[float, ...]
    sizes: pd.DataFrame
    lower_bound: float
    status: TerminationCondition
    message: str

    @property
    def distance(self) -> float:
        """The distance of the nearest answer, or infinity without one."""
        return self.distances[0] if self.distances else math.inf

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each feature that an answer changes: its original value, then each answer's, or None."""
        original, answers = self.query.astype(object).iloc[0], self.counterfactuals.astype(object)
        changed = answers.ne(original)
        table = answers.where(changed, None).T.add_prefix("counterfactual ")
        table.insert(0, "original", original)
        return table[changed.any()]

    def _report(self) -> Report:
        facts = {"Status": f"{self.status}. {self.message}"}
        if self.distances:
            facts["Distance"] = (
                f"{', '.join(f'{each:.6g}' for each in self.distances)} (at least {self.lower_bound:.6g})"
            )
        return Report(
            "Counterfactual explanation", facts, self.changes.map(lambda value: "" if value is None else value)
        )

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()
