"""`CounterfactualExplainer`."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from pyomo.opt import TerminationCondition

from ..clock import Clock
from ..components.options import EXPLAIN, SOLVE, configured, settings_of
from ..errors import InputError
from ..features import Features, converted, plain
from ..problem.requirements import Cautious
from ..progress import progress_bar
from ..readers import read_for_inputs
from ..regions import Region
from ..solvers import Status
from ..workers import Workers
from .answering import explanation_of, requirements_of
from .explanation import Explanation
from .explanations import Explanations
from .finding import answers_giving_way, cause
from .population import Population
from .query import Query
from .realism import Realism
from .rows import QueryRow, RowError

#: Tasks for each worker of `explain_many`, so that slow rows even out.
_TASKS_PER_WORKER = 4
_UNJUDGED = " The region was not applied, because the row itself lies outside it."


class CounterfactualExplainer:
    """Finds the least change to a row that makes a model say something else.

    Args:
        model: Anything that `PredictorBlock` takes as a predictor.
        X: Rows of the model's features. They give each feature's kind, by its dtype, and its range.
        categorical: Columns of numbers that are codes with no order.
        ordinal: For each ordered column, its levels from low to high.
        integer: Float columns that hold whole numbers.
        immutable: Features that may not change.
        increase_only: Features that may not fall.
        decrease_only: Features that may not rise.
        bounds: For a feature, `(low, high)` in place of the data's; either may be None. For a category with no
            order, a list of those allowed.
        steps: For a number, the amount of which each change is a whole multiple.
        tolerance: For a number, by how much its new value may be off. The target then holds for every combination
            within these amounts of the changed features, inside their bounds.
        weights: For a feature, the factor on its change.
        norm: The distance is the changes' mean (1), root mean square (2) or maximum (`math.inf`), or the share
            of features changed (0).
        region: Keeps answers realistic. `True` asks that they be usual for someone with the same immutable features,
            or about as usual as the row itself.
        solver: A Pyomo solver's name or instance. None picks HiGHS, or SCIP for nonlinear constraints.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        *,
        categorical: Iterable[Hashable] | None = None,
        ordinal: Mapping[Hashable, Sequence[Any]] | None = None,
        integer: Iterable[Hashable] | None = None,
        immutable: Iterable[Hashable] | None = None,
        increase_only: Iterable[Hashable] | None = None,
        decrease_only: Iterable[Hashable] | None = None,
        bounds: Mapping[Hashable, Iterable[Any]] | None = None,
        steps: Mapping[Hashable, float] | None = None,
        tolerance: Mapping[Hashable, float] | None = None,
        weights: Mapping[Hashable, float] | None = None,
        norm: float = 1,
        region: Region | bool | None = None,
        solver: Any = None,
    ) -> None:
        if isinstance(norm, bool) or norm not in (0, 1, 2, math.inf):
            raise InputError(f"norm must be 0, 1, 2 or math.inf, not {norm!r}.")
        X = converted(X)
        self._columns = Features.of(X)
        data = self._columns.frame(X)
        predictor = read_for_inputs(model, (data.shape[1],), data)
        lists = {
            "categorical": categorical,
            "integer": integer,
            "immutable": immutable,
            "increase_only": increase_only,
            "decrease_only": decrease_only,
        }
        maps = {"ordinal": ordinal, "bounds": bounds, "weights": weights, "steps": steps, "tolerance": tolerance}
        self._population, self._solver = Population(predictor, data, norm, lists=lists, maps=maps), solver
        self._realism = None if region is None or region is False else Realism(region, self._population, data)

    @property
    def region(self) -> Region | None:
        """The region that was given, or the one that `region=True` built."""
        return self._realism.region if self._realism else None

    def explain(
        self,
        row: Any,
        target: Any = 1,
        *,
        method: str = "auto",
        count: int = 1,
        diversity: float = 0.01,
        probability: float | None = None,
        cautious: bool = False,
        level: float | None = None,
        max_changes: int | None = None,
        constraints: Callable[[dict[Hashable, Any]], Any] | None = None,
        gap: float = 1e-4,
        time_limit: float | None = 60,
    ) -> Explanation:
        """The nearest valid points to one row.

        Args:
            row: A Series, a one-row frame, a mapping or an array.
            target: A class label, `"opposite"`, or `(low, high)` for a regressor; either end may be None.
            method: `"auto"`, or the paper's `"mip-obj"`, `"mip-exp"` or `"mip-sat"`.
            count: How many answers to find. There are fewer where no more exist.
            diversity: The least distance between any two answers.
            probability: The least probability of the target class.
            cautious: For a committee: its `low` and `high` must meet the target, not just its mean. A class then
                needs a low probability of `probability`, or else of one half.
            level: The level of `low` and `high`. It implies `cautious`.
            max_changes: The most features that an answer may change.
            constraints: A function from the features by name to a list of Pyomo constraints. A category is a
                mapping from label to binary variable.
            gap: The relative gap that counts as nearest.
            time_limit: Seconds for the whole call.
        """
        options = {"solver": self._solver, "method": method, "gap": gap, "time_limit": time_limit, "count": count}
        options |= {"diversity": diversity, "max_changes": max_changes, "constraints": constraints}
        config, population = configured(EXPLAIN, options), self._population
        if count > 1 and not diversity:
            raise InputError("diversity must be above 0 for more than one answer.")
        clock, settings, subject = Clock(config.time_limit), settings_of(config), self._read(row)
        requirements = targets = requirements_of(subject, target, probability)
        if cautious or level is not None:
            requirements, population = [Cautious(each, level) for each in targets], population.with_spread
        realistic = self._realism.of(subject) if self._realism else None
        limits = realistic, max_changes, constraints, diversity
        queries = [Query(population, subject, subject.attributes, each, *limits) for each in requirements]
        with clock.running():
            queries, results = answers_giving_way(queries, count, settings)
            if results[0].status is Status.INFEASIBLE:
                lenient = bool(self._realism and self._realism.lenient)
                results = [replace(results[0], message=cause(queries, settings, clock.elapsed, lenient=lenient))]
            elif self._realism and not queries[0].realistic:
                results = [replace(each, message=each.message + _UNJUDGED) for each in results]
        return explanation_of(queries, targets, results, _label_of(row))

    def explain_many(
        self, rows: Any, target: Any = 1, *, n_jobs: int | None = 1, progress: bool | None = None, **options: Any
    ) -> Explanations:
        """`explain` for each row, in order. `options` are those of `explain`, and the time limit is for each row.

        A row that cannot be read, or on which the model or a solver fails, gets the status `error` and the reason.
        """
        frame = self._columns.frame(rows)
        workers = Workers(configured(SOLVE, {"n_jobs": n_jobs}).n_jobs, shared=[self])
        size = 1 if workers.count == 1 else math.ceil(len(frame) / workers.count / _TASKS_PER_WORKER)
        tasks = [
            (self, frame.iloc[start : start + size], target, options) for start in range(0, len(frame), max(size, 1))
        ]
        outcomes: list[Explanation | Exception] = []
        with progress_bar(progress, total=len(frame), unit="row") as bar:
            for part in workers.stream(CounterfactualExplainer._explain_each, tasks, processes=True):
                outcomes += part
                bar.update(len(part))
        # What fails for every row that can be read is no row's fault.
        readable = [each for each in outcomes if not isinstance(each, RowError)]
        if readable and all(isinstance(each, Exception) for each in readable):
            raise readable[0]  # type: ignore[misc]
        explanations = (
            each if isinstance(each, Explanation) else _failed(frame.iloc[[i]], each) for i, each in enumerate(outcomes)
        )
        return Explanations(explanations, frame.iloc[:0])

    def _explain_each(self, rows: pd.DataFrame, target: Any, options: dict[str, Any]) -> list[Any]:
        outcomes: list[Explanation | Exception] = []
        for i in range(len(rows)):
            try:
                outcomes.append(self.explain(rows.iloc[[i]], target, **options))
            except Exception as error:  # The user's own model may raise anything.
                outcomes.append(error)
        return outcomes

    def _read(self, row: Any) -> QueryRow:
        frame = self._columns.frame(row)
        if len(frame) != 1:
            raise InputError(f"explain takes one row, not {len(frame)}. Use explain_many for several.")
        return QueryRow.read(self._population, dict(zip(frame.columns, frame.to_numpy(dtype=object)[0], strict=True)))


def _label_of(row: Any) -> Hashable:
    return plain(row.index[0] if isinstance(row, pd.DataFrame) else row.name if isinstance(row, pd.Series) else None)


def _failed(row: pd.DataFrame, error: Exception) -> Explanation:
    query, sizes = row.reset_index(drop=True), pd.DataFrame(columns=row.columns, dtype=float)
    return Explanation(query, query.iloc[:0], (), sizes, 0.0, TerminationCondition.error, str(error), _label_of(row))
