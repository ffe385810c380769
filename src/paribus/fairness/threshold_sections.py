"""A threshold policy in words, tables and charts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from paribus.errors import listing
from paribus.fairness import wording
from paribus.fairness.groups import name_of
from paribus.fairness.metrics import CRITERIA, title
from paribus.fairness.rules import CONSTRAINTS, Payoff
from paribus.fairness.wording import figure, sentence
from paribus.results import Block, Bullets, Chart, Section, Table, Text, Widget, number, percent

if TYPE_CHECKING:
    from paribus.fairness.thresholds import ThresholdPolicy


def _measure(policy: ThresholdPolicy) -> str:
    return "accuracy" if policy.goal.payoff == Payoff() else "profit per person"


def _policy(policy: ThresholdPolicy) -> Iterator[Block]:
    own, table = policy.alternatives[policy.constraint], policy.held_out
    margin = policy.goal.tolerance if policy.constraint in CRITERIA else 0
    kept = (
        f"keeps {percent(own.share)} of the most that selecting can gain"
        if math.isfinite(own.share)
        else "gains nothing over selecting no one"
    )
    yield Text(
        f"Under {CONSTRAINTS[policy.constraint]}{f' (to within {margin:g})' if margin else ''}, "
        f"the best policy {kept}. On held-out rows its {_measure(policy)} is "
        f"{figure(own.held_out_profit, *own.held_out_interval, share=False)}.",
        lead=True,
    )
    rules = list(policy.rules.values())
    rows = [[table.name(i), str(rules[i])] for i in range(len(rules))]
    yield Table([" & ".join(table.columns), f"Selected, by {policy.score}"], rows)
    if policy.randomised:
        yield Text(
            f"{percent(policy.lottery_share)} of people are decided by a lottery with seed "
            f"{policy.random_state}, which gives the same decisions on every call. If people with "
            "tied scores are decided in separate calls, give a key that identifies each. To do "
            "without a lottery, turn randomise off and give a tolerance."
        )
    if policy.pooled and policy.constraint != "single_threshold":
        yield Text(
            f"The rules for {listing(map(name_of, policy.pooled))} lean on the scores of other "
            "groups, because their own are few and do not differ detectably. This narrows the "
            "gaps among new people, though in these data the rates may differ by chance."
        )


def _held_out(policy: ThresholdPolicy) -> Iterator[Block]:
    names = list(policy.held_out.readings)
    yield Text("Each person is decided by a policy that was fitted without them.")
    yield wording.metric_table(policy.held_out, names, policy.level)
    rows = [
        [sentence(title(rate)), gap.verdict, gap.pair, figure(gap.estimate, *gap.simultaneous)]
        for rate, gap in policy.held_out_gaps.items()
    ]
    if rows:
        yield Table(["Rate", "Verdict", "Deciding pair", "Gap"], rows)
    panels = [wording.metric_panel(policy.held_out, name, policy.level) for name in names]
    yield Chart(panels, "Held-out rates in each group.")


def _alternatives(policy: ThresholdPolicy) -> Table:
    return Table(
        [
            "Constraint",
            "Share kept",
            f"Held-out {_measure(policy)}",
            "Selection gap",
            "TPR gap",
            "FPR gap",
        ],
        [
            [
                sentence(CONSTRAINTS[name]),
                percent(each.share, 2),
                number(each.held_out_profit),
                *(f"{gap:.3f}" if math.isfinite(gap) else "" for gap in each.gaps.values()),
            ]
            for name, each in policy.alternatives.items()
        ],
        "Shares and gaps are on the data of the fit. A gap is the highest rate less the lowest.",
    )


def sections(policy: ThresholdPolicy) -> list[Section]:
    payoff = policy.goal.payoff
    notes = [
        *policy.notes,
        f"A true positive earns {payoff.tp:g}, a false positive {payoff.fp:g}, a false negative "
        f"{payoff.fn:g} and a true negative {payoff.tn:g}.",
        "New people are assumed to resemble these. Rules that differ by group may be unlawful "
        "where they are used.",
    ]
    found = [Section("Answer", list(_policy(policy)))]
    if hidden := int((~policy.held_out.shown).sum()):
        notes.append(
            f"The rates of {hidden:,} very small group(s) are withheld to protect their members, "
            "who are left out of the totals too if they are very few in all."
        )
    if policy.held_out.shown.any():
        change = Text(
            "The change in each held-out rate from the best policy under "
            f"{CONSTRAINTS[policy.reference]}."
        )
        changes = wording.metric_table(policy.changes, list(policy.changes.readings), policy.level)
        found += [
            Section("Try other thresholds", [Widget("thresholds", policy.explorer)], detail=True),
            Section("On held-out rows", list(_held_out(policy))),
            Section("What each group gains or loses", [change, changes]),
        ]
    return [
        *found,
        Section("What each constraint costs", [_alternatives(policy)]),
        Section("What this rests on", [Bullets(notes)]),
    ]
