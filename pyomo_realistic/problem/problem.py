"""A model as the search sees it: numbered variables, linear constraints, embedded functions and regions."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..features import Features
from ..numerics import FLOAT64_STEP, Array
from ..predictors.affine import Affine
from ..predictors.formula import generalised
from ..predictors.function import Function
from ..predictors.predictor import Predictor
from ..predictors.stages import Chain, Stack
from ..programs.program import Program
from ..regions import Region
from ..regions.cases import Cases
from .requirements import Requirement

#: From so many copies on, they are handled in batches and not one by one.
MANY_COPIES = 12


class Embedding(NamedTuple):
    """`x[outputs] = function(x[inputs])`."""

    function: Function
    inputs: Array
    outputs: Array


class Name(NamedTuple):
    """A block's name, put together only when it is shown."""

    component: str
    key: Any = None

    def __str__(self) -> str:
        keys = self.key if isinstance(self.key, tuple) else (self.key,)
        return self.component if self.key is None else f"{self.component}[{','.join(map(str, keys))}]"


class Use(NamedTuple):
    """A predictor, with the variables of its encoded features and of its scores."""

    name: Name
    predictor: Predictor
    columns: Array
    scores: Array


class Membership(NamedTuple):
    """`x[columns]`, which encode `features`, must be in the region."""

    name: Name
    region: Region
    features: Features
    columns: Array


class Confinement(NamedTuple):
    """Memberships in one region: `x[columns[k]]` must be in case `k`."""

    names: Sequence[Name]
    cases: Cases
    columns: Array

    def membership(self, k: int) -> Membership:
        return Membership(self.names[k], self.cases.case(k), self.cases.features, self.columns[k])


class Rounding(NamedTuple):
    """The user receives `apply(points[:, columns])`. Such values are `step` times their size apart."""

    columns: Array
    apply: Callable[[Array], Array]
    step: float = FLOAT64_STEP


class Problem:
    """Maximise `cost . x + constant`. The user's objective is that times `sense`."""

    def __init__(self) -> None:
        self.program = Program()
        self.embeddings: list[Embedding] = []
        #: The predictors whose scores the user receives.
        self.uses: list[Use] = []
        self.confinements: list[Confinement] = []
        self.requirements: list[tuple[Requirement, Use]] = []
        #: For each requirement, the numbers of its constraints.
        self.required_constraints: list[range] = []
        self.sense, self.constant = 1, 0.0
        self._objective: tuple[Sequence[int], Sequence[float]] = [], []
        #: For each variable that stands for a linear expression, the variables in it.
        self.parents: dict[int, Sequence[int]] = {}
        self._combinations: dict[Any, int] = {}
        #: Variables, with rows of values to try first: a warm start, or real rows. Regions bring their own.
        self.examples: list[tuple[Array, Array]] = []
        #: Variables, with the spans of their data. A later entry overrides an earlier one.
        self.spans: list[tuple[Array, Array]] = []
        self.roundings: list[Rounding] = []

    @cached_property
    def memberships(self) -> list[Membership]:
        return [each.membership(k) for each in self.confinements for k in range(len(each.names))]

    def without_regions(self) -> "Problem":
        """The same constraints, with no region and no objective."""
        twin = copy(self)
        vars(twin).pop("memberships", None)
        twin.program, twin.confinements, twin.roundings = self.program.copy(), [], []
        twin.set_objective([], [], 0.0, 1)
        return twin

    def set_objective(self, variables: Sequence[int], costs: Sequence[float], constant: float, sense: int) -> None:
        self._objective, self.constant, self.sense = (variables, costs), sense * constant, sense

    def cost(self) -> Array:
        variables, costs = self._objective
        return float(self.sense) * np.bincount(np.array(variables, dtype=int), costs, minlength=len(self.program))

    def constants(self, values: Array) -> Array:
        """Variables fixed at the values. In a table of many copies, a column's equal values share one."""
        if values.ndim < 2 or len(values) < MANY_COPIES:
            return self.program.variables(values.size, values.ravel(), values.ravel()).reshape(values.shape)
        numbers = np.empty(values.shape, dtype=int)
        for column, own in zip(values.T, numbers.T, strict=True):
            codes, distinct = pd.factorize(column)
            own[:] = self.constants(distinct)[codes]
        return numbers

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

    def _alias(self, variables: Sequence[int], factors: Sequence[float], constant: float) -> int:
        alias, owners = self.program.variables(1), np.zeros(len(variables), dtype=int)
        terms = owners, np.array(variables, dtype=int), np.array(factors, dtype=float)
        self._tie(alias, *terms, np.array([constant]), is_new=True)
        return int(alias[0])

    def _tie(
        self, aliases: Array, owners: Array, variables: Array, factors: Array, constants: Array, *, is_new: bool
    ) -> None:
        """Each alias equals its constant plus the terms that it owns. `owners` rise.

        A new alias of whole terms is an integer.
        """
        program, count = self.program, len(aliases)
        if is_new:
            fractional = np.bincount(owners, ~program.integer[variables] | (factors % 1 != 0), count)
            program.integer[aliases] = (fractional == 0) & (constants % 1 == 0)
        rows, columns = np.concatenate([owners, np.arange(count)]), np.concatenate([variables, aliases])
        program.entries(count, rows, columns, np.concatenate([factors, -np.ones(count)]), -constants, -constants)
        ends, members = owners.searchsorted(np.arange(count + 1)).tolist(), variables.tolist()
        self.parents.update(zip(aliases.tolist(), (members[a:b] for a, b in pairwise(ends)), strict=True))

    def _distinct(self, variables: Array) -> Array:
        """The same values, in variables that all differ within each copy."""
        ordered, variables = np.sort(variables, axis=1), variables.copy()
        for own in (variables[k] for k in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1))):
            repeats = np.ones(len(own), dtype=bool)
            repeats[np.unique(own, return_index=True)[1]] = False
            own[repeats] = [self._copy_of(j) for j in own[repeats]]
        return variables

    def _copy_of(self, variable: int) -> int:
        lower, upper = self.program.lower[[variable]], self.program.upper[[variable]]
        return int(self.constants(lower)[0]) if lower == upper else self._alias([variable], [1.0], 0.0)

    def embed(self, function: Function, inputs: Array, outputs: Array | None = None) -> Array:
        """Tie `outputs`, or new variables, to the function of `inputs`. Each has a list of variables for each copy.

        A composite is embedded part by part, and a stage of fixed inputs becomes constants.
        """
        if isinstance(function, Chain):
            for stage in function.parts[:-1]:
                inputs = self.embed(stage, inputs)
            return self.embed(function.parts[-1], inputs, outputs)
        if isinstance(function, Affine):
            return self._embed_affine(function, inputs, outputs)
        if isinstance(function, Stack):
            ends = np.cumsum([part.n_outputs for part in function.parts])[:-1]
            given = [None] * len(function.parts) if outputs is None else np.split(outputs, ends, axis=1)
            return np.hstack(
                [self.embed(*pair) for pair in zip(function.parts, [inputs] * len(given), given, strict=True)]
            )
        if outputs is None:
            lower, upper = self.program.lower[inputs], self.program.upper[inputs]
            if (lower == upper).all() and np.isfinite(values := function.predict(lower)).all():
                return self.constants(values)
            outputs = self.program.variables(len(inputs) * function.n_outputs).reshape(len(inputs), -1)
        self.embeddings += map(Embedding, [function] * len(inputs), self._distinct(inputs), outputs)
        return outputs

    def _embed_affine(self, function: Affine, inputs: Array, outputs: Array | None) -> Array:
        """Each output that moves is tied to the inputs that move, by an equation."""
        program, matrix = self.program, function.matrix
        moves = program.lower[inputs] < program.upper[inputs]
        constants = function.predict(np.where(moves, 0, program.lower[inputs]))
        tied, is_new = np.ones(constants.shape, dtype=bool), outputs is None
        if outputs is None:
            same = (np.diff(matrix.indptr) == 1) & (matrix.sum(axis=1) == 1) & (function.offset == 0)
            tied, outputs = (abs(matrix) @ moves.T).T.astype(bool) & ~same, np.empty(tied.shape, dtype=int)
            others = ~same & ~tied.all(axis=0)
            outputs[:, same] = inputs[:, matrix.indices[matrix.indptr[:-1][same]]]
            outputs[:, others] = self.constants(constants[:, others])
            outputs[tied] = program.variables(int(tied.sum()))
        copies, positions = np.nonzero(tied)
        terms = matrix[positions].tocoo()
        kept = moves[copies[terms.row], terms.col]
        variables = inputs[copies[terms.row], terms.col][kept]
        self._tie(outputs[tied], terms.row[kept], variables, terms.data[kept], constants[tied], is_new=is_new)
        return outputs

    def predict(self, names: list[Name], predictor: Predictor, columns: Array, scores: Array, spreads: Array) -> None:
        """For copies of one predictor. `spreads` are variables for a committee's spreads, or none."""
        if predictor.domain is not None:
            predictor.domain.confine(self.program, columns, predictor.features, names)
        whole = predictor.require_committee()[1] if spreads.size else predictor
        self.embed(whole.function, columns, np.hstack([scores, spreads]))
        self.uses += map(Use, names, [predictor] * len(names), columns, scores)

    def confine(self, names: list[Name], cases: Cases, columns: Array) -> None:
        columns = self._distinct(columns)
        self.confinements.append(Confinement(names, cases, columns))
        self.spans.append((columns, cases.spans))
        if cases.fallbacks is not None:
            self.roundings.append(Rounding(columns, partial(_onto_fallbacks, cases)))

    def require(self, requirement: Requirement, use: Use) -> None:
        first = self.program.n_constraints
        requirement.encode(self.program, use.scores)
        self.requirements.append((requirement, use))
        self.required_constraints.append(range(first, first + len(requirement.limits)))

    def embed_formulas(self) -> None:
        """Turn the nonlinear terms that were read into the program into embedded functions."""
        terms, self.program.nonlinear = self.program.nonlinear, []
        for formula, members, constants in generalised([term.formula for term in terms], MANY_COPIES):
            inputs = np.hstack([np.array([terms[k].inputs for k in members]), self.constants(constants)])
            self.embed(formula, inputs, np.array([[terms[k].output] for k in members]))


def _onto_fallbacks(cases: Cases, values: Array) -> Array:
    """`values` has shape (points, cases, columns)."""
    which = np.tile(np.arange(len(cases)), len(values))
    return cases.snapped(which, values.reshape(len(which), -1)).reshape(values.shape)
