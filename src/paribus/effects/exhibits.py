"""The figures and tables of a report on an adjusted effect. All of them are aggregates."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Protocol

import numpy as np

from paribus.data.streams import extent_of
from paribus.effects.analysis import Analysis
from paribus.effects.balance import BALANCED, Balance, terms
from paribus.effects.question import Question
from paribus.effects.roles import Outcome
from paribus.effects.scores import contrast
from paribus.effects.study import Study
from paribus.learning.cells import MIN_CELL
from paribus.results import (
    Bars,
    Block,
    Chart,
    Check,
    Intervals,
    Panel,
    Points,
    Rule,
    Section,
    Table,
    Text,
    number,
    percent,
    span,
)
from paribus.results.phrases import names
from paribus.stats.estimate import Estimate
from paribus.stats.wording import coverage, enough_digits

MAX_BALANCE_ROWS = 14
MAX_STRATA_SHOWN = 8
MAX_PATHS_SHOWN = 4
Interval = tuple[float, float]


class Subject(Protocol):
    """Whatever knows the question and its outcome: a study, or a result."""

    @property
    def question(self) -> Question: ...
    @property
    def outcome(self) -> Outcome: ...


def shown(value: float, outcome: Outcome, scale: str) -> float:
    """A difference of probabilities is shown in percentage points."""
    return 100 * value if outcome.binary and scale == "difference" else value


def scale_label(outcome: Outcome, scale: str) -> str:
    if scale == "odds_ratio":
        return "Odds ratio"
    if scale == "risk_ratio":
        return "Risk ratio" if outcome.binary else "Ratio of means"
    return "Difference in percentage points" if outcome.binary else f"Difference in {outcome.name}"


def effects_table(
    first: str, rows: Mapping[str, tuple[float, Interval]], subject: Subject, caption: str = ""
) -> Table:
    outcome, question = subject.outcome, subject.question
    cells = []
    for name, (estimate, interval) in rows.items():
        x, low, high = (shown(v, outcome, question.scale) for v in (estimate, *interval))
        digits = enough_digits(interval, 3 if outcome.binary else 4)
        cells.append([name, number(x, digits), span((low, high), digits)])
    columns = [first, scale_label(outcome, question.scale), f"{coverage(question.level)} interval"]
    return Table(columns, cells, caption)


def forest_plot(
    rows: Mapping[str, tuple[float, Interval]],
    subject: Subject,
    caption: str,
    muted: Sequence[str] = (),
) -> Chart:
    outcome, scale = subject.outcome, subject.question.scale
    marks = []
    for y, (name, (estimate, interval)) in enumerate(rows.items()):
        x, low, high = ([shown(v, outcome, scale)] for v in (estimate, *interval))
        marks.append(Intervals(x, low, high, [y], series=-1 if name in muted else 0))
    ratio = scale != "difference"
    panel = Panel(
        [Rule(x=float(ratio)), *marks], scale_label(outcome, scale), rows=list(rows), log_x=ratio
    )
    return Chart([panel], caption)


def effects_exhibits(
    first: str, effects: Mapping[str, Estimate], subject: Subject, caption: str = ""
) -> tuple[Table, Chart]:
    """Effects in a table and in a forest plot."""
    rows = {name: (effect.estimate, effect.interval) for name, effect in effects.items()}
    chart = forest_plot(rows, subject, caption, muted=["Raw comparison"])
    return effects_table(first, rows, subject, caption), chart


def graph_section(question: Question, covariates: Sequence[str]) -> list[Section]:
    graph, treatment, outcome = question.graph, question.treatment, question.outcome
    if graph is None:
        return []
    paths = [
        str(path).replace(" <-> ", " ↔ ").replace(" -> ", " → ").replace(" <- ", " ← ")
        for path in islice(graph.back_door_paths(treatment, outcome), MAX_PATHS_SHOWN + 1)
    ]
    text = f"No back door links {treatment} to {outcome}, so the raw comparison is not confounded."
    if paths:
        listed = "; ".join(paths[:MAX_PATHS_SHOWN]) + "; and more" * (len(paths) > MAX_PATHS_SHOWN)
        text = (
            f"A back door is a path that links {treatment} to {outcome} without being its effect. "
            f"This graph has: {listed}. Adjusting for {names(covariates)} closes "
            f"{'it' if len(paths) == 1 else 'them all'}."
        )
    caption = "The assumed causes. An arrow runs from a cause to what it may affect."
    diagram = graph.diagram(treatment, outcome, adjusted=covariates, caption=caption)
    return [Section("The assumed graph", [Text(text), diagram])]


def raw_means(study: Study, pair: tuple[int, int]) -> list[Estimate]:
    return [study.raw_means[arm].at_level(study.question.level) for arm in pair]


def is_reversal(analysis: Analysis, pair: tuple[int, int]) -> bool:
    """Whether adjustment turned the sign, by a shift that is more than noise."""
    treated, control = raw_means(analysis.study, pair)
    raw, adjusted = treated - control, analysis.contrast(pair, "difference")
    return raw.estimate * adjusted.estimate < 0 and (raw - adjusted).p_value < 0.05


def _reversal(analysis: Analysis, pair: tuple[int, int]) -> Text:
    study, outcome = analysis.study, analysis.study.outcome
    sampling, (treated, control) = study.sampling, map(study.arms.say, pair)
    rises = analysis.contrast(pair, "difference").estimate > 0
    prediction = analysis.fit.predictions[pair[1]]
    candidates = []
    for name, column in terms(study):
        a, b = (Estimate.mean(column, sampling, study.arms.codes == arm).estimate for arm in pair)
        centred = column - sampling.mean(column)
        slope = sampling.mean(centred * prediction) / sampling.mean(centred**2)
        flag = bool(np.all((column == 0) | (column == 1)))
        candidates.append(((a - b) * slope * (-1 if rises else 1), name, a, b, slope, flag))
    text = (
        f"This is Simpson's reversal. In the raw figures {outcome.quantity} is "
        f"{'lower' if rises else 'higher'} with {treated} than with {control}; comparing like "
        f"with like, it is {'higher' if rises else 'lower'}."
    )
    if candidates:
        _, name, a, b, slope, flag = max(candidates)
        term = f"{name} = 1" if flag and name in study.covariates else name
        spread = (
            f"{term} in {percent(a, 0)} of those who had {treated}, against {percent(b, 0)} of "
            f"those who had {control}"
            if flag
            else f"{name} averaged {number(a)} with {treated}, against {number(b)} with {control}"
        )
        text += (
            f" The two groups were not alike: {spread}; and {outcome.quantity} is "
            f"{'higher' if slope > 0 else 'lower'} where {term}{'' if flag else ' is higher'}."
        )
    first, second = raw_means(study, pair)
    sides = {"raw": first - second, "adjusted": analysis.contrast(pair, "difference")}
    if unsure := [name for name, e in sides.items() if e.p_value >= 1 - study.question.level]:
        which = "both intervals include" if unsure[1:] else f"the {unsure[0]} interval includes"
        text += f" Beyond these data, the turn of sign could be chance: {which} no difference."
    return Text(text)


def _strata_table(study: Study, pair: tuple[int, int]) -> list[Table]:
    strata, sampling = study.features.strata(MAX_STRATA_SHOWN), study.sampling
    if strata is None or extent_of(study.dataset).n_units != sampling.n_units:  # a sample
        return []
    rows = []
    for stratum in range(int(strata.max()) + 1):
        cells = [study.features.describe(int(np.argmax(strata == stratum)))]
        for arm in pair:
            inside = study.seen(arm) & (strata == stratum)
            if sampling.independent_among(inside) < MIN_CELL:
                return []
            mean = Estimate.mean(study.outcome.values, sampling, inside).estimate
            cells.append(f"{study.outcome.level(mean)} (n = {sampling.units[inside].sum():,.0f})")
        rows.append(cells)
    caption = f"Within each stratum, {study.outcome.quantity}."
    return [Table(["Stratum", *map(study.arms.say, pair)], rows, caption)]


def raw_against_adjusted(analysis: Analysis, pair: tuple[int, int]) -> Section:
    study = analysis.study
    raw, adjusted = raw_means(study, pair), [analysis.means[arm] for arm in pair]
    means = {"Raw": raw, "Adjusted": adjusted}
    effects = {name: contrast(a, b, study.question.scale) for name, (a, b) in means.items()}
    rows = {name: (effect.estimate, effect.interval) for name, effect in effects.items()}
    table = effects_table("", rows, study)
    cells = [
        [name, *(study.outcome.level(mean.estimate) for mean in means[name]), *rest]
        for name, *rest in table.rows
    ]
    blocks: list[Block] = [_reversal(analysis, pair)] if is_reversal(analysis, pair) else []
    blocks += [
        Table(["", *map(study.arms.say, pair), *table.columns[1:]], cells),
        *_strata_table(study, pair),
        forest_plot(rows, study, f"Raw and adjusted: {study.arms.versus(pair)}.", muted=["Raw"]),
    ]
    return Section("Raw against adjusted", blocks)


def overlap_check(analysis: Analysis) -> Check:
    worst = max(analysis.supports, key=lambda support: support.unsupported)
    thinnest = min(analysis.supports, key=lambda support: support.effective_size / support.size)
    reach = "Every kind of unit in the target has counterparts in each arm."
    if worst.unsupported > 0:
        share = "Under 0.1%" if worst.unsupported < 0.001 else percent(worst.unsupported)
        reach = f"{share} of the target resembles nobody who had {worst.arm}, and is extrapolated."
    weight = (
        f"After weighting, the {thinnest.size:,.0f} units with {thinnest.arm} count as "
        f"{thinnest.effective_size:,.0f}."
    )
    doubtful = worst.unsupported > worst.tolerated / 2 or thinnest.effective_size < 20
    return Check("Overlap", "cannot tell" if doubtful else "supports", f"{reach} {weight}")


def overlap_chart(analysis: Analysis, pair: tuple[int, int]) -> Chart:
    study, edges = analysis.study, np.linspace(0, 1, 26)
    propensity = analysis.method.assignment(study).propensity[:, pair[0]]
    edges = edges * min(1.0, np.ceil(20.001 * propensity.max()) / 20)
    marks = []
    for series, (arm, sign) in enumerate(zip(pair, (100, -100), strict=True)):
        mass = study.sampling.mass * (study.arms.codes == arm)
        shares = np.histogram(propensity, edges, weights=mass / mass.sum())[0]
        middles = (edges[1:] + edges[:-1]) / 2
        marks.append(
            Bars(middles, sign * shares, 0.9 * edges[1], f"Had {study.arms.say(arm)}", series)
        )
    x_label = f"Chance of {study.arms.say(pair[0])}, given the covariates"
    return Chart(
        [Panel([*marks, Rule(y=0)], x_label, "Share of the arm (%)", mirrored=True)],
        "Overlap. Like can be compared with like where there are bars on both sides of the line.",
    )


def balance_chart(entries: list[Balance]) -> Chart:
    worst = entries[:MAX_BALANCE_ROWS]
    y = np.arange(len(worst))
    marks = [
        Points([entry.before for entry in worst], y, "Raw", -1, hollow=True),
        Points([entry.after for entry in worst], y, "Adjusted"),
    ]
    panel = Panel(
        [Rule(x=-BALANCED), Rule(x=BALANCED), *marks],
        "Difference, in standard deviations",
        rows=[entry.term for entry in worst],
    )
    cut = f" The {len(worst)} largest of {len(entries)} are shown." * (len(entries) > len(worst))
    return Chart([panel], f"Balance. Between the dotted lines the arms are much alike.{cut}")
