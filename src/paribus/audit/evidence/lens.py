"""One attribute's groups: metrics within each, and whether a gap between two of them stands."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from paribus.audit.evidence.findings import Finding, Reading, joined, shown
from paribus.audit.groups import Groups
from paribus.data import Floats, Label, Mask, Sampling
from paribus.fairness.groups import spelt_out, too_small
from paribus.fairness.intervals import Kind, Readings
from paribus.fairness.tally import Tally, group_areas, group_means, sums
from paribus.fairness.verdicts import GAP, TOO_FEW, Breakdown, Comparison, Gap, judge
from paribus.stats.estimate import Estimate, critical_value

# A gap that is surely under this is called small.
TOLERANCE = 0.1
# An AUC is read only in a group with this many of each outcome.
FEWEST_OF_EACH = 5
# A signal of up to this many standard errors may be none.
_FAINT = 5.0


def difference(metric: str, value: float) -> str:
    return f"{value:z.2f}" if "AUC" in metric else f"{100 * value:z.1f}"


def unit(metric: str) -> str:
    return "" if "AUC" in metric else " points"


def reading(estimate: Estimate, level: float) -> Reading:
    return Reading(estimate.estimate, estimate.std_error, estimate.interval_at(level))


def _both_roles(signal: Floats | float, variance: Floats | float) -> Floats:
    """By how much a cross-validated figure varies more than its held-out rows show.

    Each pair of rows enters it twice, once in each role. Where there is no signal that doubles the
    variance, and the excess fades with the square of the signal.
    """
    return np.asarray(1 + np.minimum(1, _FAINT**2 * variance / np.maximum(signal**2, 1e-300)))


def cross_validated(estimate: Estimate, null: float = 0.5) -> Estimate:
    """The figure of a score that was learned on the other folds, with the error of that."""
    factor = _both_roles(estimate.estimate - null, estimate.std_error**2)
    return replace(estimate, influence=estimate.influence * np.sqrt(factor))


def cross_validated_areas(areas: Readings | None) -> Readings | None:
    if areas is None:
        return None
    factor = _both_roles(areas.estimate - 0.5, areas.variance)
    return replace(areas, variance=areas.variance * factor, spread=areas.spread * factor)


@dataclass(frozen=True, eq=False)
class Lens:
    """`alpha` is the chance of a false alarm that one finding may spend.

    A group is read only where it has `minimum` rows, from several patients. `others` are the
    remaining attributes.
    """

    groups: Groups
    sampling: Sampling
    level: float
    alpha: float
    minimum: int
    others: tuple[Groups, ...] = ()

    @property
    def name(self) -> str:
        return self.groups.name

    def say(self, label: Label | tuple[Label, ...]) -> str:
        if len(str(label)) == 1:
            return f"{self.name} = {label}"
        return spelt_out(label, [self.name])

    def enough(self, rows: Mask | None = None) -> Mask:
        """For each group, whether it has enough of these rows to be read."""
        rows = np.ones(self.sampling.n_rows, dtype=bool) if rows is None else rows
        return ~too_small(self.sampling, self.groups.codes, len(self.groups), rows, self.minimum)

    def rankable(self, label: Floats, rows: Mask | None = None, each: int = FEWEST_OF_EACH) -> Mask:
        """For each group, whether it has enough of `each` outcome for an AUC."""
        rows = np.isfinite(label) if rows is None else rows
        codes, units, k = self.groups.codes, self.sampling.units, len(self.groups)
        fewest = np.minimum(*(sums(codes, units * (rows & (label == y)), k) for y in (0, 1)))
        return self.enough(rows) & (fewest >= each)

    def _tally(self, rows: Mask, weight: Floats | None) -> Tally:
        tally = Tally.of(self.sampling)
        if weight is not None:
            tally = replace(tally, mass=tally.mass * weight, squares=tally.squares * weight**2)
        return tally.take(rows)

    def means(
        self,
        values: Floats,
        among: Mask | None = None,
        weight: Floats | None = None,
        kind: Kind = "share",
    ) -> Readings | None:
        """The mean in each group, over the rows `among` where `values` is known."""
        rows = np.isfinite(values) & (True if among is None else among)
        rows &= True if weight is None else weight > 0
        rows &= self.enough(rows)[self.groups.codes]
        if not rows.any():
            return None
        tally, codes = self._tally(rows, weight), self.groups.codes[rows]
        return group_means(tally, codes, len(self.groups), values[rows], None, kind)[0]

    def areas(self, score: Floats, label: Floats, weight: Floats | None = None) -> Readings | None:
        """The AUC in each group, over the rows where both are known."""
        rows = np.isfinite(score + label) & (True if weight is None else weight > 0)
        rows &= self.rankable(label, rows)[self.groups.codes]
        if not rows.any():
            return None
        tally, codes, kept = self._tally(rows, weight), self.groups.codes[rows], score[rows]
        return group_areas(tally, codes, len(self.groups), label[rows], kept, np.argsort(kept))[0]

    def table(self, metrics: Mapping[str, Readings | None]) -> dict[str, dict[Label, Reading]]:
        """The readings as aggregates, without the groups that could not be read."""
        table = {}
        for metric, found in metrics.items():
            if found is not None:
                (low, high), errors = found.limits(self.level), np.sqrt(found.variance)
                table[metric] = {
                    label: Reading(float(x), float(errors[i]), (float(low[i]), float(high[i])))
                    for i, (label, x) in enumerate(
                        zip(self.groups.labels, found.estimate, strict=True)
                    )
                    if not np.isnan(x)
                }
        return table

    def exceeds(self, estimate: Estimate, bound: float, tests: int = 1) -> bool:
        """Whether an estimate is above `bound`, when one finding makes several such `tests`."""
        reach = critical_value(1 - self.alpha / tests, estimate.degrees_of_freedom)
        return bool(estimate.estimate - reach * estimate.std_error > bound)

    def compare(
        self, kind: str, metrics: Mapping[str, Readings | None], share: float = 1.0
    ) -> Finding:
        """Test every pair of groups on every metric, spending this `share` of `alpha`."""
        k = len(self.groups)
        tables = {
            metric: Breakdown(
                (self.name,),
                self.groups.labels,
                [None] * k,
                found.n,
                ~np.isnan(found.estimate),
                {metric: found},
            )
            for metric, found in metrics.items()
            if found is not None and np.sum(~np.isnan(found.estimate)) > 1
        }
        pairs = sum(len(table.pairs[0]) for table in tables.values())
        strict = 1 - share * self.alpha / max(pairs, 1)
        gaps = {
            metric: gap
            for metric, table in tables.items()
            if (gap := judge([Comparison(table, metric, self.level, strict, TOLERANCE)]).gap)
        }
        verdicts = [gaps[metric].verdict if metric in gaps else TOO_FEW for metric in metrics]
        by_group = self.table(metrics)
        standing = [metric for metric, gap in gaps.items() if gap.verdict == GAP]
        said = (
            *(self._standing(gaps[metric], by_group[metric]) for metric in standing),
            *self._absent({m: gaps.get(m) for m in metrics if m not in standing}),
        )
        detected = GAP in verdicts
        conclusive = detected or TOO_FEW not in verdicts
        return Finding(kind, self.name, detected, conclusive, said, {}, by_group, gaps)

    def _standing(self, gap: Gap, readings: Mapping[Label, Reading]) -> str:
        metric = gap.metric
        high, low = (
            f"{shown(metric, found.estimate)} for {self.say(label)}"
            for side in (gap.first, gap.second)
            for label, found in readings.items()
            if label == side
        )
        span = " to ".join(difference(metric, end) for end in gap.interval)
        size = f"{difference(metric, gap.estimate)}{unit(metric)}"
        return f"The {metric} is {high} and {low}: a gap of {size} ({span})."

    def _absent(self, gaps: Mapping[str, Gap | None]) -> list[str]:
        """The metrics in which no gap stands, each with the largest that the data still allow."""
        bounded, unread = [], []
        for metric, gap in gaps.items():
            bound = 1.0 if gap is None else max(-gap.simultaneous[0], gap.simultaneous[1])
            if bound < 1:
                bounded.append(f"{metric} (at most {difference(metric, bound)}{unit(metric)})")
            else:
                unread.append(metric)
        said = [f"No gap stands in the {joined(bounded, 'or')}."] if bounded else []
        if unread:
            said.append(f"Too few patients to compare the {joined(unread, 'or')} by {self.name}.")
        return said
