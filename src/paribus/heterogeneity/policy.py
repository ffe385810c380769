"""Whom to treat: row by row under a cost and a budget, or by a tree that a person can read.

`gains` has a column for each arm, holding its predicted benefit over the control less its cost.
Column 0 is the control's, and is zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.data import Features, Floats, Ints, Mask
from paribus.data.column import as_label
from paribus.runtime.threads import serial_blas

# Cuts for each number: as many as the questions allow, within these limits.
CUTS = (20, 100)
MAX_QUESTIONS = 400
# A rule must cover this share of the population and this many rows: it describes no individual.
MIN_SHARE, MIN_ROWS = 0.02, 20
# A split must win this share of what choosing row by row would win over choosing once for all.
MIN_GAIN = 0.05
_CHUNK = 8192


@dataclass(frozen=True)
class Goal:
    """`sign` is -1 where a lower outcome is better. `budget` is the share that may be treated."""

    sign: int
    costs: tuple[float, ...]
    budget: float | None

    def gains(self, effects: Sequence[Floats]) -> Floats:
        net = [self.sign * effect - cost for effect, cost in zip(effects, self.costs, strict=True)]
        return np.column_stack([np.zeros(len(net[0])), *net])


def allocate(benefit: Floats, mass: Floats, budget: float | None) -> Floats:
    """The share of each group to treat: the highest positive benefits first, up to the budget."""
    if budget is None:
        return (benefit > 0).astype(np.float64)
    order = np.argsort(-benefit, kind="stable")
    before = np.cumsum(mass[order]) - mass[order]
    share = np.empty(len(benefit))
    share[order] = np.clip((budget * mass.sum() - before) / mass[order], 0, 1).round(9)
    return np.where(benefit > 0, share, 0.0)


def recommend(gains: Floats, mass: Floats, budget: float | None, rng: np.random.Generator) -> Ints:
    """Each row's arm. Where rows tie for the last of the budget, lots are drawn."""
    benefit, lots = gains.max(axis=1), rng.permutation(len(gains))
    treated = np.empty(len(gains), dtype=bool)
    treated[lots] = allocate(benefit[lots], mass[lots], budget) == 1
    arms: Ints = np.where(treated, gains.argmax(axis=1), 0)
    return arms


@dataclass(frozen=True)
class Question:
    """Is a number at most `value`, or a label equal to it? NaN asks whether it is missing."""

    feature: int
    value: float
    or_missing: bool = False

    def answers(self, features: Features) -> Mask:
        column = features.matrix[:, self.feature]
        numeric = features.schema.levels[self.feature] is None
        plain = column <= self.value if numeric else column == self.value
        return plain | np.isnan(column) if self.or_missing else plain

    def words(self, features: Features, answer: bool) -> str:
        name, levels = features.schema.names[self.feature], features.schema.levels[self.feature]
        column = features.matrix[:, self.feature]
        if np.isnan(self.value):
            return f"{name} is missing" if answer else f"{name} is known"
        if levels is not None:
            return f"{name} is {'' if answer else 'not '}{levels[int(self.value)]}"
        missing = np.isnan(column)
        text = f"{name} {'≤' if answer else '>'} {as_label(self.value)}"
        distinct = np.unique(column[~missing])
        if len(distinct) == 2:
            text = f"{name} = {as_label(distinct[0 if answer else 1])}"
        return f"({text} or missing)" if missing.any() and answer == self.or_missing else text


@dataclass(frozen=True)
class Rule:
    """Where `condition` holds, give `arm` to a random `fraction` of units, and the rest nothing."""

    path: tuple[tuple[Question, bool], ...]
    arm: int
    fraction: float = 1.0
    condition: str = ""

    def words(self, features: Features) -> str:
        """The path as a condition, less any step that a later one on the same feature implies."""
        steps = [(q, answer, q.answers(features) == answer) for q, answer in self.path]
        kept = [
            question.words(features, answer)
            for k, (question, answer, rows) in enumerate(steps)
            if not any(
                q.feature == question.feature and rows[r].all() for q, _, r in steps[k + 1 :]
            )
        ]
        return " and ".join(kept) or "everyone"

    def covers(self, features: Features) -> Mask:
        covered = np.ones(len(features), dtype=bool)
        for question, answer in self.path:
            covered &= question.answers(features) == answer
        return covered


def _round_cuts(values: Floats, n_cuts: int) -> Floats:
    """Cuts near the quantiles, with no more digits than they need."""
    distinct = np.unique(values)
    if len(distinct) <= n_cuts:
        return distinct[:-1]
    quantiles = np.unique(np.quantile(values, np.arange(1, n_cuts) / n_cuts, method="lower"))
    if len(quantiles) <= 2:
        return quantiles
    digits = 1 - np.floor(np.log10(np.gradient(quantiles) * 2)).astype(int)
    return np.unique([round(float(q), int(d)) for q, d in zip(quantiles, digits, strict=True)])


def _questions(features: Features, gains: Floats, mass: Floats) -> list[Question]:
    """The questions worth trying: all, or those that best part the gains if there are too many."""
    questions, n_cuts = [], int(np.clip(MAX_QUESTIONS // len(features.schema.names), *CUTS))
    for feature, (levels, column) in enumerate(
        zip(features.schema.levels, features.matrix.T, strict=True)
    ):
        known = column[~np.isnan(column)]
        values = _round_cuts(known, n_cuts) if levels is None else np.unique(known)
        questions += [Question(feature, float(value)) for value in values]
        if len(known) < len(column):
            questions.append(Question(feature, np.nan, or_missing=True))
            if levels is None:
                questions += [Question(feature, float(v), or_missing=True) for v in values]
    if len(questions) <= MAX_QUESTIONS:
        return questions
    centred = mass[:, None] * (gains - mass @ gains / mass.sum())
    strength = []
    for question in questions:
        yes = question.answers(features)
        balance = mass[yes].sum() * mass[~yes].sum()
        strength.append(np.sum((yes @ centred) ** 2) / balance if balance > 0 else 0.0)
    return [questions[k] for k in np.sort(np.argsort(strength, kind="stable")[-MAX_QUESTIONS:])]


def _best_question(answers: Mask, terms: Floats, depth: int, penalty: float) -> int | None:
    """The first question of the best tree of one or two levels, found by trying them all.

    `terms` holds each row's gains times its mass, then its mass, then a 1.
    """

    def value(sums: Floats) -> Floats:
        large = (sums[-2] >= MIN_SHARE) & (sums[-1] >= MIN_ROWS - 0.5)
        return np.where(large, sums[:-2].max(axis=0), -np.inf)

    size = answers.shape[1]
    both = np.zeros((terms.shape[1], size, size if depth > 1 else 1))
    for start in range(0, len(terms), _CHUNK):
        chunk = answers[start : start + _CHUNK].astype(np.float64)
        second = chunk if depth > 1 else np.ones((len(chunk), 1))
        for sums, column in zip(both, terms[start : start + _CHUNK].T, strict=True):
            if column.any():
                sums += chunk.T @ (second * column[:, None])
    total = terms.sum(axis=0)[:, None]
    yes = np.einsum("aqq->aq", both) if depth > 1 else both[:, :, 0]
    worth: Floats = np.full(size, -penalty)
    for side, within in ((yes, both), (total - yes, yes[:, None, :] - both)):
        leaf = value(side)
        if depth > 1:
            split = value(within) + value(side[:, :, None] - within) - penalty
            leaf = np.maximum(leaf, split.max(axis=1))
        worth += leaf
    # Trees that ask the same two questions in either order tie; the better first question wins.
    worth += 1e-6 * np.maximum(value(yes) + value(total - yes), 0)
    return int(np.argmax(worth)) if np.max(worth) > total[:-2].max() else None


def _grow(
    questions: list[Question], answers: Mask, gains: Floats, mass: Floats, depth: int
) -> list[Rule]:
    """The leaves of the best tree, still without their arms."""
    terms = np.column_stack([gains * mass[:, None], mass, np.ones(len(mass))])
    attainable = terms[:, :-2].max(axis=1).sum() - terms[:, :-2].sum(axis=0).max()
    penalty = MIN_GAIN * attainable + 1e-5 * np.abs(terms[:, :-2]).sum()

    def branch(rule: Rule, rows: Mask, levels: int) -> list[Rule]:
        found = None
        if levels and questions:
            found = _best_question(answers[rows], terms[rows], levels, penalty)
        if found is None:
            return [rule]
        return [
            leaf
            for answer in (True, False)
            for leaf in branch(
                Rule((*rule.path, (questions[found], answer)), 0),
                rows & (answers[:, found] == answer),
                levels - 1,
            )
        ]

    return branch(Rule((), 0), np.ones(len(mass), dtype=bool), depth)


def fit_policy_tree(
    features: Features,
    gains: Floats,
    mass: Floats,
    depth: int,
    budget: float | None,
    served: tuple[Features, Floats] | None = None,
) -> list[Rule]:
    """The tree of rules with the highest gain (Athey and Wager 2021).

    Up to two levels the search is exhaustive over the questions; a deeper tree looks two levels
    ahead. Under a budget, leaves are served in order of gain, among the features and masses in
    `served` if given. A second tree, grown at the price that would clear the budget row by row,
    is then taken if it is clearly better.
    """
    people, masses = served or (features, mass)

    def assign(rules: list[Rule]) -> tuple[float, list[Rule]]:
        covered = (rule.covers(features) for rule in rules)
        means = np.array([np.average(gains[rows], axis=0, weights=mass[rows]) for rows in covered])
        sizes = np.array([masses[rule.covers(people)].sum() + 1e-12 for rule in rules])
        fractions = allocate(means.max(axis=1), sizes, budget)
        return float(np.sum(fractions * sizes * means.max(axis=1))), [
            replace(
                rule,
                arm=int(mean.argmax()) if fraction > 0 else 0,
                fraction=float(fraction) or 1.0,
                condition=rule.words(features),
            )
            for rule, mean, fraction in zip(rules, means, fractions, strict=True)
        ]

    benefit = gains.max(axis=1)
    whole = allocate(benefit, mass, budget) == 1
    price = benefit[~whole].max(initial=0)
    if price > 0 and whole.any():  # so that those who just miss out lose by being treated
        price = (price + benefit[whole].min()) / 2
    with serial_blas():
        questions = _questions(features, gains, mass)
        answers = np.array([question.answers(features) for question in questions]).T
        value, rules = assign(_grow(questions, answers, gains, mass, depth))
        if price == 0:
            return rules
        priced = gains - price * (np.arange(gains.shape[1]) > 0)
        other_value, other = assign(_grow(questions, answers, priced, mass, depth))
    return other if other_value > (1 + MIN_GAIN) * value else rules


def tree_shares(rules: list[Rule], features: Features, n_arms: int) -> Floats:
    """Each row's probability of each arm under the rules."""
    shares = np.zeros((len(features), n_arms))
    for rule in rules:
        shares[rule.covers(features), rule.arm] = rule.fraction
    shares[:, 0] = 1 - shares[:, 1:].sum(axis=1)
    return shares
