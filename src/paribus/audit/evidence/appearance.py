"""What the images show: the attribute, and whether the label looks the same in every group."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from paribus.audit.evidence.findings import Finding
from paribus.audit.evidence.held_out import Probes
from paribus.audit.evidence.lens import (
    TOLERANCE,
    Lens,
    cross_validated,
    cross_validated_areas,
    reading,
)
from paribus.audit.evidence.shortcuts import largest
from paribus.audit.ranking import auc
from paribus.data import Floats
from paribus.fairness.tally import sums

GAIN = "AUC gained by a probe of its own"
# Refitting to a group also undoes some shrinkage, which alone can gain this much.
LEAST_GAIN = 0.01
FEWEST_TO_REFIT = 30


def separability(lens: Lens, probes: Probes) -> Finding:
    """How well the image tells each group from the rest (Jones, Roschewitz and Glocker 2023)."""
    codes, enough = lens.groups.codes, lens.enough()
    shown, rows = np.flatnonzero(enough), enough[codes]
    if len(shown) < 2 or len(np.unique(probes.folds[rows])) < 2:
        said = f"There are too few patients in each group to predict {lens.name}."
        return Finding("separability", lens.name, False, False, (said,))
    shown = shown[:1] if len(shown) == 2 else shown
    targets = 1.0 * (codes[:, None] == shown)
    scores = probes.scores(targets, rows)[0]
    total, each = None, {}
    for code, score, target in zip(shown, scores.T, targets.T, strict=True):
        area = auc(score, target, lens.sampling, rows)
        each[lens.groups.labels[code]] = reading(cross_validated(area), lens.level)
        total = area if total is None else total + area
    assert total is not None
    mean = cross_validated(total / len(shown)).on_scale("logit")
    found = reading(mean, lens.level)
    detected = lens.exceeds(mean, 0.5)
    low, high = found.interval
    said = f"The image predicts {lens.name} with an AUC of {found.estimate:.2f} "
    said += f"({low:.2f} to {high:.2f})"
    said += "." if detected else ", which may be chance."
    by_group = {"AUC against the rest": each} if len(shown) > 1 else {}
    conclusive = detected or high < 0.5 + TOLERANCE
    return Finding(
        "separability", lens.name, detected, conclusive, (said,), {"AUC": found}, by_group
    )


def relation(lens: Lens, label: Floats, probes: Probes) -> tuple[Finding, Floats]:
    """Whether the label is as easy to see in every group, and by the same signs.

    One probe is fitted to differences within groups, so that label rates play no part. Its AUC is
    compared between groups, and in each with that of a probe refitted to the group. The shared
    probe's scores are returned too.
    """
    codes, mass = lens.groups.codes, lens.sampling.mass
    blind = probes.within(codes)
    target = label - (sums(codes, mass * label) / np.maximum(sums(codes, mass), 1e-300))[codes]
    shared = blind.scores(target[:, None])[0][:, 0]
    areas = cross_validated_areas(lens.areas(shared, label))
    found = lens.compare("relation", {"probe AUC": areas}, share=0.5)
    refitted = largest(lens, lens.rankable(label, each=FEWEST_TO_REFIT))
    gains, better = {}, []
    for code in refitted if len(refitted) > 1 else ():
        own, name = codes == code, lens.groups.labels[code]
        if len(np.unique(probes.folds[own])) < 2:
            continue
        adapted = shared + blind.scores((target - shared)[:, None], own)[0][:, 0]
        gain = auc(adapted, label, lens.sampling, own) - auc(shared, label, lens.sampling, own)
        gains[name] = reading(cross_validated(gain, null=0), lens.level)
        if lens.exceeds(gain, LEAST_GAIN, 2 * len(refitted)):
            better.append(name)
    said = list(found.sentences)
    if better:
        best = max(better, key=lambda name: gains[name].estimate)
        said.insert(
            found.detected,
            f"The label has other signs for {lens.say(best)}: a probe of its own gains "
            f"{gains[best].estimate:.2f} in AUC.",
        )
    found = replace(
        found,
        detected=found.detected or bool(better),
        conclusive=found.conclusive or bool(better),
        sentences=tuple(said),
        by_group={**found.by_group, **({GAIN: gains} if gains else {})},
    )
    return found, shared
