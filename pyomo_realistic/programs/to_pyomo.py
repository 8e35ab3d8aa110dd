"""A `Program` as Pyomo components. `reading` is the inverse."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from .program import Program, Rows


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def linear_sums(matrix: Any, variables: Sequence[Any]) -> Iterator[Any]:
    """Each row of a CSR matrix times the variables."""
    pairs = zip(matrix.data.tolist(), map(variables.__getitem__, matrix.indices.tolist()), strict=True)
    terms = list(map(MonomialTermExpression, pairs))
    starts = matrix.indptr.tolist()
    return (LinearExpression(terms[start:stop]) for start, stop in pairwise(starts))


def write_rows(constraints: Any, rows: Rows, variables: Sequence[Any]) -> None:
    """Append to a `ConstraintList`."""
    bodies = linear_sums(rows.matrix, variables)
    for lower, body, upper in zip(rows.lower.tolist(), bodies, rows.upper.tolist(), strict=True):
        constraints.add((body, lower) if lower == upper else (finite(lower), body, finite(upper)))


def write(block: Any, program: Program, given: Sequence[Any] = ()) -> list[Any]:
    """Put the program on `block`, and return its variables. The first of them exist already, as `given`."""
    new = range(len(given), len(program))
    block.x = pyo.Var(new)
    for variable, lower, upper, integer in zip(
        block.x.values(), *(part[new].tolist() for part in (program.lower, program.upper, program.integer)), strict=True
    ):
        if integer:
            variable.domain = pyo.Binary if (lower, upper) == (0, 1) else pyo.Integers
        variable.bounds = finite(lower), finite(upper)
    variables = [*given, *block.x.values()]
    block.rows = pyo.ConstraintList()
    write_rows(block.rows, program.matrix(), variables)
    for formula, inputs, output in program.nonlinear:
        value = expression(formula.tree, [variables[j] for j in inputs])
        block.rows.add(value <= 0 if output is None else value == variables[output])
    for k, (level, members, weights) in enumerate(program.ordered_sets):
        rule = [variables[j] for j in members], np.asarray(weights).tolist()
        block.add_component(f"ordered_set_{k}", pyo.SOSConstraint(rule=lambda _, rule=rule: rule, sos=level))
    return variables


def expression(tree: tuple[Any, ...], inputs: Sequence[Any]) -> Any:
    """A formula's tree as a Pyomo expression."""
    kind, *operands = tree
    if kind == "input":
        return inputs[operands[0]]
    if kind == "constant":
        return operands[0]
    if kind == "sum":
        return sum(expression(operand, inputs) for operand in operands)
    first = expression(operands[0], inputs)
    if kind == "product":
        return first * expression(operands[1], inputs)
    if kind == "power":
        return 1 / first if operands[1] == -1 else first ** operands[1]
    return abs(first) if kind == "abs" else getattr(pyo, kind)(first)
