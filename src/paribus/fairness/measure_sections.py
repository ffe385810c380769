"""A fairness measurement in words, tables and charts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.fairness import wording
from paribus.fairness.curves import Ranking
from paribus.fairness.explorer import Deferred, explorer_data
from paribus.fairness.groups import MIN_CLUSTERS, name_of, spelt_out, too_small
from paribus.fairness.metrics import CRITERIA, title
from paribus.fairness.tally import group_means
from paribus.fairness.verdicts import GAP, TOO_FEW, Breakdown, Finding
from paribus.fairness.wording import figure, sentence
from paribus.results import (
    Band,
    Block,
    Bullets,
    Chart,
    Line,
    Panel,
    Points,
    Section,
    Table,
    Text,
    Widget,
    percent,
)
from paribus.results.charts import ChartMark
from paribus.stats.wording import coverage

if TYPE_CHECKING:
    from paribus.fairness.measure_result import Fairness

APPLICANT = ("selection_rate", "tpr", "fpr", "fnr", "tnr")
DECISION_MAKER = ("ppv", "npv", "accuracy", "error_rate")
MAX_CURVES = 6


def _test_name(name: str) -> str:
    return name.replace("_", " ") if name in CRITERIA else title(name)


def _lead(result: Fairness) -> str:
    def those(verdict: str) -> str:
        found = result.criteria.items()
        tests = [_test_name(name) for name, each in found if each.verdict.startswith(verdict)]
        return " and ".join(filter(None, [", ".join(tests[:-1]), *tests[-1:]]))

    if not result.n_comparisons:
        clustered = result.outcomes.dataset.sampling.cluster is not None
        return (
            f"Too few to tell: no two groups have {result.min_group_size} people"
            f"{f' in {MIN_CLUSTERS} clusters' * clustered} each. If the data are not about real "
            "people, lower min_group_size."
        )
    said = [f"Gaps stand in {those(GAP)}." if those(GAP) else "No gap stands out from chance."]
    if those("no gap"):
        said.append(f"Any gap is small in {those('no gap')}.")
    if those(TOO_FEW):
        said.append(f"There are too few people to tell in {those(TOO_FEW)}.")
    if hidden := sum(int((~table.shown).sum()) for table in result.breakdowns):
        said.append(f"That leaves out {hidden:,} group{'s' * (hidden > 1)} with too few to tell.")
    return " ".join(said)


def _finding_row(name: str, finding: Finding) -> list[str]:
    gap = finding.gap
    if gap is None:
        return [sentence(_test_name(name)), finding.verdict, "", ""]
    which = f"{title(gap.metric)}: " if len(CRITERIA.get(name, ())) > 1 else ""
    size = figure(gap.estimate, *gap.simultaneous, share=0.005 < gap.simultaneous[1] < 2)
    return [sentence(_test_name(name)), finding.verdict, which + gap.pair, size]


def _verdicts(result: Fairness) -> Iterator[Block]:
    yield Text(_lead(result), lead=True)
    if result.control:
        yield Text(f"Groups are compared only within the same {' and '.join(result.control)}.")
    for table in result.breakdowns:
        if not len(table.pairs[0]):
            continue
        rows = [_finding_row(*each) for each in result.findings([table]).items()]
        if ratio := result.four_fifths.get(table.columns):
            pair = " over ".join(
                spelt_out(g, table.columns) for g in (ratio.group, ratio.reference)
            )
            pair += "" if ratio.within is None else f", within {name_of(ratio.within)}"
            size = "ratio " + figure(ratio.estimate, *ratio.simultaneous)
            rows.insert(1, ["Four-fifths rule", ratio.verdict, pair, size])
        yield Table([f"By {' & '.join(table.columns)}", "Verdict", "Deciding pair", "Gap"], rows)
    if result.n_comparisons > 1:
        yield Text(
            f"These intervals allow for all {result.n_comparisons:,} comparisons: they hold "
            f"together with at least {coverage(result.level)} confidence. The deciding pair has "
            "the surest gap or, if none stands, the widest that may remain."
        )


def _tables(table: Breakdown, names: Sequence[str], level: float) -> Iterator[Table]:
    for start in range(0, len(names), 3):
        yield wording.metric_table(table, names[start : start + 3], level)


def _intersections(result: Fairness) -> Iterator[Section]:
    table = result.breakdowns[-1]
    if len(table.columns) > 1 and table.shown.any():
        panel = wording.metric_panel(table, result.compared[0], result.level)
        tables = _tables(table, result.compared, result.level)
        yield Section("Intersections", [Chart([panel], "By intersection."), *tables], detail=True)


def _view(result: Fairness, heading: str, about: str, names: list[str]) -> Iterator[Section]:
    tables = [table for table in result.breakdowns if table.shown.any()]
    if not (names and tables):
        return
    blocks: list[Block] = [
        Text(f"{about} Each interval is a {coverage(result.level)} one on its own.")
    ]
    drawn = tables[0]
    for table in tables:
        if len(table.columns) == 1:
            blocks.extend(_tables(table, names, result.level))
    panels = [wording.metric_panel(drawn, name, result.level) for name in names[:3]]
    yield Section(heading, [*blocks, Chart(panels, f"{heading}, by group.")])


def _tension(result: Fairness) -> Iterator[Section]:
    """Chouldechova's (2017) identity, worked through for the surest gap in base rates."""
    if not {"tpr", "fpr", "ppv"} <= set(result.compared):
        return
    surest = None
    for table in result.breakdowns:
        rates, x = result.comparison(table, "base_rate"), table.readings
        usable = np.isfinite(x["tpr"].estimate + x["fpr"].estimate + x["ppv"].estimate)
        for pair in rates.standing.tolist():
            a, b = rates.pairs[0][pair], rates.pairs[1][pair]
            sure = rates.simultaneous[0][pair] / rates.simultaneous[1][pair]
            if usable[a] and usable[b] and (surest is None or sure > surest[0]):
                surest = (sure, table, int(a), int(b))
    blocks: list[Block] = [
        wording.metric_table(table, ["base_rate"], result.level)
        for table in result.breakdowns
        if table.shown.any() and len(table.columns) == 1
    ]
    if surest is not None:
        blocks.extend(_conflict(*surest[1:]))
    elif blocks:
        blocks.append(Text("No gap in base rates stands, so the data show no such conflict."))
    else:
        return
    yield Section("Which criteria can hold together", blocks)


def _conflict(table: Breakdown, a: int, b: int) -> Iterator[Block]:
    base, tpr, fpr, ppv = (table.readings[n].estimate for n in ("base_rate", "tpr", "fpr", "ppv"))
    high, low, p = table.name(a), table.name(b), base[a]
    selected = p * tpr[b] + (1 - p) * fpr[b]
    yield Text(
        f"The base rate is {percent(p)} for {high} and {percent(base[b])} for {low}. With unequal "
        "base rates, no imperfect model has both equalised odds and predictive parity, and only "
        "a useless one has both equalised odds and demographic parity."
    )
    items = [
        f"If {high} had the error rates of {low}, its precision would be "
        f"{percent(p * tpr[b] / selected)} against {percent(ppv[b])}, and its selection rate "
        f"{percent(selected)} against {percent(base[b] * tpr[b] + (1 - base[b]) * fpr[b])}."
    ]
    if ppv[b] > 0:
        needed = p / (1 - p) * (1 - ppv[b]) / ppv[b] * tpr[b]
        items.append(
            f"If {high} had the precision and true-positive rate of {low}, its false-positive "
            f"rate would be {percent(needed)} against {percent(fpr[b])}"
            + (", which is impossible." if needed > 1 else ".")
        )
    yield Bullets(items)


def _scores(result: Fairness) -> Iterator[Section]:
    """What the scores mean in each group, and what other thresholds would do."""
    outcomes = result.outcomes
    label, score, partition = outcomes.label, outcomes.score, result.finest
    if label is None or score is None or outcomes.regression or result.control:
        return
    table, sampling = result.breakdowns[-1], outcomes.dataset.sampling
    shown = table.shown[partition.codes] & result.public
    if len(np.unique(label[shown])) < 2:
        return
    step, tenths = len(score) // 50_000 + 1, np.arange(1, 10) / 10
    if sampling.counts is None:
        edges = np.unique(np.quantile(score[shown][::step], tenths))
    else:
        counts = sampling.counts[shown]
        edges = np.unique(np.quantile(score[shown], tenths, method="inverted_cdf", weights=counts))
    width = len(edges) + 1
    codes = partition.codes * width + np.searchsorted(edges, score, side="right")
    k = len(partition) * width
    seen = group_means(outcomes.tally, codes, k, label, shown, "share")[0]
    middle = group_means(outcomes.tally, codes, k, score, shown, "signed")[0].estimate
    small = too_small(sampling, codes, k, shown, result.min_group_size)
    (low, high), marks = seen.limits(result.level), list[ChartMark]()
    for series, i in enumerate(np.argsort(-table.people, kind="stable")[:MAX_CURVES].tolist()):
        bands = np.arange(i * width, (i + 1) * width)
        # A lone small band could be worked out from the others, so such a group is not drawn.
        hidden = seen.n[bands][small[bands]].sum()
        bands = bands[~small[bands]]
        if len(bands) > 1 and not 0 < hidden < result.min_group_size:
            x, y = middle[bands], seen.estimate[bands]
            marks.append(Band(x, low[bands], high[bands], series=series))
            marks.extend([Line(x, y, table.name(i), series), Points(x, y, series=series)])
    if marks:
        chart = Chart(
            [Panel(marks, "Score", "Share positive")],
            "Where the curves agree, a score means the same in every group. The largest groups.",
        )
        yield Section("What a score means", [chart])

    def data() -> dict[str, Any]:
        ranking = Ranking.of(partition, label, score, sampling, shown)
        return explorer_data(ranking, result.min_group_size, threshold=result.threshold)

    yield Section("Try other thresholds", [Widget("thresholds", Deferred(data))], detail=True)


def notes(result: Fairness) -> list[str]:
    dataset = result.outcomes.dataset
    said = [result.outcomes.description, *wording.data_notes(dataset)]
    if result.four_fifths:
        said.append(
            "The four-fifths rule takes a positive decision to be a harm."
            if result.adverse
            else "The four-fifths rule takes a positive decision to be a benefit. If it is a "
            "harm, say so with adverse=True or --adverse."
        )
    if hidden := sum(int((~table.shown).sum()) for table in result.breakdowns):
        clusters = "" if dataset.sampling.cluster is None else f" or {MIN_CLUSTERS} clusters"
        said.append(
            f"Not shown and not judged, to protect their members: {hidden:,} "
            f"group{'s' * (hidden > 1)} of fewer than {result.min_group_size} people{clusters}."
        )
    if left_out := int(dataset.sampling.units[~result.public].sum()):
        said.append(
            f"{left_out:,} of those people are left out of the larger groups' figures too, from "
            "which theirs could be found by subtraction. metric() and gap() use every row."
        )
    if result.outcomes.label is not None:
        said.append(
            "The label is taken as true. If it records past decisions or unequal scrutiny, equal "
            "error rates against it do not make a model fair."
        )
    return [note for note in said if note]


def sections(result: Fairness) -> list[Section]:
    applicant = [name for name in result.compared if name in APPLICANT]
    maker = [name for name in result.compared if name in DECISION_MAKER]
    rest = [name for name in result.compared if name not in applicant + maker]
    return [
        Section("Answer", list(_verdicts(result))),
        *_view(
            result,
            "The applicant's view",
            "How likely are people like me to be selected?",
            applicant,
        ),
        *_view(result, "The decision maker's view", "How often is a decision right?", maker),
        *_view(result, "Other metrics" if applicant or maker else "Metrics", "By group.", rest),
        *_intersections(result),
        *_tension(result),
        *_scores(result),
        Section("What this rests on", [Bullets(notes(result))]),
    ]


def facts(result: Fairness) -> dict[str, Any]:
    return {
        "groups": result.groups,
        "control": result.control,
        "level": result.level,
        "n_comparisons": result.n_comparisons,
        "criteria": result.criteria,
        "four_fifths": result.four_fifths,
        "disparities": result.disparities,
        "by_group": [
            row for table in result.breakdowns for row in wording.metric_facts(table, result.level)
        ],
        "notes": notes(result),
    }
