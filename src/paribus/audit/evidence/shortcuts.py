"""Shortcuts: ranking skill that comes from telling the groups apart (Zech et al. 2018)."""

from __future__ import annotations

import numpy as np

from paribus.audit.evidence.findings import Finding
from paribus.audit.evidence.held_out import Probes
from paribus.audit.evidence.lens import (
    FEWEST_OF_EACH,
    Lens,
    cross_validated,
    cross_validated_areas,
    reading,
)
from paribus.audit.ranking import auc, mean_auc
from paribus.data import Floats, Ints, Mask
from paribus.fairness.intervals import Readings
from paribus.fairness.tally import sums
from paribus.stats.estimate import Estimate

POOLED, WITHIN, ALONE = "pooled AUC", "within-group AUC", "attribute-only AUC"
INFLATION, LEFT_OUT = "pooled minus within AUC", "AUC when left out of training"
# A model is refitted for each of this many groups, the largest.
MOST_REFITTED = 12
# A drop in AUC under the first is no shortcut, and one that is surely under the second is small.
_LEAST, _SMALL = 0.01, 0.05


def largest(lens: Lens, eligible: Mask) -> Ints:
    size = sums(lens.groups.codes, lens.sampling.units, len(lens.groups)) * eligible
    return np.argsort(-size, kind="stable")[: min(MOST_REFITTED, int(eligible.sum()))]


def _attribute_alone(lens: Lens, label: Floats, rows: Mask, folds: Ints) -> Estimate | None:
    """The AUC of each group's label rate in the other folds, among the patients of one fold."""
    codes, k, mass = lens.groups.codes, len(lens.groups), lens.sampling.mass * rows
    cell, size = folds * k + codes, (int(folds.max()) + 1) * k
    cases, people = (sums(cell, x, size).reshape(-1, k) for x in (mass * label, mass))
    cases, people = cases.sum(axis=0) - cases, people.sum(axis=0) - people
    rate = np.where(people > 1e-12, cases / np.maximum(people, 1e-12), mass @ label / mass.sum())
    mixed = [f for f in np.unique(folds[rows]) if np.ptp(label[rows & (folds == f)]) > 0]
    rows = rows & np.isin(folds, mixed)
    return mean_auc(rate.ravel()[cell], label, lens.sampling, folds, rows) if mixed else None


def left_out(lens: Lens, label: Floats, probes: Probes, penalty: float) -> Readings | None:
    """Each group's AUC under a probe that saw none of its patients."""
    codes, cluster, targets = lens.groups.codes, lens.sampling.cluster, label[:, None]
    total = probes.moments(targets, np.ones(len(label), dtype=bool))
    scores = np.full(len(label), np.nan)
    for code in largest(lens, lens.rankable(label)):
        own = codes == code
        barred = own if cluster is None else np.isin(cluster, cluster[own])
        if min(np.sum(~barred & (label == y)) for y in (0, 1)) >= FEWEST_OF_EACH:
            scores[own] = probes.transferred(total - probes.moments(targets, barred), penalty, own)
    return lens.areas(scores, label)


def shortcut(
    kind: str,
    lens: Lens,
    label: Floats,
    score: Floats,
    folds: Ints | None,
    rates_differ: bool,
    transferred: Readings | None = None,
) -> Finding:
    """Compare the AUC among all with that among pairs of one group.

    Pairs from different groups rank better only if the label rate differs by group and the score
    follows the group, so both must stand.
    """
    codes, sampling = lens.groups.codes, lens.sampling
    rows = np.isfinite(score)
    rankable = lens.rankable(label, rows)
    # A group with hardly any cases has no AUC of its own, but is the plainest shortcut of all.
    pooled_rows = rows & lens.enough(rows)[codes]
    if lens.enough(rows).sum() < 2 or not rankable.any():
        said = f"There are too few cases in each group to look for a shortcut through {lens.name}."
        return Finding(kind, lens.name, False, False, (said,))
    pooled = auc(score, label, sampling, pooled_rows)
    within = mean_auc(score, label, sampling, codes, rows & rankable[codes])
    figures = {POOLED: pooled, WITHIN: within, INFLATION: pooled - within}
    areas = lens.areas(score, label)
    if kind == "shortcut":  # the probe was learned from these rows, as the user's model was not
        figures |= {name: cross_validated(figures[name]) for name in (POOLED, WITHIN)}
        areas = cross_validated_areas(areas)
    if folds is not None and (alone := _attribute_alone(lens, label, pooled_rows, folds)):
        figures[ALONE] = cross_validated(alone)
    overall = {name: reading(figure, lens.level) for name, figure in figures.items()}
    drop = figures[INFLATION]
    detected = rates_differ and drop.estimate >= _LEAST and lens.exceeds(drop, 0)
    low, high = overall[INFLATION].interval
    who = "The model" if kind == "model_shortcut" else "A probe"
    said = (
        f"{who} has an AUC of {pooled.estimate:.2f} pooled and {within.estimate:.2f} within "
        f"{lens.name}, a drop of {drop.estimate:z.2f} ({low:z.2f} to {high:z.2f})"
    )
    said += (
        f"; {lens.name} alone scores {figures[ALONE].estimate:.2f}." if ALONE in figures else "."
    )
    verdict = (
        "Part of its skill is telling the groups apart." if detected else "No shortcut stands."
    )
    by_group = lens.table({"AUC": areas, LEFT_OUT: transferred})
    return Finding(
        kind, lens.name, detected, detected or high < _SMALL, (said, verdict), overall, by_group
    )
