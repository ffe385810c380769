"""The effect of a discrete treatment, by adjustment."""

from collections.abc import Callable
from dataclasses import replace

from paribus.data import Dataset
from paribus.effects import stress
from paribus.effects.adjusted_result import AdjustedEffect
from paribus.effects.analysis import Analysis
from paribus.effects.covariates import Plan
from paribus.effects.methods import METHODS
from paribus.effects.overlap import assess
from paribus.effects.question import Question
from paribus.effects.study import Study
from paribus.errors import DataError
from paribus.learning.cells import MIN_CELL
from paribus.results.phrases import names
from paribus.runtime.threads import serial_blas

ARGUMENTS = ("target", "by", "covariates", "benchmark", "negative_control", "placebo", "stability")


def _without_thin_arms(study: Study, method: str) -> Study:
    """Among several arms, compare those that the data can support, and name the others.

    The others' rows stay in the population.
    """

    def without(study: Study, arms: list[int], reason: str) -> Study:
        pairs = tuple(pair for pair in study.arms.pairs if not set(pair) & set(arms))
        if not pairs or not arms:
            return study
        note = f"Left out of the comparisons, {reason}: {names([*map(study.arms.say, arms)])}."
        return replace(
            study, arms=replace(study.arms, pairs=pairs), dataset=study.dataset.noting(note)
        )

    sizes = {arm: study.sampling.independent_among(study.seen(arm)) for arm in study.arms.compared}
    study = without(study, [arm for arm in sizes if sizes[arm] < MIN_CELL], "with too few outcomes")
    study.check_sizes()
    if len(study.arms.pairs) > 1:
        with serial_blas():
            supports = assess(study, METHODS[method].assignment(study), study.question.target)
        weak = [a for a, s in zip(study.arms.compared, supports, strict=True) if not s.sound]
        study = without(study, weak, "for lack of overlap with the target")
    return study


def estimate_adjusted(question: Question, dataset: Dataset, plan: Plan) -> AdjustedEffect:
    method_of(question)
    return answer(Study.of(question, dataset, plan.covariates, check=False), plan)


def method_of(question: Question) -> str:
    """The method's name, if it honours every argument."""
    name = "aipw" if question.method == "auto" else question.method
    question.honour(f"the method {name!r}", *ARGUMENTS, *METHODS[name].arguments)
    return name


def answer(
    study: Study, plan: Plan, extend: Callable[[Analysis], Analysis] | None = None
) -> AdjustedEffect:
    """Where the study is of a sample, `extend` carries its analysis over to all the rows."""
    question, name = study.question, method_of(study.question)
    single = len(study.arms.pairs) == 1
    study = _without_thin_arms(study, name)
    if question.benchmark and (question.randomised or not single):
        raise DataError(
            "benchmark= applies to one contrast in an observational study. Name the two arms with "
            "treated= and control=, or leave it out."
        )
    analysis = Analysis.run(study, name)
    study.fitter.check_learner_used()
    whole = analysis if extend is None else extend(analysis)
    contrasts = [whole.contrast(pair) for pair in study.arms.pairs]
    tests = []
    if question.negative_control is not None:
        tests.append(stress.negative_control(analysis, name, question.negative_control))
    if question.placebo:
        tests.append(stress.placebo(study, name))
    if question.stability:
        tests.append(stress.stability(analysis, name))
    benchmarks = stress.benchmarks(analysis, name, question.benchmark) if question.benchmark else ()
    if benchmarks and whole is not analysis:
        bounds = whole.sensitivity(study.arms.pairs[0]).bounds
        benchmarks = tuple(
            replace(b, bounds=bounds(b.outcome_share, b.treatment_share)) for b in benchmarks
        )
    return AdjustedEffect(
        question=question,
        dataset=study.dataset,
        value=contrasts[0] if single else None,
        method=name,
        reason=plan.reason,
        description=analysis.fit.description,
        adjusted_for=plan.covariates,
        assumptions=(*plan.assumptions(question, study.dataset), *analysis.fit.assumptions),
        analysis=whole,
        selected=plan.selected,
        by_subgroup={} if question.by is None else whole.subgroups(name, question.by),
        benchmarks=benchmarks,
        stress_tests=tuple(tests),
    )
