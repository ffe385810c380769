"""`effect_bounds`: what the data say of an effect when nothing identifies it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.data import Dataset, Ints
from paribus.data.sources import Source
from paribus.effects.api import ask
from paribus.effects.exhibits import scale_label, shown
from paribus.effects.question import Question
from paribus.effects.reproduce import reproduce_section
from paribus.effects.result import Effect
from paribus.effects.roles import Arms, Outcome
from paribus.effects.routes.limits import difference_limits
from paribus.effects.routes.result import graph_section
from paribus.effects.study import Study
from paribus.effects.wording import everyone
from paribus.errors import DataError, NotEstimable, NotIdentifiable, check_choice
from paribus.results import (
    Block,
    Chart,
    Check,
    Intervals,
    Panel,
    Rule,
    Section,
    Text,
    number,
    recorded,
    span,
)
from paribus.results.charts import ChartMark
from paribus.results.phrases import independence
from paribus.runtime.threads import serial_blas
from paribus.stats.wording import coverage

MAX_INSTRUMENT_VALUES = 6
MIN_PER_VALUE = 10
Interval = tuple[float, float]


@recorded
def effect_bounds(
    data: Any,
    *,
    treatment: str,
    outcome: str,
    graph: Any = None,
    instrument: str | None = None,
    outcome_range: Sequence[float] | None = None,
    monotone: str | None = None,
    treated: Any = None,
    control: Any = None,
    positive: Any = None,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    categorical: str | Iterable[str] | None = None,
    level: float = 0.95,
) -> EffectBounds:
    """The least and the greatest average effect that the data allow, under any confounding.

    These are the bounds of Manski (1990) and, with an instrument, of Balke and Pearl (1997).
    Missing outcomes are taken at their worst too. The arguments that are not listed here are those
    of `estimate_effect`.

    Args:
        graph: It confirms the instrument or, where none is named, offers one.
        instrument: A randomised column of a few values that affects the outcome only through the
            treatment. It narrows the bounds, which stay those of the whole population.
        outcome_range: The least and the greatest outcome possible. By default, those seen.
        monotone: "increasing" if the treatment lowers nobody's outcome, or "decreasing".
    """
    arguments = dict(locals())
    del arguments["outcome_range"], arguments["monotone"]
    question, source = ask(**arguments)
    check_choice("monotone", monotone, (None, "increasing", "decreasing"))
    instrument = _instrument(question, source)
    dataset = question.load(source, filter(None, [instrument])).complete(
        *filter(None, [instrument])
    )
    arms = Arms.read(dataset[question.treatment], treated, control)
    study = Study(question, dataset, (), arms, Outcome.read(dataset[question.outcome], positive))
    study.check_sizes()
    if len(arms.pairs) > 1:
        raise DataError(
            f"{arms.name!r} has several values, and bounds are for two at a time. Name them with "
            "treated= and control=."
        )
    low, high = _range(study.outcome, outcome_range)
    with serial_blas():
        u, values = (study.outcome.values - low) / (high - low), _values(dataset, instrument)
        limits = difference_limits(u, arms.codes, arms.pairs[0], values, dataset.sampling, level)
    if limits.refuted:
        raise NotEstimable(
            f"The data contradict {instrument!r} as an instrument: they break the inequality that "
            "any valid one obeys (Pearl 1995). Leave it out."
        )
    bounds, interval = (np.array(ends) * (high - low) for ends in (limits.bounds, limits.interval))
    if monotone is not None:
        if interval[1] < 0 if monotone == "increasing" else interval[0] > 0:
            raise NotEstimable(f"The data contradict monotone={monotone!r}. Leave it out.")
        side = np.maximum if monotone == "increasing" else np.minimum
        bounds, interval = side(bounds, 0.0), side(interval, 0.0)
    return EffectBounds(
        question=question,
        dataset=dataset,
        value=None,
        method="bounds",
        reason="Every outcome that was not seen was taken at its least, and at its greatest.",
        description=(
            "These are Manski's bounds"
            if instrument is None
            else f"These are the bounds of Balke and Pearl, with {instrument} as the instrument"
        )
        + ", and the interval is that of Imbens and Manski.",
        adjusted_for=(),
        assumptions=_assumptions(study, instrument, (low, high), outcome_range is None, monotone),
        bounds=(float(bounds[0]), float(bounds[1])),
        limits=(float(interval[0]), float(interval[1])),
        arms=arms,
        outcome=study.outcome,
        instrument=instrument,
        outcome_range=(low, high),
        monotone=monotone,
    )


def _instrument(question: Question, source: Source) -> str | None:
    graph, treatment, outcome = question.graph, question.treatment, question.outcome
    if len(question.instrument) > 1 or {treatment, outcome} & set(question.instrument):
        raise DataError("Bounds take one instrument, apart from the treatment and the outcome.")
    name = next(iter(question.instrument), None)
    if graph is None:
        return name
    if name is not None and not graph.is_instrument(name, treatment, outcome):
        raise NotIdentifiable(
            f"In the graph, {name!r} is not an instrument without adjustment, as bounds need. "
            "Leave it out."
        )
    usable = (
        each.name
        for each in graph.instruments(treatment, outcome)
        if not each.given and 1 < source.read(each.name).n_distinct <= MAX_INSTRUMENT_VALUES
    )
    return name or next(usable, None)


def _values(dataset: Dataset, instrument: str | None) -> Ints:
    if instrument is None:
        return np.zeros(len(dataset), dtype=np.intp)
    column = dataset[instrument]
    if not 1 < column.n_distinct <= MAX_INSTRUMENT_VALUES:
        raise DataError(
            f"The instrument {instrument!r} has {column.n_distinct:,} different values, and bounds "
            f"take 2 to {MAX_INSTRUMENT_VALUES}. Cut it into bands, or leave it out."
        )
    for code, label in enumerate(column.labels):
        if dataset.sampling.independent_among(column.codes == code) < MIN_PER_VALUE:
            raise NotEstimable(
                f"Fewer than {MIN_PER_VALUE} units or clusters have {instrument} = {label}. Merge "
                "that value with another."
            )
    return column.codes


def _range(outcome: Outcome, given: Sequence[float] | None) -> Interval:
    seen = float(np.nanmin(outcome.values)), float(np.nanmax(outcome.values))
    if given is None:
        return seen
    try:
        low, high = map(float, given)
    except (TypeError, ValueError):
        raise DataError(f"outcome_range is {given!r}. Give two numbers, the least first.") from None
    if not (low <= seen[0] and seen[1] <= high and math.isfinite(high - low)):
        raise DataError(
            f"outcome_range is {span((low, high))}, but {outcome.name!r} runs from {span(seen)}. "
            "Give finite limits that hold every outcome, the least first."
        )
    return low, high


def _assumptions(
    study: Study, instrument: str | None, ends: Interval, seen: bool, monotone: str | None
) -> tuple[str, ...]:
    treatment, outcome = study.question.treatment, study.outcome.name
    said = [f"Nothing is assumed of what decided {treatment}, or of why an outcome is missing."]
    if not study.outcome.binary:
        source = ", which is the range seen; outcome_range= gives another" * seen
        said.append(f"Under either treatment, {outcome} lies from {span(ends)}{source}.")
    if instrument is not None:
        said.append(
            f"{instrument} is as good as random, and affects {outcome} only through {treatment}."
        )
    if monotone is not None:
        verb = "lowers" if monotone == "increasing" else "raises"
        said.append(f"{study.arms.versus(study.arms.pairs[0])} {verb} {outcome} for nobody.")
    return (*said, independence(clustered=study.sampling.cluster is not None))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class EffectBounds(Effect):
    """`bounds` are the estimated ends, and `interval` widens them for sampling error."""

    bounds: Interval
    limits: Interval
    arms: Arms
    outcome: Outcome
    instrument: str | None
    outcome_range: Interval
    monotone: str | None

    @property
    def interval(self) -> Interval:
        return self.limits

    @property
    def population(self) -> str:
        return everyone(self.question)

    @property
    def title(self) -> str:
        return f"What could the effect of {self.question.treatment} on {self.question.outcome} be?"

    def no_single_number(self) -> str:
        return "Bounds give no single estimate. Read .bounds and .interval."

    def opening(self) -> Sequence[Block]:
        outcome = self.outcome
        digits, unit = (3, " percentage points") if outcome.binary else (4, "")
        ends = [
            [shown(end, outcome, "difference") for end in e] for e in (self.bounds, self.limits)
        ]
        (least, most), (low, high) = ([number(x, digits, signed=True) for x in e] for e in ends)
        what = self.arms.versus(self.arms.pairs[0])
        lead = (
            f"In {self.population}, whatever the confounding, {what} "
            f"changes {outcome.quantity} by between {least} and {most}{unit} "
            f"({coverage(self.question.level)} interval {low} to {high})."
        )
        said = "Even the worst case leaves the direction settled."
        if self.limits[0] <= 0 <= self.limits[1]:
            said = "No effect at all is among the possibilities"
            said += "." if self.instrument else ", as it always is without an instrument."
        if not outcome.binary:
            said += f" This takes {outcome.name} to lie from {span(self.outcome_range)}."
        lows, highs = np.array(ends).T
        marks: list[ChartMark] = [Rule(x=0.0), Intervals([math.nan] * 2, lows, highs, [0, 1])]
        rows = ["Bounds", f"{coverage(self.question.level)} interval"]
        panel = Panel(marks, scale_label(outcome, "difference"), rows=rows)
        caption = "More data would shrink the interval to the bounds, and no further."
        return [Text(lead, lead=True), Text(said), Chart([panel], caption)]

    def evidence(self) -> Sequence[Section]:
        return graph_section(self.question, ())

    @property
    def checks(self) -> Sequence[Check]:
        if self.instrument is None:
            return [Check("Assumptions", "cannot tell", "They imply nothing that data could test.")]
        finding = (
            "The data obey the inequality that any valid instrument must. Invalid ones may too."
        )
        return [Check("Instrument", "supports", finding)]

    def sections(self) -> Sequence[Section]:
        arguments = self.question.given()
        if not self.outcome.binary:
            arguments["outcome_range"] = tuple(map(repr, self.outcome_range))
        if self.monotone is not None:
            arguments["monotone"] = self.monotone
        again = reproduce_section("effect_bounds", "bounds", self.dataset, arguments)
        return [*super().sections()[:-1], again]

    def facts(self) -> dict[str, Any]:
        names = ("bounds", "interval", "population", "instrument", "outcome_range", "monotone")
        labels = (self.arms.labels[arm] for arm in self.arms.pairs[0])
        facts = super().facts() | dict(zip(("treated", "control"), labels, strict=True))
        return facts | {name: getattr(self, name) for name in names}
