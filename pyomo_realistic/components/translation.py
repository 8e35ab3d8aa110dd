"""Read a Pyomo model into a `Problem`, without changing the model."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.gdp import Disjunct

from ..errors import InputError, InputTypeError, UnsupportedError
from ..features import Feature, Features
from ..numerics import Array
from ..problem.problem import Problem, Use
from ..programs.from_pyomo import Reader
from . import PredictorBlockData, RealisticConstraintData
from .declarative import DeclarativeData
from .inputs import constant_columns, is_symbolic, present
from .predictor import Requirement

_READ = {pyo.Block, pyo.Constraint, pyo.Objective, pyo.SOSConstraint, pyo.Suffix}
#: Unordered index sets are sorted, so that a seed gives the same answer in every process.
_IN_ORDER = pyo.SortComponents.ORDERED_INDICES


class Translation:
    """`reader.variables` maps the problem's numbers back to the model's variables."""

    def __init__(self) -> None:
        self.problem = Problem()
        self.reader = Reader(self.problem.program)
        self.predictors: list[tuple[PredictorBlockData, Use]] = []
        self.constraints: list[RealisticConstraintData] = []
        self._choices: dict[Any, Array] = {}

    @classmethod
    def of(cls, model: Any) -> "Translation":
        translation = cls()
        blocks = list(active_blocks(model))
        for block in blocks:
            _refuse_unreadable(block)
        translation.read_blocks(blocks)
        translation.read_demands(blocks)
        plain = [
            block for block in blocks if not isinstance(getattr(block.parent_block(), "requirement", None), Requirement)
        ]
        translation.reader.constraints(own(plain, pyo.Constraint))
        for constraint in own(plain, pyo.SOSConstraint):
            translation.reader.ordered_set(constraint)
        translation.read_objective(list(own(blocks, pyo.Objective)))
        translation.read_links()
        translation.refuse_loose_outputs()
        translation.problem.embed_formulas()
        if not len(translation.problem.program):
            raise InputError("The model has no active predictor, and no free variable in a constraint or an objective.")
        return translation

    def read_blocks(self, blocks: Iterable[Any]) -> None:
        for block in blocks:
            if isinstance(block, PredictorBlockData) and not block.encoded:
                columns = self._columns(block.inputs.values(), block.predictor.features, block)
                scores = self.reader.numbers(block.scores.values())
                self.predictors.append((block, self.problem.predict(block.name, block.predictor, columns, scores)))
            elif isinstance(block, RealisticConstraintData) and not block.encoded:
                columns = self._columns(block.entries, block.features, block)
                self.problem.confine(block.name, block.region, block.features, columns)
                self.constraints.append(block)

    def read_demands(self, blocks: Iterable[Any]) -> None:
        uses = {id(block): use for block, use in self.predictors}
        for block in blocks:
            requirement = getattr(block, "requirement", None)
            if isinstance(requirement, Requirement):
                if id(requirement.source) in uses:
                    self.problem.demand(requirement.verdict, uses[id(requirement.source)])
                else:
                    self.reader.constraints(own([block.plain], pyo.Constraint))

    def read_objective(self, objectives: list[Any]) -> None:
        if len(objectives) > 1:
            raise InputError(f"{objectives[0].name} and {objectives[1].name} are both active objectives. Keep one.")
        for objective in objectives:
            sense = 1 if objective.sense == pyo.maximize else -1
            self.problem.set_objective(*self.reader.linear(objective.expr, objective), sense)

    def read_links(self) -> None:
        for block, _ in self.predictors:
            for j in linked_outputs(block, self.reader):
                variables, factors, constant = self.reader.linear(block.link(j), block)
                output = self.reader.numbers([block.outputs[j]])
                self.problem.program.equal((np.array([factors]), np.array(variables)), (-1.0, output), to=-constant)

    def refuse_loose_outputs(self) -> None:
        active = {id(block) for block, _ in self.predictors}
        for variable in self.reader.variables.values():
            block = variable.parent_block()
            if (
                isinstance(block, PredictorBlockData)
                and not block.encoded
                and id(block) not in active
                and not variable.fixed
            ):
                raise InputError(
                    f"The model uses {variable.name}, but {block.name} is deactivated or outside the block being "
                    "solved, so nothing ties that output to its inputs. Activate it, or fix the output."
                )

    def _columns(self, entries: Iterable[Any], features: Features, block: Any) -> Array:
        entries = list(entries)
        if features.numeric and all(is_symbolic(entry) and entry.is_variable_type() for entry in entries):
            return self.reader.numbers(entries)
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
        number = problem.combination(*self.reader.linear(entry, block))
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
            [problem.combination(*self.reader.linear(choice, block)) for choice in entry.values()], dtype=int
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


def linked_outputs(block: Any, reader: Reader) -> list[int]:
    """The outputs behind a nonlinear last step that the model uses. Only those need a nonlinear solver."""
    if block.predictor.link == "identity":
        return []
    return [j for j, y in block.outputs.items() if reader.knows(y) or y.fixed or y.has_lb() or y.has_ub()]


def active_blocks(model: Any) -> Iterator[Any]:
    """The active blocks, without the guards."""
    if not isinstance(model, BlockData):
        raise InputTypeError(f"Expected a Pyomo model or block, not {type(model).__name__}.")
    if not model.parent_component().is_constructed():
        raise InputError("The model is abstract. Call create_instance() and pass the result.")
    for disjunct in model.component_data_objects(Disjunct, active=True, descend_into=(pyo.Block, Disjunct)):
        for block in disjunct.block_data_objects(active=True):
            if isinstance(block, DeclarativeData) and not block.encoded:
                raise UnsupportedError(
                    f"{block.name} is inside the Disjunct {disjunct.name}. Declare it outside, and put only "
                    "constraints on its inputs and outputs in the Disjunct."
                )
    for block in model.block_data_objects(active=True, sort=_IN_ORDER):
        if not (isinstance(block.parent_block(), DeclarativeData) and block.local_name == "guard"):
            yield block


def own(blocks: Iterable[Any], kind: type) -> Iterator[Any]:
    """The active components of one kind that the blocks hold themselves."""
    return (
        part for block in blocks for part in block.component_data_objects(kind, True, _IN_ORDER, descend_into=False)
    )


def _refuse_unreadable(block: Any) -> None:
    for kind in block.collect_ctypes(active=True, descend_into=False) - _READ:
        if hasattr(kind, "deactivate"):
            for part in own([block], kind):
                raise UnsupportedError(
                    f"{part.name} is an active {kind.__name__}. Turn it into constraints first, with a "
                    "transformation such as 'gdp.bigm'."
                )
