"""Is there any heterogeneity at all? Two tests, each valid alone, with their chances added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.data import Features, Floats, Sampling
from paribus.heterogeneity.projection import association_p_values

ALPHA = 0.05
# Bonferroni asks for 2. The rest is a margin for small samples and for error in the nuisances.
MARGIN = 2.5


@dataclass(frozen=True)
class Heterogeneity:
    """`p_value` is against every treatment having the same effect for all values of the features.

    `ranking_p_value` tests whether held-out rows that were predicted to gain more did so. It can
    see any pattern, on half of the rows. `features_p_value` tests each feature's trend on all the
    rows. `modifiers` maps each contrast to the terms whose trend stands, with its sign.
    """

    found: bool
    p_value: float
    ranking_p_value: float
    features_p_value: float
    modifiers: Mapping[str, Mapping[str, int]]


def _trends(features: Features) -> tuple[list[str], list[Floats]]:
    """Each number's ranks, so that no outlier leads, and a flag for each label and for a gap."""
    names, columns = [], []
    for name, levels, values in zip(
        features.schema.names, features.schema.levels, features.matrix.T, strict=True
    ):
        missing = np.isnan(values)
        if levels is None and not missing.all():
            ordered = np.sort(values[~missing])
            ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
            names.append(name)
            columns.append(np.where(missing, len(ordered), ranks))
        for code in range(len(levels or ()) == 2, len(levels or ())):
            names.append(f"{name} = {(levels or ())[code]}")
            columns.append(values == code)
        if missing.any():
            names.append(f"{name} is missing")
            columns.append(missing)
    return names, columns


def weigh_evidence(
    scores: Mapping[str, Floats],
    features: Features,
    sampling: Sampling,
    held_out: tuple[Sequence[Floats], Sequence[Floats], Sampling],
) -> Heterogeneity:
    """`held_out` has each contrast's scores and predictions in rows that the model never saw."""
    names, columns = _trends(features)
    n_tests = len(names) * len(scores)
    modifiers, smallest = {}, 1.0
    for contrast, values in scores.items():
        signs, p_values = association_p_values(values, columns, sampling)
        smallest = min(smallest, n_tests * p_values.min(initial=1))
        standing = [k for k in np.argsort(p_values) if MARGIN * n_tests * p_values[k] < ALPHA]
        modifiers[contrast] = {names[k]: int(signs[k]) for k in standing}
    ranking = 1.0
    for values, predicted in zip(held_out[0], held_out[1], strict=True):
        (sign,), (p_value,) = association_p_values(values, [predicted], held_out[2])
        ranking = min(ranking, len(scores) * (p_value / 2 if sign > 0 else 1.0))
    p_value = min(1.0, MARGIN * min(ranking, smallest))
    return Heterogeneity(
        bool(p_value < ALPHA), float(p_value), float(ranking), float(smallest), modifiers
    )
