"""Read a Pyomo model into a `Problem`, without changing the model."""

from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import pyomo.environ as pyo

from ..clock import on_time
from ..errors import InputError
from ..problem.problem import Name, Problem
from ..problem.requirements import IsClass
from ..programs.from_pyomo import PyomoImport
from .columns import Columns, by_feature, context_of
from .constraint import RealisticConstraintData
from .declarative import grouped
from .outputs import variables_of
from .predictor import PredictorBlockData, Predicts
from .standing import cases_of
from .traversal import active_blocks, has_parts, is_pending, own, plain_constraints, refuse_unreadable


class Translation:
    """`imported.variables` maps the problem's numbers back to the model's variables.

    `predictors` are the blocks behind the problem's uses, in their order.
    """

    def __init__(self, model: Any) -> None:
        blocks, self.problem = active_blocks(model), Problem()
        #: The blocks that may hold constraints.
        self.blocks = list(filter(has_parts, blocks))
        self.imported = PyomoImport(self.problem.program)
        pending = list(filter(is_pending, blocks))
        self.predictors = [block for block in pending if isinstance(block, PredictorBlockData)]
        self.constraints = [block for block in pending if isinstance(block, RealisticConstraintData)]
        self._objectives = list(own(self.blocks, pyo.Objective))
        self.sense = -1 if self._objectives and self._objectives[0].sense != pyo.maximize else 1
        self.columns = Columns(self.problem, self.imported)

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
        groups = grouped(self.predictors, lambda block: (id(block.predictor), block.needs_spread or all_spreads))
        self.predictors = [block for blocks in groups for block in blocks]
        for blocks in on_time(groups):
            first, count = blocks[0], len(blocks)
            columns = self.columns.of(by_feature(blocks), first.features, blocks, lenient=False)
            scores = self.imported.numbers(y for block in blocks for y in variables_of(block.scores))
            spreads = self.imported.numbers(y for b in blocks if first.needs_spread or all_spreads for y in b.spreads)
            self.problem.predict(
                _names(blocks), first.predictor.as_read, columns, scores.reshape(count, -1), spreads.reshape(count, -1)
            )
        for blocks in on_time(grouped(self.constraints, lambda block: id(block.region))):
            self._confine(blocks)

    def _read_requirements(self) -> list[Any]:
        """Returns the blocks whose constraints are still to be read."""
        uses, replaced = dict(zip(map(id, self.predictors), self.problem.uses, strict=True)), set()
        shared = cache(IsClass)
        for block in on_time(self.blocks):
            predicts = getattr(block, "requirement", None)
            if isinstance(predicts, Predicts) and (use := uses.get(id(predicts.source))):
                self.problem.require(shared(use.predictor, predicts.label, predicts.probability), use)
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
            if (
                id(block) not in active
                and isinstance(block, PredictorBlockData)
                and not (block.encoded or variable.fixed)
            ):
                raise InputError(
                    f"The model uses {variable.name}, but {block.name} is deactivated or outside the block being "
                    "solved, so nothing ties that output to its inputs. Activate it, or fix the output."
                )

    def _confine(self, blocks: list[Any]) -> None:
        """Blocks that share a region. Their context stays out of the problem."""
        first, program = blocks[0], self.problem.program
        features, entries = first.features, by_feature(blocks)
        contexts = np.empty((len(blocks), 0))
        if first.region.context:
            given = [name in first.region.context for name in features.names]
            contexts = context_of(list(compress(entries, given)), first.region.given, blocks)
            features, entries = first.region.decisions, list(compress(entries, np.logical_not(given)))
        columns = self.columns.of(entries, features, blocks, lenient=True)
        moves = program.lower[columns] < program.upper[columns]
        for j, feature in enumerate(features):
            for block in compress(blocks, np.count_nonzero(moves[:, features.columns(j)], axis=1).tolist()):
                if block.fallback is not None and feature.name not in block.fallback:
                    raise InputError(
                        f"otherwise has no value for {feature.name!r}, which is a decision of {block.name}."
                    )
        cases = cases_of(blocks, first, contexts, np.where(moves, np.nan, program.lower[columns]))
        self.problem.confine(_names(blocks), cases, columns)


def _names(blocks: list[Any]) -> list[Name]:
    """Pyomo is slow to name a block, and few names are ever shown."""
    names: dict[int, str] = {}
    found = []
    for block in blocks:
        component = block.parent_component()
        if id(component) not in names:
            names[id(component)] = component.name
        found.append(Name(names[id(component)], block._index))
    return found


def linked_outputs(block: Any, imported: PyomoImport) -> list[int]:
    """The outputs behind a nonlinear last step that the model uses. Only those need a nonlinear solver."""
    if block.predictor.link == "identity":
        return []
    return [
        j for j, y in enumerate(variables_of(block.outputs)) if imported.knows(y) or y.fixed or y.has_lb() or y.has_ub()
    ]
