"""The result of splitting an effect at its mediators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paribus.data import Label
from paribus.effects.exhibits import effects_exhibits, shown
from paribus.effects.reproduce import reproduce_section
from paribus.effects.result import Effect
from paribus.effects.roles import Arms, Outcome
from paribus.effects.routes.fragility import hidden_cause_check
from paribus.effects.routes.result import graph_section
from paribus.effects.sensitivity import Sensitivity
from paribus.effects.wording import change, everyone
from paribus.errors import DataError, NotEstimable, NotIdentifiable
from paribus.results import Block, Check, Section, Text, number, percent
from paribus.results.phrases import names
from paribus.stats.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Split:
    """What either method found. `held_at` gives the mediators' values in a controlled effect."""

    arms: Arms | None
    outcome: Outcome
    effects: Mapping[str, Estimate]
    sensitivities: Mapping[str, Sensitivity]
    check: Check
    description: str
    assumptions: tuple[str, ...] = ()
    held_at: Mapping[str, Label] | None = None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Mediation(Effect):
    """`direct` and `indirect` add up to `total` or, as ratios, multiply to it."""

    mediators: tuple[str, ...]
    obstacle: str
    split: Split

    def _natural(self, name: str) -> Estimate:
        if self.obstacle:
            raise NotIdentifiable(f"{self.obstacle} Read .controlled instead.")
        if name not in self.split.effects and self.method == "dml":
            return self.split.effects[name.partition("_")[2]]
        if name not in self.split.effects:
            raise NotEstimable(
                "The controls do not cover the mediators of the treated, so the effect can be "
                "split one way only. Read .direct and .indirect."
            )
        return self.split.effects[name]

    @property
    def total(self) -> Estimate:
        return self.split.effects["total"]

    @property
    def direct(self) -> Estimate:
        """The treatment changes, and each unit's mediators stay as they are under the control."""
        return self._natural("direct")

    @property
    def indirect(self) -> Estimate:
        """Everyone is treated, and the mediators change as the treatment would change them."""
        return self._natural("indirect")

    @property
    def total_direct(self) -> Estimate:
        """The direct effect with the mediators as they are under the treatment."""
        return self._natural("total_direct")

    @property
    def pure_indirect(self) -> Estimate:
        """The indirect effect with nobody treated."""
        return self._natural("pure_indirect")

    @property
    def controlled(self) -> Estimate:
        """The effect with the mediators held at `held_at` for everyone."""
        if self.split.held_at is None:
            raise DataError("Ask again with held_at=, the value at which to hold the mediator.")
        return self.split.effects["controlled"]

    @property
    def share_mediated(self) -> Estimate | None:
        """Indirect over total, on the log scale for ratios. None where that is no share: where the
        total could be zero, or the two parts pull opposite ways."""
        if self.obstacle or self.total.p_value >= 1 - self.question.level:
            return None
        share = self.indirect.symmetric() / self.total.symmetric()
        return share if 0 <= share.estimate <= 1 else None

    @property
    def outcome(self) -> Outcome:
        return self.split.outcome

    @property
    def sensitivities(self) -> Mapping[str, Sensitivity]:
        """For each part, what a hidden cause of mediators and outcome could do to it."""
        return self.split.sensitivities

    @property
    def population(self) -> str:
        return everyone(self.question)

    @property
    def title(self) -> str:
        return (
            f"How much of the effect of {self.question.treatment} on {self.question.outcome} runs "
            f"through {names(self.mediators)}?"
        )

    def no_single_number(self) -> str:
        return "A mediation has several effects. Read .total, .direct, .indirect or .controlled."

    def _rows(self) -> dict[str, Estimate]:
        held = ", ".join(f"{name} at {value}" for name, value in (self.split.held_at or {}).items())
        labels = {
            "total": "Total",
            "direct": "Direct",
            "indirect": f"Indirect, through {names(self.mediators)}",
            "controlled": f"Controlled direct, with {held}",
        }
        return {
            text: self.split.effects[k] for k, text in labels.items() if k in self.split.effects
        }

    def opening(self) -> Sequence[Block]:
        question, arms, outcome = self.question, self.split.arms, self.split.outcome
        what = arms.versus(arms.pairs[0]) if arms else f"one more unit of {question.treatment}"
        lead = f"In {self.population}, {what} {change(self.total, outcome, question.scale)}."
        exhibits = effects_exhibits("Effect", self._rows(), self)
        if self.obstacle:
            held = change(self.controlled, outcome, question.scale)
            lead += f" With {names(self.mediators)} held fixed, it {held}."
            return [Text(lead, lead=True), *exhibits, Text(self.obstacle)]
        ratio = question.scale != "difference"
        digits = 3 if ratio or outcome.binary else 4
        indirect, direct = (
            "a factor of " * ratio
            + number(shown(part.estimate, outcome, question.scale), digits, signed=not ratio)
            for part in (self.indirect, self.direct)
        )
        lead += f" Of that, {indirect} runs through {names(self.mediators)} and {direct} does not."
        return [Text(lead, lead=True), *exhibits, *map(Text, self._remarks())]

    def _remarks(self) -> list[str]:
        remarks, effects, arms = [], self.split.effects, self.split.arms
        if (share := self.share_mediated) is not None:
            low, high = (percent(end, 0) for end in share.interval)
            remarks.append(f"The share mediated is {percent(share.estimate, 0)} ({low} to {high}).")
        if arms is not None and "total_direct" in effects:
            gap = self.total_direct.symmetric() - self.direct.symmetric()
            treated, control = map(arms.say, arms.pairs[0])
            said = (
                f"The direct effect leaves each unit's {names(self.mediators)} as with {control}."
            )
            if gap.p_value < 1 - self.question.level:
                direct, indirect = (
                    number(shown(e.estimate, self.split.outcome, self.question.scale), 3)
                    for e in (self.total_direct, self.pure_indirect)
                )
                said += (
                    f" That matters here, because the two interact: left as with {treated}, the "
                    f"direct effect is {direct} and the indirect {indirect}."
                )
            remarks.append(said)
        return remarks

    def evidence(self) -> Sequence[Section]:
        return graph_section(self.question, self.adjusted_for)

    @property
    def checks(self) -> Sequence[Check]:
        between = f"{names(self.mediators)} and {self.question.outcome}"
        return [self.split.check] + [
            hidden_cause_check(f"Hidden confounding, {name}", each, between, f"the {name} effect")
            for name, each in self.sensitivities.items()
        ]

    def sections(self) -> Sequence[Section]:
        arguments = self.question.given() | {"mediators": self.mediators}
        if self.split.held_at is not None:
            first, *rest = self.split.held_at.values()
            arguments["held_at"] = dict(self.split.held_at) if rest else first
        again = reproduce_section("estimate_mediation", "mediation", self.dataset, arguments)
        return [*super().sections()[:-1], again]

    def facts(self) -> dict[str, Any]:
        names = ("mediators", "population", "share_mediated", "sensitivities")
        facts = super().facts() | dict(self.split.effects) | {"held_at": self.split.held_at}
        if (arms := self.split.arms) is not None:
            labels = (arms.labels[arm] for arm in arms.pairs[0])
            facts |= dict(zip(("treated", "control"), labels, strict=True))
        return facts | {name: getattr(self, name) for name in names}
