"""Decisions that make their own data, as in predictive policing (Lum and Isaac 2016)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.data import Floats
from paribus.data.sampling import generator
from paribus.errors import DataError, check_choice, listing
from paribus.results import (
    Band,
    Block,
    Bullets,
    Chart,
    Line,
    Panel,
    Result,
    Rule,
    Section,
    Table,
    Text,
    percent,
    recorded,
)
from paribus.results.charts import ChartMark

POLICIES = {
    "hotspot": "go to the district that seems worst",
    "proportional": "are shared in proportion to how bad districts seem",
}
MAX_POINTS = 200
MAX_DRAWN = 8
Amounts = Mapping[str, float] | Sequence[float]


@dataclass(frozen=True, eq=False)
class Course:
    """Shares by round (rows) and district (columns), over many runs.

    `believed` is the mean share of incidents that a district seems to have, and `low` and `high`
    enclose 90% of runs. `patrols` is its mean share of the patrols.
    """

    believed: Floats
    low: Floats
    high: Floats
    patrols: Floats


@dataclass(frozen=True, repr=False, eq=False)
class Feedback(Result):
    """`naive` takes the records at face value; `corrected` divides them by the looking done."""

    districts: Sequence[str]
    true_shares: Floats
    rounds: Floats
    naive: Course
    corrected: Course
    assumptions: Sequence[str]

    @property
    def title(self) -> str:
        return "Decisions that feed their own data"

    def _panel(self, course: Course, heading: str) -> Panel:
        marks: list[ChartMark] = []
        drawn = np.sort(np.argsort(-self.naive.believed[-1], kind="stable")[:MAX_DRAWN])
        for series, i in enumerate(drawn.tolist()):
            marks += [
                Band(self.rounds, 100 * course.low[:, i], 100 * course.high[:, i], series=series),
                Line(self.rounds, 100 * course.believed[:, i], self.districts[i], series),
                Rule(y=100 * float(self.true_shares[i])),
            ]
        marks.append(Band([0, 0], [0, 0], [100, 100]))  # unseen; it puts both panels on one scale
        return Panel(marks, "Round", "Apparent share of incidents (%)", heading)

    def sections(self) -> Sequence[Section]:
        naive, corrected = self.naive, self.corrected
        i = int(np.argmax(naive.believed[-1] - self.true_shares))
        lead = (
            f"{self.districts[i]} has {percent(self.true_shares[i])} of the incidents and starts "
            f"with {percent(naive.believed[0, i])} of the records. After {self.rounds[-1]:,.0f} "
            f"rounds it has {percent(naive.believed[-1, i])} of the records and "
            f"{percent(naive.patrols[-1, i])} of the patrols. Counting records per patrol puts "
            f"its share at {percent(corrected.believed[-1, i])}."
        )
        columns = (
            self.true_shares,
            *naive.believed[[0, -1]],
            naive.patrols[-1],
            corrected.believed[-1],
        )
        table = Table(
            [
                "District",
                "True share",
                "First records",
                "Last records",
                "Last patrols",
                "Corrected",
            ],
            [[name, *(percent(x[j]) for x in columns)] for j, name in enumerate(self.districts)],
            "Means over the runs.",
        )
        panels = [
            self._panel(naive, "Records at face value"),
            self._panel(corrected, "Records per patrol"),
        ]
        chart = Chart(panels, "Bands hold 90% of runs, and dotted lines are the true shares.")
        blocks: list[Block] = [Text(lead, lead=True), table, chart]
        return [
            Section("Answer", blocks),
            Section("What this rests on", [Bullets(self.assumptions)]),
        ]

    def facts(self) -> dict[str, Any]:
        names = ("districts", "true_shares", "rounds", "naive", "corrected", "assumptions")
        return {name: getattr(self, name) for name in names}


def _amounts(given: Amounts, districts: Sequence[str], argument: str) -> Floats:
    if isinstance(given, Mapping):
        if set(map(str, given)) != set(districts):
            raise DataError(
                f"{argument} must name the districts {listing(districts)}, and no others."
            )
        named = {str(name): amount for name, amount in given.items()}
        given = [named[name] for name in districts]
    try:
        values = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.shape != (len(districts),) or not (
        np.all((values >= 0) & (values < 1e12)) and values.any()
    ):
        raise DataError(
            f"{argument} is {given!r}. Give a number, 0 or more, for each of the {len(districts)} "
            "districts, and not 0 for all."
        )
    return values


def _shares(amounts: Floats) -> Floats:
    shares: Floats = amounts / amounts.sum(axis=-1, keepdims=True)
    return shares


@recorded
def simulate_feedback(
    *,
    rates: Amounts = (10.0, 10.0),
    records: Amounts | None = None,
    policy: str = "hotspot",
    reported: float = 0.0,
    explore: float = 0.1,
    rounds: int = 200,
    runs: int = 500,
    random_state: int = 0,
) -> Feedback:
    """Send patrols where incidents were recorded, and record incidents where patrols go.

    `rates` are each district's true incidents in a round. `records` are those on file at the
    start: by default ten rounds' worth, with a tenth more for the first district. The public
    report a share `reported` of incidents wherever they are; the rest are seen in proportion to
    a district's share of patrols. A share `explore` of patrols is spread evenly, and the others
    follow `policy`. The correction divides records by exposure, after Ensign et al. (2018).
    """
    check_choice("policy", policy, POLICIES)
    districts = (
        [str(d) for d in rates]
        if isinstance(rates, Mapping)
        else [f"District {i + 1}" for i in range(np.size(rates))]
    )
    if len(districts) < 2:
        raise DataError("Give the rates of at least two districts, as in rates=[10, 10].")
    if not (0 <= reported <= 1 and 0 <= explore <= 1):
        raise DataError("reported and explore are shares. Give each a number from 0 to 1.")
    if min(rounds, runs) < 1:
        raise DataError("rounds and runs must each be 1 or more.")
    truth, k = _amounts(rates, districts, "rates"), len(districts)
    start = (
        10 * truth * np.r_[1.1, np.ones(k - 1)]
        if records is None
        else _amounts(records, districts, "records")
    )
    kept = np.unique(np.linspace(0, rounds, MAX_POINTS + 1).round())

    def run(corrected: bool) -> Course:
        rng = generator(random_state)
        filed = np.tile(start, (runs, 1))
        exposure = np.full((runs, k), start.sum() / truth.sum())
        history = []
        for now in range(rounds + 1):
            believed = _shares(filed / exposure if corrected else filed)
            worst = _shares(1.0 * (believed == believed.max(axis=1, keepdims=True)))
            patrols = explore / k + (1 - explore) * (worst if policy == "hotspot" else believed)
            if now in kept:
                band = np.quantile(believed, [0.05, 0.95], axis=0)
                history.append([believed.mean(axis=0), *band, patrols.mean(axis=0)])
            seen = reported + (1 - reported) * patrols
            filed += rng.poisson(truth * seen)
            exposure += seen
        return Course(*np.array(history).transpose(1, 0, 2))

    assumptions = [
        f"In each round, {1 - explore:.0%} of patrols {POLICIES[policy]}, and the "
        "rest are spread evenly.",
        f"The public report {reported:.0%} of incidents. The others are recorded in "
        "proportion to a district's share of patrols.",
        "Incidents are Poisson at fixed rates, which patrols do not change. There "
        f"are {runs:,} runs.",
    ]
    return Feedback(districts, _shares(truth), kept, run(False), run(True), assumptions)
