"""Matching and stratification: each row borrows the outcomes of a group of rows like it.

Matching is with replacement, and tied rows share the match. A linear regression corrects for
what differences remain (Abadie and Imbens 2011). That makes the estimate a doubly robust mean
whose weights count how often each row was borrowed, and its errors follow from that form (Otsu
and Rai 2017).
"""

from dataclasses import dataclass, replace

import numpy as np

from paribus.data import Floats, Ints, Mask
from paribus.data.sampling import totals
from paribus.effects.linear import check_room, leverage_inflation
from paribus.effects.methods.fit import Fit
from paribus.effects.scores import doubly_robust_mean, normalised
from paribus.effects.study import Study
from paribus.effects.targets import TINY, Tilt
from paribus.errors import DataError, NotEstimable, check_choice
from paribus.learning.cells import MAX_STRATA
from paribus.runtime.threads import thread_count

DISTANCES = ("propensity", "mahalanobis", "exact")
MAX_PAIRS = 50_000_000
# Coordinates are rounded to this many decimals, so that equal rows tie whatever their units.
_DECIMALS = 9
_LINEAR = "The covariates as given capture the outcome linearly, or the matches are close."


@dataclass(frozen=True, eq=False)
class Borrowing:
    """For one arm: the group that each of its rows is in, and the group that each row borrows.

    -1 is no group.
    """

    donor: Ints
    taker: Ints


def _balancing_score(study: Study, tilt: Tilt, arm: int) -> Floats:
    """The logit of the propensity or, in general, the log of the weight that this arm needs."""
    assignment = study.linear_assignment
    plain = len(study.arms.labels) == 2 and study.observed.all()
    top = assignment.propensity[:, 1 - arm] if plain else tilt.height
    score = np.log((top + TINY) / (assignment.chance(arm) + TINY))
    spread = np.sqrt(study.sampling.mean((score - study.sampling.mean(score)) ** 2))
    return np.round(score / spread if spread > 1e-6 else 0 * score, _DECIMALS)


def _nearest_on_line(score: Floats, order: Ints, seen: Mask, caliper: float) -> Borrowing:
    ranked, is_donor = score[order], seen[order]
    donors = ranked[is_donor]
    fresh = np.diff(donors, prepend=-np.inf) != 0
    points = donors[fresh]
    nearest = np.searchsorted((points[1:] + points[:-1]) / 2, ranked)
    taker = np.empty(len(score), dtype=np.intp)
    taker[order] = np.where(np.abs(points[nearest] - ranked) <= caliper, nearest, -1)
    return Borrowing(np.where(seen, taker, -1), taker)


def _whitened(study: Study) -> Floats:
    design, mass = study.design[:, 1:], study.sampling.mass
    centred = design - mass @ design
    variances, axes = np.linalg.eigh((centred.T * mass) @ centred)
    kept = variances > 1e-9
    return np.asarray(centred @ (axes[:, kept] / np.sqrt(variances[kept]))).round(_DECIMALS)


def _nearest_in_space(
    study: Study, points: Floats, seen: Mask, asking: Mask, caliper: float
) -> Borrowing:
    from scipy.spatial import KDTree

    distinct, group = np.unique(points[seen], axis=0, return_inverse=True)
    donor = np.full(len(points), -1)
    donor[seen] = group.ravel()
    taker, rows = donor.copy(), asking & ~seen
    workers = thread_count(study.question.n_jobs)
    distance, nearest = KDTree(distinct, leafsize=32).query(points[rows], workers=workers)
    taker[rows] = np.where(distance <= caliper, nearest, -1)
    return Borrowing(donor, taker)


def _same_stratum(strata: Ints, seen: Mask) -> Borrowing:
    stocked = np.bincount(strata[seen], minlength=int(strata.max()) + 1) > 0
    return Borrowing(np.where(seen, strata, -1), np.where(stocked[strata], strata, -1))


def _borrow(study: Study, tilt: Tilt, borrowings: dict[int, Borrowing], exact: bool) -> Fit:
    sampling, y = study.sampling, study.outcome.values
    matched = np.all([borrowing.taker >= 0 for borrowing in borrowings.values()], axis=0)
    if sampling.independent_among(matched & (tilt.members > 0)) < 2:
        raise NotEstimable(
            "Hardly any row has a match in the other arm. Widen the caliper, match on fewer "
            "columns, or use distance='propensity'."
        )
    members = normalised(tilt.members * matched, sampling)
    means, weights, predictions = {}, {}, {}
    for arm, borrowing in borrowings.items():
        seen, donor, size = study.seen(arm), borrowing.donor + 1, len(y) + 1
        supply = totals(donor, sampling.mass, size)
        demand = totals(borrowing.taker + 1, sampling.mass * members, size)
        weights[arm] = np.where(seen, (demand / (supply + TINY))[donor], 0.0)
        inflation: Floats | float
        sizes = np.bincount(donor, sampling.units, size)[donor]
        if exact and np.all(sizes[weights[arm] > 0] >= 2) and sampling.cluster is None:
            outcomes = totals(donor, np.where(seen, sampling.mass * y, 0.0), size)
            predictions[arm] = (outcomes / (supply + TINY))[borrowing.taker + 1]
            leverage = seen * sampling.mass / sampling.units / (supply + TINY)[donor]
            inflation = np.sqrt((1 - 1 / sampling.n_units) / np.maximum(1 - leverage, 0.01))
        else:
            if not exact:
                check_room(study.design, int(sampling.units[seen].sum()), study.arms.say(arm))
            model = study.least_squares[arm]
            predictions[arm] = model.prediction
            inflation = leverage_inflation(
                study.design, model.inverse, sampling.mass * seen, sampling
            )
        means[arm] = doubly_robust_mean(
            sampling, members, predictions[arm], weights[arm], y, inflation
        )
    complete = bool(matched[tilt.members > 0].all())
    return Fit(means, weights, predictions, "", matched=None if complete else matched)


def _pairs(study: Study, asking: Mask, borrowings: dict[int, Borrowing]) -> Ints:
    found = []
    for borrowing in borrowings.values():
        donors = np.flatnonzero(borrowing.donor >= 0)
        donors = donors[np.argsort(borrowing.donor[donors], kind="stable")]
        rows = np.flatnonzero(asking & (borrowing.donor < 0))
        groups, wanted = borrowing.donor[donors], borrowing.taker[rows]
        first = np.searchsorted(groups, wanted)
        n = np.searchsorted(groups, wanted, side="right") - first
        if n.sum() > MAX_PAIRS:
            raise DataError(
                f"So many rows tie that there are {n.sum():,} pairs, too many to list. Rows with "
                "the same covariates all match one another; group your table by them instead."
            )
        offsets = np.arange(n.sum()) - np.repeat(np.cumsum(n) - n - first, n)
        found.append(np.column_stack([np.repeat(rows, n), donors[offsets]]))
    return np.unique(study.dataset.rows[np.concatenate(found)], axis=0)


def matching(study: Study) -> Fit:
    distance, caliper = study.question.distance, study.question.caliper
    check_choice("distance", distance, DISTANCES)
    if caliper is not None and (distance == "exact" or not caliper > 0):
        raise DataError("caliper= takes a positive distance, and does not apply to exact matching.")
    tilt, reach = study.tilt(study.linear_assignment), caliper or np.inf
    asking, compared = tilt.members > 0, study.arms.compared
    exact = distance == "exact" or study.design.shape[1] == 1
    borrowings = {}
    if exact:
        strata = np.asarray(study.features.strata(len(study.dataset)))
        borrowings = {arm: _same_stratum(strata, study.seen(arm)) for arm in compared}
    elif distance == "mahalanobis":
        points = _whitened(study)
        for arm in compared:
            borrowings[arm] = _nearest_in_space(study, points, study.seen(arm), asking, reach)
    else:
        score = order = None
        for arm in compared:
            if (
                score is None
                or order is None
                or len(study.arms.labels) > 2
                or not study.observed.all()
            ):
                score = _balancing_score(study, tilt, arm)
                order = np.argsort(score)
            borrowings[arm] = _nearest_on_line(score, order, study.seen(arm), reach)
    fit = _borrow(study, tilt, borrowings, exact)
    how = "identical covariates" if exact else f"the nearest {distance} distance, with replacement"
    return replace(
        fit,
        description=f"Rows were matched on {how}"
        + (f", within a caliper of {caliper:g}" if caliper else "")
        + ("." if exact else ", and a linear regression corrected the remaining differences."),
        assumptions=() if exact else (_LINEAR,),
        pairs=lambda: _pairs(
            study, asking if fit.matched is None else asking & fit.matched, borrowings
        ),
    )


def stratification(study: Study) -> Fit:
    """The covariates' own strata where there are few, and otherwise strata of the propensity."""
    tilt, strata = study.tilt(study.linear_assignment), study.features.strata(MAX_STRATA)
    asking = tilt.members > 0
    if strata is not None:
        borrowings = {arm: _same_stratum(strata, study.seen(arm)) for arm in study.arms.compared}
        if all(borrowing.taker[asking].min() >= 0 for borrowing in borrowings.values()):
            fit = _borrow(study, tilt, borrowings, exact=True)
            return replace(fit, description="The arms were compared within each stratum.")
    n_strata = max(5, round(study.sampling.units[asking].sum() ** (1 / 3)))
    borrowings = {}
    for arm in study.arms.compared:
        score, seen = _balancing_score(study, tilt, arm), study.seen(arm)
        shares, weights = np.arange(1, n_strata) / n_strata, study.sampling.mass * tilt.members
        donors = np.sort(score[seen])
        cuts: list[float] = []
        # A cut stands only if it leaves two rows of this arm on each side.
        for cut in np.quantile(score, shares + 1e-10, weights=weights, method="inverted_cdf"):
            below = np.searchsorted(donors, [cuts[-1] if cuts else -np.inf, cut], side="right")
            if min(below[1] - below[0], len(donors) - below[1]) >= 2:
                cuts.append(cut)
        borrowings[arm] = _same_stratum(np.searchsorted(cuts, score), seen)
    return replace(
        _borrow(study, tilt, borrowings, exact=False),
        description=f"The arms were compared within up to {n_strata} strata of a logistic "
        "propensity, and a linear regression corrected the differences left inside them.",
        assumptions=("The outcome, or else the propensity's logit, is linear in the covariates.",),
    )
