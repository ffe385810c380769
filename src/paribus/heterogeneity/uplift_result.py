"""The answer of `estimate_uplift`. It holds per-row effects, but shows aggregates only."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paribus.data import Floats, Label, Schema
from paribus.data.sampling import generator
from paribus.effects.reproduce import data_section, reproduce_section
from paribus.effects.wording import change
from paribus.heterogeneity.budget import recommend_in_batches
from paribus.heterogeneity.curves import Curve, Ranking
from paribus.heterogeneity.evidence import Heterogeneity
from paribus.heterogeneity.inputs import by_row, columns_or_vector, write_rows
from paribus.heterogeneity.learners import Effects
from paribus.heterogeneity.planning import Planned
from paribus.heterogeneity.policy import Goal, Rule, recommend
from paribus.heterogeneity.summaries import estimates_panel, estimates_table
from paribus.results import (
    Band,
    Block,
    Bullets,
    Chart,
    Line,
    Panel,
    Result,
    Section,
    Table,
    Text,
    number,
    percent,
    span,
)
from paribus.results.phrases import names
from paribus.stats.estimate import Estimate
from paribus.stats.wording import coverage, p_text

_POLICIES = {"uniform": "The same for all", "tree": "The rules below", "model": "Row by row"}


@dataclass(frozen=True, eq=False)
class ArmUplift:
    """One arm against the control. `ranking` and `by_rank` come from the held-out half."""

    arm: Label
    contrast: str
    average: Estimate
    ranking: Ranking
    by_rank: Mapping[str, Estimate]
    weights: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Policy:
    """`gain` is per head of the population, net of costs, over giving everyone the control."""

    shares: Mapping[Label, float]
    gain: Estimate
    over_uniform: Estimate


@dataclass(frozen=True, eq=False)
class Leaf:
    """A rule of the tree, and the net gain for each unit that it treats in the held-out half."""

    rule: Rule
    arm: Label
    share: float
    gain: Estimate | None

    def to_dict(self) -> dict[str, Any]:
        rule = {"condition": self.rule.condition, "arm": self.arm, "fraction": self.rule.fraction}
        return rule | {"share": self.share, "gain": self.gain}


@dataclass(frozen=True, repr=False, eq=False)
class Uplift(Result):
    """`policies` holds "uniform" (the best that ignores the features), "tree" and "model"."""

    planned: Planned
    arguments: Mapping[str, Any]
    method: str
    goal: Goal
    heterogeneity: Heterogeneity
    arms: tuple[ArmUplift, ...]
    policies: Mapping[str, Policy]
    tree: tuple[Leaf, ...]
    models: tuple[Effects, ...]

    @property
    def schema(self) -> Schema:
        """The features that new rows must have, with the labels seen at fit."""
        return self.planned.schema

    @property
    def control(self) -> Label:
        """The arm that the others are compared with."""
        arms = self.planned.study.arms
        return arms.labels[arms.pairs[0][1]]

    @property
    def random_state(self) -> int:
        """The seed, which also draws lots where rows tie for the last of the budget."""
        return self.planned.study.question.random_state

    @cached_property
    def _effects(self) -> list[Floats]:
        dataset, n_rows = self.planned.study.dataset, self.planned.n_rows
        return [by_row(model(None), dataset, n_rows) for model in self.models]

    def _predict(self, data: Any) -> list[Floats]:
        if data is None:
            return self._effects
        features = self.schema.encode(data)
        return [model(features) for model in self.models]

    @property
    def effects(self) -> Floats:
        """Each row's cross-fitted effect, with a column for each of several `arms`."""
        return self.predict()

    def predict(self, data: Any = None) -> Floats:
        """The effects for new rows."""
        return columns_or_vector(self._predict(data))

    def recommend(self, data: Any = None) -> NDArray[Any]:
        """The arm with the highest net gain for each row, within the budget for these rows."""
        return self._recommend(self._predict(data), own=data is None)

    def _recommend(self, effects: Sequence[Floats], *, own: bool) -> NDArray[Any]:
        gains = self.goal.gains(effects)
        mass: Floats = np.ones(len(gains))
        if own:
            study = self.planned.study
            mass = np.bincount(study.dataset.rows, study.sampling.mass, len(gains)).astype(
                np.float64
            )
        used, rng = mass > 0, generator(self.random_state, 3, 1)
        chosen = np.full(len(gains), None, dtype=object)
        chosen[used] = self._labels[recommend(gains[used], mass[used], self.goal.budget, rng)]
        return chosen

    @property
    def _labels(self) -> NDArray[Any]:
        return np.array([self.control, *(arm.arm for arm in self.arms)], dtype=object)

    def _columns(self, effects: Sequence[Floats], arms: NDArray[Any]) -> dict[str, NDArray[Any]]:
        several = len(self.arms) > 1
        headings = [f"effect of {arm.arm}" if several else "effect" for arm in self.arms]
        return dict(zip(headings, effects, strict=True)) | {"recommended": arms}

    def predictions(self, data: Any = None) -> dict[str, NDArray[Any]]:
        """The columns that `paribus predict` writes: each arm's effect, and the arm to give."""
        effects = self._predict(data)
        return self._columns(effects, self._recommend(effects, own=data is None))

    def predictions_in_batches(self, batches: Iterable[Any]) -> Iterator[dict[str, NDArray[Any]]]:
        """`predictions` for a table that comes in pieces, with one budget for the whole of it."""
        if self.goal.budget is None:
            yield from map(self.predictions, batches)
            return
        rng = generator(self.random_state, 3, 1)
        for effects, arms in recommend_in_batches(map(self._predict, batches), self.goal, rng):
            yield self._columns(effects, self._labels[arms])

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Write each row's effects and recommended arm as CSV, in the order of the data."""
        self.provenance.protect(path)
        return write_rows(path, self.predictions())

    @property
    def title(self) -> str:
        question = self.planned.study.question
        return f"For whom does {question.treatment} change {question.outcome}?"

    @property
    def answer(self) -> str:
        evidence, features = self.heterogeneity, names(self.planned.features)
        if evidence.found:
            return f"The effect differs from one unit to another ({p_text(evidence.p_value)})."
        return (
            f"These data show no clear difference in the effect by {features} "
            f"({p_text(evidence.p_value)}). There may be one too small to see here, but do not "
            "read the per-row effects or the rules as real differences."
        )

    def sections(self) -> Sequence[Section]:
        study = self.planned.study
        averages = [
            f"On average, {arm.contrast} {change(arm.average, study.outcome)}." for arm in self.arms
        ]
        for contrast, terms in self.heterogeneity.modifiers.items():
            for sign, word in ((1, "higher"), (-1, "lower")):
                found = [term for term, direction in terms.items() if direction == sign]
                if found:
                    averages.append(f"The effect of {contrast} is {word} with {names(found)}.")
        answer: list[Block] = [Text(self.answer, lead=True), Bullets(averages)]
        if not any(arm.ranking.autoc.std_error for arm in self.arms):  # There are no curves.
            answer.append(self._average_chart())
        return [
            Section("Answer", answer),
            Section("Whom to treat", self._policy_blocks()),
            *(
                Section(f"Ranking by {arm.contrast}", self._ranking_blocks(arm))
                for arm in self.arms
            ),
            Section("What this rests on", [Bullets(self.planned.assumptions)]),
            data_section(study.dataset),
            Section("Method", self._method_blocks(), detail=True),
            reproduce_section("estimate_uplift", "uplift", study.dataset, self.arguments),
        ]

    def _policy_blocks(self) -> list[Block]:
        study, goal = self.planned.study, self.goal
        control = study.arms.say(study.arms.pairs[0][1])
        terms = f"A gain is a {'rise' if goal.sign > 0 else 'fall'} in {study.outcome.quantity}"
        terms += ", net of costs," if any(goal.costs) else ""
        terms += f" for each head of the population, over giving everyone {control}."
        if goal.budget is not None:
            terms += f" At most {percent(goal.budget, 0)} may be treated."
        if not self.heterogeneity.found:
            verdict = "Targeting is not shown to do better than the same choice for all."
        elif max(self.policies[name].over_uniform.interval[0] for name in ("tree", "model")) > 0:
            verdict = "Targeting did better than the same choice for all."
        else:
            verdict = "Targeting did not do clearly better than the same choice for all."
        policies = Table(
            ["Policy", "Treats", "Gain", "Over the same for all"],
            [
                [
                    _POLICIES[name],
                    self._treats(policy),
                    _with_interval(policy.gain),
                    _with_interval(policy.over_uniform) if name != "uniform" else "",
                ]
                for name, policy in self.policies.items()
            ],
            f"Valued on the held-out half, with {coverage(study.question.level)} intervals.",
        )
        rules = Table(
            ["If", "Share", "Give", "Gain for each one treated"],
            [
                [
                    leaf.rule.condition,
                    percent(leaf.share, 0),
                    study.arms.say(study.arms.labels.index(leaf.arm))
                    + f" to a random {percent(leaf.rule.fraction, 0)}" * (leaf.rule.fraction < 1),
                    "" if leaf.gain is None else _with_interval(leaf.gain),
                ]
                for leaf in self.tree
            ],
            "The rules, learned from the other half.",
        )
        return [Text(f"{verdict} {terms}"), policies, rules]

    def _average_chart(self) -> Chart:
        averages = {arm.contrast: arm.average for arm in self.arms}
        axis = f"Average effect on {self.planned.study.outcome.name}"
        return Chart([estimates_panel(averages, axis)], "The effect over all rows.")

    def _treats(self, policy: Policy) -> str:
        parts = [
            percent(share, 0) + f" {arm}" * (len(self.arms) > 1)
            for arm, share in policy.shares.items()
            if share > 0
        ]
        return ", ".join(parts) or "nobody"

    def _ranking_blocks(self, arm: ArmUplift) -> list[Block]:
        ranking, outcome = arm.ranking, self.planned.study.outcome.name
        areas = {"Qini coefficient": ranking.qini_coefficient, "AUTOC": ranking.autoc}
        if ranking.autoc.std_error == 0:
            return [Text("The model gave every held-out row the same effect, so nobody is ranked.")]
        gain = f"{'Rise' if self.goal.sign > 0 else 'Fall'} in {outcome}"
        at_random = Line([0, 1], [0, ranking.qini.estimate[-1]], "At random", -1, dashed=True)
        level = Line([0, 1], [0, 0], series=-1, dashed=True)
        panels = [
            _curve_panel(ranking.qini, at_random, f"{gain}, per head", "Qini curve"),
            _curve_panel(
                ranking.toc, level, f"{gain}, over average", "Extra effect in the top share"
            ),
        ]
        blocks: list[Block] = []
        if arm.by_rank:
            panels.append(estimates_panel(arm.by_rank, f"Effect on {outcome}", "Effect by rank"))
            caption = "The effect in the held-out half, from those predicted to gain most."
            blocks.append(estimates_table("Rank", arm.by_rank, caption))
        return [
            *blocks,
            estimates_table("Area", areas, "Both are zero for a ranking no better than chance."),
            Chart(panels, f"{arm.contrast}: the held-out half, before costs. Bands are pointwise."),
        ]

    def _method_blocks(self) -> list[Block]:
        evidence = self.heterogeneity
        text = (
            f"{self.planned.plan.reason} Effects were learned from a random half of the rows and "
            "judged on the other half by doubly robust scores. The verdict on heterogeneity joins "
            "two tests: that held-out rows predicted to gain more did so "
            f"({p_text(evidence.ranking_p_value)}), and that the effect has a trend in some "
            f"feature, over all the rows ({p_text(evidence.features_p_value)}). Per-row effects "
            "were then cross-fitted on all the rows, with these weights."
        )
        rows = [
            [name, *(percent(arm.weights[name], 0) for arm in self.arms)]
            for name in self.arms[0].weights
        ]
        return [Text(text), Table(["Learner", *(arm.contrast for arm in self.arms)], rows)]

    def facts(self) -> dict[str, Any]:
        return {
            "answer": self.answer,
            "heterogeneity": self.heterogeneity,
            "arms": self.arms,
            "policies": self.policies,
            "tree": self.tree,
            "control": self.control,
            "lower_is_better": self.goal.sign < 0,
            "costs": {arm.arm: cost for arm, cost in zip(self.arms, self.goal.costs, strict=True)},
            "budget": self.goal.budget,
            "method": self.method,
        } | self.planned.facts()


def _with_interval(estimate: Estimate) -> str:
    if estimate.std_error == 0:
        return number(estimate.estimate, 3)
    return f"{number(estimate.estimate, 3)} ({span(estimate.interval, 3)})"


def _curve_panel(curve: Curve, reference: Line, y_label: str, title: str) -> Panel:
    line = Line(curve.share, curve.estimate, "By predicted effect" if reference.label else "")
    marks = (Band(curve.share, curve.low, curve.high), line, reference)
    return Panel(marks, "Share treated, from the top", y_label, title)
