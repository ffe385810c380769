"""How alike the arms are in each covariate, before and after adjustment."""

from dataclasses import dataclass

import numpy as np

from paribus.data import Floats
from paribus.effects.study import Study
from paribus.results import Check
from paribus.stats.estimate import Estimate, joint_p_value
from paribus.stats.wording import p_text

# The customary limit for a standardised difference.
BALANCED = 0.1
# A label held by fewer units is left out: its "mean" would describe individuals.
MIN_LABEL_UNITS = 5
MAX_TESTED_TERMS = 100
# Beyond this many labels of one column, the rarer are taken together: a flag for each fills memory.
MAX_LABELS = 200


@dataclass(frozen=True)
class Balance:
    """Treated less control, in pooled standard deviations. `noise` is the error of `after`."""

    term: str
    before: float
    after: float
    noise: float


def terms(study: Study) -> list[tuple[str, Floats]]:
    """The covariates as numbers, with one flag for a two-label column and one a label otherwise."""
    features = study.features.pooled(MAX_LABELS)
    matrix, names = features.one_hot()
    schema, units = features.schema, study.sampling.units
    redundant = {
        f"{name} = {levels[0]}"
        for name, levels in zip(schema.names, schema.levels, strict=True)
        if levels and len(levels) == 2 and f"{name} is missing" not in names
    }
    return [
        (name, column)
        for name, column in zip(names, matrix.T, strict=True)
        if name not in redundant
        and np.ptp(column) > 0
        and (name in schema.names or np.sum(units * column) >= MIN_LABEL_UNITS)
    ]


def balance(study: Study, pair: tuple[int, int], signed_weights: Floats) -> list[Balance]:
    """Worst first. `signed_weights` is what each row's outcome counts for in the contrast."""
    sampling, found = study.sampling, []
    treated, control = (study.arms.codes == arm for arm in pair)
    masses = [sampling.mass * part for part in (treated, control, np.abs(signed_weights))]
    shares = np.array([mass / (mass.sum() or 1.0) for mass in masses])
    for name, term in terms(study):
        column = np.ascontiguousarray(term)
        *means, centre = np.einsum("kn,n->k", shares, column).tolist()
        variances = [np.einsum("n,n", shares[k], (column - means[k]) ** 2) for k in range(2)]
        spread = float(np.sqrt(np.mean(variances))) or float(column.std())
        after = Estimate.mean(signed_weights * (column - centre) / spread, sampling)
        found.append(Balance(name, (means[0] - means[1]) / spread, after.estimate, after.std_error))
    return sorted(found, key=lambda entry: -max(abs(entry.before), abs(entry.after)))


def balance_check(entries: list[Balance], modelled: bool) -> Check:
    """Imbalance counts against the answer only if it is large and beyond chance."""
    worst = max(entries, key=lambda entry: abs(entry.after))
    size = f"{abs(worst.after):.2f} standard deviations, in {worst.term}"
    before = max(abs(entry.before) for entry in entries)
    finding = (
        f"The largest difference between the arms is {size} "
        f"(before adjustment, the largest was {before:.2f})."
    )
    if abs(worst.after) <= BALANCED:
        return Check("Balance", "supports", finding)
    errors = np.sqrt(2 * np.log(len(entries))) + 1.65
    if any(abs(entry.after) - errors * entry.noise > BALANCED for entry in entries):
        rest = (
            "The answer leans on the outcome model there." if modelled else "Nothing corrects it."
        )
        return Check("Balance", "contradicts", f"{finding} {rest}")
    return Check("Balance", "cannot tell", f"{finding} Chance alone could leave that much.")


def randomisation_check(study: Study) -> Check | None:
    """One joint test that the arms have the same covariate means."""
    sampling, (*others, reference) = study.sampling, study.arms.compared
    tested = terms(study)[:MAX_TESTED_TERMS]
    if not tested:
        return None
    base = study.arms.codes == reference
    differences = []
    for _, column in tested:
        centred = column - sampling.mean(column)
        for arm in others:
            rows = study.arms.codes == arm
            # Errors under the null, so that a label that one arm lacks is not taken as certain.
            signed = rows / sampling.mean(rows) - base / sampling.mean(base)
            differences.append(
                Estimate(sampling.mean(signed * centred), signed * centred, sampling)
            )
    p = joint_p_value(differences)
    if p < 0.05:
        surest = tested[int(np.argmin([each.p_value for each in differences])) // len(others)][0]
        finding = (
            f"The arms differ at baseline by more than chance explains ({p_text(p)}), most clearly "
            f"in {surest}. If whole groups were assigned together, name them as clusters. If the "
            "chances differed between blocks, adjust for the blocks."
        )
        return Check("Randomisation", "contradicts", finding)
    finding = "The arms differ at baseline by no more than chance explains"
    return Check("Randomisation", "supports", f"{finding} ({p_text(p)}).")
