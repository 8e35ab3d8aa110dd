"""Read a Pyomo model into a `Problem`, without changing the model."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo

from ..clock import on_time
from ..errors import InputError, InputTypeError, UnsupportedError
from ..features import Feature, Features
from ..numerics import Array
from ..problem.problem import Problem
from ..problem.requirements import IsClass
from ..programs.from_pyomo import PyomoImport
from .constraint import RealisticConstraintData
from .inputs import constant_columns, is_symbolic, present
from .predictor import PredictorBlockData, Predicts
from .traversal import active_blocks, is_pending, own, plain_constraints, refuse_unreadable


class Translation:
    """`imported.variables` maps the problem's numbers back to the model's variables.

    `predictors` and `constraints` are the blocks behind the problem's uses and memberships, in their order.
    """

    def __init__(self, model: Any) -> None:
        self.blocks, self.problem = list(active_blocks(model)), Problem()
        self.imported = PyomoImport(self.problem.program)
        pending = list(filter(is_pending, self.blocks))
        self.predictors = [block for block in pending if isinstance(block, PredictorBlockData)]
        self.constraints = [block for block in pending if isinstance(block, RealisticConstraintData)]
        self._objectives = list(own(self.blocks, pyo.Objective))
        self.sense = -1 if self._objectives and self._objectives[0].sense != pyo.maximize else 1
        self._choices: dict[Any, Array] = {}

    def read(self) -> Problem:
        for block in on_time(self.blocks):
            refuse_unreadable(block)
        self.read_blocks()
        self.imported.constraints(plain_constraints(plain := self._read_requirements()))
        for constraint in own(plain, pyo.SOSConstraint):
            self.imported.ordered_set(constraint)
        self._read_objective()
        self._read_links()
        self._refuse_loose_outputs()
        self.problem.embed_formulas()
        if not len(self.problem.program):
            raise InputError("The model has no active predictor, and no free variable in a constraint or an objective.")
        return self.problem

    def read_blocks(self, *, all_spreads: bool = False) -> None:
        for block in on_time(self.predictors):
            columns = self._columns(block.inputs.values(), block.predictor.features, block)
            scores = self.imported.numbers(block.scores.values())
            spreads = self.imported.numbers(block.spreads if block.needs_spread or all_spreads else ())
            self.problem.predict(block.name, block.predictor.as_read, columns, scores, spreads)
        for each in on_time(self.constraints):
            self.problem.confine(
                each.name, each.region, each.features, self._columns(each.entries, each.features, each)
            )

    def _read_requirements(self) -> list[Any]:
        """Returns the blocks whose constraints are still to be read."""
        uses, replaced = dict(zip(map(id, self.predictors), self.problem.uses, strict=True)), set()
        for block in on_time(self.blocks):
            predicts = getattr(block, "requirement", None)
            if isinstance(predicts, Predicts) and (use := uses.get(id(predicts.source))):
                self.problem.require(IsClass(use.predictor, predicts.label, predicts.probability), use)
                replaced.add(id(block.plain))
        return [block for block in self.blocks if id(block) not in replaced]

    def _read_objective(self) -> None:
        if len(self._objectives) > 1:
            first, second, *_ = self._objectives
            raise InputError(f"{first.name} and {second.name} are both active objectives. Keep one.")
        for objective in self._objectives:
            self.problem.set_objective(*self.imported.linear(objective.expr, objective), self.sense)

    def _read_links(self) -> None:
        for block in on_time(self.predictors):
            for j in linked_outputs(block, self.imported):
                variables, factors, constant = self.imported.linear(block.link(j), block)
                output = self.imported.numbers([block.outputs[j]])
                self.problem.program.equal((np.array([factors]), np.array(variables)), (-1.0, output), to=-constant)

    def _refuse_loose_outputs(self) -> None:
        active = set(map(id, self.predictors))
        for variable in self.imported.variables.values():
            block = variable.parent_block()
            if isinstance(block, PredictorBlockData) and not (block.encoded or id(block) in active or variable.fixed):
                raise InputError(
                    f"The model uses {variable.name}, but {block.name} is deactivated or outside the block being "
                    "solved, so nothing ties that output to its inputs. Activate it, or fix the output."
                )

    def _columns(self, entries: Iterable[Any], features: Features, block: Any) -> Array:
        entries = list(entries)
        if features.numeric and all(is_symbolic(entry) and entry.is_variable_type() for entry in entries):
            return self.imported.numbers(entries)
        return np.concatenate([self._column(*pair, block) for pair in zip(entries, features, strict=True)])

    def _column(self, entry: Any, feature: Feature, block: Any) -> Array:
        problem, lenient = self.problem, isinstance(block, RealisticConstraintData)
        if isinstance(entry, dict):
            return self._decision(entry, feature, block, lenient)
        if not is_symbolic(entry) or pyo.is_fixed(entry):
            return problem.constants(constant_columns(feature, present(entry), unknown_as_zeros=lenient))
        if entry.polynomial_degree() not in (0, 1):
            raise UnsupportedError(
                f"The input {feature.name!r} of {block.name} is not linear. Give it a variable of its own, and "
                "tie that to the expression with a constraint."
            )
        number = problem.combination(*self.imported.linear(entry, block))
        if feature.categories is None:
            return np.array([number])
        if not all(isinstance(label, Real) for label in feature.categories):
            raise InputTypeError(
                f"The input {feature.name!r} of {block.name} is a category. Give a label, or a mapping from "
                "label to binary variable."
            )
        key = number, frozenset(feature.categories)
        labels = np.array(feature.categories, dtype=float)
        if key not in self._choices:
            self._choices[key] = choices = problem.program.variables(feature.width, 0, 1, integer=True)
            problem.program.equal((np.ones((1, feature.width)), choices), to=1)
            problem.program.equal((np.sort(labels)[None], choices), (-1.0, number))
        return self._choices[key][np.argsort(np.argsort(labels))]

    def _decision(self, entry: dict[Any, Any], feature: Feature, block: Any, lenient: bool) -> Array:
        """The columns of a mapping from label to binary variable."""
        problem, program = self.problem, self.problem.program
        choices = np.array(
            [problem.combination(*self.imported.linear(choice, block)) for choice in entry.values()], dtype=int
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
        columns = np.array([constant_columns(feature, label, unknown_as_zeros=lenient) for label in entry])
        if feature.categories is not None:
            program.narrow(choices[~columns.any(axis=1)], 0, 0)
        return np.array([problem.combination(choices[c != 0].tolist(), c[c != 0].tolist()) for c in columns.T])


def linked_outputs(block: Any, imported: PyomoImport) -> list[int]:
    """The outputs behind a nonlinear last step that the model uses. Only those need a nonlinear solver."""
    if block.predictor.link == "identity":
        return []
    return [j for j, y in block.outputs.items() if imported.knows(y) or y.fixed or y.has_lb() or y.has_ub()]
