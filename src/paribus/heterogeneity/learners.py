"""The S, T and X learners (Künzel et al. 2019), R (Nie and Wager 2021) and DR (Kennedy 2023).

Each turns a study and a pair of arms into a function of the features. Given None, the function
returns the study's own rows' effects, each from models that were not fitted to that row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.data import Features, Floats, Ints, Mask, Schema
from paribus.data.sampling import generator
from paribus.heterogeneity.centring import Contrast, treated_chance
from paribus.heterogeneity.fitting import Forest, Settings, fit_forest
from paribus.heterogeneity.nuisances import ModelStudy
from paribus.learning import CrossFitter, Fitted

Effects = Callable[[Features | None], Floats]
Pair = tuple[int, int]

# When learning from scores, an arm's chance counts as at least this share of its average.
CHANCE_FLOOR = 0.05
# Without intervals to support, a forest is steady with far fewer trees.
N_TREES = 500
# The focused learners keep up to this many features, of at least this share of the top importance.
MAX_FOCUS, MIN_FOCUS_SHARE = 8, 0.1


@dataclass(frozen=True, eq=False)
class Regression:
    """A model's prediction, at `arm` if the treatment is among its inputs."""

    model: Fitted
    arm: int | None = None

    def __call__(self, features: Features | None) -> Floats:
        if features is not None:
            return self.model.predict(features, self.arm)
        return self.model.held_out if self.arm is None else self.model.at(self.arm)


@dataclass(frozen=True, eq=False)
class Constant:
    value: float
    n_rows: int

    def __call__(self, features: Features | None) -> Floats:
        return np.full(self.n_rows if features is None else len(features), self.value)


@dataclass(frozen=True, eq=False)
class Difference:
    high: Effects
    low: Effects

    def __call__(self, features: Features | None) -> Floats:
        return self.high(features) - self.low(features)


@dataclass(frozen=True, eq=False)
class Propensity:
    """The chance of a pair's first arm among the two. `model` may be that of the second."""

    model: Effects
    flipped: bool = False

    def __call__(self, features: Features | None) -> Floats:
        chance = self.model(features)
        return 1 - chance if self.flipped else chance


@dataclass(frozen=True, eq=False)
class Crossed:
    """Each arm's imputed effects count most where that arm is rare."""

    among_treated: Effects
    among_controls: Effects
    propensity: Propensity

    def __call__(self, features: Features | None) -> Floats:
        chance = self.propensity(features)
        treated, controls = self.among_treated(features), self.among_controls(features)
        return (1 - chance) * treated + chance * controls


@dataclass(frozen=True, eq=False)
class Trees:
    forest: Forest
    n_jobs: int | None

    def __call__(self, features: Features | None) -> Floats:
        return self.forest.effects(self.forest.at(features, self.n_jobs))


@dataclass(frozen=True, eq=False)
class Refitted:
    """A whole learner run afresh without each fold in turn, on the `columns` that it chose."""

    parts: Sequence[Effects]
    columns: Sequence[Ints]
    folds: Ints
    own: Features

    def __call__(self, features: Features | None) -> Floats:
        pairs = list(zip(self.parts, self.columns, strict=True))
        if features is not None:
            mean: Floats = np.mean([part(select(features, kept)) for part, kept in pairs], axis=0)
            return mean
        held_out = np.empty(len(self.folds))
        for fold, (part, kept) in enumerate(pairs):
            rows = self.folds == fold
            held_out[rows] = part(select(self.own.take(rows), kept))
        return held_out


def select(features: Features, columns: Ints) -> Features:
    names, levels = features.schema.names, features.schema.levels
    schema = Schema(tuple(names[c] for c in columns), tuple(levels[c] for c in columns))
    return Features(features.matrix[:, columns], schema)


def pair_propensity(study: ModelStudy, pair: Pair) -> Propensity:
    model = study.assignment_model
    if model is None:
        share = study.sampling.mean(treated_chance(study, pair))
        return Propensity(Constant(share, len(study.dataset)))
    if len(study.arms.labels) == 2:
        return Propensity(Regression(model), flipped=pair[0] == 0)
    inside = np.isin(study.arms.codes, pair)
    chosen = study.arms.codes == pair[0]
    return Propensity(Regression(study.fitter.fit(chosen, rows=inside, probability=True)))


def steady_scores(study: ModelStudy, pair: Pair) -> Floats:
    """Doubly robust scores to learn from, in which no one row's weight can swamp the rest."""
    sides = []
    for arm in pair:
        chance, mean = study.assignment.chance(arm), study.predictions.means[:, arm]
        chance = np.maximum(chance, CHANCE_FLOOR * study.sampling.mean(chance))
        sides.append(mean + np.where(study.seen(arm), study.outcome.values - mean, 0.0) / chance)
    return sides[0] - sides[1]


class Learners:
    """The learners of one contrast. They share the study's folds and nuisance functions."""

    def __init__(self, study: ModelStudy, pair: Pair, contrast: Contrast) -> None:
        self.study, self.pair, self.contrast = study, pair, contrast
        self.everyone = np.ones(len(study.dataset), dtype=bool)

    def constant(self) -> Effects:
        """One effect for everyone."""
        return Constant(self.contrast.uniform_effect, len(self.everyone))

    def s(self) -> Effects:
        """One model of the outcome, with the treatment among its inputs."""
        model, arms = self.study.predictions.model, sorted(self.study.arms.compared)
        return Difference(*(Regression(model, arms.index(arm)) for arm in self.pair))

    def t(self) -> Effects:
        """A model of the outcome in each arm."""
        return Difference(*self._by_arm((self.study.outcome.values,) * 2, self.everyone))

    def x(self) -> Effects:
        """In each arm, a model of the outcome less the other arm's prediction."""
        return self._x(self.everyone)

    def x_by_halves(self) -> Effects:
        """The X learner, fitted to each half of the rows and averaged.

        Its second stage learns from first-stage models of every fold, so its own cross-fitted
        effects have seen their rows' outcomes, and would win a blend unfairly.
        """
        study = self.study
        halves = study.sampling.folds(
            2, generator(study.question.random_state, 1, 1), study.arms.codes
        )
        every = np.arange(len(study.features.schema.names))
        return Refitted([self._x(halves != k) for k in (0, 1)], [every] * 2, halves, study.features)

    def r(self) -> Effects:
        """The effect that best turns the centred treatment into the centred outcome."""
        return self._r(self.study.fitter, self.everyone)

    def dr(self) -> Effects:
        """A model of the doubly robust scores."""
        return Regression(self.study.fitter.fit(steady_scores(self.study, self.pair)))

    def forest(self) -> Effects:
        return self._trees(self.study.features, self.everyone, self._settings(N_TREES))

    def focused_r(self) -> Effects:
        """The R learner on the few features that a forest finds to matter."""
        study = self.study
        fitters = (
            replace(study.fitter, features=select(study.features, kept), repeats=1)
            for kept in self._focus
        )
        parts = [self._r(fitter, self._folds != k) for k, fitter in enumerate(fitters)]
        return Refitted(parts, self._focus, self._folds, study.features)

    def focused_forest(self) -> Effects:
        """A forest on those few features. With no others to vary its trees, leaves are larger."""
        features, parts = self.study.features, []
        for fold, kept in enumerate(self._focus):
            settings = self._settings(N_TREES // len(self._focus), fold)
            settings = replace(settings, min_samples_leaf=2 * settings.min_rows(self.contrast))
            parts.append(self._trees(select(features, kept), self._folds != fold, settings))
        return Refitted(parts, self._focus, self._folds, features)

    @property
    def _folds(self) -> Ints:
        return self.study.fitter.splits[0]

    @cached_property
    def _focus(self) -> list[Ints]:
        """For each fold, the most important features in the other folds."""
        chosen, n_folds = [], int(self._folds.max()) + 1
        for fold in range(n_folds):
            settings = replace(self._settings(N_TREES // n_folds, fold), calibrate=False)
            trees = self._trees(self.study.features, self._folds != fold, settings)
            credit = trees.forest.ensemble.credit
            top = np.argsort(-credit, kind="stable")[:MAX_FOCUS]
            least = min(credit.max(), MIN_FOCUS_SHARE * credit.max())
            chosen.append(np.sort(top[credit[top] >= least]))
        return chosen

    def _settings(self, n_trees: int, offset: int = 0) -> Settings:
        question = self.study.question
        return Settings(
            n_trees, random_state=question.random_state + offset, n_jobs=question.n_jobs
        )

    def _trees(self, features: Features, rows: Mask, settings: Settings) -> Trees:
        contrast = replace(self.contrast, weight=self.contrast.weight * rows)
        return Trees(fit_forest(features, self.study.sampling, contrast, settings), settings.n_jobs)

    def _by_arm(self, targets: tuple[Floats, Floats], rows: Mask) -> tuple[Effects, Effects]:
        treated, control = (
            Regression(self.study.fitter.fit(target, rows=rows & self.study.seen(arm)))
            for target, arm in zip(targets, self.pair, strict=True)
        )
        return treated, control

    @cached_property
    def _propensity(self) -> Propensity:
        return pair_propensity(self.study, self.pair)

    def _x(self, rows: Mask) -> Effects:
        outcome = self.study.outcome.values
        treated, control = self._by_arm((outcome, outcome), rows)
        imputed = (outcome - control(None), treated(None) - outcome)
        return Crossed(*self._by_arm(imputed, rows), self._propensity)

    def _r(self, fitter: CrossFitter, rows: Mask) -> Effects:
        sampling, treatment = self.study.sampling, self.contrast.treatment
        inside = np.abs(treatment) > 1e-6
        weights = treatment**2 * (1.0 if sampling.weights is None else sampling.weights)
        ratio = np.divide(self.contrast.outcome, treatment, out=np.zeros(len(rows)), where=inside)
        weighted = replace(fitter, sampling=replace(sampling, weights=weights))
        return Regression(weighted.fit(ratio, rows=rows & inside))
