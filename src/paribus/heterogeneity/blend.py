"""One learner, the best of them, or their blend, judged by held-out doubly robust loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from paribus.data import Features, Floats
from paribus.errors import NotEstimable
from paribus.heterogeneity.centring import Contrast, centre_arms
from paribus.heterogeneity.learners import Effects, Learners, Pair, steady_scores
from paribus.heterogeneity.nuisances import ModelStudy
from paribus.runtime.progress import progress

SINGLE: Mapping[str, Callable[[Learners], Effects]] = {
    "s": Learners.s,
    "t": Learners.t,
    "x": Learners.x,
    "r": Learners.r,
    "dr": Learners.dr,
    "forest": Learners.forest,
}
MEMBERS: Mapping[str, Callable[[Learners], Effects]] = {
    "constant": Learners.constant,
    **SINGLE,
    "x": Learners.x_by_halves,
    "focused r": Learners.focused_r,
    "focused forest": Learners.focused_forest,
}
METHODS = ("blend", "best", *SINGLE)
# Each arm needs this many independent units, so that every fold of every half has some.
MIN_ARM_SIZE = 10


@dataclass(frozen=True, eq=False)
class Blend:
    """`losses` are held-out losses less that of one effect for everyone, so below 0 is better."""

    members: Mapping[str, Effects]
    weights: Mapping[str, float]
    losses: Mapping[str, float]
    held_out: Floats

    def __call__(self, features: Features | None) -> Floats:
        if features is None:
            return self.held_out
        parts = [self.weights[name] * member(features) for name, member in self.members.items()]
        total: Floats = np.sum(parts, axis=0)
        return total


def simplex_weights(errors: Floats) -> Floats:
    """The weights, none negative and summing to one, that make `weights @ errors` shortest.

    The loss is homogeneous in the weights, so a soft demand that they sum to one sets only their
    scale, and rescaling gives the exact answer.
    """
    gram = np.einsum("in,jn->ij", errors, errors)
    values, vectors = np.linalg.eigh(gram / (gram.max() or 1.0))
    root = np.vstack([(vectors * np.sqrt(np.maximum(values, 0))).T, np.ones(len(gram))])
    weights: Floats = nnls(root, np.eye(len(root))[-1], maxiter=1000)[0]
    return weights / float(weights.sum())


def _fit(
    study: ModelStudy, pair: Pair, contrast: Contrast, method: str, advance: Callable[[], None]
) -> Blend:
    learners, members = Learners(study, pair, contrast), {}
    for name, fit in ({method: SINGLE[method]} if method in SINGLE else MEMBERS).items():
        members[name] = fit(learners)
        advance()
    held_out = np.array([member(None) for member in members.values()])
    # A score is as noisy as its row's treatment was predictable, so the loss weights by overlap.
    weight = study.sampling.mass * (1.0 if contrast.variance is None else contrast.variance)
    root, scores = np.sqrt(weight / weight.sum()), steady_scores(study, pair)
    errors = root * (held_out - scores)
    losses = np.sum(errors**2, axis=1) - np.sum((root * (learners.constant()(None) - scores)) ** 2)
    shares = simplex_weights(errors) if method == "blend" else np.eye(len(losses))[losses.argmin()]
    weights = dict(zip(members, shares.tolist(), strict=True))
    return Blend(
        {name: member for name, member in members.items() if weights[name] > 0},
        weights,
        dict(zip(members, losses.tolist(), strict=True)),
        np.sum(shares[:, None] * held_out, axis=0),
    )


def require_arm_sizes(study: ModelStudy, least: int) -> None:
    for arm in study.arms.compared:
        size = study.sampling.independent_among(study.seen(arm))
        if size < least:
            kind = "rows" if study.sampling.cluster is None else "clusters"
            raise NotEstimable(
                f"Only {size} {kind} had {study.arms.say(arm)} and an outcome, and learning who "
                f"benefits needs at least {least}. estimate_effect can still give the average."
            )


def fit_blends(study: ModelStudy, method: str) -> list[Blend]:
    """A model of the effect for each pair of arms."""
    steps = len(study.arms.pairs) * (1 if method in SINGLE else len(MEMBERS))
    with progress("Learning effects", steps) as advance:
        contrasts = zip(study.arms.pairs, centre_arms(study), strict=True)
        return [_fit(study, pair, contrast, method, advance) for pair, contrast in contrasts]
