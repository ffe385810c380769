"""`estimate_mediation`: how much of an effect runs through its mediators."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from paribus.data import Dataset, as_names
from paribus.effects.api import ask
from paribus.effects.overlap import refuse_copies
from paribus.effects.question import Question
from paribus.effects.roles import Outcome, is_dose
from paribus.effects.routes import products
from paribus.effects.routes.controlled import controlled_means, read_values
from paribus.effects.routes.fragility import sensitivity_of
from paribus.effects.routes.mediation_plan import MediationPlan, plan_mediation
from paribus.effects.routes.mediation_result import Mediation, Split
from paribus.effects.routes.missing import data_assumptions
from paribus.effects.routes.nested import NestedMeans, load_mediators
from paribus.effects.routes.result import check_scale, compare
from paribus.effects.routes.weighting import support_check
from paribus.effects.study import Study
from paribus.errors import DataError, NotIdentifiable, check_choice
from paribus.results import recorded
from paribus.results.phrases import GRAPH_IS_RIGHT, names
from paribus.runtime.threads import serial_blas

Names = str | Iterable[str] | None


@recorded
def estimate_mediation(
    data: Any,
    *,
    treatment: str,
    outcome: str,
    mediators: Names = None,
    graph: Any = None,
    adjust: Names = None,
    held_at: Any = None,
    treated: Any = None,
    control: Any = None,
    positive: Any = None,
    scale: str = "difference",
    method: str = "auto",
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    categorical: Names = None,
    learner: Any = None,
    level: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Mediation:
    """Split the effect of `treatment` into a natural direct and an indirect part (Pearl 2001).

    The arguments that are not listed here are those of `estimate_effect`.

    Args:
        mediators: Columns of any type, taken together. With a graph, by default every measured
            node between the treatment and the outcome.
        adjust: In place of a graph, whatever affects two of treatment, mediators and outcome. Even
            in an experiment, mediators and outcome usually share causes.
        held_at: A value of the mediator, or one for each by name. It adds the controlled direct
            effect, which is the effect were the mediators held there for everyone.
        scale: "difference", whose parts add up to the total, or "risk_ratio" or "odds_ratio",
            whose parts multiply.
        method: "aipw" assumes no shape, and is the default for arms. "dml" multiplies slopes, and
            is the default for a dose.

    Raises:
        NotIdentifiable: Under the graph, the effect cannot be split at these mediators.
        NotEstimable: The arms' mediators or confounders overlap too little.
    """
    arguments = dict(locals())
    named = tuple(as_names(arguments.pop("mediators")))
    del arguments["held_at"]
    question, source = ask(**arguments)
    check_choice("method", method, ("auto", "aipw", "dml"))
    plan = plan_mediation(question, named)
    if plan.obstacle and held_at is None:
        raise NotIdentifiable(
            f"{plan.obstacle} Name {names(plan.intermediate)} among the mediators too, or ask for "
            "the controlled direct effect with held_at=."
        )
    others = (*plan.confounders, *plan.intermediate)
    dataset, dropped = load_mediators(question, source, plan.mediators, others)
    dose = is_dose(dataset[question.treatment])
    if dose and method == "aipw":
        raise DataError(f"{treatment!r} is a dose, and 'aipw' compares arms. Cut it into bands.")
    method = "dml" if dose or method == "dml" else "aipw"
    with serial_blas():
        split = (_by_products if method == "dml" else _by_nested_means)(
            question, dataset, plan, held_at
        )
    given = [question.treatment, *plan.mediators, *others]
    return Mediation(
        question=question,
        dataset=dataset,
        value=None,
        method=method,
        reason=plan.reason,
        description=split.description,
        adjusted_for=plan.confounders,
        assumptions=(
            *_assumptions(question, plan),
            *split.assumptions,
            *data_assumptions(question, dataset, given, dropped),
        ),
        mediators=plan.mediators,
        obstacle=plan.obstacle,
        split=split,
    )


def _by_nested_means(
    question: Question, dataset: Dataset, plan: MediationPlan, held_at: Any
) -> Split:
    study = Study.of(question, dataset, plan.confounders)
    arms, outcome = study.arms, study.outcome
    check_scale(question, outcome)
    outcome.require_ratio(arms, question.scale)
    refuse_copies(study)
    if len(arms.pairs) > 1:
        raise DataError(
            f"{arms.name!r} has several arms, and an effect is split for two at a time. Name them "
            "with treated= and control=."
        )
    columns = [dataset[name] for name in plan.mediators]
    values = None if held_at is None else read_values(held_at, columns)
    ((a, b),) = arms.pairs
    nested = NestedMeans.of(study, (*plan.mediators, *plan.intermediate))
    worlds = {"total": ((a, a), (b, b))}
    if not plan.obstacle:
        worlds |= {"direct": ((a, b), (b, b)), "indirect": ((a, a), (a, b))}
        # The other split is a second opinion, which thin overlap that way round must not forbid.
        if all(each.sound for each in nested.supports(b, a)):
            worlds |= {"total_direct": ((a, a), (b, a)), "pure_indirect": ((b, a), (b, b))}
    needed = dict.fromkeys(world for pair in worlds.values() for world in pair)
    means = {world: nested.mean(*world) for world in needed}
    effects = {name: compare(question, means[x], means[y]) for name, (x, y) in worlds.items()}
    supports = [each for world in needed if world != (b, a) for each in nested.supports(*world)]
    sensitivities = {
        name: sensitivity_of(
            (means[x] - means[y]).at_level(question.level),
            means[y],
            outcome,
            nested.residuals,
            nested.weights(*x)[0] - nested.weights(*y)[0],
        )
        for name, (x, y) in worlds.items()
        if name in ("direct", "indirect")
    }
    assumptions: tuple[str, ...] = ()
    if values is not None:
        held = controlled_means(nested, (a, b), values, plan.intermediate)
        first, second = held.means
        effects["controlled"], assumptions = compare(question, first, second), held.assumptions
        supports += held.supports
        sensitivities["controlled"] = sensitivity_of(
            (first - second).at_level(question.level),
            second,
            outcome,
            held.residuals,
            held.weights[0] - held.weights[1],
        )
    check = support_check(supports)
    return Split(
        arms, outcome, effects, sensitivities, check, nested.description, assumptions, values
    )


def _by_products(question: Question, dataset: Dataset, plan: MediationPlan, held_at: Any) -> Split:
    if held_at is not None:
        raise DataError(
            "With a dose or method='dml', the direct effect is the same wherever the mediators "
            "are held. Leave held_at= out, or use the default method on a treatment of two arms."
        )
    outcome = Outcome.read(dataset[question.outcome], question.positive)
    treatment, arms = products.read_treatment(question, dataset)
    paths = products.fit_paths(
        question, dataset, treatment, outcome, plan.mediators, plan.confounders, front_door=False
    )
    assert paths.direct is not None
    effects = {
        "total": paths.direct + paths.indirect,
        "direct": paths.direct,
        "indirect": paths.indirect,
    }
    return Split(
        arms,
        outcome,
        effects,
        paths.sensitivities,
        paths.check,
        products.DESCRIPTION,
        (paths.assumption,),
    )


def _assumptions(question: Question, plan: MediationPlan) -> list[str]:
    treatment, outcome, middle = question.treatment, question.outcome, names(plan.mediators)
    apart = f"Apart from {names(plan.confounders)}, nothing" if plan.confounders else "Nothing"
    known = names([treatment, *plan.confounders, *plan.intermediate])
    said = [
        f"{apart} affects {treatment} together with {middle} or with {outcome}.",
        f"Apart from {known}, nothing affects both {middle} and {outcome}. Randomising "
        f"{treatment} does not ensure this, and no data can confirm it.",
    ]
    if question.graph is not None:
        return [GRAPH_IS_RIGHT, *said]
    return said + [f"None of the confounders is itself affected by {treatment}."] * bool(
        plan.confounders
    )
