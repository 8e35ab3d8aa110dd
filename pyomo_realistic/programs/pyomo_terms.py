"""A Pyomo expression as a sum of terms, and each nonlinear one as the term of a formula.

There may be one for each of many thousand cases, so the commonest nodes are known by their exact types.
"""

import math
from collections.abc import Callable
from typing import Any

import pyomo.environ as pyo
from pyomo.common.numeric_types import native_types
from pyomo.core import expr as nodes
from pyomo.core.base.var import VarData

from ..errors import UnsupportedError
from ..predictors.intervals import UNARY, Term

Summands = list[tuple[float, Any]]

_OPERATORS = {nodes.SumExpression: "sum", nodes.LinearExpression: "sum", nodes.ProductExpression: "product"}


def is_constant(node: Any) -> bool:
    """Pyomo calls a free variable times a zero fixed, and then cannot evaluate it."""
    if type(node) is VarData:
        return bool(node.fixed)
    if type(node) in native_types or not node.is_potentially_variable():
        return True
    return node.fixed if node.is_variable_type() else all(map(is_constant, node.args))


def _is_bilinear(node: Any) -> bool:
    """Whether it is a product of two free variables, each perhaps shifted and scaled, so that nothing can cancel."""
    return type(node) is nodes.ProductExpression and all(map(_follows_one_variable, node.args))


def _follows_one_variable(node: Any) -> bool:
    if type(node) is nodes.LinearExpression:
        moving = [part for part in node.args if type(part) not in native_types and not is_constant(part)]
        return len(moving) == 1 and _follows_one_variable(moving[0])
    if type(node) is nodes.MonomialTermExpression:
        return pyo.value(node.arg(0)) != 0 and not node.arg(1).fixed
    return type(node) is VarData and not node.fixed


def summands(expression: Any, bilinear: Summands | None = None) -> Summands:
    """Split a sum into terms and their constant factors, so that each term has few variables.

    Those that are bilinear go to that list, if it is given.
    """
    found, pending = [], [(1.0, expression)]
    while pending:
        factor, node = pending.pop()
        if bilinear is not None and _is_bilinear(node):
            bilinear.append((factor, node))
        elif isinstance(node, nodes.SumExpression):
            pending += [(factor, argument) for argument in reversed(node.args)]
        elif type(node) is VarData or type(node) in native_types or not node.is_expression_type():
            found.append((factor, node))
        elif isinstance(node, nodes.ProductExpression):
            first, second = node.args
            if is_constant(first) == (second_is_constant := is_constant(second)):
                found.append((factor, node))
            else:
                constant, other = (second, first) if second_is_constant else (first, second)
                pending.append((factor * pyo.value(constant), other))
        elif is_constant(node):
            found.append((factor, node))
        elif node.is_named_expression_type():
            pending.append((factor, node.expr))
        elif isinstance(node, nodes.NegationExpression):
            pending.append((-factor, node.arg(0)))
        elif isinstance(node, nodes.DivisionExpression) and is_constant(node.arg(1)):
            pending.append((factor / pyo.value(node.arg(1)), node.arg(0)))
        else:
            found.append((factor, node))
    return found


def term_of(node: Any, position: Callable[[Any], int], owner: Any) -> Term:
    """`position` numbers the free variables as the formula's inputs."""
    kind = type(node)
    if kind is VarData and not node.fixed:
        return "input", position(node)
    if kind in native_types:
        return "constant", float(node)
    if kind in _OPERATORS:
        operands = [term_of(each, position, owner) for each in node.args]
        for operand in operands:
            if operand[0] != "constant":
                return _OPERATORS[kind], *operands
    if is_constant(node):
        return "constant", float(pyo.value(node))
    if node.is_variable_type():
        return "input", position(node)
    if node.is_named_expression_type():
        return term_of(node.expr, position, owner)
    if isinstance(node, nodes.PowExpression):
        base, exponent = node.args
        if is_constant(exponent):
            return "power", term_of(base, position, owner), pyo.value(exponent)
        return "exp", ("product", term_of(exponent, position, owner), term_of(pyo.log(base), position, owner))
    return _operation(node, [term_of(each, position, owner) for each in node.args], owner)


def _operation(node: Any, operands: list[Term], owner: Any) -> Term:
    if isinstance(node, nodes.SumExpression | nodes.ProductExpression):
        return "sum" if isinstance(node, nodes.SumExpression) else "product", *operands
    if isinstance(node, nodes.DivisionExpression):
        return "product", operands[0], ("power", operands[1], -1)
    if isinstance(node, nodes.NegationExpression):
        return "product", ("constant", -1.0), operands[0]
    name = node.getname()
    if name == "sqrt":
        return "power", operands[0], 0.5
    if name == "log10":
        return "product", ("constant", 1 / math.log(10)), ("log", operands[0])
    if isinstance(node, nodes.UnaryFunctionExpression) and name in UNARY:
        return name, operands[0]
    raise unsupported(owner, repr(name))


def unsupported(owner: Any, what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{owner.name} uses {what}. Nonlinear expressions may use arithmetic, powers, sqrt, log10, {', '.join(UNARY)}."
    )
