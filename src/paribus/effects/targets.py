"""Whose effect: each target is a tilt of the population (Li, Morgan and Zaslavsky 2018)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.data import Floats
from paribus.effects.roles import Arms
from paribus.errors import DataError

# Only so that a propensity of exactly zero divides cleanly; it changes no weight that is used.
TINY = 1e-150


def anchor(target: str, arms: Arms) -> int | None:
    """The arm whose members are the target, for "att" and "atc"."""
    if target not in ("att", "atc"):
        return None
    side = "treated" if target == "att" else "control"
    candidates = {pair[side == "control"] for pair in arms.pairs}
    if len(candidates) > 1:
        raise DataError(
            f"The target {target!r} is the effect in one arm, but {arms.name!r} has several. "
            f"Name it with {side}=."
        )
    return candidates.pop()


def describe(target: str, arms: Arms) -> str:
    """The target population, to follow "in"."""
    arm = anchor(target, arms)
    if arm is not None:
        return f"those who had {arms.say(arm)}"
    if target == "overlap":
        return "those who could well have had either treatment"
    return "the whole study population"


@dataclass(frozen=True, eq=False)
class Tilt:
    """The target weights each row by `height`, a function of its propensities."""

    target: str
    arms: Arms
    propensity: Floats

    @cached_property
    def height(self) -> Floats:
        arm = anchor(self.target, self.arms)
        if arm is not None:
            return self.propensity[:, arm]
        if self.target == "overlap":
            harmonic: Floats = 1 / np.sum(
                1 / (self.propensity[:, self.arms.compared] + TINY), axis=1
            )
            return harmonic
        return np.ones(len(self.propensity))

    @cached_property
    def elasticity(self) -> Floats:
        """The derivative of log `height` in the log of each propensity."""
        slopes = np.zeros_like(self.propensity)
        arm = anchor(self.target, self.arms)
        if arm is not None:
            slopes[:, arm] = 1
        elif self.target == "overlap":
            for arm in self.arms.compared:
                slopes[:, arm] = self.height / (self.propensity[:, arm] + TINY)
        return slopes

    @cached_property
    def members(self) -> Floats:
        """A weight whose mean given the covariates is `height`, even if the propensity is a
        little wrong. For "att" it is simply the indicator of being treated."""
        arm, codes = anchor(self.target, self.arms), self.arms.codes
        if arm is not None:
            return np.asarray(codes == arm, dtype=np.float64)
        if self.target == "overlap":
            return self.elasticity[np.arange(len(codes)), codes] ** 2
        return self.height
