"""Which features, alone or together, stand in for a sensitive attribute."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from paribus.data import Dataset, Floats, Ints, Label, Mask, open_table
from paribus.data.sampling import generator
from paribus.errors import DataError, NotEstimable, listing
from paribus.fairness import wording
from paribus.fairness.bins import Bins, feature_names, usable
from paribus.fairness.intervals import Readings
from paribus.fairness.tally import Tally, group_areas, renumber, sums
from paribus.fairness.verdicts import TOO_FEW, strict_level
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

# A group must have this many people for its proxies to be looked for, and the largest few are.
MIN_PEOPLE = 40
MAX_TARGETS = 6
# How many of the pairs that promise most are tested on held-out rows.
N_PAIRS = 10
# A pair counts only if its AUC is this much above that of either member.
MIN_SYNERGY = 0.02
# The pull of a cell's rate towards the overall one, in people.
SHRINKAGE = 10.0
PROXY = "proxy"
N_LISTED = 15


@dataclass(frozen=True)
class Proxy:
    """How well `features` tell `group` from everyone else on held-out rows: 0.5 is not at all."""

    features: tuple[str, ...]
    group: Label
    auc: float
    interval: tuple[float, float]
    verdict: str


@dataclass(frozen=True, repr=False, eq=False)
class Proxies(Result):
    """Each feature `alone`, the `pairs` that reveal more than their members, and all `together`.

    `remainder` is for the features left when the proxies are dropped, if there are both kinds.
    """

    attribute: str
    alone: Sequence[Proxy]
    pairs: Sequence[Proxy]
    together: Proxy
    remainder: Proxy | None
    notes: Sequence[str]

    @property
    def proxies(self) -> list[Proxy]:
        """The features and pairs that surely exceed `min_auc`, the strongest first."""
        found = [each for each in (*self.alone, *self.pairs) if each.verdict == PROXY]
        return sorted(found, key=lambda each: -each.auc)

    @property
    def title(self) -> str:
        return f"What stands in for {self.attribute}"

    def sections(self) -> Sequence[Section]:
        whole, rest, found = self.together, self.remainder, self.proxies
        lead = (
            f"Together the features tell {self.attribute} = {whole.group} from the others with an "
            f"AUC of {whole.auc:.3f}. "
        )
        if found:
            lead += (
                f"The strongest proxy is {' with '.join(found[0].features)} ({found[0].auc:.3f})."
            )
        else:
            lead += "No single feature or pair stands out as a proxy."
        if rest is not None:
            lead += f" With every proxy dropped, the other features still reach {rest.auc:.3f}."
        listed = [("All features", whole)] + ([("All but the proxies", rest)] if rest else [])
        listed += [
            (" with ".join(p.features), p) for p in (*self.pairs[:5], *self.alone[:N_LISTED])
        ]
        rows = [
            [name, str(each.group), wording.figure(each.auc, *each.interval), each.verdict]
            for name, each in listed
        ]
        more = len(self.alone) - N_LISTED
        auc, low, high = np.array([[each.auc, *each.interval] for _, each in listed]).T
        marks = Intervals(auc, low, high, range(len(rows)))
        panel = Panel([marks, Rule(x=0.5)], "Held-out AUC", rows=[name for name, _ in listed])
        blocks: list[Block] = [
            Text(lead, lead=True),
            Table(
                ["Features", "Reveal most", "AUC", "Verdict"],
                rows,
                f"{more} weaker features are in to_dict() and --json." if more > 0 else "",
            ),
            Chart([panel], "An AUC of 0.5 reveals nothing, and 1 reveals the group exactly."),
        ]
        return [Section("Answer", blocks), Section("What this rests on", [Bullets(self.notes)])]

    def facts(self) -> dict[str, Any]:
        names = ("attribute", "proxies", "alone", "pairs", "together", "remainder", "notes")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, eq=False)
class _Scan:
    """Predictors of each target are learnt on the rows in `train` and judged on the others."""

    dataset: Dataset
    targets: dict[Label, Floats]
    train: Mask
    strict: float
    min_auc: float

    def rates(self, cells: Ints, target: Floats, rows: Mask) -> Floats:
        """The target's rate among `rows` in each row's cell."""
        sampling = self.dataset.sampling
        mass = sampling.mass * rows
        mass = mass * (sampling.effective_size(rows) / mass.sum())
        overall = np.sum(mass * target) / mass.sum()
        rates = (sums(cells, mass * target) + SHRINKAGE * overall) / (sums(cells, mass) + SHRINKAGE)
        return np.asarray(rates[cells].round(12))

    def area(self, prediction: Floats, target: Floats, rows: Mask) -> Readings:
        tally, score = Tally.of(self.dataset.sampling).take(rows), prediction[rows]
        codes = np.zeros(len(score), dtype=np.intp)
        return group_areas(tally, codes, 1, target[rows], score, np.argsort(score))[0]

    def judge(self, features: Sequence[str], predictions: dict[Label, Floats]) -> Proxy:
        """The verdict for the group that is revealed most surely."""
        areas = {g: self.area(p, self.targets[g], ~self.train) for g, p in predictions.items()}
        limits = {g: np.ravel(each.limits(self.strict)) for g, each in areas.items()}
        group = max(areas, key=lambda g: limits[g][0])
        low, high = limits[group].tolist()
        verdict = "weak proxy" if low > 0.5 else TOO_FEW
        if low > self.min_auc:
            verdict = PROXY
        elif low <= 0.5 and max(each[1] for each in limits.values()) <= self.min_auc:
            verdict = "not a proxy"
        return Proxy(tuple(features), group, float(areas[group].estimate[0]), (low, high), verdict)

    def binned(self, features: Sequence[str], cells: Ints) -> Proxy:
        return self.judge(
            features, {g: self.rates(cells, t, self.train) for g, t in self.targets.items()}
        )

    def synergy(self, a: Bins, b: Bins) -> float:
        """How much more of a target two features explain jointly than either does, less chance."""
        mass = self.dataset.sampling.mass[self.train]
        size = self.dataset.sampling.effective_size(self.train)
        first, second, best = a.codes[self.train], b.codes[self.train], -np.inf
        layouts = (renumber(first * b.size + second)[1], first, second)
        totals = [sums(cells, mass) for cells in layouts]
        for target in self.targets.values():
            centred = target[self.train] - np.sum(mass * target[self.train]) / mass.sum()
            joint, *single = (
                np.sum(sums(cells, mass * centred) ** 2 / np.maximum(total, 1e-300))
                / np.sum(mass * centred**2)
                - 1.5 * np.count_nonzero(total) / size
                for cells, total in zip(layouts, totals, strict=True)
            )
            best = max(best, joint - max(*single, 0))
        return float(best)


def _targets(dataset: Dataset, group: str, train: Mask) -> dict[Label, Floats]:
    column, sampling = dataset[group], dataset.sampling
    people = sums(column.codes, sampling.units)
    targets = {}
    for code in np.argsort(-people, kind="stable")[:MAX_TARGETS].tolist():
        inside = column.codes == code
        spread = min(
            sampling.independent_among(a & b) for a in (inside, ~inside) for b in (train, ~train)
        )
        if min(people[code], people.sum() - people[code]) >= MIN_PEOPLE and spread > 1:
            targets[column.labels[code]] = 1.0 * inside
    if not targets:
        raise NotEstimable(
            f"No value of {group!r} has {MIN_PEOPLE} people both in it and outside it. Merge its "
            "values into a few groups, or bring more data."
        )
    # With two groups, whatever reveals one reveals the other.
    return dict([targets.popitem()]) if column.n_distinct == 2 else targets


@recorded
def find_proxies(
    data: Any,
    *,
    group: str,
    features: str | Sequence[str] | None = None,
    min_auc: float = 0.6,
    categorical: str | Sequence[str] | None = None,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    level: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Proxies:
    """How well `features` (by default all other columns) reveal the attribute `group`.

    Half of the rows (or clusters) learn to tell each group from the rest, and the other half
    gives the AUC. Single features and pairs are binned, so that any shape of relation counts;
    larger sets use the default learner. A proxy is one whose AUC surely exceeds `min_auc`, with
    Bonferroni's correction.
    """
    from paribus.learning import CrossFitter

    check_level(level)
    if not 0.5 <= min_auc < 1:
        raise DataError(f"min_auc is {min_auc!r}. Give an AUC from 0.5 to below 1.")
    if not isinstance(group, str):
        raise DataError(f"group is {group!r}. Name one column.")
    source = open_table(data)
    names = [n for n in feature_names(source, features, [counts, weights, cluster]) if n != group]
    dataset = Dataset.load(
        source,
        [group, *names],
        counts=counts,
        weights=weights,
        cluster=cluster,
        categorical=categorical,
    )
    dataset, names = usable(dataset.complete(group).unfolded(), names)
    sampling = dataset.sampling
    train = sampling.folds(2, generator(random_state, 99), dataset[group].codes) == 0
    targets = _targets(dataset, group, train)
    strict = strict_level(
        level, len(targets) * (len(names) + min(N_PAIRS, len(names) * (len(names) - 1) // 2) + 2)
    )
    scan = _Scan(dataset, targets, train, strict, min_auc)
    rarest = min(
        min(np.sum(sampling.units * t), np.sum(sampling.units * (1 - t))) for t in targets.values()
    )
    fine = int(np.clip(np.sqrt(rarest) / 2, 4, 32))
    alone = {n: scan.binned([n], Bins.of(dataset[n], sampling, train, fine).codes) for n in names}
    bins = [Bins.of(dataset[n], sampling, train, max(4, fine // 3)) for n in names]
    pairs = []
    for a, b in sorted(combinations(bins, 2), key=lambda pair: -scan.synergy(*pair))[:N_PAIRS]:
        pair = scan.binned([a.name, b.name], renumber(a.codes * b.size + b.codes)[1])
        if pair.interval[0] > max(0.5, *(alone[n].auc + MIN_SYNERGY for n in pair.features)):
            pairs.append(pair)

    def jointly(chosen: Sequence[str]) -> Proxy:
        learning = dataset.features(chosen)
        predictions = {}
        for label, target in targets.items():
            strata = (2 * train + target).astype(np.intp)
            fitter = CrossFitter(learning, sampling, strata, None, random_state, n_jobs, repeats=1)
            predictions[label] = fitter.fit(target, rows=train).held_out
        return scan.judge(chosen, predictions)

    flagged = {
        n for each in (*alone.values(), *pairs) if each.verdict == PROXY for n in each.features
    }
    others = [name for name in names if name not in flagged]
    notes = [
        *wording.data_notes(dataset),
        f"A proxy has an AUC surely above {min_auc:g}, and a weak proxy one surely above 0.5. The "
        f"intervals are from held-out rows and hold together at {coverage(level)}.",
        "A better learner might reveal more. Whether a proxy is fair to use is not a "
        "matter of data.",
    ]
    skipped = [label for label in dataset[group].labels if label not in targets]
    if len(skipped) + len(targets) > 2 and skipped:
        notes.append(f"Not looked for, being too few or too rare: {listing(skipped)}.")
    return Proxies(
        group,
        sorted(alone.values(), key=lambda each: -each.interval[0]),
        sorted(pairs, key=lambda each: -each.auc),
        jointly(names),
        jointly(others) if flagged and others else None,
        notes,
    )
