"""Which data an effect is estimated from: the table, its strata, a stream or a sample."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from paribus.data import Dataset
from paribus.data.streams import Extent, Stream
from paribus.data.streams.collapse import collapse
from paribus.effects.adjusted import answer, estimate_adjusted, method_of
from paribus.effects.adjusted_result import AdjustedEffect
from paribus.effects.analysis import check_subgroups, refuse_negative_ratio
from paribus.effects.covariates import Plan
from paribus.effects.question import Question
from paribus.effects.roles import MAX_NUMERIC_ARMS
from paribus.effects.streamed.training import Training
from paribus.effects.streamed.whole import Whole
from paribus.learning.cells import MAX_STRATA
from paribus.runtime.cluster import budget, size_text

# A table of counts is cut into about this many pieces a row before it is analysed.
_PIECES = 10
# An outcome with more values than this is summarised by its mean and variance in each stratum.
_FEW_OUTCOMES = 32


def _strata(question: Question, stream: Stream) -> Dataset | None:
    if question.placebo or question.stability:  # these shuffle and split single rows
        return None
    values = stream.census.values.get(question.outcome)
    numeric = stream.outline[question.outcome].levels is None and question.positive is None
    many = numeric and (values is None or len(values.distinct) > _FEW_OUTCOMES)
    most = max(stream.capacity // _PIECES, 1000)
    return collapse(stream, most, question.outcome if many else None)


def in_memory(question: Question, stream: Stream) -> Dataset:
    """For a method that needs its rows together: all of them as counts, or else a sample."""
    if stream.held is not None:
        return question.checked(stream.held)
    # Matching answers with pairs of rows, and a curve is not a matter of means.
    values = stream.census.values.get(question.treatment)
    exact = (
        question.method != "matching"
        and values is not None
        and len(values.distinct) <= MAX_NUMERIC_ARMS
    )
    return question.checked((_strata(question, stream) if exact else None) or stream.subset())


def can_stream(question: Question, stream: Stream) -> bool:
    """Whether the question is one for AIPW, and not about a dose."""
    values = stream.census.values.get(question.treatment)
    labelled = stream.outline[question.treatment].levels is not None
    arms = values is not None and (labelled or len(values.distinct) <= MAX_NUMERIC_ARMS)
    return arms and question.method in ("auto", "aipw")


def estimate_streamed(question: Question, stream: Stream, plan: Plan) -> AdjustedEffect:
    """AIPW on every row. The models are fitted, and the checks are run, on a sample."""
    method_of(question)
    census = stream.census
    refuse_negative_ratio(
        question, census.lowest[question.outcome] if question.positive is None else 0
    )
    sizes = [
        len(census.values[n].distinct) if n in census.values else 2**20 for n in plan.covariates
    ]
    if question.learner is None and max(sizes, default=0) <= MAX_STRATA:
        table = _strata(question, stream)
        if table is not None and table.features(plan.covariates).strata(MAX_STRATA) is not None:
            return estimate_adjusted(question, question.checked(table), plan)
    study = Training.drawn_from(question, stream, plan.covariates)
    question.checked(study.dataset)
    if question.by is not None:
        check_subgroups(study.dataset[question.by])
    result = answer(study, plan, partial(Whole.of, stream))
    n_trained = Extent.of(study.dataset).n_rows
    said = (
        f"The estimates and their intervals use all {stream.extent.n_rows:,} rows, read in "
        "batches. The models behind the adjustment were trained on "
        f"{stream.portion(study.dataset)}, as many as the memory budget of {size_text(budget())} "
        "allows. The checks, except that of hidden confounding, rest on that sample."
    )
    return replace(result, description=f"{result.description} {said}", n_training_rows=n_trained)
