"""Pyomo variables, expressions and constraints as a `Program`. `to_pyomo` is the inverse."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core import expr as nodes
from pyomo.core.base.var import VarData
from pyomo.repn import generate_standard_repn

from ..clock import on_time
from ..errors import InputError, RealisticError, UnsupportedError
from ..numerics import ROUNDING, SLACK, Array, unit_of_constant
from ..predictors.formula import Formula
from ..predictors.intervals import Term
from .program import Nonlinear, Program, SpecialOrderedSet
from .pyomo_terms import Summands, is_constant, summands, term_of, unsupported

Linear = tuple[list[int], list[float], float]


class PyomoImport:
    """Numbers Pyomo's variables as it meets them. Fixed variables and `Param`s count as their present values."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.variables: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._formulas: dict[Term, Formula] = {}
        #: The variable that stands for each formula of some inputs.
        self._outputs: dict[tuple[int, ...], int] = {}
        self._waiting: list[tuple[float, float, bool]] = []

    def knows(self, variable: Any) -> bool:
        return id(variable) in self._numbers

    def identify(self, variables: Iterable[Any], numbers: Iterable[int]) -> None:
        """Declare that Pyomo variables are existing variables of the program."""
        self._numbers.update(zip(map(id, variables), numbers, strict=True))

    def numbers(self, variables: Iterable[Any]) -> Array:
        numbers = np.array([self._number(variable) for variable in variables], dtype=int)
        self._flush()
        return numbers

    def linear(self, expression: Any, owner: Any) -> Linear:
        """Variables, coefficients and a constant. Each nonlinear term becomes a variable of its own."""
        result = self._linear(expression, owner)
        self._flush()
        return result

    def constraints(self, constraints: Iterable[Any]) -> None:
        owners: list[int] = []
        lower: list[float] = []
        variables, values, upper = [], [], []
        for constraint in on_time(constraints):
            try:
                low, body, high = constraint.to_bounded_expression(evaluate_bounds=True)
            except ValueError as error:
                raise InputError(f"Cannot evaluate the bounds of {constraint.name}: {error}") from error
            numbers, coefficients, constant = self._linear(body, constraint)
            if not any(coefficients) and _holds(low, constant, high, body):
                continue
            owners += [len(lower)] * len(numbers)
            variables += numbers
            values += coefficients
            lower.append(-math.inf if low is None else low - constant)
            upper.append(math.inf if high is None else high - constant)
        self._flush()
        self.program.entries(len(lower), owners, variables, np.array(values, dtype=float), lower, upper)

    def ordered_set(self, constraint: Any) -> None:
        variables, weights = zip(*constraint.get_items(), strict=True)
        members = SpecialOrderedSet(constraint.level, self.numbers(variables), np.array(weights, dtype=float))
        self.program.ordered_sets.append(members)

    def _reserve(self, lower: float, upper: float, integer: bool) -> int:
        self._waiting.append((lower, upper, integer))
        return len(self.program) + len(self._waiting) - 1

    def _flush(self) -> None:
        if self._waiting:
            self.program.variables(len(self._waiting), *zip(*self._waiting, strict=True))
            self._waiting = []

    def _number(self, variable: Any) -> int:
        number = self._numbers.get(id(variable))
        if number is None:
            number = self._numbers[id(variable)] = self._reserve(*_domain(variable))
            self.variables[number] = variable
        return number

    def _linear(self, expression: Any, owner: Any) -> Linear:
        if isinstance(expression, VarData) and not expression.fixed:
            return [self._number(expression)], [1.0], 0.0
        try:
            rest, products = _without_products(expression)
            parts = generate_standard_repn(rest, compute_values=True, quadratic=False)
            numbers = [self._number(variable) for variable in parts.linear_vars]
            coefficients, constant = list(parts.linear_coefs), parts.constant
            numbers += [self._formula(term, owner) for factor, term in products if factor]
            coefficients += [factor for factor, _ in products if factor]
            for factor, term in () if parts.nonlinear_expr is None else summands(parts.nonlinear_expr):
                if is_constant(term):
                    constant += factor * pyo.value(term)
                elif factor:
                    numbers.append(self._number(term) if term.is_variable_type() else self._formula(term, owner))
                    coefficients.append(factor)
        except RealisticError:
            raise
        except NotImplementedError as error:
            raise unsupported(
                owner, f"an expression that cannot be read, such as Expr_if on a variable ({error})"
            ) from error
        except (ValueError, TypeError, ArithmeticError) as error:
            raise InputError(f"Cannot evaluate {owner.name}: {error}") from error
        if not math.isfinite(constant + sum(coefficients)):
            raise InputError(f"{owner.name} holds a NaN or an infinite number.")
        return numbers, coefficients, constant

    def _formula(self, node: Any, owner: Any) -> int:
        inputs: dict[int, int] = {}
        term = term_of(node, lambda variable: inputs.setdefault(self._number(variable), len(inputs)), owner)
        if (formula := self._formulas.get(term)) is None:
            formula = self._formulas[term] = Formula(term, len(inputs))
        if (output := self._outputs.get(key := (id(formula), *inputs))) is None:
            output = self._outputs[key] = self._reserve(-math.inf, math.inf, False)
            self.program.nonlinear.append(Nonlinear(formula, np.array(key[1:]), output))
        return output


def _without_products(expression: Any) -> tuple[Any, Summands]:
    """The rest of a sum, and its bilinear terms. Pyomo is slow to leave those as they are."""
    products: Summands = []
    others = [] if type(expression) is nodes.LinearExpression else summands(expression, products)
    return pyo.quicksum(factor * term for factor, term in others) if products else expression, products


def _holds(low: float | None, value: float, high: float | None, body: Any) -> bool:
    """Whether a constraint with no free variable is met, within the slack that the size of its terms allows."""
    size = sum(abs(factor * pyo.value(term)) for factor, term in summands(body) if is_constant(term))
    slack = SLACK * unit_of_constant(size) + ROUNDING * size
    return (low is None or value >= low - slack) and (high is None or value <= high + slack)


def _domain(variable: Any) -> tuple[float, float, bool]:
    if variable.fixed:
        if variable.value is None or not math.isfinite(variable.value):
            raise InputError(f"The variable {variable.name} is fixed at {variable.value}. Give it a number.")
        return variable.value, variable.value, False
    integer = not variable.is_continuous()
    if integer and not variable.is_integer():
        raise UnsupportedError(f"The domain of {variable.name} is neither real nor integer.")
    try:
        lower, upper = variable.bounds
    except ValueError as error:
        raise InputError(f"Cannot evaluate the bounds of {variable.name}: {error}") from error
    return -math.inf if lower is None else lower, math.inf if upper is None else upper, integer
