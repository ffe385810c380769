"""A study whose nuisance functions can be applied to new rows."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, cast

from paribus.data import Features, Mask
from paribus.effects.study import Study
from paribus.learning import CrossFitter


class ModelFitter(CrossFitter):
    """Never takes exact means in strata: they are not held out, and say nothing of new strata."""

    @cached_property
    def cells(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class ModelStudy(Study):
    """`coded` holds the features of a part of a study, under the whole study's codes."""

    coded: Features | None = None

    @classmethod
    def of(cls, *arguments: Any, **options: Any) -> ModelStudy:
        return cast(ModelStudy, super().of(*arguments, **options))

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
