"""Regular expressions for the ways to write a category that is a number.

A runtime's cast from a string follows the process's locale, and stops in silence at a comma.
"""

import math
from decimal import Context, Decimal

import numpy as np

from ..._input._categories import ROUNDED_BELOW
from .._spellings import is_double
from ._text_patterns import either

# Decimals, and scientific notation with one digit before the point. Case is ignored.
ANY_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+|[1-9](?:\.\d*)?e[+-]?\d+|0(?:\.0*)?e[+-]?\d+)"
_ZERO = r"[+-]?(?:0+\.?0*|\.0+)(?:e[+-]?\d+)?"
# More digits than a double has.
_CONTEXT = Context(prec=20)


def number_pattern(number: float, has_fractions: bool) -> str:
    """Match the numbers that count as this category. Among integers alone, it must be exact."""
    if number == 0:
        return _ZERO
    size = abs(number)
    if isinstance(size, int) and not (has_fractions and size < ROUNDED_BELOW):
        options = _integer_patterns(size)
    else:
        options = _rounded_patterns(size)
    return ("-" if number < 0 else r"\+?") + either(options)


def _exponent(power: int) -> str:
    if power == 0:
        return "e[+-]?0+"
    sign = "-" if power < 0 else r"\+?"
    return f"e{sign}0*{abs(power)}"


def _integer_patterns(size: int) -> list[str]:
    options = [rf"0*{size}(?:\.0*)?"]
    if is_double(size):
        shortest = Decimal(repr(float(size)))
        digits = "".join(map(str, shortest.as_tuple().digits)).rstrip("0")
        first, others = digits[0], digits[1:]
        fraction = rf"\.{others}0*" if others else r"(?:\.0*)?"
        options.append(first + fraction + _exponent(shortest.adjusted()))
    return options


def _rounded_patterns(size: float) -> list[str]:
    """Match all that lies nearer to this float than to its neighbours."""
    kind = np.float32 if size < ROUNDED_BELOW else np.float64
    neighbours = np.nextafter(kind(size), np.array([0, np.inf], kind)).tolist()
    low, high = (
        _CONTEXT.divide(_CONTEXT.add(Decimal(size), Decimal(other)), 2) for other in neighbours
    )
    options = ["0*" + _decimals(low, high)]
    for power in range(low.adjusted(), high.adjusted() + 1):
        scaled = _decimals(_CONTEXT.scaleb(low, -power), _CONTEXT.scaleb(high, -power))
        options.append(scaled + _exponent(power))
    return options


def _decimals(low: Decimal, high: Decimal) -> str:
    """Match the decimals from `low` up to, and without, `high`."""
    options = []
    for whole in range(math.floor(low), math.ceil(high)):
        first = _fraction_digits(low) if low > whole else ""
        last = _fraction_digits(high) if high < whole + 1 else None
        fraction = rf"(?:\.{_digits_between(first, last)})" + ("" if first else "?")
        options.append(f"{whole or '0?'}{fraction}")
    return either(options)


def _fraction_digits(number: Decimal) -> str:
    return f"{number:f}".partition(".")[2].rstrip("0")


def _digits_between(low: str, high: str | None) -> str:
    """Match the digits after a point, from `low` up to `high`, which is None for a whole 1."""
    if not low and high is None:
        return r"\d*"
    first, last = int(low[:1] or 0), 10 if high is None else int(high[0])
    options = [] if low else [""]
    if high and first == last:
        return either([*options, f"{first}{_digits_between(low[1:], high[1:])}"])
    options.append(f"{first}{_digits_between(low[1:], None)}")
    if first + 1 < last:
        options.append(rf"[{first + 1}-{last - 1}]\d*")
    if high and high[1:]:
        options.append(f"{last}{_digits_between('', high[1:])}")
    return either(options)
