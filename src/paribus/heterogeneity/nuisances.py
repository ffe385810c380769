"""A study whose nuisance functions can be applied to new rows."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from paribus.data import Features, Floats, Ints, Mask
from paribus.effects.study import Study
from paribus.learning import CrossFitter, Fitted


@dataclass(frozen=True, eq=False)
class ModelFitter(CrossFitter):
    """Keeps the models of the outcome and of the treatment.

    It never takes exact means in strata, which are not held out and say nothing of a new stratum.
    """

    kept: dict[str, Fitted] = field(default_factory=dict, init=False)

    @cached_property
    def cells(self) -> None:
        return None

    def fit(self, target: Floats | Mask, **options: Any) -> Fitted:
        model = super().fit(target, **options)
        if options.get("arms") is not None and not options.get("probability"):
            self.kept["outcome"] = model
        return model

    def probabilities(self, arms: Ints) -> tuple[Floats, Fitted]:
        chances, self.kept["treatment"] = super().probabilities(arms)
        return chances, self.kept["treatment"]


@dataclass(frozen=True, eq=False)
class ModelStudy(Study):
    """`coded` holds the features of a part of a study, under the whole study's codes."""

    coded: Features | None = None

    def apart(self, rows: Mask) -> ModelStudy:
        """These rows as a study that fits its own nuisances, blind to the other rows."""
        part = self.within(rows)
        return ModelStudy(
            part.question,
            part.dataset,
            part.covariates,
            part.arms,
            part.outcome,
            coded=part.features,
        )

    @cached_property
    def features(self) -> Features:
        return super().features if self.coded is None else self.coded

    @cached_property
    def fitter(self) -> ModelFitter:
        shared = super().fitter
        return ModelFitter(**{f.name: getattr(shared, f.name) for f in fields(shared)})

    @property
    def outcome_model(self) -> Fitted:
        """Its arms are numbered by their places in `sorted(arms.compared)`."""
        _ = self.predictions
        return self.fitter.kept["outcome"]

    @property
    def assignment_model(self) -> Fitted | None:
        """The model of the last arm's chance; None in an experiment."""
        _ = self.assignment
        return self.fitter.kept.get("treatment")
