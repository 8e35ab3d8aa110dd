"""The named functions of one input. Each computes its values as the library that it stands for does, to the bit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from scipy.interpolate import PPoly

from ..numerics import TINY, Array
from .intervals import Term
from .links import LINKS
from .univariate import Univariate

X: Term = ("input", 0)
POSITIVE = (TINY, np.inf)


def line(slope: float, term: Term, intercept: float = 0.0) -> Term:
    return "sum", ("product", ("constant", float(slope)), term), ("constant", float(intercept))


def rising(name: str, values: Callable[[Array], Array], term: Term | None, **options: Any) -> Univariate:
    return Univariate(name, values, terms=term and [[term]], direction=1, **options)


def _special(name: str, x: Array) -> Array:
    """By name, since pickle looks for SciPy's ufuncs in every module, and wakes Pyomo's deferred imports."""
    return getattr(special, name)(x)


def _raised(exponent: float, x: Array) -> Array:
    return x**exponent


def power(exponent: float) -> Univariate:
    name, values, term = f"The power {exponent}", partial(_raised, exponent), ("power", X, exponent)
    if exponent % 1:
        domain = (0, np.inf) if exponent > 0 else POSITIVE
        return Univariate(name, values, terms=[[term]], direction=int(np.sign(exponent)), domain=domain)
    # Zero is a pole of a negative power, so it gets a piece to itself.
    turns = [np.nextafter(0, -1), 0] if exponent < 0 else [0]
    return Univariate(name, values, terms=[[term]], turns=turns, direction=int(exponent > 0 and exponent % 2))


def _clipped(low: float, high: float, x: Array) -> Array:
    return np.clip(x, low, high)


def clip(low: float, high: float) -> Univariate:
    knots = [end for end in (low, high) if np.isfinite(end)]
    return Univariate("Clipping", partial(_clipped, low, high), knots=knots, linear=True, direction=1)


def interpolation(inputs: Array, outputs: Array) -> Univariate:
    """Straight lines through points that never fall, and constants beyond them."""
    values: Any = partial(np.interp, xp=np.array(inputs, dtype=float), fp=np.array(outputs, dtype=float))
    return Univariate("Interpolation", values, knots=inputs, linear=True, direction=1)


class Spline(Univariate):
    """`coefficients[m, p, k]` multiplies `(x - origin) ** m` in output `k` on piece `p`. It must be continuous.

    A piece's origin is the knot on its left, and the first piece's is the first knot.
    """

    def __init__(self, knots: Array, coefficients: Array, domain: tuple[float, float]) -> None:
        self.coefficients = coefficients
        origins = np.append(knots[0], knots)
        linear = len(coefficients) <= 2
        values = PPoly(coefficients[::-1], np.append(origins, knots[-1]))
        pieces = [] if linear else list(zip(origins, coefficients.transpose(1, 2, 0), strict=True))
        turns = [
            origin + root.real
            for origin, outputs in pieces
            for own in outputs
            for order in (1, 2)
            for root in np.roots(np.polyder(own[::-1], order))
        ]
        terms = [[_polynomial(own, line(1, X, -origin)) for own in outputs] for origin, outputs in pieces]
        super().__init__(
            "A spline", values, knots=knots, turns=turns, terms=terms or None, linear=linear, domain=domain
        )

    def mixed(self, weights: Array) -> "Spline":
        """The spline of `outputs @ weights`, whose range is then known exactly."""
        return Spline(self.knots, self.coefficients @ weights, self.domain)


def _polynomial(coefficients: Array, term: Term) -> Term:
    powers = (line(c, term if m == 1 else ("power", term, m)) for m, c in enumerate(coefficients) if m and c)
    return "sum", ("constant", float(coefficients[0])), *powers


def _periodic(name: str) -> Univariate:
    """Inputs are taken to lie within a few thousand periods of zero."""
    turns = np.pi / 2 * np.arange(-20_000, 20_001)
    return Univariate(name, getattr(np, name), terms=[[(name, X)]], turns=turns, domain=(turns[0], turns[-1]))


_LOG: Term = ("log", X)
LOG = rising("log", np.log, _LOG, domain=POSITIVE)
EXP = rising("exp", np.exp, ("exp", X))
SIGMOID = rising("expit", partial(_special, "expit"), LINKS["sigmoid"].term(0, 1), turns=[0])
NORMAL = rising("The normal distribution", partial(_special, "ndtr"), None, turns=[0])
_BELOW_ONE = float(np.nextafter(1, 0))
_ASINH: Term = ("log", ("sum", X, ("power", line(1, ("power", X, 2), 1), 0.5)))

#: By the name of the NumPy or SciPy ufunc.
NAMED = {
    "log": LOG,
    "log2": rising("log2", np.log2, line(1 / np.log(2), _LOG), domain=POSITIVE),
    "log10": rising("log10", np.log10, line(1 / np.log(10), _LOG), domain=POSITIVE),
    "log1p": rising("log1p", np.log1p, ("log", line(1, X, 1)), domain=(-_BELOW_ONE, np.inf)),
    "exp": EXP,
    "exp2": rising("exp2", np.exp2, ("exp", line(np.log(2), X))),
    "expm1": rising("expm1", np.expm1, line(1, ("exp", X), -1)),
    "sqrt": rising("sqrt", np.sqrt, ("power", X, 0.5), domain=(0, np.inf)),
    "cbrt": Univariate(
        "cbrt",
        np.cbrt,
        knots=[0],
        terms=[[line(-1, ("power", line(-1, X), 1 / 3))], [("power", X, 1 / 3)]],
        direction=1,
    ),
    "square": power(2),
    "reciprocal": power(-1),
    "absolute": Univariate("abs", np.abs, knots=[0], linear=True),
    "tanh": rising("tanh", np.tanh, ("tanh", X), turns=[0]),
    "arctan": rising("arctan", np.arctan, ("atan", X), turns=[0]),
    "arcsinh": rising("arcsinh", np.arcsinh, _ASINH, turns=[0]),
    "sinh": rising("sinh", np.sinh, ("sum", line(0.5, ("exp", X)), line(-0.5, ("exp", line(-1, X)))), turns=[0]),
    "sin": _periodic("sin"),
    "cos": _periodic("cos"),
    "expit": SIGMOID,
    "logit": rising(
        "logit",
        partial(_special, "logit"),
        ("sum", _LOG, line(-1, ("log", line(-1, X, 1)))),
        turns=[0.5],
        domain=(TINY, _BELOW_ONE),
    ),
}
