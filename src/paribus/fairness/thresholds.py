"""The best thresholds for each group, given what decisions earn and what must be equal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.data import Dataset, Floats, Ints, Label, Sampling, open_table
from paribus.data.column import Column
from paribus.data.sources import Source
from paribus.errors import DataError, NotEstimable, check_choice, listing
from paribus.fairness import explorer, lottery, wording
from paribus.fairness.curves import Ranking
from paribus.fairness.groups import (
    MIN_GROUP_SIZE,
    Group,
    Partition,
    check_group_size,
    check_groups,
    group_columns,
    name_of,
    too_small,
)
from paribus.fairness.held_out import N_FOLDS, RATES, Performance, cross_validate, performance
from paribus.fairness.metrics import CRITERIA, criterion_name
from paribus.fairness.outcomes import load, yes_or_no
from paribus.fairness.rules import CONSTRAINTS, Goal, Payoff, Rule
from paribus.fairness.tally import sums
from paribus.fairness.verdicts import Breakdown, Comparison, Gap, judge, strict_level
from paribus.results import Result, Section, recorded
from paribus.stats.estimate import check_level

SYNONYMS = {"None": "none", "max_profit": "none", "one_threshold": "single_threshold"}

_REVERSED = (
    "Positives have lower scores than negatives, yet a threshold selects high scores. "
    "Negate the score, or check positive=."
)


@dataclass(frozen=True, repr=False, eq=False)
class ThresholdPolicy(Result):
    """A rule for each group, with how it does. It holds aggregates only, and can be saved.

    `held_out` has each group's cross-validated rates, and `changes` has how far they are from
    those under `reference`. `alternatives` covers every constraint.
    """

    score: str
    constraint: str
    reference: str
    goal: Goal
    rules: Mapping[Group, Rule]
    pooled: Sequence[Group]
    alternatives: Mapping[str, Performance]
    held_out: Breakdown
    changes: Breakdown
    lottery_share: float
    lottery_ties: bool
    explorer: Mapping[str, Any]
    notes: Sequence[str]
    level: float
    random_state: int

    @property
    def profit(self) -> float:
        """The expected profit for each person, on the data of the fit."""
        return self.alternatives[self.constraint].profit

    @property
    def share_of_maximum(self) -> float:
        return self.alternatives[self.constraint].share

    @property
    def held_out_profit(self) -> float:
        return self.alternatives[self.constraint].held_out_profit

    @property
    def randomised(self) -> bool:
        """Whether some scores are decided by lottery."""
        return any(len(rule.thresholds) > 1 for rule in self.rules.values())

    @property
    def held_out_gaps(self) -> dict[str, Gap]:
        """For each rate, the surest held-out gap or, if none stands, the widest possible."""
        strict = strict_level(self.level, len(self.held_out.pairs[0]))
        margin = self.goal.tolerance + 0.1
        found = {
            rate: judge([Comparison(self.held_out, rate, self.level, strict, margin)]).gap
            for rate in RATES
        }
        return {rate: gap for rate, gap in found.items() if gap is not None}

    def _read(self, data: Any, score: Any) -> tuple[Ints, Floats]:
        columns = self.held_out.columns
        name = score if isinstance(score, str) else self.score
        extra = None if score is None or isinstance(score, str) else {name: score}
        dataset = Dataset.load(data, columns if extra else [*columns, name], extra=extra)
        scores = dataset[name].numbers("score")
        if np.isnan(scores).any():
            raise DataError(
                f"The score {name!r} is empty in row {np.isnan(scores).argmax() + 1:,}, so no "
                "decision can be made there. Fill it in, or leave the row out."
            )
        partition = Partition.of([dataset[c] for c in columns], len(dataset))
        known = {g if isinstance(g, tuple) else (g,): i for i, g in enumerate(self.rules)}
        values = [tuple(dict.fromkeys(each)) for each in zip(*known, strict=True)]
        found = [known.get(tuple(map(_respelt, cell, values))) for cell in partition.cells]
        if unseen := [g for g, i in zip(partition.groups, found, strict=True) if i is None]:
            raise DataError(
                f"There is no rule for {listing(unseen)}, not seen at fit, where the groups were "
                f"{listing(self.rules)}. Recode those rows, or fit again with some like them."
            )
        return np.array(found)[partition.codes], scores

    def _chances(self, codes: Ints, scores: Floats) -> Floats:
        chances = np.empty(len(codes))
        for code, rule in enumerate(self.rules.values()):
            rows = np.flatnonzero(codes == code)
            chances[rows] = rule.chance(scores[rows])
        return chances

    def probabilities(self, data: Any, *, score: Any = None) -> Floats:
        """Each row's chance of being selected. `score` replaces the column used at fit."""
        return self._chances(*self._read(data, score))

    def predict(self, data: Any, *, score: Any = None, key: str | None = None) -> Ints:
        """1 for each row that is selected, and 0 for the others. The same every time.

        A lottery is drawn from `random_state` and the row's group and score, or from the `key`
        column that identifies a person. Give `key` if scores tie and people are decided in
        separate calls, so that each of them has a draw of their own.
        """
        decisions: Ints = self.predictions(data, score=score, key=key)["decision"]
        return decisions

    def predictions(
        self, data: Any, *, score: Any = None, key: str | None = None
    ) -> dict[str, Any]:
        """The columns that `paribus predict` writes: each row's chance, and its decision."""
        return next(self.predictions_in_batches([data], score=score, key=key))

    def predictions_in_batches(
        self, batches: Iterable[Any], *, score: Any = None, key: str | None = None
    ) -> Iterator[dict[str, Any]]:
        """`predictions` for a table that comes in pieces, with the draws of the whole table."""
        turns: dict[tuple[int, float], int] = {}
        for number, batch in enumerate(batches):
            yield self._decide(open_table(batch), score, key, turns, first=number == 0)

    def _decide(
        self,
        source: Source,
        score: Any,
        key: str | None,
        turns: dict[tuple[int, float], int],
        first: bool,
    ) -> dict[str, Any]:
        if key is not None:
            source = source.only(source.names)  # A query runs once, so its rows keep their keys.
        codes, scores = self._read(source, score)
        chances = self._chances(codes, scores)
        decisions, rows = chances == 1, np.flatnonzero((chances > 0) & (chances < 1))
        if key is not None:
            people = source.read(key, categorical=True)
            if people.missing.any():
                row = people.missing.argmax() + 1
                raise DataError(f"The key {key!r} is empty in row {row:,}. Give every row one.")
            draws = lottery.draws_by_key(people.take(rows), self.random_state)
            decisions[rows] = draws < chances[rows]
        elif len(rows):
            if self.lottery_ties and first and len(codes) == 1:
                raise DataError(
                    "This person is decided by lottery, and many share their score: asked about "
                    "one at a time, all would get the same draw. Name a column that identifies "
                    "people with key=, or decide them in one call."
                )
            names = [name_of(group) for group in self.rules]
            draws = lottery.draws_by_score(
                names, codes[rows], scores[rows], self.random_state, turns
            )
            decisions[rows] = draws < chances[rows]
        return {"chance": chances, "decision": np.asarray(decisions, dtype=np.intp)}

    @property
    def title(self) -> str:
        return f"The best thresholds on {self.score} under {CONSTRAINTS[self.constraint]}"

    def sections(self) -> Sequence[Section]:
        from paribus.fairness.threshold_sections import sections

        return sections(self)

    def facts(self) -> dict[str, Any]:
        return {
            "constraint": self.constraint,
            "tolerance": self.goal.tolerance,
            "payoff": self.goal.payoff,
            "profit": self.profit,
            "share_of_maximum": self.share_of_maximum,
            "held_out_profit": self.held_out_profit,
            "rules": self.rules,
            "lottery_share": self.lottery_share,
            "pooled": self.pooled,
            "held_out": wording.metric_facts(self.held_out, self.level),
            "held_out_gaps": self.held_out_gaps,
            "reference": self.reference,
            "changes": wording.metric_facts(self.changes, self.level),
            "alternatives": self.alternatives,
            "level": self.level,
            "notes": self.notes,
        }


def _respelt(label: Label, known: tuple[Label, ...]) -> Label:
    """The label as it was spelt at fit: one file may say 1 or true where another says "1"."""
    if label in known:
        return label
    position = Column("", np.arange(len(known), dtype=np.float64), known).position(label)
    return label if position is None else known[position]


def _check_outcomes(ranking: Ranking, constraint: str, goal: Goal, event: str) -> None:
    if ranking.curves.everyone.units[:, -1].min() < N_FOLDS:
        raise NotEstimable(
            f"Thresholds need at least {N_FOLDS} rows with {event} and {N_FOLDS} without. "
            "Check label= and positive=, or bring more data."
        )
    if goal.pool_small_groups or constraint == "single_threshold":
        return
    for group, curve in zip(ranking.groups, ranking.curves.groups, strict=True):
        if curve.units[:, -1].min() == 0:
            raise NotEstimable(
                f"Group {group!r} has only one outcome, so its error rates are undefined. Merge "
                "it with another, or leave pool_small_groups on."
            )


@recorded
def fit_thresholds(
    data: Any,
    *,
    label: Any,
    score: Any,
    groups: str | Sequence[str],
    constraint: str | None = "equal_opportunity",
    tolerance: float = 0.0,
    profit: Mapping[str, float] | None = None,
    cost: Mapping[str, float] | None = None,
    break_even: float | None = None,
    positive: Label | None = None,
    randomise: bool = True,
    pool_small_groups: bool = True,
    min_group_size: int = MIN_GROUP_SIZE,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    level: float = 0.95,
    random_state: int = 0,
) -> ThresholdPolicy:
    """The most profitable way to select by `score` while meeting `constraint` between `groups`.

    `constraint` is "none", "single_threshold", "demographic_parity", "equal_opportunity" or
    "equalised_odds", and rates may differ by `tolerance`. `profit` or `cost` maps "tp", "fp",
    "fn" and "tn" to amounts; `break_even` is instead the share of positives at which selecting
    just pays. The default is accuracy.

    The optimum is exact (Hardt, Price and Srebro 2016), and may decide some scores by a seeded
    lottery, which `randomise=False` forbids. A small group that does not differ detectably from
    the others borrows from their ROC curve, unless `pool_small_groups` is off.
    """
    check_level(level)
    check_group_size(min_group_size)
    constraint = SYNONYMS.get(criterion_name(constraint), criterion_name(constraint))
    check_choice("constraint", constraint, CONSTRAINTS)
    if not 0 <= tolerance <= 1:
        raise DataError(f"tolerance is {tolerance!r}. Give a difference of rates from 0 to 1.")
    if not randomise and tolerance == 0 and constraint in CRITERIA:
        raise DataError(
            "Without a lottery, rates can seldom be made exactly equal. Give a tolerance, such "
            "as 0.02."
        )
    payoff = Payoff.of(profit, cost, break_even)
    goal = Goal(payoff, min_group_size, tolerance, randomise, pool_small_groups)
    names = group_columns(groups)
    dataset, named = load(
        data,
        {"label": label, "score": score},
        names,
        counts=counts,
        weights=weights,
        cluster=cluster,
    )
    if len(named) < 2:
        raise DataError("Thresholds need both label= and score=.")
    check_groups(dataset, names, named.values())
    dataset = dataset.unfolded()
    truth, event = yes_or_no(dataset[named["label"]], positive)
    sampling, scores = dataset.sampling, dataset[named["score"]].numbers("score")
    partition = Partition.of([dataset[name] for name in names], len(dataset))
    ranking = Ranking.of(partition, truth, scores, sampling)
    _check_outcomes(ranking, constraint, goal, event)
    overall = ranking.curves.everyone.coarse().rates
    area = float(np.trapezoid(overall["tpr"], overall["fpr"]))
    sides = np.array([sampling.independent_among(truth == side) for side in (0, 1)])
    if area < 0.5 - max(0.05, 4 * np.sqrt(np.sum(1 / sides) / 12)):  # Mann and Whitney's error
        raise DataError(_REVERSED)
    curves = goal.steadied(ranking.curves)
    policies = {name: goal.best(curves, name) for name in dict.fromkeys([constraint, *CONSTRAINTS])}
    held = cross_validate(ranking, partition.codes, goal, random_state)
    held = held.standing_for(policies, ranking.curves.groups)

    reference = "none" if constraint == "single_threshold" else "single_threshold"
    k, every = len(partition), np.ones(len(held.codes), dtype=bool)
    sizes = Sampling(len(every), held.tally.units, None, held.tally.cluster)
    shown = ~too_small(sizes, held.codes, k, every, min_group_size)
    people = sums(held.codes, held.tally.units)
    layout = (partition.columns, partition.groups, [None] * k, people, shown)
    notes = [f"A positive is a row with {event}.", *wording.data_notes(dataset)]
    notes += [_REVERSED] * (area < 0.5)
    return ThresholdPolicy(
        named["score"],
        constraint,
        reference,
        goal,
        dict(zip(partition.groups, policies[constraint], strict=True)),
        [group for group, pooled in zip(partition.groups, curves.pooled, strict=True) if pooled],
        {
            name: performance(ranking.curves.groups, policies[name], name, held, shown, goal, level)
            for name in CONSTRAINTS
        },
        Breakdown(*layout, {rate: held.rate(rate, constraint) for rate in RATES}),
        Breakdown(*layout, {rate: held.rate(rate, constraint, reference) for rate in RATES}),
        *lottery.reach(policies[constraint], ranking.curves.groups),
        explorer.aggregates(ranking, shown.tolist(), policies, payoff, min_group_size),
        notes,
        level,
        random_state,
    )
