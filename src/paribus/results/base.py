"""What every result can do."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paribus.errors import DataError
from paribus.results.blocks import Check, Figure, Section, Text
from paribus.results.provenance import Provenance

if TYPE_CHECKING:
    import matplotlib.figure


class Savable:
    """A result or a fitted model: it knows where it came from, and can be kept in a file."""

    @property
    def provenance(self) -> Provenance:
        """The versions, the seed and a fingerprint of the data behind it."""
        known: Provenance | None = vars(self).get("_provenance")
        return known or Provenance()

    def save(self, path: str | os.PathLike[str], *, partial: bool = False) -> Path:
        """Write a file for `paribus.load`. It holds aggregates and parameters, and no code.

        What can predict only with your own code, such as a `learner`, is refused. `partial`
        saves all the rest.
        """
        from paribus.storage.api import save

        return save(self, path, partial=partial)


class Result(Savable, ABC):
    """A result gives a title, its sections and its facts; the renderers do the rest.

    Declare subclasses with `@dataclass(frozen=True, repr=False, eq=False)`.
    """

    @property
    @abstractmethod
    def title(self) -> str:
        """The question, as a heading."""

    @abstractmethod
    def sections(self) -> Sequence[Section]:
        """The result in reading order, the answer first."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """The result for programs. Values may be arrays, sets, estimates and dataclasses."""

    @property
    def answer(self) -> str:
        """The answer in a sentence or two, as printed first."""
        for block in self.sections()[0].blocks:
            if isinstance(block, Text | Check):
                return block.text if isinstance(block, Text) else block.finding
        return f"{self.title}."

    def figures(self) -> Sequence[Figure]:
        """The figures that `plot` draws: by default, all those of the report."""
        blocks = (block for section in self.sections() for block in section.blocks)
        return [block for block in blocks if isinstance(block, Figure)]

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values that `json.dumps` accepts."""
        from paribus.report.plain import plain

        return {key: plain(value) for key, value in self.facts().items()}

    def plot(self) -> matplotlib.figure.Figure:
        """The result's figures, on one Matplotlib figure."""
        from paribus.report.figures import plot

        figures = self.figures()
        if not figures:
            raise DataError("This result has nothing to plot. Print it, or call report().")
        return plot(figures)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write one HTML file that opens offline, and return its path."""
        from paribus.report.html import write_report

        self.provenance.protect(path)
        return write_report(self, path)

    def __repr__(self) -> str:
        from paribus.report.terminal import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from paribus.report.html import notebook

        return notebook(self)
