"""The smooth half of the default learner: a penalised additive model with a few extra terms.

Its terms are the treatment, each feature's line and curves, their departures under each
treatment, and those products, jumps and rules that the residuals plainly call for.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from paribus.data import Floats, Ints
from paribus.learning.basis import Basis, Encoded, Numeric, Singles, blocks, evenly
from paribus.learning.bend import Bend, fit_bent
from paribus.learning.extras import Extras, called_for
from paribus.learning.residuals import cluster_sums
from paribus.learning.ridge import FREE, Design, Prior, Ridge, fit_linear, fit_logistic, times
from paribus.learning.task import VAST, Task

# More rows than this in one arm and class hardly improve a model of this size.
MAX_CELL_ROWS = 10_000
# A large table has so small an error that they must grow with it: to this share of its rows
# (twice that for a fine basis), and at most this many cells of the basis in all.
THINNED_SHARE, MAX_THINNED_CELLS = 0.1, 24_000_000
MAX_TERMS = 800
MAX_DEPARTURES = 300
# With more rows than this, single precision is ample and twice as fast.
_SINGLE = 8000
# How far a group's variance leans on its family's: lines, curves, their departures, extras.
_POOLING = np.array([0.5, 0.1, 0.5, 0.2, 0.5])


@dataclass(frozen=True, eq=False)
class Layout:
    """Which terms of the basis a model uses, and which of them may differ by treatment."""

    n_arms: int
    dose: Numeric | None
    terms: Ints
    n_straight: int
    n_departing: int
    extras: Extras

    def treatment_terms(self, treatment: Floats | None, n: int) -> tuple[Floats, Floats]:
        """The treatment's own terms, and those of them that multiply the features."""
        if treatment is None:
            return np.empty((n, 0)), np.empty((n, 0))
        if self.dose is not None:
            straight, curves = self.dose.terms(treatment)
            own = np.hstack([straight, curves])
            return own, np.hstack([straight[:, :1], curves[:, :1]]) / 2
        flags = (treatment[:, None] == np.arange(self.n_arms)) - 1 / self.n_arms
        own = flags[:, 1:] if self.n_arms == 2 else flags
        return own, own

    def design(self, terms: Singles, treatment: Floats | None) -> Design:
        own, modifiers = self.treatment_terms(treatment, len(terms))
        width = 1 + own.shape[1] + len(self.terms) + modifiers.shape[1] * self.n_departing
        precision: type = np.float32 if len(terms) > _SINGLE else np.float64
        design: Design = np.ones((len(terms), width + len(self.extras)), dtype=precision)
        for part in blocks(len(terms)):
            chosen = terms[part] if len(self.terms) == terms.shape[1] else terms[part, self.terms]
            departing = chosen[:, : self.n_departing]
            departures = [departing * m[:, None] for m in modifiers[part].T.astype(np.float32)]
            extras = self.extras.columns(terms[part])
            np.concatenate([own[part], chosen, *departures, extras], axis=1, out=design[part, 1:])
        return design


@dataclass(frozen=True, eq=False)
class Smooth:
    layout: Layout
    coefficients: Floats
    bend: Bend | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)

    def predict(self, terms: Floats, treatment: Floats | None) -> Floats:
        """The linear predictor, without forming the design."""
        layout = self.layout
        own, modifiers = layout.treatment_terms(treatment, len(terms))
        sizes = [1, own.shape[1], len(layout.terms), modifiers.shape[1] * layout.n_departing]
        base, direct, shared, departures, extras = np.split(self.coefficients, np.cumsum(sizes))
        slopes = np.zeros((terms.shape[1], 1 + modifiers.shape[1]))
        slopes[layout.terms, 0] = shared
        slopes[layout.terms[: layout.n_departing], 1:] = departures.reshape(
            modifiers.shape[1], layout.n_departing
        ).T
        sums = terms @ slopes
        linear: Floats = base + own @ direct + sums[:, 0]
        linear += np.einsum("ij,ij->i", sums[:, 1:], modifiers)
        linear += layout.extras.columns(terms) @ extras
        if self.bend is None:
            return np.clip(linear, *self.limits)
        arms = treatment if layout.n_arms and treatment is not None else np.zeros(len(terms))
        return self.bend.apply(linear, arms.astype(np.intp))


@dataclass(frozen=True, eq=False)
class Lesson:
    """All that one fit reads, and no other rows. `y` is standardised unless it is 0/1."""

    basis: Basis
    terms: Singles
    y: Floats
    weight: Floats
    offset: Floats
    binary: bool
    n_arms: int
    arms: Ints
    dose: Numeric | None
    treatment: Floats | None
    cluster: Ints | None

    @classmethod
    def of(
        cls, task: Task, y: Floats, encoded: Encoded, dose: Numeric | None, rows: Ints
    ) -> Lesson:
        rows, offset = _thinned(task, rows, encoded.width)
        return cls(
            encoded.basis,
            encoded.terms(rows),
            y[rows],
            task.weight[rows],
            offset,
            task.binary,
            task.n_arms,
            task.arms[rows],
            dose,
            None if task.treatment is None else task.treatment[rows],
            None if task.sampling.cluster is None else task.sampling.cluster[rows],
        )


def fit_smooth(lesson: Lesson) -> Smooth:
    basis, terms, y, weight = lesson.basis, lesson.terms, lesson.y, lesson.weight
    treatment, cluster, offset, arms = lesson.treatment, lesson.cluster, lesson.offset, lesson.arms
    layout = _layout(lesson.n_arms, basis, terms, y, weight, lesson.dose, treatment)

    def fit(layout: Layout, start: Ridge | None) -> tuple[Ridge, Smooth, Floats]:
        design = layout.design(terms, treatment)
        prior = _prior(layout, basis, treatment, _design_effects(design, y, weight, cluster))
        if lesson.binary:
            ridge = fit_logistic(design, y, weight, offset, prior, start)
            linear, smooth = times(design, ridge.coefficients), Smooth(layout, ridge.coefficients)
            if treatment is None:
                # Like a tree, it is never surer of a new row than of any that it has seen: a curve
                # run on past the data would give one outlier a weight in the hundreds.
                smooth = replace(smooth, limits=(linear.min(), linear.max()))
            return ridge, smooth, y - expit(linear + offset)
        ridge = fit_linear(design, y, weight, prior, start, 10 if start is None else 4)
        bent = fit_bent(design, y, weight, arms, max(lesson.n_arms, 1), prior, ridge)
        if bent is None:
            return ridge, Smooth(layout, ridge.coefficients), y - times(design, ridge.coefficients)
        coefficients, bend = bent[0].coefficients, bent[1]
        return (
            ridge,
            Smooth(layout, coefficients, bend),
            y - bend.apply(times(design, coefficients), arms),
        )

    ridge, smooth, residual = fit(layout, None)
    unbent, straight = residual, layout.terms[: layout.n_straight]
    if smooth.bend is not None:
        unbent = y - Smooth(layout, ridge.coefficients).predict(terms.astype(np.float64), treatment)
    extras = called_for(basis, terms, straight, weight * residual, weight * unbent, cluster)
    return fit(replace(layout, extras=extras), ridge)[1] if extras else smooth


def _thinned(task: Task, rows: Ints, width: int) -> tuple[Ints, Floats]:
    """Sample the crowded arms and classes, with the offset that undoes it in a logistic model."""
    if len(rows) <= MAX_CELL_ROWS:
        return rows, np.zeros(len(rows))
    arms = task.arms[rows]
    cell = 2 * arms + (task.target[rows].astype(np.intp) if task.binary else 0)
    sizes = np.bincount(cell, minlength=2 * max(task.n_arms, 1))
    filled = int((sizes > 0).sum())
    most = max(MAX_CELL_ROWS, 2 * MAX_CELL_ROWS // filled)
    if task.thinning is not None:
        share = THINNED_SHARE * (2 if task.thinning.n_rows > VAST else 1)
        total = min(share * task.thinning.n_rows, MAX_THINNED_CELLS / max(width, 80))
        most = max(most, int(total / filled))
    keep = np.minimum(1, most / (sizes + 1e-9))
    if task.thinning is None:
        kept = evenly(len(rows)) < keep[cell]
    else:
        lots, last = task.thinning.lots[rows], np.ones(len(sizes))
        for crowded in np.flatnonzero(sizes > most):
            last[crowded] = np.partition(lots[cell == crowded], most)[most]
        kept = lots < last[cell]
    return rows[kept], np.log(keep[1::2] / keep[::2])[arms[kept]]


def _layout(
    n_arms: int,
    basis: Basis,
    terms: Singles,
    y: Floats,
    weight: Floats,
    dose: Numeric | None,
    treatment: Floats | None,
) -> Layout:
    chosen = np.arange(terms.shape[1])
    if len(chosen) > MAX_TERMS:
        centred = weight * (y - np.average(y, weights=weight))
        strength = np.abs(centred @ terms) / (np.sqrt(weight @ terms**2) + 1e-12)
        chosen = np.sort(np.argsort(-strength, kind="stable")[:MAX_TERMS])
    n_straight = int(np.sum(chosen < len(basis.owners(0))))
    layout = Layout(n_arms, dose, chosen, n_straight, 0, Extras())
    n_modifiers = layout.treatment_terms(None if treatment is None else treatment[:1], 1)[1].shape[
        1
    ]
    fitting = [n for n in (len(chosen), n_straight) if n * n_modifiers <= MAX_DEPARTURES]
    return replace(layout, n_departing=max(fitting, default=0))


def _prior(layout: Layout, basis: Basis, treatment: Floats | None, caution: Floats) -> Prior:
    own, modifiers = layout.treatment_terms(None if treatment is None else treatment[:1], 1)
    n_features = len(basis.parts)
    owner = np.concatenate([basis.owners(0), n_features + basis.owners(1)])[layout.terms]
    departures = np.tile(2 * n_features + owner[: layout.n_departing], modifiers.shape[1])
    extras = 4 * n_features + np.arange(len(layout.extras))
    group = np.concatenate([np.full(1 + own.shape[1], FREE), owner, departures, extras])
    family = np.concatenate([np.repeat(np.arange(4), n_features), np.full(len(extras), 4)])
    return Prior(group, family, _POOLING[family], caution)


def _design_effects(design: Design, y: Floats, weight: Floats, cluster: Ints | None) -> Floats:
    """For each column, how much clustering multiplies the variance of its score."""
    if cluster is None:
        return np.ones(design.shape[1])
    if design.size > 4_000_000 and design.shape[1] > 16:  # some columns at a time, to save memory
        parts = blocks(design.shape[1], 16)
        return np.concatenate([_design_effects(design[:, p], y, weight, cluster) for p in parts])
    scores = (design - design.mean(axis=0)) * (weight * (y - y.mean()))[:, None]
    scores -= scores.mean(axis=0)
    ratio = np.sum(cluster_sums(scores, cluster) ** 2, axis=0) / (
        np.sum(scores**2, axis=0) + 1e-300
    )
    effects: Floats = np.maximum(ratio, 1)
    return effects
