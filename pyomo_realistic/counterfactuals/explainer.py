"""`CounterfactualExplainer`."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pyomo.opt import TerminationCondition

from ..components.inputs import match
from ..errors import InputError, InputTypeError
from ..features import Features, listing
from ..numerics import Array
from ..problem.requirements import InRange, IsClass, Verdict
from ..progress import Clock, progress_bar
from ..readers import read_for_inputs
from ..regions import Region
from ..search.methods import Answer, run
from ..search.options import OPTIONS, configured
from ..search.state import Search
from ..workers import Workers
from .attributes import describe
from .explanation import Explanation
from .guessing import Guesser
from .methods import METHODS
from .posing import Query, Setting, in_single_precision, pose

#: Real rows kept as starting points.
_MOST_ROWS = 2000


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
        self._columns = Features.of(X)
        data = self._columns.frame(X)
        predictor = read_for_inputs(model, (data.shape[1],))
        names = {name: name for name in data.columns}
        #: The data's column for each of the predictor's features.
        self._sources = list(match(names, predictor.features, "The model", spare=False).values())
        if region is not None:
            match(names, region.features, "The region", spare=True)
        known = {name: f.categories for name, f in zip(self._sources, predictor.features, strict=True) if f.categories}
        lists = {
            "categorical": categorical,
            "integer": integer,
            "immutable": immutable,
            "increase_only": increase_only,
            "decrease_only": decrease_only,
        }
        attributes = describe(data, known, lists, {"ordinal": ordinal, "bounds": bounds, "weights": weights})
        features = Features((attribute.feature for attribute in attributes), named=self._columns.named)
        self._dtypes, self._solver = data.dtypes, solver
        single = np.array([str(kind).lower() == "float32" for kind in data.dtypes])[features.owners]
        predictor = in_single_precision(predictor) if single.any() else predictor
        self._setting = Setting(attributes, features, predictor, norm, region, single)

        sample = data.iloc[np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS]].dropna()
        for attribute in attributes:
            sample = sample if attribute.levels is None else sample[sample[attribute.name].isin(attribute.levels)]
        self._rows, self._scores = features.encode(sample), predictor.scores(self._model_columns(sample))

    def _model_columns(self, rows: pd.DataFrame) -> Array:
        features = self._setting.predictor.features
        return features.encode(rows[self._sources].set_axis(features.names, axis=1))

    def _frame(self, points: Array) -> pd.DataFrame:
        """Encoded points with the data's columns and dtypes."""
        frame, columns = self._setting.features.decode(points), {}
        for name, kind in self._dtypes.items():
            if isinstance(kind, pd.CategoricalDtype) and not frame[name].isin(kind.categories).all():
                kind = pd.CategoricalDtype(pd.unique(pd.Series([*kind.categories, *frame[name]])), kind.ordered)
            columns[name] = frame[name].astype(kind)
        return pd.DataFrame(columns)

    def explain(
        self,
        row: Any,
        target: Any = 1,
        *,
        method: str = "auto",
        count: int = 1,
        diversity: float = 0.01,
        probability: float | None = None,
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
            max_changes: The most features that an answer may change.
            constraints: A function from the features by name to a list of Pyomo constraints. A category is a
                mapping from label to binary variable.
            gap: The relative gap that counts as nearest.
            time_limit: Seconds for the whole call.
        """
        config = configured(OPTIONS, {"solver": self._solver, "gap": gap, "time_limit": time_limit, "progress": False})
        clock = Clock(config.time_limit)
        _check(method, count, diversity, max_changes, constraints)
        point = self._point(row)
        verdicts = self._verdicts(point, target, probability)
        found: list[tuple[float, Array]] = []
        answers: list[Answer] = []
        for _ in range(count):
            queries = [Query(point, verdict, max_changes, constraints, diversity) for verdict in verdicts]
            results = [self._search(query, [each for _, each in found], method, config, clock) for query in queries]
            answers.append(_nearest([answer for answer, _ in results]))
            if answers[-1].point is not None:
                found.append(
                    (0.0 - answers[-1].value, next(x for answer, x in results if answer.point is answers[-1].point))
                )
            if answers[-1].point is None or answers[-1].status == TerminationCondition.maxTimeLimit:
                break
        found.sort(key=lambda pair: pair[0])
        told = answers[-1] if answers[-1].status == TerminationCondition.maxTimeLimit else answers[0]
        points = np.array([point, *(each for _, each in found)])
        frame, steps = self._frame(points), self._setting.distance(point).steps(points)[1:]
        counterfactuals, distances = (frame.iloc[1:].reset_index(drop=True), tuple(distance for distance, _ in found))
        return Explanation(
            frame.iloc[:1],
            counterfactuals,
            distances,
            pd.DataFrame(np.abs(steps), columns=frame.columns),
            max(0.0, -answers[0].bound),
            told.status,
            told.message,
        )

    def explain_many(
        self, rows: Any, target: Any = 1, *, n_jobs: int | None = 1, progress: bool | None = None, **options: Any
    ) -> list[Explanation]:
        """`explain` for each row, in order. `options` are those of `explain`, and the time limit is for each row."""
        frame = self._columns.frame(rows)
        self._setting.features.encode(frame)  # A bad row is refused before any work is done.
        workers = Workers(configured(OPTIONS, {"n_jobs": n_jobs}).n_jobs, shared=[self])
        size = 1 if workers.count == 1 else math.ceil(len(frame) / workers.count / 4)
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
        setting = self._setting
        points = setting.features.encode(row)
        if len(points) != 1:
            raise InputError(f"explain takes one row, not {len(points)}. Use explain_many for several.")
        for attribute, columns in setting.parts(points[0]):
            if attribute.integer and columns[0] % 1:
                raise InputError(f"{attribute.name!r} holds whole numbers, but the row has {columns[0]}.")
        return np.where(setting.single, points[0].astype(np.float32), points[0])

    def _verdicts(self, point: Array, target: Any, probability: float | None) -> list[Verdict]:
        """What the model may say at an answer: any one of these."""
        predictor = self._setting.predictor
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
            columns = self._model_columns(self._setting.features.decode(point[None]))
            present = predictor.original.labels(predictor.features.decode(columns))[0]
            labels = [label for label in predictor.classes if label != present]
        return [IsClass.of(predictor, label, probability) for label in labels]

    def _search(self, query: Query, earlier: list[Array], method: str, config: Any, clock: Clock) -> tuple[Answer, Any]:
        posed = pose(self._setting, query, earlier)

        def steps(search: Search) -> None:
            guesser = Guesser(search, self._setting, posed)
            guesser.try_query()
            try:
                if not search.closed:
                    METHODS[method](guesser, self._rows[query.verdict.slack(self._scores) > 0])
            finally:
                guesser.tidy()

        answer = run(posed.problem, config, clock, steps)
        if answer.interrupted:
            raise KeyboardInterrupt
        return answer, None if answer.point is None else answer.point[posed.columns]


def _nearest(answers: list[Answer]) -> Answer:
    """The best of the answers for several classes. It is proved only if none of the others may be nearer."""
    best, open_ = max(answers, key=lambda answer: answer.value), max(answers, key=lambda answer: answer.bound)
    proved = (TerminationCondition.optimal, TerminationCondition.infeasible)
    if open_.status in proved or open_.bound <= best.bound:
        return Answer(best.status, best.message, best.point, best.value, open_.bound)
    status = (
        open_.status
        if best.point is None or open_.status == TerminationCondition.maxTimeLimit
        else TerminationCondition.feasible
    )
    return Answer(status, "The gap is open for at least one class.", best.point, best.value, open_.bound)


def _check(method: Any, count: Any, diversity: Any, max_changes: Any, constraints: Any) -> None:
    for name, value, wanted, valid in (
        ("method", method, f"one of {listing(METHODS)}", isinstance(method, str) and method in METHODS),
        ("count", count, "a whole number, at least 1", isinstance(count, Integral) and int(count) >= 1),
        (
            "diversity",
            diversity,
            "a number above 0",
            isinstance(diversity, Real) and (0 < float(diversity) < math.inf or count == 1),
        ),
        (
            "max_changes",
            max_changes,
            "a whole number, at least 0",
            max_changes is None or (isinstance(max_changes, Integral) and int(max_changes) >= 0),
        ),
        ("constraints", constraints, "a function of the features", constraints is None or callable(constraints)),
    ):
        if not valid:
            raise InputError(f"{name} must be {wanted}, not {value!r}.")
