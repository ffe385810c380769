"""The answer of `decompose_disparity`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.errors import DataError, NotEstimable
from paribus.fairness.roles import (
    Roles,
)
from paribus.graphs import Graph
from paribus.results import (
    Block,
    Bullets,
    Chart,
    Check,
    Intervals,
    Panel,
    Result,
    Rule,
    Section,
    Table,
    Text,
    number,
    percent,
)
from paribus.results.phrases import names
from paribus.stats.estimate import Estimate
from paribus.stats.wording import coverage


def sure_sign(estimate: Estimate) -> int:
    """1 or -1 where the whole interval lies on one side of zero, and otherwise 0."""
    low, high = estimate.interval
    return (low > 0) - (high < 0)


@dataclass(frozen=True, repr=False, eq=False)
class Decomposition(Result):
    """`total` is the compared group's mean outcome less the baseline's. The parts add up to it.

    `direct` is what would change for the baseline group were it treated as the other, with its
    mediators as they are. `indirect` is what then changes when the mediators follow. `spurious`
    is the rest, which comes from the groups' different confounders. If edges are marked,
    `judged` splits direct plus indirect into "unfair", "fair" and "undecided" paths. `binary`
    says that the outcome is an event, whose gaps are shown in percentage points.
    """

    total: Estimate
    direct: Estimate
    indirect: Estimate
    spurious: Estimate
    judged: Mapping[str, Estimate]
    graph: Graph
    roles: Roles
    baseline: str
    compared: str
    quantity: str
    binary: bool
    checks: Sequence[Check]
    assumptions: Sequence[str]
    notes: Sequence[str]
    description: str

    @property
    def unfair(self) -> Estimate:
        """The part of the disparity that runs along paths with an edge marked unfair."""
        if not self.judged:
            raise DataError(
                "No edge on a causal path is marked, and the data cannot say which are unfair. "
                f"Mark them in the graph, as in `{self.roles.group} -> {self.roles.outcome} "
                "[unfair]`."
            )
        return self.judged["unfair"]

    @property
    def unfair_share(self) -> Estimate:
        """The unfair part over the total. It is negative where the two run opposite ways."""
        if not sure_sign(self.total):
            raise NotEstimable(
                "The total disparity may be zero, so a share of it means nothing. Use `unfair`."
            )
        return self.unfair / self.total

    @property
    def verdict(self) -> str:
        """What the unfair paths do to the compared group's outcome, in words."""
        if self.unfair.estimate == self.unfair.std_error == 0:
            return "no path is marked unfair"
        if not sure_sign(self.unfair):
            return f"the data cannot tell whether unfair paths raise or lower {self.quantity}"
        return (
            f"unfair paths {'raise' if sure_sign(self.unfair) > 0 else 'lower'} "
            f"{self.quantity} for {self.compared}"
        )

    @property
    def title(self) -> str:
        return f"The disparity in {self.quantity}: {self.compared} versus {self.baseline}"

    def _parts(self) -> list[tuple[str, Estimate, str]]:
        through, shared = names(self.roles.mediators), names(self.roles.confounders)
        parts = [
            ("Total", self.total, f"{self.compared} minus {self.baseline}"),
            ("Direct", self.direct, f"with the mediators as they are for {self.baseline}"),
            (
                "Indirect",
                self.indirect,
                f"through {through}" if self.roles.mediators else "no mediators",
            ),
            (
                "Spurious",
                self.spurious,
                f"from {shared}" if self.roles.confounders else "no confounders",
            ),
        ]
        return parts + [
            (f"{name.capitalize()} paths", part, "of the direct and indirect parts")
            for name, part in self.judged.items()
            if part.estimate or name == "unfair"
        ]

    def _size(self, value: float, signed: bool = True) -> str:
        return (
            number(100 * value, 3, signed=signed) if self.binary else number(value, signed=signed)
        )

    @property
    def answer(self) -> str:
        """The answer in a sentence or two."""
        total, direct, indirect, spurious = (
            self._size(p.estimate) for _, p, _ in self._parts()[:4]
        )
        unit = " percentage points" * self.binary
        lead = (
            f"For {self.compared} versus {self.baseline}, the gap in {self.quantity} is "
            f"{total}{unit}. Of that, {direct} is direct, {indirect} indirect and {spurious} "
            "spurious."
        )
        if self.judged:
            lead += f" By your marks, {self.verdict}"
            if sure_sign(self.unfair):
                lead += f" by {self._size(abs(self.unfair.estimate), signed=False)}{unit}"
            if sure_sign(self.unfair) * sure_sign(self.total) > 0:
                share = self.unfair_share
                lead += (
                    f": {percent(share.estimate, 0)} of the gap "
                    f"({' to '.join(percent(x, 0) for x in share.interval)})"
                )
            elif sure_sign(self.unfair) * sure_sign(self.total) < 0:
                lead += ", which runs against the overall gap"
            lead += "."
        return lead

    def sections(self) -> Sequence[Section]:
        parts = self._parts()
        rows = [
            [name, self._size(p.estimate), " to ".join(map(self._size, p.interval)), about]
            for name, p, about in parts
        ]
        factor, unit = (100, "percentage points") if self.binary else (1, self.quantity)
        x, low, high = factor * np.array([[p.estimate, *p.interval] for _, p, _ in parts]).T
        marks = Intervals(x, low, high, range(len(parts)))
        panel = Panel([marks, Rule(x=0)], f"Difference in {unit}", rows=[r[0] for r in rows])
        answer: list[Block] = [
            Text(self.answer, lead=True),
            Table(["Part", "Estimate", f"{coverage(self.total.level)} interval", "Meaning"], rows),
            Chart([panel], "The disparity and its parts."),
        ]
        marked = self.graph.with_role("sensitive", self.roles.group)
        picture = marked.diagram(None, self.roles.outcome, adjusted=self.roles.confounders)
        return [
            Section("Answer", answer),
            Section("The assumed graph", [picture], detail=True),
            Section("Checks", self.checks),
            Section("What this rests on", [Bullets(self.assumptions)]),
            Section("What was done to the data", [Bullets(self.notes)]),
            Section("Method", [Text(self.description)]),
        ]

    def facts(self) -> dict[str, Any]:
        kept = ["baseline", "compared", "quantity", "total", "direct", "indirect", "spurious"]
        kept += ["answer", "checks", "assumptions", "notes"]
        facts = {name: getattr(self, name) for name in kept} | dict(self.judged)
        if self.judged:
            facts["verdict"] = self.verdict
            facts["unfair_share"] = self.unfair_share if sure_sign(self.total) else None
        roles = {"mediators": self.roles.mediators, "confounders": self.roles.confounders}
        return facts | roles | {"level": self.total.level}
