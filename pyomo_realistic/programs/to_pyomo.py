"""A `Program` as Pyomo components. `from_pyomo` is the inverse."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from ..clock import on_time
from ..predictors.intervals import Term, evaluate
from .program import Constraints, Program, finite


def linear_sums(matrix: Any, variables: Sequence[Any]) -> Iterator[Any]:
    """A CSR matrix times the variables, entry by entry."""
    pairs = zip(matrix.data.tolist(), map(variables.__getitem__, matrix.indices.tolist()), strict=True)
    terms = list(map(MonomialTermExpression, pairs))
    starts = matrix.indptr.tolist()
    return (LinearExpression(terms[start:stop]) for start, stop in pairwise(starts))


def write_constraints(target: Any, constraints: Constraints, variables: Sequence[Any]) -> None:
    """Append to a `ConstraintList`."""
    bodies = linear_sums(constraints.matrix, variables)
    for lower, body, upper in on_time(zip(constraints.lower.tolist(), bodies, constraints.upper.tolist(), strict=True)):
        target.add((body, lower) if lower == upper else (finite(lower), body, finite(upper)))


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
    block.constraints = pyo.ConstraintList()
    write_constraints(block.constraints, program.constraints(), variables)
    for formula, inputs, output in program.nonlinear:
        value = expression(formula.term, [variables[j] for j in inputs])
        block.constraints.add(value <= 0 if output is None else value == variables[output])
    for k, (level, members, weights) in enumerate(program.ordered_sets):
        rule = [variables[j] for j in members], np.asarray(weights).tolist()
        block.add_component(f"ordered_set_{k}", pyo.SOSConstraint(rule=lambda _, rule=rule: rule, sos=level))
    return variables


def expression(term: Term, inputs: Sequence[Any]) -> Any:
    """A formula's term as a Pyomo expression."""
    return evaluate(
        term, inputs, lambda name, argument: abs(argument) if name == "abs" else getattr(pyo, name)(argument)
    )
