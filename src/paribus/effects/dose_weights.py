"""The weights that make each band of doses stand for the whole population."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtr, ndtri

from paribus.data import Floats, Ints, Mask
from paribus.data.sampling import totals
from paribus.effects.overlap import MIN_EFFECTIVE_SIZE, tolerated_share, unsupported_rows
from paribus.effects.targets import TINY
from paribus.errors import NotEstimable
from paribus.learning import CrossFitter

N_BANDS = 12
MIN_BANDS = 3


def quantiles(values: Floats, shares: Floats, weights: Floats) -> Floats:
    # The nudge keeps a share that falls exactly on a step from depending on rounding.
    found: Floats = np.quantile(values, shares + 1e-10, weights=weights, method="inverted_cdf")
    return found


def spike_of(dose: Floats, mass: Floats) -> float | None:
    """A dose that is a state of its own, such as none at all: far commoner than its neighbours."""
    values, codes = np.unique(dose, return_inverse=True)
    shares = np.r_[0, np.bincount(codes, mass), 0]
    top = int(shares.argmax())
    stands_out = shares[top] > max(0.05, 4 * shares[top - 1], 4 * shares[top + 1])
    return float(values[top - 1]) if stands_out else None


@dataclass(frozen=True, eq=False)
class DoseWeights:
    """`supported` marks the rows whose dose the whole population could have had.

    `unsupported` is the largest share of the population that is extrapolated at such a dose, and
    `complete` says that no dose had to be given up.
    """

    weights: Floats
    supported: Mask
    unsupported: float
    complete: bool


def dose_weights(
    dose: Floats, spiked: Mask, observed: Mask, fitter: CrossFitter, confounded: bool, name: str
) -> DoseWeights:
    """The `spiked` rows form the last band, if there are any."""
    sampling = fitter.sampling
    rest = sampling.mass * ~spiked / sampling.mean(~spiked)
    codes = np.unique(dose, return_inverse=True)[1]
    masses = np.bincount(codes, rest)
    middles = (np.cumsum(masses) - masses / 2)[codes]
    band = np.minimum((middles + 1e-10) * N_BANDS, N_BANDS - 1).astype(np.intp)
    band = np.unique(np.where(spiked, N_BANDS, band), return_inverse=True)[1]
    shares = totals(band, sampling.mass)
    n_bands = len(shares) - int(spiked.any())
    chances = np.tile(shares, (len(dose), 1))
    if confounded:
        edges = ndtri(np.cumsum(np.bincount(band, rest))[: n_bands - 1])
        scores = np.where(spiked, np.nan, ndtri(np.clip(middles, 1e-12, 1 - 1e-12)))
        chances = _band_chances(scores, edges, rest, fitter, name)
        if spiked.any():
            at_spike = fitter.fit(spiked, probability=True).held_out[:, None]
            chances = np.hstack([chances * (1 - at_spike), at_spike])
    followed = 1.0 if observed.all() else fitter.fit(observed, dose=dose, probability=True).held_out
    weights = observed / (chances[np.arange(len(dose)), band] * followed + TINY)
    weights *= (shares / (np.bincount(band, sampling.mass * weights) + TINY))[band]
    gaps, sound = _support(band, chances, weights, observed, fitter)
    complete = bool(sound.all())
    sound[:n_bands] = _widest_run(shares[:n_bands], sound[:n_bands], name)
    return DoseWeights(weights, sound[band], float(gaps[sound].max()), complete)


def _band_chances(
    scores: Floats, edges: Floats, mass: Floats, fitter: CrossFitter, name: str
) -> Floats:
    """Under a model of the mean and spread of the dose's normal score, which no outlier sways."""
    centre = fitter.fit(scores).held_out
    residual = np.nan_to_num(scores - centre)
    if np.sum(mass * residual**2) < 0.01:
        raise NotEstimable(
            f"The covariates predict over 99% of the variation in {name!r}, so its effect cannot "
            "be told from theirs. Check that none of them copies it or follows from it."
        )
    typical = np.sum(mass * np.abs(residual))
    spread = np.maximum(fitter.fit(np.abs(scores - centre)).held_out, 0.25 * typical)
    # The residuals' own distribution, as a smooth map to normal scores with straight tails.
    shares = ndtr(np.linspace(-2.2, 2.2, 12))
    knots, first = np.unique(quantiles(residual / spread, shares, mass), return_index=True)
    score = make_interp_spline(knots, ndtri(shares[first]), k=1)
    below = ndtr(score((edges - centre[:, None]) / spread[:, None]))
    return np.asarray(np.diff(below, axis=1, prepend=0.0, append=1.0))


def _support(
    band: Ints, chances: Floats, weights: Floats, observed: Mask, fitter: CrossFitter
) -> tuple[Floats, Mask]:
    sampling = fitter.sampling
    gaps, sound = np.ones(chances.shape[1]), np.zeros(chances.shape[1], dtype=bool)
    for k, chance in enumerate(chances.T):
        seen = observed & (band == k)
        if sampling.independent_among(seen) >= 2:
            gaps[k] = sampling.mean(unsupported_rows(chance, seen, sampling))
            size = sampling.effective_size(weights * seen)
            enough = size >= min(MIN_EFFECTIVE_SIZE, sampling.units[seen].sum() / 2)
            sound[k] = enough and gaps[k] <= tolerated_share(seen, size, sampling)
    return gaps, sound


def _widest_run(shares: Floats, sound: Mask, name: str) -> Mask:
    runs = np.flatnonzero(np.diff(np.r_[False, sound, False])).reshape(-1, 2).tolist()
    start, stop = max(runs, key=lambda run: shares[run[0] : run[1]].sum(), default=(0, 0))
    if stop - start < min(MIN_BANDS, len(shares)):
        raise NotEstimable(
            f"These data cannot support a curve: at no range of {name!r} are there enough units "
            "of every kind. They can support one slope, with method='dml'."
        )
    return np.isin(np.arange(len(shares)), range(start, stop))
