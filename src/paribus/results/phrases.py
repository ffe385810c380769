"""Words and sentences that results of every kind share."""

from collections.abc import Iterable

from paribus.errors import listing

GRAPH_IS_RIGHT = "The graph is right, above all in the arrows that it leaves out."


class _Bare(str):
    def __repr__(self) -> str:
        return str(self)


def names(items: Iterable[str], last: str = "and", *, limit: int = 12) -> str:
    """Names in running text. Errors quote them; results do not."""
    return listing(map(_Bare, items), limit=limit, last=last)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def independence(*, clustered: bool) -> str:
    """The assumption of no interference."""
    if clustered:
        return "Clusters are independent, and treatment in one does not affect another."
    return "Units are independent, and one unit's treatment does not affect another."
