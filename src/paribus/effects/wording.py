"""Effects and assumptions in sentences."""

from collections.abc import Sequence

from paribus.data import Dataset
from paribus.effects.question import Question
from paribus.effects.roles import Outcome
from paribus.results import number, span
from paribus.results.phrases import GRAPH_IS_RIGHT, independence, names
from paribus.stats.estimate import Estimate
from paribus.stats.wording import coverage, enough_digits


def everyone(question: Question) -> str:
    """The population of an answer that has no narrower target, to follow "in"."""
    selected = question.graph is not None and question.graph.selected
    return "the units selected into the study" if selected else "the whole study population"


def change(value: Estimate, outcome: Outcome, scale: str = "difference") -> str:
    """What the treatment does, from the verb on: "raises the mean of y by 2 (95% ...)"."""
    interval, label = value.interval, f"{coverage(value.level)} interval"
    if scale != "difference":
        what = outcome.quantity
        if scale == "odds_ratio":
            what = what.replace("the probability", "the odds", 1)
        digits = enough_digits(interval, 3)
        ratio = number(value.estimate, digits)
        return f"multiplies {what} by {ratio} ({label} {span(interval, digits)})"
    factor, unit, digits = (100, " percentage points", 3) if outcome.binary else (1, "", 4)
    digits = enough_digits(interval, digits)
    low, high = (number(factor * end, digits, signed=True) for end in interval)
    size = number(factor * value.estimate, digits, signed=True)
    return f"changes {outcome.quantity} by {size}{unit} ({label} {low} to {high})"


def certainty(interval: tuple[float, float], scale: str = "difference") -> str:
    null = float(scale != "difference")
    if interval[0] <= null <= interval[1]:
        return "The interval runs from a decrease to an increase, so the direction is not settled."
    way = "an increase" if interval[0] > null else "a decrease"
    return f"The whole interval lies on the side of {way}."


def adjustment_assumptions(
    question: Question, dataset: Dataset, covariates: Sequence[str]
) -> list[str]:
    """What any estimate by adjustment rests on."""
    treatment, outcome = question.treatment, question.outcome
    if question.randomised:
        said = [f"{treatment} was assigned at random, with the same chances for everyone."]
    else:
        apart = f"Apart from {names(covariates)}, nothing" if covariates else "Nothing"
        said = [f"{apart} affects both {treatment} and {outcome}. No data can confirm this."]
    if question.graph is not None:
        said.insert(0, GRAPH_IS_RIGHT)
    elif covariates:
        said.append(f"None of the covariates is itself affected by {treatment}.")
    gaps = [name for name in covariates if dataset[name].missing.any()]
    if gaps and not question.randomised:
        said.append(
            f"Where {names(gaps, 'or')} is missing, that is treated as a value of its own: the "
            "unrecorded value must not have swayed the treatment."
        )
    if dataset[outcome].missing.any():
        said.append(
            f"Among units with the same {names([treatment, *covariates])}, those without a "
            f"recorded {outcome} fared like those with one. The others are weighted or modelled "
            "to stand in for them."
        )
    return [*said, independence(clustered=dataset.sampling.cluster is not None)]
