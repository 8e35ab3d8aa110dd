"""A model as the search sees it: numbered variables, linear constraints, embedded functions and regions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..features import Features
from ..numerics import Array
from ..predictors.affine import Affine
from ..predictors.function import Function
from ..predictors.predictor import Predictor
from ..predictors.stages import Chain, Stack
from ..programs.program import Program
from ..regions import Region
from .requirements import Requirement


class Embedding(NamedTuple):
    """`x[outputs] = function(x[inputs])`."""

    function: Function
    inputs: Array
    outputs: Array


class Use(NamedTuple):
    """A predictor, with the variables of its encoded features and of its scores, which the user may be `shown`."""

    name: str
    predictor: Predictor
    columns: Array
    scores: Array
    shown: bool = True


class Membership(NamedTuple):
    """`x[columns]`, which encode `features`, must be in the region."""

    name: str
    region: Region
    features: Features
    columns: Array


class Problem:
    """Maximise `cost . x + constant`. The user's objective is that times `sense`."""

    def __init__(self) -> None:
        self.program = Program()
        self.embeddings: list[Embedding] = []
        self.uses: list[Use] = []
        self.memberships: list[Membership] = []
        self.requirements: list[tuple[Requirement, Use]] = []
        self.sense, self.constant = 1, 0.0
        self._objective: tuple[Sequence[int], Sequence[float]] = [], []
        #: For each variable that stands for a linear expression, the variables in it.
        self.parents: dict[int, Sequence[int]] = {}
        self._combinations: dict[Any, int] = {}
        #: Variables with real rows to start from, and with the spans of their data. Regions bring their own.
        self.examples: list[tuple[Array, Array]] = []
        self.spans: list[tuple[Array, Array]] = []
        #: Variables whose values the user receives in a float type narrower than float64.
        self.dtypes: dict[Any, Array] = {}

    def set_objective(self, variables: Sequence[int], costs: Sequence[float], constant: float, sense: int) -> None:
        self._objective, self.constant, self.sense = (variables, costs), sense * constant, sense

    def cost(self) -> Array:
        variables, costs = self._objective
        return float(self.sense) * np.bincount(np.array(variables, dtype=int), costs, minlength=len(self.program))

    def constants(self, values: Array) -> Array:
        return self.program.variables(len(values), values, values)

    def combination(self, variables: Sequence[int], factors: Sequence[float], constant: float = 0.0) -> int:
        """A variable equal to a linear expression. Equal expressions share one."""
        if list(factors) == [1] and constant == 0:
            return variables[0]
        program, numbers = self.program, np.array(variables, dtype=int)
        if (program.lower[numbers] == program.upper[numbers]).all():
            return int(self.constants(np.array([program.lower[numbers] @ factors + constant]))[0])
        key = tuple(sorted(zip(variables, factors, strict=True))), constant
        if key not in self._combinations:
            self._combinations[key] = self._alias(variables, factors, constant)
        return self._combinations[key]

    def _alias(self, variables: Sequence[int], factors: Sequence[float], constant: float, alias: Any = None) -> int:
        program, numbers = self.program, np.array(variables, dtype=int)
        if alias is None:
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

    def embed(self, function: Function, inputs: Array, outputs: Array | None = None) -> Array:
        """Tie `outputs`, or new variables, to the function of `inputs`. A composite is embedded part by part."""
        if isinstance(function, Chain):
            for stage in function.parts[:-1]:
                inputs = self.embed(stage, inputs)
            return self.embed(function.parts[-1], inputs, outputs)
        if isinstance(function, Affine):
            matrix = function.matrix
            spans = (slice(*ends) for ends in pairwise(matrix.indptr))
            terms = [(inputs[matrix.indices[span]].tolist(), matrix.data[span].tolist()) for span in spans]
            if outputs is None:
                return np.array([self.combination(*own, c) for own, c in zip(terms, function.offset, strict=True)])
            for own, constant, output in zip(terms, function.offset, outputs.tolist(), strict=True):
                self._alias(*own, constant, output)
            return outputs
        outputs = self.program.variables(function.n_outputs) if outputs is None else outputs
        if isinstance(function, Stack):
            ends = np.cumsum([part.n_outputs for part in function.parts])
            for part, own_outputs in zip(function.parts, np.split(outputs, ends[:-1]), strict=True):
                self.embed(part, inputs, own_outputs)
        else:
            self.embeddings.append(Embedding(function, self._distinct(inputs), outputs))
        return outputs

    def predict(self, name: str, predictor: Predictor, columns: Array, scores: Array, spreads: Array) -> None:
        """`spreads` are variables for a committee's spreads, or none."""
        whole = predictor.require_committee()[1] if len(spreads) else predictor
        self.embed(whole.function, columns, np.append(scores, spreads))
        self.uses.append(Use(name, predictor, columns, scores))

    def confine(self, name: str, region: Region, features: Features, columns: Array) -> None:
        self.memberships.append(Membership(name, region, features, self._distinct(columns)))

    def require(self, requirement: Requirement, use: Use) -> None:
        requirement.encode(self.program, use.scores)
        self.requirements.append((requirement, use))

    def embed_formulas(self) -> None:
        """Turn the nonlinear terms that were read into the program into embedded functions."""
        shared: dict[Any, Function] = {}
        for formula, inputs, output in self.program.nonlinear:
            self.embed(shared.setdefault(formula.term, formula), inputs, np.array([output]))
        self.program.nonlinear = []
