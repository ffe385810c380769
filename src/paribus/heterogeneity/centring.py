"""Outcome and treatment less their cross-fitted means (Robinson 1988), and per-row scores."""

from dataclasses import dataclass

import numpy as np

from paribus.data import Dataset, Features, Floats, Label, Sampling
from paribus.effects.question import Question
from paribus.effects.roles import Arms, Outcome, is_dose
from paribus.effects.scores import residuals
from paribus.effects.study import Study
from paribus.errors import DataError, NotEstimable
from paribus.learning import CrossFitter
from paribus.stats.estimate import Estimate

# Staiger and Stock's (1997) rule for the first-stage F statistic.
MIN_FIRST_STAGE = 10
# Below this share of a dose's variance, the features all but determine it.
MIN_FREE_VARIANCE = 0.005
# A dose's variance at any row is taken to be at least this share of its average.
VARIANCE_FLOOR = 0.1


@dataclass(frozen=True, eq=False)
class Contrast:
    """One comparison, centred: `outcome` is about the effect times `treatment`, plus noise.

    Without an instrument the treatment is its own. `weight` is zero for rows that take no part,
    such as those of a third arm. `variance` is that of the treatment at each row, where known.
    """

    labels: tuple[Label, ...]
    description: str
    outcome: Floats
    treatment: Floats
    instrument: Floats
    weight: Floats
    variance: Floats | None = None

    @property
    def uniform_effect(self) -> float:
        """The one effect for everyone that fits best."""
        moved = self.weight * self.instrument
        return float(np.sum(moved * self.outcome) / np.sum(moved * self.treatment))

    def loss(self, effects: Floats | float) -> float:
        return float(np.sum(self.weight * (self.outcome - effects * self.treatment) ** 2))


def treated_chance(study: Study, pair: tuple[int, int]) -> Floats:
    """Each row's chance of the pair's first arm, given that it is seen in one of the two."""
    high, low = (study.assignment.chance(arm) for arm in pair)
    chance: Floats = np.divide(high, high + low, out=np.full(len(high), 0.5), where=high + low > 0)
    return chance


def centre_arms(study: Study) -> list[Contrast]:
    """A contrast for each pair of arms.

    The outcome is centred on the propensity's mix of the two arms' models, and not on a model of
    its own. An error in the propensity then cancels between outcome and treatment.
    """
    contrasts, means = [], study.predictions.means
    for pair in study.arms.pairs:
        high, low = pair
        chance, inside = treated_chance(study, pair), study.seen(high) | study.seen(low)
        mean = chance * means[:, high] + (1 - chance) * means[:, low]
        treatment = np.where(inside, (study.arms.codes == high) - chance, 0.0)
        contrasts.append(
            Contrast(
                (study.arms.labels[high], study.arms.labels[low]),
                study.arms.versus(pair),
                np.where(inside, study.outcome.values - mean, 0.0),
                treatment,
                treatment,
                study.sampling.mass * inside,
                chance * (1 - chance),
            )
        )
    return contrasts


def arm_scores(study: Study, arm: int) -> Floats:
    """Per-row doubly robust scores, whose mean in any subgroup is its outcome under the arm."""
    assignment, mean = study.assignment, study.predictions.means[:, arm]
    tilt = study.tilt(assignment, "ate")
    weights = assignment.weights(tilt, arm, study.seen(arm), study.sampling)
    return mean + weights * residuals(study.outcome.values, mean, weights)


def effect_scores(study: Study, pair: tuple[int, int]) -> Floats:
    return arm_scores(study, pair[0]) - arm_scores(study, pair[1])


def centre_slope(question: Question, dataset: Dataset, features: Features) -> Contrast:
    """The contrast of a dose, or of any treatment that has an instrument."""
    column, sampling = dataset[question.treatment], dataset.sampling
    dataset.refuse_codes(column.name)
    labels: tuple[Label, ...] = ()
    dose, description = column.values, f"one more unit of {column.name}"
    if not is_dose(column):
        arms = Arms.read(column, question.treated, question.control)
        if len(arms.labels) == 2:
            dose = np.asarray(arms.codes == arms.pairs[0][0], dtype=np.float64)
            labels = tuple(arms.labels[arm] for arm in arms.pairs[0])
            description = arms.versus(arms.pairs[0])
        elif column.levels is not None:
            raise DataError(
                f"One instrument cannot tell apart the {len(arms.labels)} arms of "
                f"{column.name!r}. Merge them into two, or give the treatment as a number."
            )
    if not labels and (question.treated is not None or question.control is not None):
        raise DataError(
            f"{column.name!r} is a dose, whose effect is a slope. Leave out treated= and control=."
        )
    fitter = CrossFitter(
        features, sampling, None, question.learner, question.random_state, question.n_jobs
    )
    outcome = Outcome.read(dataset[question.outcome], question.positive).values
    treatment = dose - fitter.fit(dose).held_out
    if _variance(treatment, sampling) < MIN_FREE_VARIANCE * _variance(dose, sampling):
        raise NotEstimable(
            f"The features all but determine {column.name!r}, so its effect cannot be told from "
            "theirs. Leave out any feature that copies the treatment or follows from it."
        )
    instrument, variance = treatment, None
    if question.instrument:
        given = dataset[question.instrument[0]]
        values = (
            given.codes.astype(np.float64) if given.n_distinct == 2 else given.numbers("instrument")
        )
        instrument = values - fitter.fit(values).held_out
        free = _variance(instrument, sampling) > MIN_FREE_VARIANCE * _variance(values, sampling)
        first_stage = Estimate.mean(instrument * treatment, sampling)
        strength = (first_stage.estimate / first_stage.std_error) ** 2 if free else 0.0
        if given.n_distinct < 2 or strength < MIN_FIRST_STAGE:
            raise NotEstimable(
                f"Given the features, the instrument {given.name!r} hardly moves {column.name!r} "
                f"(F = {strength:.1f}, where {MIN_FIRST_STAGE} is needed), so effects by subgroup "
                "would be noise. estimate_effect gives a confidence set that allows for this."
            )
    else:
        squares = treatment**2
        variance = np.maximum(fitter.fit(squares).held_out, VARIANCE_FLOOR * sampling.mean(squares))
    centred = outcome - fitter.fit(outcome).held_out
    return Contrast(labels, description, centred, treatment, instrument, sampling.mass, variance)


def _variance(values: Floats, sampling: Sampling) -> float:
    return sampling.mean((values - sampling.mean(values)) ** 2)
