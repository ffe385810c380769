"""Numbers as a reader wants them."""

import math


def number(value: float, digits: int = 4, *, signed: bool = False) -> str:
    """`digits` significant digits, with thousands separated and whole digits never rounded."""
    if math.isnan(value):
        return "undefined"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    sign = "+" if signed else ""
    magnitude = math.floor(math.log10(abs(value)))
    if not -6 <= magnitude < 15:
        return f"{value:{sign}.{digits - 1}e}"
    return f"{value:{sign},.{max(digits - 1 - magnitude, 0)}f}"


def span(interval: tuple[float, float], digits: int = 4) -> str:
    """An interval as `low to high`."""
    return f"{number(interval[0], digits)} to {number(interval[1], digits)}"


def percent(share: float, decimals: int = 1) -> str:
    """A share as a percentage."""
    return "undefined" if math.isnan(share) else f"{share:z.{decimals}%}"
