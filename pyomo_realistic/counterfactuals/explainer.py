"""`CounterfactualExplainer`."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..clock import Clock
from ..components.options import EXPLAIN, SOLVE, configured, settings_of
from ..components.solver import termination_condition
from ..errors import InputError, InputTypeError
from ..features import Features, converted
from ..numerics import Array
from ..problem.requirements import Cautious, InRange, IsClass, Requirement
from ..progress import Progress, progress_bar
from ..readers import read_for_inputs
from ..regions import Region
from ..search import Settings, solve
from ..solvers import Result, Status
from ..workers import Workers
from .explanation import Explanation
from .population import Population
from .posing import Query, pose

#: Beyond this, float64 lacks some whole numbers.
_LARGEST_EXACT = 2**53
#: Tasks for each worker of `explain_many`, so that slow rows even out.
_TASKS_PER_WORKER = 4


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
        bounds: For a feature, `(low, high)` in place of the data's; either may be None.
        weights: For a feature, the factor on its change.
        norm: The distance is the changes' mean (1), root mean square (2) or maximum (`math.inf`), or the share
            of features changed (0).
        region: Keeps answers realistic.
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
        bounds: Mapping[Hashable, tuple[Any, Any]] | None = None,
        weights: Mapping[Hashable, float] | None = None,
        norm: float = 1,
        region: Region | None = None,
        solver: Any = None,
    ) -> None:
        if isinstance(norm, bool) or norm not in (0, 1, 2, math.inf):
            raise InputError(f"norm must be 0, 1, 2 or math.inf, not {norm!r}.")
        if region is not None and not isinstance(region, Region):
            raise InputTypeError(f"region must be a region such as LOFRegion(X), not {type(region).__name__}.")
        X = converted(X)
        self._columns = Features.of(X)
        data = self._columns.frame(X)
        predictor = read_for_inputs(model, (data.shape[1],))
        lists = {
            "categorical": categorical,
            "integer": integer,
            "immutable": immutable,
            "increase_only": increase_only,
            "decrease_only": decrease_only,
        }
        maps = {"ordinal": ordinal, "bounds": bounds, "weights": weights}
        self._population, self._solver = Population(predictor, data, norm, region, lists=lists, maps=maps), solver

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
        clock, point = Clock(config.time_limit), self._point(row)
        requirements = self._requirements(point, target, probability)
        if cautious or level is not None:
            requirements, population = [Cautious(each, level) for each in requirements], population.with_spread
        queries = [Query(point, requirement, max_changes, constraints, diversity) for requirement in requirements]
        results: list[Result] = []
        found: list[Any] = []
        while len(results) == len(found) < count and not any(each.status is Status.OUT_OF_TIME for each in results):
            earlier = [each.point for each in found]
            results.append(
                _nearest([_search(population, query, earlier, settings_of(config), clock) for query in queries])
            )
            found = sorted((each for each in results if each.point is not None), key=lambda each: -each.value)
        told = results[-1] if results[-1].status is Status.OUT_OF_TIME else results[0]
        points = np.array([point, *(each.point for each in found)])
        frame = population.frame(points, self._columns.frame(row) if np.abs(point).max() >= _LARGEST_EXACT else None)
        return Explanation(
            frame.iloc[:1],
            frame.iloc[1:].reset_index(drop=True),
            tuple(0.0 - each.value for each in found),
            pd.DataFrame(np.abs(population.distance(point).steps(points)[1:]), columns=frame.columns),
            max(0.0, -results[0].bound),
            termination_condition(told),
            told.message,
        )

    def explain_many(
        self, rows: Any, target: Any = 1, *, n_jobs: int | None = 1, progress: bool | None = None, **options: Any
    ) -> list[Explanation]:
        """`explain` for each row, in order. `options` are those of `explain`, and the time limit is for each row."""
        frame = self._columns.frame(rows)
        self._population.features.encode(frame)  # A bad row is refused before any work is done.
        workers = Workers(configured(SOLVE, {"n_jobs": n_jobs}).n_jobs, shared=[self])
        size = 1 if workers.count == 1 else math.ceil(len(frame) / workers.count / _TASKS_PER_WORKER)
        tasks = [
            (self, frame.iloc[start : start + size], target, options) for start in range(0, len(frame), max(size, 1))
        ]
        explanations: list[Explanation] = []
        with progress_bar(progress, total=len(frame), unit="row") as bar:
            for part in workers.stream(CounterfactualExplainer._explain_each, tasks, processes=True):
                explanations += part
                bar.update(len(part))
        return explanations

    def _explain_each(self, rows: pd.DataFrame, target: Any, options: dict[str, Any]) -> list[Explanation]:
        return [self.explain(rows.iloc[[i]], target, **options) for i in range(len(rows))]

    def _point(self, row: Any) -> Array:
        population = self._population
        points = population.features.encode(row)
        if len(points) != 1:
            raise InputError(f"explain takes one row, not {len(points)}. Use explain_many for several.")
        for attribute, columns in population.parts(points[0]):
            if attribute.integer and columns[0] % 1:
                raise InputError(f"{attribute.name!r} holds whole numbers, but the row has {columns[0]}.")
        for dtype, mask in population.narrow_floats.items():
            points[:, mask] = points[:, mask].astype(dtype)
        return points[0]

    def _requirements(self, point: Array, target: Any, probability: float | None) -> list[Requirement]:
        """What the model may say at an answer: any one of these."""
        predictor = self._population.predictor
        if isinstance(target, tuple | list) and len(target) == 2:
            low, high = (side * math.inf if end is None else end for end, side in zip(target, (-1, 1), strict=True))
            if predictor.shows_probabilities or predictor.function.n_outputs != 1 or probability is not None:
                raise InputError("A range as target needs a regressor with one output, and takes no probability.")
            if not (isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high)):
                raise InputError(f"The target must be (low, high) with low below high, not {target!r}.")
            return [InRange(predictor, float(low), float(high))]
        if predictor.classes is None:
            raise InputError(f"The model is a regressor, so the target must be (low, high), not {target!r}.")
        labels = [target]
        if isinstance(target, str) and target == "opposite" and target not in predictor.classes:
            columns = self._population.model_columns(self._population.features.decode(point[None]))
            present = predictor.original.labels(predictor.features.decode(columns))[0]
            labels = [label for label in predictor.classes if label != present]
        return [IsClass(predictor, label, probability) for label in labels]


def _search(population: Population, query: Query, earlier: list[Array], settings: Settings, clock: Clock) -> Result:
    """Its point is an encoded row."""
    problem, columns = pose(population, query, earlier)
    result = solve(problem, settings, Progress(clock))
    if result.status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    return replace(result, point=None if result.point is None else result.point[columns])


def _nearest(results: list[Result]) -> Result:
    """The best of the results for several classes. It is proved only if none of the others may be nearer."""
    best = max(results, key=lambda result: result.value)
    bound, proved = max(result.bound for result in results), (Status.OPTIMAL, Status.INFEASIBLE)
    rivals = [each for each in results if each is not best and each.status not in proved and each.bound > best.bound]
    if not rivals:
        return replace(best, bound=bound)
    timed_out = any(each.status is Status.OUT_OF_TIME for each in rivals)
    status = Status.OUT_OF_TIME if timed_out else Status.STOPPED
    return replace(best, status=status, bound=bound, message="The gap is open for at least one class.")
