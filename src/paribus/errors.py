"""The errors that paribus raises, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class ParibusError(Exception):
    """Base of every error that paribus raises on purpose."""

    exit_status = 2


class DataError(ParibusError, ValueError):
    """The data or an argument cannot be used as given."""


class GraphError(ParibusError, ValueError):
    """The graph cannot be used as given."""


class NotIdentifiable(ParibusError):
    """Under the graph, no amount of data answers the question."""

    exit_status = 3


class NotEstimable(ParibusError):
    """These data cannot support the question.

    `alternatives` holds the targets that they can support, where there are any.
    """

    exit_status = 3

    def __init__(self, message: str, alternatives: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.alternatives = tuple(alternatives)


def listing(names: Iterable[object], *, limit: int = 8, last: str = "and") -> str:
    """Quote names for a sentence: `'a', 'b' and 'c'`. A long list is cut and counted."""
    quoted = [repr(name) for name in names]
    if len(quoted) > limit:
        quoted[limit:] = [f"{len(quoted) - limit:,} more"]
    if len(quoted) < 2:
        return quoted[0] if quoted else "none"
    return f"{', '.join(quoted[:-1])} {last} {quoted[-1]}"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest spelling of `name`, or else lists the choices."""
    choices = list(known)
    folded = {str(choice).casefold(): choice for choice in choices}
    close = get_close_matches(str(name).casefold(), folded, n=1)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from {listing(choices, limit=12, last='or')}."


def check_choice(argument: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not one of the choices."""
    known = list(choices)
    if value not in known:
        raise DataError(f"Unknown {argument} {value!r}. {suggestion(value, known)}")
