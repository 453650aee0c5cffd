"""Numbers and names as reports print them. Rounding always goes against the certificate."""

import math
from decimal import ROUND_FLOOR, Context
from fractions import Fraction


def percent(share: Fraction | float, decimals: int = 1, *, up: bool = False) -> str:
    """A share in percent, without the sign, rounded down unless it is an upper end."""
    units = Fraction(share) * 10 ** (decimals + 2)
    return f"{(math.ceil(units) if up else math.floor(units)) / 10**decimals:.{decimals}f}"


def fixed(number: float, decimals: int, *, up: bool = False) -> str:
    """By the digits that the float prints as, so that 0.1 does not round up to 0.101."""
    return percent(Fraction(repr(float(number))) / 100, decimals, up=up)


def rounded_down(radius: float, digits: int = 3) -> str:
    return f"{Context(digits, ROUND_FLOOR).create_decimal(repr(float(radius))):f}"


def radius_name(radius: float) -> str:
    """A radius as it was probably typed: 0.25, or 2/255."""
    levels = round(radius * 255, 2)
    if len(repr(radius)) > 12 and math.isclose(levels / 255, radius, rel_tol=1e-12):
        return f"{levels:g}/255"
    return f"{radius:.9g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: list[str], most: int = 5) -> str:
    """The first few names, and how many follow."""
    rest = [f"and {len(names) - most:,} more"] if len(names) > most else []
    return "; ".join(names[:most] + rest)


def printable(text: str) -> str:
    """One line, in which control characters are spelled out and so cannot act."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
