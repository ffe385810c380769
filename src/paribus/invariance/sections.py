"""Invariant causes, in words, tables and charts."""

import numpy as np

from paribus.invariance.diagnostics import ResidualSummary
from paribus.invariance.result import InvariantCauses
from paribus.invariance.wording import braces
from paribus.results import (
    Block,
    Bullets,
    Chart,
    Intervals,
    Panel,
    Rule,
    Section,
    Table,
    Text,
    span,
)
from paribus.results.phrases import names
from paribus.stats.wording import coverage, enough_digits, p_cell, p_text

_MOST_SETS = 8
_MOST_ENVIRONMENTS = 15


def describe(result: InvariantCauses) -> list[Section]:
    sections = [Section("Answer", _answer(result))]
    if result.status != "no invariant set":
        sections += [Section("Predictors", [_predictors(result)]), Section("Sets", _sets(result))]
    if result.checks:
        sections.append(Section("Checks", result.checks))
    sizes = [[label, f"{size:,}"] for label, size in result.sizes.items()]
    return [
        *sections,
        Section("Residuals by environment", [_residuals(result)], detail=True),
        Section("What this rests on", [Bullets(_assumptions(result))]),
        Section("What was done to the data", [Bullets([_data(result), *result.notes])]),
        Section("Environments", [Table([result.environment, "Units"], sizes)], detail=True),
    ]


def _answer(result: InvariantCauses) -> list[Block]:
    outcome, level = result.outcome, coverage(1 - result.alpha)
    if result.status == "causes found":
        verb = "is a direct cause" if len(result.causes) == 1 else "are direct causes"
        lead = f"{names(sorted(result.causes), limit=24)} {verb} of {outcome}"
        lead += f", with {level} confidence"
        lead += " if screening kept every cause." if result.screened_out else "."
        more = (
            "A predictor that is not named may be a cause too: these environments do not show it."
        )
        if len(result.causes) == len(result.predictors):
            more = "The outcome's relation to the predictors is stable only with all of them."
    elif result.status == "too alike":
        lead = f"The environments are too alike to name a cause of {outcome}."
        more = (
            f"{outcome} does not clearly differ between them, even with no predictor."
            if not result.minimal_sets[0]
            else "They do differ, but several sets account for that, with no predictor in common."
        )
        more += " More rows, or an environment that moves other predictors, would help."
    else:
        lead = (
            f"No set of predictors is invariant, so no cause of {outcome} can be named: the model "
            f"is rejected ({p_text(result.p_value)})."
        )
        reasons = [
            "an environment acts on the outcome itself",
            "a cause is missing" + (" or was screened out" if result.screened_out else ""),
        ]
        if result.method != "nonlinear":
            reasons.append("the relation is not linear (try the nonlinear test)")
        if result.method == "linear":
            reasons.append("a confounder is hidden (try allowing for one)")
        more = f"It may be that {', that '.join(reasons[:-1])}, or that {reasons[-1]}."
        if result.p_value > 0 or result.method in ("linear", "logistic"):
            more += f" The set that came closest is {braces(result.best_set)}."
    return [Text(lead, lead=True), Text(more)]


def _predictors(result: InvariantCauses) -> Table:
    rows = []
    for name in sorted(result.predictors, key=lambda name: result.p_values[name] > result.alpha):
        start = ["yes" if name in result.causes else "cannot tell", p_cell(result.p_values[name])]
        terms = [term for term in result.confidence_sets if result.term_owners[term] == name]
        for term in terms:
            pieces = result.confidence_sets[term]
            text = " or ".join("0" if p == (0, 0) else span(p, enough_digits(p, 3)) for p in pieces)
            rows.append([term, *start, "any value" if pieces == [(-np.inf, np.inf)] else text])
        if not terms:
            rows.append([name, *start])
    columns = ["Predictor", "Cause", "p-value"]
    if not result.confidence_sets:
        return Table(columns, rows)
    unit = result.outcome if result.event is None else "the log odds"
    errors = result.alpha * (1 if result.method == "hidden" else 2)
    caption = (
        f"Coefficients are the change in {unit} for one unit more. Each range spans all accepted "
        f"sets, and covers the causal coefficient with at least {100 * (1 - errors):g}% confidence."
    )
    return Table([*columns, "Coefficient"], rows, caption)


def _sets(result: InvariantCauses) -> list[Block]:
    n_sets, minimal = 2 ** len(result.predictors), result.minimal_sets
    text = f"Accepted {result.n_accepted:,} of {n_sets:,} sets."
    if result.method == "nonlinear" and result.n_tested < n_sets:
        text = (
            f"Accepted {result.n_accepted:,} of the {result.n_tested:,} sets tested. The other "
            f"{n_sets - result.n_tested:,} could not change the answer."
        )
    if result.method != "hidden":
        text += f" Of those, {braces(result.best_set)} predicts best."
    rows = [[braces(each), p_cell(result.p_value_of(each))] for each in minimal[:_MOST_SETS]]
    caption = f"The first {_MOST_SETS} of {len(minimal):,}." if len(minimal) > _MOST_SETS else ""
    return [Text(text), Table(["Smallest accepted sets", "p-value"], rows, caption)]


def _residuals(result: InvariantCauses) -> Chart:
    sizes = np.array(list(result.sizes.values()))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS])
    labels = [f"{result.environment} = {list(result.sizes)[i]}" for i in shown]

    def panel(summary: ResidualSummary) -> Panel:
        means, reach = np.array(summary.means)[shown], np.array(summary.deviations)[shown]
        if result.event is not None:
            reach = 2 * reach / np.sqrt(sizes[shown])
        given = summary.predictors
        title = "Given " + (", ".join(given) or "nothing")
        if len(given) > 4:
            everything = len(given) == len(result.predictors)
            title = f"Given {'all' if everything else 'the best'} {len(given)} predictors"
        mask = sum(1 << result.predictors.index(name) for name in given)
        tested = result.verdicts.p_values[result.verdicts.masks == mask]
        accepted = bool(len(tested) and tested[0] > result.alpha)
        if len(tested):
            title += f": {'accepted' if accepted else 'rejected'}"
        colour = 0 if accepted else 1 if len(tested) else -1
        bars = Intervals(means, means - reach, means + reach, np.arange(len(shown)), series=colour)
        width = "SD" if result.event is None else "2 SE"
        axis = f"Residual of {result.outcome} (mean ± {width})"
        return Panel([Rule(x=0), bars], axis, title=title, rows=labels)

    spread = "one standard deviation" if result.event is None else "two standard errors"
    caption = (
        f"The mean residual in each environment, and {spread} either side. Under an invariant set "
        "the environments agree. A set can also fail on its slopes, which this does not show."
    )
    if len(shown) < len(sizes):
        caption += f" These are the {len(shown)} largest of {len(sizes):,} environments."
    return Chart([panel(summary) for summary in result.residuals], caption)


def _assumptions(result: InvariantCauses) -> list[str]:
    outcome = result.outcome
    items = [f"The environment changes {outcome} only through the predictors."]
    if result.method == "hidden":
        items.append("Unobserved causes may exist, but the environment does not change them.")
    else:
        items.append(
            f"Nothing unobserved causes both {outcome} and a predictor. Otherwise a named "
            "predictor may be an indirect cause."
        )
    if result.method == "nonlinear":
        items.append("The outcome's dependence on its causes is smooth enough to be learned.")
    elif result.event is None:
        items.append(f"{outcome} is linear in its causes, plus noise of one variance.")
    else:
        items.append(f"The log odds of {outcome} are linear in its causes.")
    if result.screened_out:
        items.append(
            f"Screening kept the {len(result.predictors)} predictors that bear most on {outcome} "
            f"and left out {names(result.screened_out)}. The guarantee is reduced by the chance "
            "that a cause is among those; a weak cause is the likeliest to be."
        )
    return items


def _data(result: InvariantCauses) -> str:
    sizes = result.sizes.values()
    each = f"{min(sizes):,}" + (f" to {max(sizes):,}" if max(sizes) > min(sizes) else "")
    return f"{sum(sizes):,} units in {len(sizes):,} environments, of {each} each."
