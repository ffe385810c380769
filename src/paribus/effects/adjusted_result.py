"""The result of estimating a discrete treatment's effect by adjustment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from paribus.data import Ints, Label
from paribus.effects import exhibits
from paribus.effects.analysis import Analysis, Pair
from paribus.effects.balance import Balance, balance, balance_check, randomisation_check
from paribus.effects.overlap import Support
from paribus.effects.result import Effect
from paribus.effects.roles import Arms
from paribus.effects.sensitivity import Benchmark, Sensitivity
from paribus.effects.targets import describe
from paribus.effects.wording import certainty, change
from paribus.errors import DataError, NotEstimable, listing
from paribus.results import Block, Bullets, Check, Section, Table, Text, number, percent, span
from paribus.stats.estimate import Estimate, joint_p_value, simultaneous_level
from paribus.stats.wording import coverage, p_text


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AdjustedEffect(Effect):
    """With several contrasts there is no single `estimate`: see `contrasts`."""

    analysis: Analysis
    selected: bool
    by_subgroup: Mapping[Label, Mapping[Pair, Estimate] | str]
    benchmarks: tuple[Benchmark, ...]
    stress_tests: tuple[Check, ...]

    @property
    def _arms(self) -> Arms:
        return self.analysis.study.arms

    def _labels(self, pair: Pair) -> tuple[Label, Label]:
        return self._arms.labels[pair[0]], self._arms.labels[pair[1]]

    @property
    def means(self) -> dict[Label, Estimate]:
        """The target's mean outcome, were everyone given each arm."""
        return {self._arms.labels[arm]: mean for arm, mean in self.analysis.means.items()}

    @cached_property
    def contrasts(self) -> dict[tuple[Label, Label], Estimate]:
        """The effect for each (treated, control) pair of labels."""
        return {self._labels(pair): self.analysis.contrast(pair) for pair in self._arms.pairs}

    @cached_property
    def simultaneous_intervals(self) -> dict[tuple[Label, Label], tuple[float, float]]:
        """Intervals for the contrasts that hold all together."""
        each = simultaneous_level(list(self.contrasts.values()), self.question.level)
        return {labels: effect.interval_at(each) for labels, effect in self.contrasts.items()}

    def contrast(self, treated: object, control: object) -> Estimate:
        """The effect of any compared arm against another."""
        column, pair = self.dataset[self._arms.name], []
        for argument, label in (("treated", treated), ("control", control)):
            pair.append(self._arms.labels.index(column.labels[column.code_of(label, argument)]))
            if pair[-1] not in self._arms.compared:
                raise DataError(
                    f"Only {listing(self.means)} were compared. Ask again for {label!r}."
                )
        return self.analysis.contrast((pair[0], pair[1]))

    @property
    def subgroups(self) -> dict[Any, Estimate]:
        """The effect in each subgroup of `by` that can support it.

        With several contrasts, the keys are (subgroup, treated, control).
        """
        return {
            label if self.value is not None else (label, *self._labels(pair)): effect
            for label, effects in self.by_subgroup.items()
            if not isinstance(effects, str)
            for pair, effect in effects.items()
        }

    @property
    def pairs(self) -> Ints:
        """After matching: positions in the user's table of each row and its match."""
        if self.analysis.fit.pairs is None:
            raise DataError("Only method='matching' gives pairs. Ask again with it.")
        return self.analysis.fit.pairs()

    @property
    def overlap(self) -> list[Support]:
        return self.analysis.supports

    @cached_property
    def balance(self) -> list[Balance]:
        """Each covariate's difference between the arms, in the contrast where it is worst."""
        study, worst = self.analysis.study, dict[str, Balance]()
        for pair in self._arms.pairs:
            for entry in balance(study, pair, self.analysis.signed_weights(pair)):
                worst[entry.term] = max(
                    worst.get(entry.term, entry), entry, key=lambda e: abs(e.after)
                )
        return list(worst.values())

    @cached_property
    def sensitivities(self) -> dict[tuple[Label, Label], Sensitivity]:
        """For each contrast, what a hidden confounder could do. An experiment has none."""
        pairs = () if self.question.randomised else self._arms.pairs
        return {self._labels(pair): self.analysis.sensitivity(pair) for pair in pairs}

    @property
    def sensitivity(self) -> Sensitivity | None:
        self._one()
        return next(iter(self.sensitivities.values()), None)

    @property
    def population(self) -> str:
        text = describe(self.question.target, self._arms)
        if self.selected:
            text += ", counting only units selected into the study"
        matched, study = self.analysis.fit.matched, self.analysis.study
        if matched is not None:
            asking = study.tilt(study.linear_assignment).members > 0
            n, lost = (
                study.sampling.units[asking].sum(),
                study.sampling.units[asking & ~matched].sum(),
            )
            text += f", less the {lost:,.0f} of {n:,.0f} units that found no match"
        return text

    def no_single_number(self) -> str:
        return (
            f"{self._arms.name!r} has several arms, so there are {len(self.contrasts)} effects. "
            "Read them from .contrasts, or name two arms with treated= and control=."
        )

    def opening(self) -> Sequence[Block]:
        study, arms, scale = self.analysis.study, self._arms, self.question.scale
        outcome = study.outcome
        if self.value is not None:
            treated, control = arms.pairs[0]
            first, second = (outcome.level(self.analysis.means[a].estimate) for a in arms.pairs[0])
            return [
                Text(
                    f"In {self.population}, {arms.say(treated)} versus {arms.say(control)} "
                    f"{change(self.value, outcome, scale)}.",
                    lead=True,
                ),
                Text(
                    f"It would be {first} with {arms.say(treated)} and {second} with "
                    f"{arms.say(control)}. {certainty(self.interval, scale)} Estimate "
                    f"{number(self.estimate)}, standard error {number(self.std_error)}."
                ),
                *self._doubts(),
            ]
        rows = {
            arms.versus(pair): (
                self.contrasts[labels].estimate,
                self.simultaneous_intervals[labels],
            )
            for pair, labels in zip(arms.pairs, self.contrasts, strict=True)
        }
        null = float(scale != "difference")
        clear = [name for name, (_, (low, high)) in rows.items() if not low <= null <= high]
        caption = (
            f"All the intervals hold together with {coverage(self.question.level)} confidence."
        )
        lead = (
            f"In {self.population}, {len(clear)} of {len(rows)} comparisons show a clear effect on "
            f"{outcome.quantity}{': ' * bool(clear)}{'; '.join(clear[:6])}"
            f"{'; …' * (len(clear) > 6)}."
        )
        return [
            Text(lead, lead=True),
            exhibits.effects_table("Comparison", rows, study, caption),
            exhibits.forest_plot(rows, study, caption),
            *self._doubts(),
        ]

    def _doubts(self) -> list[Text]:
        against = [check.name.lower() for check in self.checks if check.verdict == "contradicts"]
        return (
            [Text(f"Read the checks before relying on this: {', '.join(against)}.")]
            if against
            else []
        )

    def _subgroup_section(self) -> Section:
        study, by = self.analysis.study, self.question.by
        found = {k: v for k, v in self.by_subgroup.items() if not isinstance(v, str)}
        refused = [f"{by} = {k}: {v}" for k, v in self.by_subgroup.items() if isinstance(v, str)]
        blocks: list[Block] = [Bullets(refused)] if refused else []
        if not found:
            return Section(f"By {by}", blocks)
        each = simultaneous_level(list(self.subgroups.values()), self.question.level)
        rows = {
            f"{by} = {label}" + f": {self._arms.versus(pair)}" * (self.value is None): (
                effect.estimate,
                effect.interval_at(each),
            )
            for label, effects in found.items()
            for pair, effect in effects.items()
        }
        caption = (
            f"All the intervals hold together with {coverage(self.question.level)} confidence."
        )
        table = exhibits.effects_table("Subgroup", rows, study, caption)
        blocks = [table, *blocks, exhibits.forest_plot(rows, study, f"The effect by {by}.")]
        if (p := self.heterogeneity_p_value) is not None:
            verdict = "differs" if p < 1 - self.question.level else "shows no clear difference"
            blocks.insert(0, Text(f"The effect {verdict} between these subgroups ({p_text(p)})."))
        return Section(f"By {by}", blocks)

    @property
    def heterogeneity_p_value(self) -> float | None:
        """The test that the effect is the same in all the subgroups, if there are two or more."""
        first, *rest = [v for v in self.by_subgroup.values() if not isinstance(v, str)] or [{}]
        gaps = [
            other[pair].symmetric() - first[pair].symmetric() for other in rest for pair in first
        ]
        return joint_p_value(gaps) if gaps else None

    def evidence(self) -> Sequence[Section]:
        sections = [self._subgroup_section()] if self.by_subgroup else []
        sections += exhibits.graph_section(self.question, self.adjusted_for)
        if self.adjusted_for and self.value is not None:
            with suppress(NotEstimable):  # a raw ratio may be undefined where the adjusted is not
                sections.append(exhibits.raw_against_adjusted(self.analysis, self._arms.pairs[0]))
        return sections

    @cached_property
    def checks(self) -> Sequence[Check]:
        if self.question.randomised:
            unchecked = Check(
                "Randomisation",
                "cannot tell",
                "To check it, name baseline columns with covariates=.",
            )
            return [randomisation_check(self.analysis.study) or unchecked, *self.stress_tests]
        checks = [exhibits.overlap_check(self.analysis)]
        if self.balance:
            checks.append(balance_check(self.balance, self.method != "ipw"))
        for pair, sensitivity in zip(self._arms.pairs, self.sensitivities.values(), strict=True):
            check = sensitivity.check(self.benchmarks)
            name = check.name + f", {self._arms.versus(pair)}" * (self.value is None)
            checks.append(Check(name, check.verdict, check.finding))
        return [*checks, *self.stress_tests]

    def diagnostics(self) -> Sequence[Block]:
        blocks: list[Block] = []
        if self.adjusted_for and not self.question.randomised:
            blocks += [exhibits.overlap_chart(self.analysis, pair) for pair in self._arms.pairs[:3]]
        if self.balance:
            blocks.append(exhibits.balance_chart(self.balance))
        if self.benchmarks and self.sensitivity is not None:
            columns = [
                "As strong as",
                "Of the outcome",
                "Of the treatment",
                "The difference could be",
            ]
            rows = [
                [b.covariate, percent(b.outcome_share), percent(b.treatment_share), span(b.bounds)]
                for b in self.benchmarks
            ]
            blocks += [Table(columns, rows), self.sensitivity.chart(self.benchmarks)]
        if not self.adjusted_for and self.value is not None:
            rows_ = {self._arms.versus(self._arms.pairs[0]): (self.estimate, self.interval)}
            blocks.append(exhibits.forest_plot(rows_, self.analysis.study, "The estimated effect."))
        return blocks

    def facts(self) -> dict[str, Any]:
        facts = super().facts() | {"population": self.population, "means": self.means}
        facts["contrasts"] = [
            {"treated": labels[0], "control": labels[1], **effect.to_dict()}
            | {"simultaneous_interval": self.simultaneous_intervals[labels]}
            | {"sensitivity": self.sensitivities.get(labels)}
            for labels, effect in self.contrasts.items()
        ]
        if self.value is not None:
            pair = self._arms.pairs[0]
            treated, control = exhibits.raw_means(self.analysis.study, pair)
            facts |= dict(zip(("treated", "control"), self._labels(pair), strict=True))
            facts |= {"raw_difference": treated - control, "sensitivity": self.sensitivity}
            facts["simpsons_reversal"] = exhibits.is_reversal(self.analysis, pair)
        if self.by_subgroup:
            facts |= {
                "subgroups": self.subgroups,
                "heterogeneity_p_value": self.heterogeneity_p_value,
            }
            facts["unsupported_subgroups"] = {
                k: v for k, v in self.by_subgroup.items() if isinstance(v, str)
            }
        return facts | {
            "overlap": self.overlap,
            "balance": self.balance,
            "benchmarks": self.benchmarks,
        }
