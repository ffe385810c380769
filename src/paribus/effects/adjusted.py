"""The effect of a discrete treatment, by adjustment."""

from paribus.data import Dataset
from paribus.effects import stress
from paribus.effects.adjusted_result import AdjustedEffect
from paribus.effects.analysis import Analysis, subgroup_effects
from paribus.effects.covariates import Plan
from paribus.effects.methods import METHODS
from paribus.effects.question import Question
from paribus.effects.study import Study
from paribus.errors import DataError

ARGUMENTS = ("target", "by", "covariates", "benchmark", "negative_control", "placebo", "stability")


def estimate_adjusted(question: Question, dataset: Dataset, plan: Plan) -> AdjustedEffect:
    name = "aipw" if question.method == "auto" else question.method
    question.honour(f"the method {name!r}", *ARGUMENTS, *METHODS[name].arguments)
    study = Study.of(question, dataset, plan.covariates)
    if question.benchmark and (question.randomised or len(study.arms.pairs) > 1):
        raise DataError(
            "benchmark= applies to one contrast in an observational study. Name the two arms with "
            "treated= and control=, or leave it out."
        )
    analysis = Analysis.run(study, name)
    contrasts = [analysis.contrast(pair) for pair in study.arms.pairs]
    tests = []
    if question.negative_control is not None:
        tests.append(stress.negative_control(analysis, name, question.negative_control))
    if question.placebo:
        tests.append(stress.placebo(study, name))
    if question.stability:
        tests.append(stress.stability(analysis, name))
    return AdjustedEffect(
        question=question,
        dataset=study.dataset,
        value=contrasts[0] if len(contrasts) == 1 else None,
        method=name,
        reason=plan.reason,
        description=analysis.fit.description,
        adjusted_for=plan.covariates,
        assumptions=(*plan.assumptions(question, dataset), *analysis.fit.assumptions),
        analysis=analysis,
        selected=plan.selected,
        by_subgroup={} if question.by is None else subgroup_effects(study, name, question.by),
        benchmarks=stress.benchmarks(analysis, name, question.benchmark)
        if question.benchmark
        else (),
        stress_tests=tuple(tests),
    )
