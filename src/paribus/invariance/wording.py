"""Sets and p-values in words."""

from paribus.results import number


def braces(names: frozenset[str]) -> str:
    return "{" + ", ".join(sorted(names)) + "}" if names else "the empty set"


def p_text(value: float) -> str:
    return "< 0.0001" if value < 1e-4 else number(value, 2)


def p_equals(value: float) -> str:
    return f"p {p_text(value)}" if value < 1e-4 else f"p = {p_text(value)}"
