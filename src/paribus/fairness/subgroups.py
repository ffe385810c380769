"""Where a model does worst: a search on half of the rows, confirmed on the other half."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.data import Column, Floats, Ints, Label, Mask, as_names, open_table
from paribus.data.sampling import generator
from paribus.errors import DataError, NotEstimable
from paribus.fairness import metrics as catalogue
from paribus.fairness import wording
from paribus.fairness.bins import Bins, feature_names, usable
from paribus.fairness.groups import MIN_CLUSTERS
from paribus.fairness.metrics import METRICS
from paribus.fairness.outcomes import load, read_outcomes
from paribus.fairness.tally import group_means, sums
from paribus.fairness.verdicts import strict_level
from paribus.results import (
    Block,
    Bullets,
    Chart,
    Intervals,
    Panel,
    Result,
    Rule,
    Section,
    Table,
    Text,
    recorded,
)
from paribus.stats.estimate import check_level
from paribus.stats.wording import coverage

BEAM = 20
N_BINS = 10
# Two subgroups that share more than this part of their union are the same finding.
MAX_OVERLAP = 0.5


@dataclass(frozen=True)
class Subgroup:
    """A subgroup's metric and everyone else's, on held-out rows.

    `interval` is for `gap`, their difference, and holds together with those of the others tried.
    """

    conditions: tuple[str, ...]
    features: tuple[str, ...]
    share: float
    people: int
    estimate: float
    others: float
    gap: float
    interval: tuple[float, float]
    confirmed: bool

    @property
    def description(self) -> str:
        return " and ".join(self.conditions)


@dataclass(frozen=True, repr=False, eq=False)
class WeakSubgroups(Result):
    """`candidates` are what the search proposed, and `confirmed` are those that held up."""

    metric: str
    candidates: Sequence[Subgroup]
    notes: Sequence[str]
    level: float

    @property
    def confirmed(self) -> list[Subgroup]:
        return [each for each in self.candidates if each.confirmed]

    @property
    def title(self) -> str:
        return f"Where the {catalogue.title(self.metric)} is worst"

    def sections(self) -> Sequence[Section]:
        name, found = catalogue.title(self.metric), self.candidates
        lead = "No subgroup did worse than the rest on held-out rows, beyond chance."
        for worst in self.confirmed[:1]:
            lead = (
                f"Where {worst.description}, the {name} is {worst.estimate:.3g}, against "
                f"{worst.others:.3g} for everyone else. This is confirmed on held-out rows."
            )
        blocks: list[Block] = [Text(lead, lead=True)]
        if found:
            rows = [
                [
                    each.description,
                    f"{each.share:.1%}",
                    f"{each.estimate:.3g}",
                    wording.figure(each.gap, *each.interval, share=False),
                    "confirmed" if each.confirmed else "not confirmed",
                ]
                for each in found
            ]
            columns = ["Subgroup", "Share", wording.sentence(name), "Gap to the rest", "Verdict"]
            caption = f"Held-out figures. The intervals hold together at {coverage(self.level)}."
            gaps, low, high = np.array([[each.gap, *each.interval] for each in found]).T
            marks = Intervals(gaps, low, high, range(len(found)))
            panel = Panel([marks, Rule(x=0)], f"Gap in {name}", rows=[row[0] for row in rows])
            blocks += [
                Table(columns, rows, caption),
                Chart([panel], "Each subgroup less the rest."),
            ]
        return [Section("Answer", blocks), Section("What this rests on", [Bullets(self.notes)])]

    def facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("metric", "candidates", "level", "notes")}


@dataclass(frozen=True)
class _Condition:
    feature: int
    bins: frozenset[int]
    text: str


def _conditions(feature: int, bins: Bins) -> Iterator[_Condition]:
    name, n = bins.name, len(bins.labels)
    if bins.ordered:
        for i, edge in enumerate(bins.labels[1:], 1):
            yield _Condition(feature, frozenset(range(i)), f"{name} < {edge}")
            yield _Condition(feature, frozenset(range(i, n)), f"{name} ≥ {edge}")
    else:
        for i, label in enumerate(bins.labels):
            yield _Condition(feature, frozenset({i}), f"{name} = {label}")
            if n > 2:
                yield _Condition(feature, frozenset(range(n)) - {i}, f"{name} ≠ {label}")
    yield _Condition(feature, frozenset({n}), f"{name} is missing")


def _inside(conditions: Sequence[_Condition], codes: Sequence[Ints]) -> Mask:
    inside = np.ones(len(codes[0]), dtype=bool)
    for each in conditions:
        inside &= np.isin(codes[each.feature], list(each.bins), kind="table")
    return inside


def _search(
    bins: Sequence[Bins],
    rows: Mask,
    loss: Floats,
    mass: Floats,
    units: Floats,
    depth: int,
    smallest: int,
) -> list[tuple[_Condition, ...]]:
    """Beam search for conjunctions, best first, by the z-score of their loss against the rest."""
    codes = [each.codes[rows] for each in bins]
    mass, units, loss = mass[rows] / mass[rows].sum(), units[rows], loss[rows]
    loss = loss - np.sum(mass * loss)
    error = np.sqrt(np.sum((mass * loss) ** 2 / units)) or 1.0
    options = [list(_conditions(j, each)) for j, each in enumerate(bins)]
    covers = [
        np.array([[b in c.bins for b in range(each.size)] for c in listed])
        for each, listed in zip(bins, options, strict=True)
    ]
    found: dict[frozenset[_Condition], tuple[float, tuple[_Condition, ...]]] = {}
    beam: list[tuple[float, tuple[_Condition, ...]]] = [(-np.inf, ())]
    for _ in range(depth):
        children = []
        for floor, parent in beam:
            inside = np.flatnonzero(_inside(parent, codes))
            parts = (mass[inside] * loss[inside], mass[inside], units[inside])
            for j, cover in enumerate(covers):
                excess, share, n = (
                    np.sum(cover * sums(codes[j][inside], x, bins[j].size), axis=1) for x in parts
                )
                valid = (n >= smallest) & (units.sum() - n >= smallest)
                z = excess / error / np.sqrt(np.where(valid, share * (1 - share), 1))
                # Another condition must earn its place, or noise would decorate every finding.
                better = valid & ((z > floor) & (z**2 > max(floor, 0) ** 2 + 4 * bool(parent)))
                for i in sorted(np.flatnonzero(better), key=lambda i: -z[i])[:2]:
                    child = (*parent, options[j][i])
                    if frozenset(child) not in found:
                        found[frozenset(child)] = (float(z[i]), child)
                        children.append(found[frozenset(child)])
        beam = sorted(children, key=lambda each: -each[0])[:BEAM]
    return [child for z, child in sorted(found.values(), key=lambda each: -each[0]) if z > 0]


def _simplified(conditions: Sequence[_Condition]) -> list[_Condition]:
    """Without the conditions that a narrower one on the same feature implies."""
    kept = [
        each
        for each in conditions
        if not any(other.feature == each.feature and other.bins < each.bins for other in conditions)
    ]
    return sorted(kept, key=lambda each: each.feature)


@recorded
def find_weak_subgroups(
    data: Any,
    *,
    label: Any,
    features: str | Sequence[str] | None = None,
    score: Any = None,
    threshold: float | None = None,
    prediction: Any = None,
    positive: Label | None = None,
    metric: str | None = None,
    depth: int = 3,
    top: int = 5,
    min_group_size: int = 20,
    categorical: str | Sequence[str] | None = None,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    level: float = 0.95,
    random_state: int = 0,
) -> WeakSubgroups:
    """Find the subgroups, of up to `depth` conditions on `features`, where `metric` is worst.

    The metric is by default the error rate, or the mean absolute error of a regression. Half of
    the rows (or clusters) propose `top` distinct subgroups, and the other half tests them with
    Bonferroni's correction, so the search cannot manufacture a finding. A subgroup has at least
    `min_group_size` people in each half. `features` are by default all other columns.
    """
    check_level(level)
    if min(depth, top, min_group_size) < 1:
        raise DataError("depth, top and min_group_size must each be 1 or more.")
    source, roles = open_table(data), {"label": label, "prediction": prediction, "score": score}
    names = feature_names(source, features, [*roles.values(), counts, weights, cluster])
    design = {"counts": counts, "weights": weights, "cluster": cluster}
    dataset, named = load(source, roles, names, categorical=as_names(categorical), **design)
    dataset, names = usable(dataset.unfolded(), names)
    outcomes = read_outcomes(dataset, named, threshold, positive)
    name = catalogue.resolve(metric or ("mae" if outcomes.regression else "error_rate"), outcomes)
    chosen = METRICS[name]
    if chosen.terms is None or not chosen.worse:
        raise DataError(
            f"The search cannot use the {chosen.title}. It needs an average over rows that has a "
            "worse direction, such as 'error_rate', 'fpr', 'fnr', 'brier' or 'mae'."
        )
    values, among = chosen.terms(outcomes.label, outcomes.decision, outcomes.score)
    counted, sampling = (
        np.ones(len(values), dtype=bool) if among is None else among > 0,
        dataset.sampling,
    )
    first = sampling.folds(2, generator(random_state), counted.astype(np.intp)) == 0
    search, check = counted & first, counted & ~first
    if min(sampling.units[search].sum(), sampling.units[check].sum()) < 2 * min_group_size:
        raise NotEstimable(
            f"The search needs at least {4 * min_group_size} {chosen.lacking}. Bring more data, "
            "or lower min_group_size."
        )
    columns: list[Column] = [dataset[each] for each in names]
    bins = [Bins.of(column, sampling, search, N_BINS) for column in columns]
    codes, loss = [each.codes for each in bins], chosen.worse * values
    picked: list[tuple[list[_Condition], Mask]] = []
    for conditions in _search(
        bins, search, loss, sampling.mass, sampling.units, depth, min_group_size
    ):
        inside = _inside(conditions, codes)
        sides = (inside & check, ~inside & check)
        if all(
            sampling.units[side].sum() >= min_group_size
            and sampling.independent_among(side) >= min(MIN_CLUSTERS, min_group_size)
            for side in sides
        ) and all(
            np.sum(inside & other & search) <= MAX_OVERLAP * np.sum((inside | other) & search)
            for _, other in picked
        ):
            picked.append((_simplified(conditions), inside))
        if len(picked) == top:
            break
    candidates = []
    for kept, inside in picked:
        readings = group_means(
            outcomes.tally, (~inside).astype(np.intp), 2, values, 1.0 * check, chosen.kind
        )[0]
        strict = strict_level(level, len(picked))
        low, high = (float(x[0]) for x in readings.gap_limits(np.array([0]), np.array([1]), strict))
        own, others = readings.estimate.tolist()
        candidates.append(
            Subgroup(
                tuple(each.text for each in kept),
                tuple(as_names(names[each.feature] for each in kept)),
                sampling.mean(inside),
                int(readings.n[0]),
                own,
                others,
                own - others,
                (low, high),
                low > 0 if chosen.worse > 0 else high < 0,
            )
        )
    notes = [
        outcomes.description,
        *wording.data_notes(dataset),
        f"Half of the data searched {len(names)} features for up to {depth} conditions; the other "
        "half gave every figure. The model itself should not have been trained on these rows.",
    ]
    candidates.sort(key=lambda each: not each.confirmed)
    return WeakSubgroups(name, candidates, notes, level)
