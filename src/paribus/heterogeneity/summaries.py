"""What a fitted forest says of groups: averages, the best linear projection, calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from paribus.data import Features, Floats, Mask, Sampling
from paribus.data.sampling import totals
from paribus.effects.methods.aipw import aipw
from paribus.effects.overlap import require_overlap
from paribus.effects.study import Study
from paribus.errors import NotEstimable
from paribus.heterogeneity.centring import MIN_FIRST_STAGE, Contrast
from paribus.heterogeneity.projection import linear_terms, project
from paribus.results import (
    Chart,
    Check,
    Intervals,
    Panel,
    Result,
    Rule,
    Section,
    Table,
    Text,
    number,
    span,
)
from paribus.stats.estimate import Estimate, joint_p_value
from paribus.stats.wording import coverage, p_text


def arms_average(study: Study, pair: tuple[int, int], rows: Mask, target: str) -> Estimate:
    """The subgroup's doubly robust effect, with influence values on the whole sample."""
    part = study.within(rows)
    question = replace(study.question, target=target)
    part = replace(part, question=question, arms=replace(part.arms, pairs=(pair,)))
    part.check_sizes()
    require_overlap(part, part.assignment)
    means = aipw(part).means
    effect = means[pair[0]] - means[pair[1]]
    influence = np.zeros(len(rows))
    influence[rows] = effect.influence / study.sampling.mean(rows)
    return Estimate(effect.estimate, influence, study.sampling)


def slope_scores(contrast: Contrast, effects: Floats, target: str) -> tuple[Floats, Floats]:
    """Per-row numerators and denominators whose sums' ratio is the average slope in any group.

    "overlap" weights each row by how far its treatment is moved, which under an instrument gives
    the compliers' effect. "ate" weights rows equally.
    """
    y, w, z = contrast.outcome, contrast.treatment, contrast.instrument
    if target == "overlap" or contrast.variance is None:
        return z * y, z * w
    return effects + w * (y - w * effects) / contrast.variance, np.ones(len(y))


def ratio_average(
    numerator: Floats, denominator: Floats, sampling: Sampling, rows: Mask
) -> Estimate:
    if sampling.independent_among(rows) < 2:
        raise NotEstimable("The subgroup has under two independent units. Choose a larger one.")
    below = Estimate.mean(denominator, sampling, rows)
    if below.estimate**2 < MIN_FIRST_STAGE * below.std_error**2:
        raise NotEstimable(
            "In this subgroup the treatment is moved too little to show its effect. "
            "Choose a larger one."
        )
    return Estimate.mean(numerator, sampling, rows) / below


def estimates_table(heading: str, estimates: Mapping[str, Estimate], caption: str = "") -> Table:
    level = next(iter(estimates.values())).level
    return Table(
        [heading, "Estimate", f"{coverage(level)} interval"],
        [[name, number(e.estimate, 3), span(e.interval, 3)] for name, e in estimates.items()],
        caption,
    )


def estimates_panel(estimates: Mapping[str, Estimate], x_label: str, title: str = "") -> Panel:
    values, low, high = np.array([(e.estimate, *e.interval) for e in estimates.values()]).T
    marks = (Rule(x=0), Intervals(values, low, high, np.arange(len(values))))
    return Panel(marks, x_label=x_label, title=title, rows=list(estimates))


@dataclass(frozen=True, repr=False, eq=False)
class Projection(Result):
    """The straight line through the features that lies nearest to the true effects.

    `projection["age"]` is a slope. `p_value` tests that every slope is zero.
    """

    contrast: str
    intercept: Estimate
    slopes: Mapping[str, Estimate]
    p_value: float

    @classmethod
    def fit(
        cls,
        contrast: str,
        scores: tuple[Floats, Floats],
        features: Features,
        sampling: Sampling,
        level: float,
    ) -> "Projection":
        columns, names = linear_terms(features, sampling.mass)
        if not 0 < len(names) < sampling.n_independent / 2:
            raise NotEstimable(
                f"These features give {len(names)} terms that vary, for {sampling.n_independent:,} "
                "independent units. Name at least one that varies, and not too many."
            )
        intercept, *slopes = (e.at_level(level) for e in project(*scores, columns, sampling))
        return cls(
            contrast, intercept, dict(zip(names, slopes, strict=True)), joint_p_value(slopes)
        )

    def __getitem__(self, term: str) -> Estimate:
        return self.slopes[term]

    @property
    def title(self) -> str:
        return f"How does the effect of {self.contrast} vary with the features?"

    def sections(self) -> Sequence[Section]:
        answer = (
            "Each slope is the change in the effect for one more unit of a feature, with the "
            f"others held fixed. The test that all of them are zero gives {p_text(self.p_value)}. "
            "A slope describes who responds; it does not say that the feature causes the response."
        )
        table = estimates_table("Term", {"(intercept)": self.intercept, **self.slopes})
        chart = Chart([estimates_panel(self.slopes, "Change in the effect for one more unit")])
        return [Section("Best linear projection", [Text(answer, lead=True), table, chart])]

    def facts(self) -> dict[str, Any]:
        names = ("contrast", "intercept", "slopes", "p_value")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, repr=False, eq=False)
class CalibrationTest(Result):
    """The outcome regressed on the out-of-bag effects (Chernozhukov et al. 2025).

    `slope` is 1 if the trees' effects vary as much as they should, and 0 if their variation is
    noise. `p_value` is one-sided, against a slope of 0.
    """

    contrast: str
    average: Estimate
    slope: Estimate
    p_value: float

    @classmethod
    def fit(cls, contrast: Contrast, effects: Floats, sampling: Sampling) -> "CalibrationTest":
        inside = contrast.weight > 0
        spread = (effects - sampling.mean(effects))[:, None]
        if np.ptp(spread) == 0:
            raise NotEstimable("The forest gives every row the same effect: there is none to test.")
        weighted = inside * contrast.instrument
        # The mean effect holds each row's own noise, which its out-of-bag effect lacks. Left in,
        # that would pull the slope down by most of a standard error.
        moved = contrast.weight * contrast.instrument
        own = moved * (contrast.outcome - contrast.uniform_effect * contrast.treatment)
        own = own if sampling.cluster is None else totals(sampling.cluster, own)[sampling.cluster]
        spread = spread + own[:, None] / np.sum(moved * contrast.treatment)
        average, slope = project(
            weighted * contrast.outcome, weighted * contrast.treatment, spread, sampling
        )
        # Without heterogeneity each pair of neighbours enters the slope from both ends, which
        # doubles its variance.
        slope = replace(slope, influence=np.sqrt(2) * slope.influence)
        p_value = slope.p_value / 2 if slope.estimate > 0 else 1 - slope.p_value / 2
        return cls(contrast.description, average, slope, p_value)

    @property
    def title(self) -> str:
        return f"Has the forest found differences in the effect of {self.contrast}?"

    def sections(self) -> Sequence[Section]:
        found = self.p_value < 0.05
        finding = (
            "Rows with a larger out-of-bag effect did respond more"
            if found
            else "Rows with a larger out-of-bag effect did not clearly respond more"
        )
        check = Check(
            "Heterogeneity",
            "supports" if found else "cannot tell",
            f"{finding} ({p_text(self.p_value)}).",
        )
        estimates = {"Average effect": self.average, "Slope (1 is calibrated)": self.slope}
        chart = Chart([estimates_panel({"Slope": self.slope}, "0 is noise, 1 is calibrated")])
        return [Section("Calibration", [check, estimates_table("Quantity", estimates), chart])]

    def facts(self) -> dict[str, Any]:
        names = ("contrast", "average", "slope", "p_value")
        return {name: getattr(self, name) for name in names}


def refuse_curved_dose(name: str, contrast: Contrast, effects: Floats, sampling: Sampling) -> None:
    """Refuse a slope where a plain bend in the dose explains more than the slopes do."""
    dose, fitted = contrast.treatment, effects * contrast.treatment
    bend = dose**2 - sampling.mean(dose**2)
    bend -= dose * sampling.mean(bend * dose) / sampling.mean(dose**2)
    found = Estimate.mean(bend * (contrast.outcome - fitted), sampling)
    larger = found.estimate**2 > sampling.mean(fitted**2) * sampling.mean(bend**2)
    if larger and found.p_value < 1e-4:
        raise NotEstimable(
            f"The outcome bends with {name!r} more than it slopes, so one slope for each row would "
            "mislead. Use estimate_effect for the curve, or cut the dose into arms."
        )
