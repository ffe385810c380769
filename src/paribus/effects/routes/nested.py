"""The mean outcome under one treatment, with the mediators as they would be under another.

The score is the multiply robust one of Tchetgen Tchetgen and Shpitser (2012). As in Farbmacher et
al. (2022), Bayes' rule turns the mediators' density into a second propensity, so they may be many
and of any type.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data import Dataset, Floats, Ints, Mask, Sampling
from paribus.data.sources import Source
from paribus.effects.overlap import Support
from paribus.effects.question import Question
from paribus.effects.routes.weighting import correction, inverse_weights, require_support, support
from paribus.effects.study import Study
from paribus.effects.targets import TINY
from paribus.errors import DataError
from paribus.learning import CrossFitter
from paribus.learning.task import Fitted
from paribus.stats.estimate import Estimate

WAY_OUT = (
    "Check that no mediator or confounder all but gives the group away, or restrict the data to "
    "units that are found in both groups."
)


@dataclass(frozen=True, eq=False)
class NestedMeans:
    """E[Y(arm, M(mediators_as))], in everyone or `among` those who had one arm.

    `dataset` comes from `Dataset.unfolded()`. `arms` numbers each row's arm from 0, and `names`
    says each in words. `outcome` is NaN where it is missing, at random given all else. Each model
    is fitted when first needed, and once; every estimate is on `dataset.sampling`.
    """

    dataset: Dataset
    arms: Ints
    names: tuple[str, ...]
    outcome: Floats
    mediators: tuple[str, ...]
    confounders: tuple[str, ...] = ()
    learner: Any = None
    random_state: int = 0
    n_jobs: int | None = None
    way_out: str = WAY_OUT
    _fits: dict[int, tuple[Floats, Fitted]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, study: Study, mediators: tuple[str, ...]) -> NestedMeans:
        arms, question = study.arms, study.question
        return cls(
            study.dataset,
            arms.codes,
            tuple(arms.say(arm) for arm in range(len(arms.labels))),
            study.outcome.values,
            mediators,
            study.covariates,
            question.learner,
            question.random_state,
            question.n_jobs,
            f"{WAY_OUT} Or use method='dml', which reaches across the gap by straight lines.",
        )

    @property
    def sampling(self) -> Sampling:
        return self.dataset.sampling

    @cached_property
    def before(self) -> CrossFitter:
        """The cross-fitter on the confounders."""
        features = self.dataset.features(self.confounders)
        return CrossFitter(
            features, self.sampling, self.arms, self.learner, self.random_state, self.n_jobs
        )

    @cached_property
    def after(self) -> CrossFitter:
        """The cross-fitter on the confounders and the mediators."""
        if not self.mediators:
            return self.before
        return self.before.using(self.dataset.features([*self.confounders, *self.mediators]))

    @cached_property
    def propensity(self) -> Floats:
        return self.before.probabilities(self.arms)[0]

    @cached_property
    def posterior(self) -> Floats:
        """Each arm's probability, given the mediators too."""
        return self.after.probabilities(self.arms)[0] if self.mediators else self.propensity

    @cached_property
    def observed(self) -> Mask:
        return ~np.isnan(self.outcome)

    @cached_property
    def followed(self) -> Fitted | None:
        """The chance that an outcome is recorded, where some are not."""
        if self.observed.all():
            return None
        return self.after.fit(self.observed, arms=self.arms, probability=True)

    @cached_property
    def model(self) -> Fitted:
        """The mean outcome, given the arm, the mediators and the confounders."""
        return self.after.fit(self.outcome, arms=self.arms)

    @property
    def residuals(self) -> Floats:
        return self.outcome - self.model.held_out

    @property
    def description(self) -> str:
        if self.model.exact:
            return "Means were taken within each stratum and averaged, with no model."
        return (
            "A multiply robust score was cross-fitted in five folds, with the outcome modelled by "
            f"{self.model.description}."
        )

    def _averaged(self, arm: int) -> tuple[Floats, Fitted]:
        """The model's prediction under `arm`, and its mean over the mediators of each arm."""
        if arm not in self._fits:
            inner = self.model.at(arm)
            outer = self.before.fit(inner, arms=self.arms) if self.mediators else self.model
            self._fits[arm] = inner, outer
        return self._fits[arm]

    def _source(self, arm: int, mediators_as: int) -> int:
        return mediators_as if self.mediators else arm

    def _chance(self, arm: int) -> Floats:
        chance = self.posterior[:, arm]
        return chance if self.followed is None else chance * self.followed.at(arm)

    def members(self, among: int | None) -> Floats:
        return np.ones(len(self.arms)) if among is None else (self.arms == among) * 1.0

    def weights(
        self, arm: int, mediators_as: int, among: int | None = None
    ) -> tuple[Floats, Floats]:
        """What each row's outcome counts for in the mean, and what its mediators count for."""
        source, sampling = self._source(arm, mediators_as), self.sampling
        height = 1.0 if among is None else self.propensity[:, among]
        chance = self.propensity[:, source]
        of_mediators = inverse_weights(self.arms == source, height, chance, sampling)
        if source != arm:
            chance = chance * self._chance(arm) / (self.posterior[:, source] + TINY)
        elif self.followed is not None:
            chance = chance * self.followed.at(arm)
        seen = self.observed & (self.arms == arm)
        return inverse_weights(seen, height, chance, sampling), of_mediators

    def supports(self, arm: int, mediators_as: int, among: int | None = None) -> list[Support]:
        """Whether the data hold the mediators, and then the outcomes, that the mean asks about."""
        source, sampling = self._source(arm, mediators_as), self.sampling
        of_outcome, of_mediators = self.weights(arm, source, among)
        rows, chance = self.arms == source, self.propensity[:, source]
        found = [
            support(self.names[source], self.members(among), chance, rows, of_mediators, sampling)
        ]
        if source != arm or self.followed is not None:
            seen, chance = self.observed & (self.arms == arm), self._chance(arm)
            found.append(support(self.names[arm], of_mediators, chance, seen, of_outcome, sampling))
        return found

    def mean(self, arm: int, mediators_as: int, among: int | None = None) -> Estimate:
        """Raises `NotEstimable` where the arms overlap too little."""
        source, sampling = self._source(arm, mediators_as), self.sampling
        quantity = f"the outcome under {self.names[arm]}"
        if source != arm:
            quantity += f" with the mediators of {self.names[source]}"
        require_support(
            self.supports(arm, source, among),
            quantity,
            self.way_out,
        )
        of_outcome, of_mediators = self.weights(arm, source, among)
        inner, outer = self._averaged(arm)
        averaged = outer.at(source)
        return (
            Estimate.mean(averaged, sampling, self.members(among))
            + correction(inner - averaged, of_mediators, outer, sampling)
            + correction(self.outcome - inner, of_outcome, self.model, sampling)
        )


def load_mediators(
    question: Question, source: Source, mediators: tuple[str, ...], others: tuple[str, ...]
) -> tuple[Dataset, bool]:
    """The unfolded rows that have every mediator, and whether any row lacked one.

    A missing mediator cannot be a value of its own: its effect would pass for a direct one.
    """
    loaded = question.load(source, [*mediators, *others])
    dataset = loaded.complete(*mediators)
    dataset.refuse_codes(*mediators)
    for name in mediators:
        if dataset[name].n_distinct < 2:
            raise DataError(
                f"The mediator {name!r} is the same in every row, so it carries nothing. Check it."
            )
    return dataset.unfolded(), len(dataset) < len(loaded)
