"""Stress tests, on request. Each refits every model from nothing."""

from dataclasses import replace

import numpy as np

from paribus.data import Floats, Ints
from paribus.data.sampling import generator, totals
from paribus.effects.analysis import Analysis
from paribus.effects.roles import Outcome
from paribus.effects.sensitivity import Benchmark
from paribus.effects.study import Study
from paribus.errors import DataError, NotEstimable, listing
from paribus.results import Check, number
from paribus.stats.estimate import Estimate, joint_p_value

N_PLACEBOS = 5
N_SUBSAMPLES = 6
# A jackknife counts twice what a learned model adds to the variance (Efron and Stein 1981).
_LEARNED_EXCESS = 1.5
_PLACEBO_STREAM, _SUBSAMPLE_STREAM = 101, 102


def benchmarks(
    analysis: Analysis, method: str, covariates: tuple[str, ...]
) -> tuple[Benchmark, ...]:
    """The strength of each named covariate: what is lost when the analysis is run without it."""
    study, found = analysis.study, []
    unknown = [name for name in covariates if name not in study.covariates]
    if unknown:
        raise DataError(
            f"benchmark= names {listing(unknown)}, which was not adjusted for. Choose from "
            f"{listing(study.covariates, last='or')}."
        )
    pair = study.arms.pairs[0]
    long = analysis.sensitivity(pair)
    for name in covariates:
        rest = tuple(other for other in study.covariates if other != name)
        short = Analysis.run(replace(study, covariates=rest), method).sensitivity(pair)
        gains = (
            short.outcome_variance.estimate / (long.outcome_variance.estimate or 1e-300) - 1,
            long.weight_variance.estimate / short.weight_variance.estimate - 1,
        )
        outcome_share, treatment_share = np.clip(gains, 0, 0.95).tolist()
        bounds = long.bounds(outcome_share, treatment_share)
        found.append(Benchmark(name, outcome_share, treatment_share, bounds))
    return tuple(found)


def _differences(study: Study, method: str) -> list[Estimate]:
    """The contrasts as differences, with no model kept from the study that this one came from."""
    study = replace(study, question=replace(study.question, scale="difference"), parent=None)
    study.check_sizes()
    analysis = Analysis.run(study, method)
    return [analysis.contrast(pair, "difference") for pair in study.arms.pairs]


def _dealt(study: Study, shares: Floats, rng: np.random.Generator) -> tuple[Study, Ints]:
    """Deal each row's counted units among some parts, and give every resulting row its part."""
    counts = rng.multinomial(study.sampling.units.astype(np.int64), shares)
    rows, part = np.nonzero(counts)
    split = study.within(rows)
    sampling = replace(split.sampling, counts=counts[rows, part].astype(np.float64), keys=None)
    return replace(split, dataset=replace(split.dataset, sampling=sampling), parent=None), part


def _shuffled(study: Study, rng: np.random.Generator) -> Study:
    """By whole clusters where the treatment was given to whole clusters, and else by units."""
    codes, sampling = study.arms.codes, study.sampling
    cluster = sampling.cluster
    given = codes if cluster is None else codes[np.unique(cluster, return_index=True)[1]]
    if cluster is not None and np.array_equal(codes, given[cluster]):
        codes = rng.permutation(given)[cluster]
    elif sampling.counts is None:
        codes = rng.permutation(codes)
    else:
        study, codes = _dealt(study, totals(codes, sampling.units) / sampling.units.sum(), rng)
    return replace(study, arms=replace(study.arms, codes=codes))


def placebo(study: Study, method: str) -> Check:
    """A shuffled treatment has no effect, so the method should find none."""
    p_values, sizes = [], []
    for draw in range(N_PLACEBOS):
        rng = generator(study.question.random_state, _PLACEBO_STREAM, draw)
        try:
            effects = _differences(_shuffled(study, rng), method)
        except NotEstimable:
            return Check("Placebo treatment", "cannot tell", "A shuffle left too little overlap.")
        p_values.append(joint_p_value(effects))
        sizes.append(effects[0].estimate)
    finding = (
        f"With the treatment shuffled {N_PLACEBOS} times, the difference ran from "
        f"{number(min(sizes), 3)} to {number(max(sizes), 3)}"
    )
    if min(p_values) < 0.05 / N_PLACEBOS:
        return Check("Placebo treatment", "contradicts", f"{finding}, beyond what chance allows.")
    finding += ", as chance allows. This tests the method, and not for hidden confounding."
    return Check("Placebo treatment", "supports", finding)


def negative_control(analysis: Analysis, method: str, name: str) -> Check:
    """The "effect" on an outcome that the treatment cannot change is the bias, made visible."""
    study, title = analysis.study, "Negative control"
    column = study.dataset[name]
    two_words = (
        column.levels is not None and column.n_distinct == 2 and column.affirmative() is None
    )
    outcome = Outcome.read(column, column.labels[1] if two_words else None)
    try:
        effects = _differences(replace(study, outcome=outcome), method)
    except NotEstimable as error:
        return Check(title, "cannot tell", str(error))
    finding = f"The apparent effect on {name}, which should be none, is {effects[0]}."
    if joint_p_value(effects) < 0.05:
        return Check(
            title, "contradicts", f"{finding} Something confounds it that was not adjusted for."
        )
    main = analysis.contrast(study.arms.pairs[0], "difference").estimate
    widest = max(map(abs, effects[0].interval)) / outcome.spread(study.sampling)
    if widest > abs(main) / study.outcome.spread(study.sampling):
        return Check(
            title, "cannot tell", f"{finding} A bias as large as the effect could hide in that."
        )
    return Check(title, "supports", finding)


def stability(analysis: Analysis, method: str) -> Check:
    """Leave out a sixth of the units in turn, and compare the spread with the standard error."""
    from scipy.special import chdtrc

    study, title = analysis.study, "Subsample stability"
    rng = generator(study.question.random_state, _SUBSAMPLE_STREAM)
    try:
        if study.sampling.counts is None or study.sampling.cluster is not None:
            part = study.sampling.folds(N_SUBSAMPLES, rng, study.arms.codes)
        else:
            study, part = _dealt(study, np.full(N_SUBSAMPLES, 1 / N_SUBSAMPLES), rng)
        sizes = [
            _differences(study.within(part != k), method)[0].estimate for k in range(N_SUBSAMPLES)
        ]
    except NotEstimable:
        return Check(title, "cannot tell", "Without a sixth of the data, there is no answer.")
    # The grouped jackknife's variance, which should match the one that was reported.
    variance = (N_SUBSAMPLES - 1) * float(np.var(sizes))
    reported = analysis.contrast(study.arms.pairs[0], "difference").std_error ** 2
    if "learner" in analysis.method.arguments and analysis.study.fitter.cells is None:
        reported *= _LEARNED_EXCESS
    finding = (
        f"Leaving out a sixth of the data in turn, the difference ran from {number(min(sizes))} "
        f"to {number(max(sizes))}"
    )
    if chdtrc(N_SUBSAMPLES - 1, (N_SUBSAMPLES - 1) * variance / (reported or 1e-300)) < 0.01:
        return Check(title, "contradicts", f"{finding}, which is more than its error allows.")
    return Check(title, "supports", f"{finding}, as its error allows.")
