"""A model as the search sees it: numbered variables, linear rows, embedded functions and regions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..features import Features
from ..geometry.neighbourhoods import Balls
from ..numerics import Array
from ..predictors.function import Function
from ..predictors.predictor import Predictor
from ..programs.program import Program
from ..regions import Region
from .requirements import Verdict


class Embedding(NamedTuple):
    """`x[outputs] = function(x[inputs])`."""

    function: Function
    inputs: Array
    outputs: Array


class Use(NamedTuple):
    """A predictor, with the variables of its encoded features and of its scores."""

    name: str
    predictor: Predictor
    columns: Array
    scores: Array


class Membership(NamedTuple):
    """`x[columns]`, which encode `features`, must be in the region."""

    name: str
    region: Region
    features: Features
    columns: Array


class Demand(NamedTuple):
    """A verdict on one use of a classifier."""

    verdict: Verdict
    use: Use


class Problem:
    """Maximise `cost . x + constant`. The user's objective is that times `sense`."""

    def __init__(self) -> None:
        self.program = Program()
        self.embeddings: list[Embedding] = []
        self.uses: list[Use] = []
        self.memberships: list[Membership] = []
        self.demands: list[Demand] = []
        self.sense, self.constant = 1, 0.0
        self._objective: tuple[Sequence[int], Sequence[float]] = [], []
        #: For each variable that stands for a linear expression, the variables in it.
        self.parents: dict[int, Sequence[int]] = {}
        self._combinations: dict[Any, int] = {}
        #: Whether the user gets the predictions, and not only the inputs.
        self.shows_predictions = True
        #: Variables whose values the user will hold in float32.
        self.single_precision = np.empty(0, dtype=int)
        #: Maps an objective value to a ball that holds every better point, where there is such a ball.
        self.focus: Callable[[float], Balls | None] = lambda value: None

    def set_objective(self, variables: Sequence[int], costs: Sequence[float], constant: float, sense: int) -> None:
        self._objective, self.constant, self.sense = (variables, costs), sense * constant, sense

    def cost(self) -> Array:
        variables, costs = self._objective
        return self.sense * np.bincount(np.array(variables, dtype=int), costs, minlength=len(self.program)).astype(
            float
        )

    def constants(self, values: Array) -> Array:
        return self.program.variables(len(values), values, values)

    def combination(self, variables: Sequence[int], factors: Sequence[float], constant: float = 0.0) -> int:
        """A variable equal to a linear expression. Equal expressions share one."""
        if not len(variables):
            return int(self.constants(np.array([constant]))[0])
        if list(factors) == [1] and constant == 0:
            return variables[0]
        key = tuple(sorted(zip(variables, factors, strict=True))), constant
        if key not in self._combinations:
            self._combinations[key] = self._alias(variables, factors, constant)
        return self._combinations[key]

    def _alias(self, variables: Sequence[int], factors: Sequence[float], constant: float) -> int:
        program, numbers = self.program, np.array(variables)
        if (program.lower[numbers] == program.upper[numbers]).all():
            return int(self.constants(np.array([program.lower[numbers] @ factors + constant]))[0])
        whole = program.integer[numbers].all() and not (np.append(factors, constant) % 1).any()
        alias = int(program.variables(1, integer=whole)[0])
        program.equal((np.array([factors], dtype=float), numbers), (-1.0, alias), to=-constant)
        self.parents[alias] = variables
        return alias

    def _distinct(self, variables: Array) -> Array:
        """The same values in variables that all differ."""
        repeats = np.ones(len(variables), dtype=bool)
        repeats[np.unique(variables, return_index=True)[1]] = False
        variables = variables.copy()
        variables[repeats] = [self._alias([j], [1.0], 0.0) for j in variables[repeats]]
        return variables

    def embed(self, function: Function, inputs: Array, outputs: Array) -> None:
        self.embeddings.append(Embedding(function, self._distinct(inputs), outputs))

    def predict(self, name: str, predictor: Predictor, columns: Array, scores: Array) -> Use:
        inputs, projection = columns, predictor.projection
        if projection is not None:
            matrix = projection.matrix.tocsc()
            spans = map(slice, matrix.indptr, matrix.indptr[1:])
            inputs = np.array(
                [
                    self.combination(columns[matrix.indices[span]].tolist(), matrix.data[span].tolist(), offset)
                    for span, offset in zip(spans, projection.offset, strict=True)
                ]
            )
        self.embed(predictor.function, inputs, scores)
        self.uses.append(Use(name, predictor, columns, scores))
        return self.uses[-1]

    def confine(self, name: str, region: Region, features: Features, columns: Array) -> None:
        self.memberships.append(Membership(name, region, features, self._distinct(columns)))

    def demand(self, verdict: Verdict, use: Use) -> None:
        verdict.encode(self.program, use.scores)
        self.demands.append(Demand(verdict, use))

    def embed_formulas(self) -> None:
        """Turn the nonlinear terms that were read into the program into embedded functions."""
        shared: dict[Any, Function] = {}
        for formula, inputs, output in self.program.nonlinear:
            self.embed(shared.setdefault(formula.tree, formula), inputs, np.array([output]))
        self.program.nonlinear = []
