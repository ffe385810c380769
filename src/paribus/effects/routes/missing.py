"""Missing values, for the routes whose estimates are linear in the outcome."""

from collections.abc import Iterable, Sequence

import numpy as np

from paribus.data import Dataset, Floats, Ints
from paribus.effects.question import Question
from paribus.effects.routes.weighting import inverse_weights, require_support, support
from paribus.learning import CrossFitter
from paribus.results.phrases import independence, names


def cross_fitter(
    question: Question, dataset: Dataset, columns: Iterable[str], strata: Ints | None = None
) -> CrossFitter:
    features, sampling = dataset.features(columns), dataset.sampling
    return CrossFitter(
        features, sampling, strata, question.learner, question.random_state, question.n_jobs
    )


def completed(
    question: Question, dataset: Dataset, outcome: Floats, given: Sequence[str]
) -> Floats:
    """A stand-in for the outcome that is never missing, and has the same mean given `given`.

    It is the doubly robust pseudo-outcome (Robins, Rotnitzky and Zhao 1994). Dropping the rows
    instead would select on the treatment, which ties it to its hidden causes.
    """
    seen, sampling = ~np.isnan(outcome), dataset.sampling
    if seen.all():
        return outcome
    fitter = cross_fitter(question, dataset, given, seen.astype(np.intp))
    chance, expected = fitter.fit(seen, probability=True).held_out, fitter.fit(outcome).held_out
    weights = inverse_weights(seen, 1.0, chance, sampling)
    name = f"a recorded {question.outcome}"
    require_support(
        [support(name, np.ones(len(seen)), chance, seen, weights, sampling)],
        "an effect on an outcome that is missing for whole kinds of unit",
        "Restrict the data to the kinds of unit whose outcomes were recorded.",
    )
    return expected + np.where(seen, weights * (outcome - expected), 0.0)


def data_assumptions(
    question: Question, dataset: Dataset, given: Sequence[str], dropped: bool = False
) -> list[str]:
    """What is assumed of missing values and of independence. `given` predicts the outcome."""
    said = []
    if dropped:
        said.append("The rows dropped for a missing value are like the rest.")
    gaps = [name for name in given if dataset[name].missing.any()]
    if gaps:
        said.append(f"Where {names(gaps, 'or')} is missing, that is treated as a value of its own.")
    if dataset[question.outcome].missing.any():
        said.append(
            f"Among units with the same {names(given)}, those without a recorded "
            f"{question.outcome} fared like those with one, who stand in for them."
        )
    return [*said, independence(clustered=dataset.sampling.cluster is not None)]
