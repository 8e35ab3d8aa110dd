"""The entries of many blocks as variables of a problem, a feature at a time."""

from collections.abc import Sequence
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.var import VarData

from ..errors import InputError, InputTypeError, UnsupportedError
from ..features import Feature, Features
from ..numerics import Array
from ..problem.problem import Problem
from ..programs.from_pyomo import PyomoImport
from .values import PLAIN_TYPES, constant_columns, is_symbolic, present, present_points


class Columns:
    """A region is `lenient`: it takes a category that it has not seen, and finds it unrealistic."""

    def __init__(self, problem: Problem, imported: PyomoImport) -> None:
        self._problem, self._imported = problem, imported
        self._choices: dict[Any, Array] = {}
        #: Variables of our own, each with the entry and the feature that they encode.
        self._derived: list[tuple[Array, Any, Feature]] = []

    def of(self, table: Sequence[Sequence[Any]], features: Features, blocks: Sequence[Any], *, lenient: bool) -> Array:
        """The variables of each block's encoded columns, of shape (blocks, width). `table` is `by_feature`."""
        if features.numeric and all(isinstance(entry, VarData) for entries in table for entry in entries):
            return self._imported.numbers(chain(*zip(*table, strict=True))).reshape(len(blocks), -1)
        pairs = zip(table, features, strict=True)
        return np.hstack([self._feature(entries, feature, blocks, lenient) for entries, feature in pairs])

    def start(self) -> tuple[Array, Array]:
        """The variables that have a value now, and those values as one row."""
        known = [(j, each.value) for j, each in self._imported.variables.items() if each.value is not None]
        for variables, entry, feature in self._derived:
            (point,) = present_points([[entry]], Features([feature], named=True), lenient=True)
            known += zip(variables.tolist(), point.tolist(), strict=True)
        table = np.array(known, dtype=float).reshape(-1, 2)
        table = table[np.isfinite(table[:, 1])]
        return table[:, 0].astype(int), table[None, :, 1]

    def _feature(self, entries: Sequence[Any], feature: Feature, blocks: Sequence[Any], lenient: bool) -> Array:
        kinds = set(map(type, entries))
        if kinds <= PLAIN_TYPES:
            return self._problem.constants(constant_columns(feature, entries, blocks, lenient=lenient))
        if kinds == {VarData} and feature.categories is None and feature.width == 1:
            return self._imported.numbers(entries)[:, None]
        numbers = np.empty((len(entries), feature.width), dtype=int)
        moves = np.array(list(map(_moves, entries)))
        if fixed := np.flatnonzero(~moves).tolist():
            values, owners = [present(entries[k]) for k in fixed], [blocks[k] for k in fixed]
            _require_values(feature, [entries[k] for k in fixed], values, owners)
            numbers[fixed] = self._problem.constants(constant_columns(feature, values, owners, lenient=lenient))
        for k in np.flatnonzero(moves).tolist():
            entry = entries[k]
            numbers[k] = (self._decision if isinstance(entry, dict) else self._expression)(
                entry, feature, blocks[k], lenient
            )
            self._derived.append((numbers[k], entry, feature))
        return numbers

    def _expression(self, entry: Any, feature: Feature, block: Any, lenient: bool) -> Array:
        problem = self._problem
        if entry.polynomial_degree() not in (0, 1):
            raise UnsupportedError(
                f"The input {feature.name!r} of {block.name} is not linear. Give it a variable of its own, and "
                "tie that to the expression with a constraint."
            )
        number = problem.combination(*self._imported.linear(entry, block))
        if feature.categories is None:
            return np.append(number, problem.constants(np.zeros(feature.width - 1)))
        known = np.array([label is not None for label in feature.categories])
        if not all(isinstance(label, Real) or label is None for label in feature.categories):
            raise InputTypeError(
                f"The input {feature.name!r} of {block.name} is a category. Give a label, or a mapping from "
                "label to binary variable."
            )
        labels = np.array(feature.categories, dtype=float)[known]
        numbers = np.empty(feature.width, dtype=int)
        if (key := (number, frozenset(labels))) not in self._choices:
            self._choices[key] = choices = problem.program.variables(len(labels), 0, 1, integer=True)
            problem.program.equal((np.ones((1, len(labels))), choices), to=1)
            problem.program.equal((np.sort(labels)[None], choices), (-1.0, number))
        numbers[known], numbers[~known] = (
            self._choices[key][np.argsort(np.argsort(labels))],
            problem.constants(np.zeros((~known).sum())),
        )
        return numbers

    def _decision(self, entry: dict[Any, Any], feature: Feature, block: Any, lenient: bool) -> Array:
        """The columns of a mapping from label to binary variable."""
        problem, program = self._problem, self._problem.program
        choices = np.array(
            [problem.combination(*self._imported.linear(each, block)) for each in entry.values()], dtype=int
        )
        for label, j in zip(entry, choices, strict=True):
            if not program.integer[j] and not program.lower[j] == program.upper[j] in (0, 1):
                raise InputError(
                    f"The choice {label!r} for {feature.name!r} in {block.name} must be a binary variable."
                )
        program.narrow(choices, 0, 1)
        if frozenset(choices) not in self._choices:
            self._choices[frozenset(choices)] = choices
            program.equal((np.ones((1, len(choices))), choices), to=1)
        columns = constant_columns(feature, list(entry), [block] * len(entry), lenient=lenient)
        if feature.categories is not None:
            program.narrow(choices[~columns.any(axis=1)], 0, 0)
        return np.array([problem.combination(choices[c != 0].tolist(), c[c != 0].tolist()) for c in columns.T])


def by_feature(blocks: Sequence[Any]) -> list[Sequence[Any]]:
    """For each feature of blocks that have the same ones, each block's entry."""
    return list(zip(*[block.entries for block in blocks], strict=True))


def _moves(entry: Any) -> bool:
    return isinstance(entry, dict) or (is_symbolic(entry) and not pyo.is_fixed(entry))


def _require_values(feature: Feature, entries: list[Any], values: list[Any], blocks: list[Any]) -> None:
    """A Param without a value is not a blank."""
    for entry, value, block in zip(entries, values, blocks, strict=True):
        if value is None and entry is not None:
            raise InputError(f"The input {feature.name!r} of {block.name} is missing: {entry} has no value.")


def context_of(table: Sequence[Sequence[Any]], features: Features, blocks: Sequence[Any]) -> Array:
    """The encoded values of entries that may not move. `table` is `by_feature`."""
    columns = []
    for entries, feature in zip(table, features, strict=True):
        values: Sequence[Any] = entries
        if not set(map(type, entries)) <= PLAIN_TYPES:
            values = [_given(entry, feature, block) for entry, block in zip(entries, blocks, strict=True)]
            _require_values(feature, list(entries), list(values), list(blocks))
        columns.append(constant_columns(feature, values, blocks, lenient=True))
    return np.hstack(columns)


def _given(entry: Any, feature: Feature, block: Any) -> Any:
    if isinstance(entry, dict):
        values = {label: _given(choice, feature, block) for label, choice in entry.items()}
        return max(values, key=values.__getitem__)
    if not _moves(entry):
        return present(entry)
    if isinstance(entry, VarData) and entry.has_lb() and entry.lb == entry.ub:
        return entry.lb
    raise UnsupportedError(
        f"The input {feature.name!r} of {block.name} is in its region's context, but it is a variable that can move. "
        "Fix it, or leave it out of the context, which makes it a decision."
    )
