"""Values as text that a person can act on: rounding never takes a value out of the range in which it holds."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

import numpy as np

_DIGITS, _ALL_DIGITS = 6, 17


def number(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return _text(_rounded(value, _digits(value), ROUND_HALF_EVEN)) if np.isfinite(value) else str(value)
    return f"{value:,}" if isinstance(value, int | np.integer) and not isinstance(value, bool) else str(value)


def stretch(value: Any, low: Any, high: Any) -> tuple[str, str]:
    """A value and its range. The ends are rounded inwards.

    >>> stretch(0.50400006, 0.50400001, 1999.9999999)
    ('0.504001', '0.504001 to 1,999.99')
    """
    if not isinstance(value, float | np.floating):
        low, high = (int(end) if isinstance(end, float) and isinstance(value, int) else end for end in (low, high))
        return number(value), f"exactly {number(value)}" if low == high else f"{number(low)} to {number(high)}"
    for digits in range(_digits(value), _ALL_DIGITS + 1):
        first, last = _rounded(low, digits, ROUND_CEILING), _rounded(high, digits, ROUND_FLOOR)
        if first <= last:
            break
    shown = _text(min(max(_rounded(value, digits, ROUND_HALF_EVEN), first), last))
    return shown, f"exactly {shown}" if low == high else f"{_text(first)} to {_text(last)}"


def _digits(value: Any) -> int:
    return min(max(_DIGITS, Decimal(float(value)).adjusted() + 1), _ALL_DIGITS)


def _rounded(value: Any, digits: int, rounding: str) -> Decimal:
    return Context(prec=digits, rounding=rounding).create_decimal(repr(float(value)))


def _text(value: Decimal) -> str:
    value = value.normalize()
    return f"{value:,f}" if abs(value.adjusted()) < _ALL_DIGITS else f"{value:e}"
