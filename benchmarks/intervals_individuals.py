"""Studies for `benchmarks.intervals`: uplift, forests and risk under treatment."""

from functools import cache
from unittest import mock

import numpy as np
from scipy.special import expit, xlogy

import paribus as pb
from benchmarks.intervals_claims import MASS, NODES, alarm, coin, covers, study
from paribus.heterogeneity.uplift import Trial

NAMES = ["a", "b", "c"]
ROLES = {"treatment": "t", "outcome": "y", "n_jobs": 1}


def people(rng, n):
    return {"a": rng.normal(size=n), "b": rng.normal(size=n), "c": 1.0 * coin(rng, 0.2, n)}


@cache
def population():
    return people(np.random.default_rng(0), 10_000)


def _from_the_top(effects, priority):
    """The share passed and the effects summed, at each step down the ranking."""
    group = np.unique(-priority, return_inverse=True)[1]
    return (np.r_[0, np.cumsum(np.bincount(group, x))] / len(group) for x in (None, effects))


@study(400, numeric={"event": False}, event_and_budget={"event": True})
def uplift(rng, event, n=1000):
    """The truth is what the rules and the ranking that were learned yield in the population."""

    def effect(x):
        return 0.2 * expit(2 * x["a"]) if event else 1 + 0.3 * x["a"]

    x = people(rng, n)
    t = coin(rng, expit(0.6 * x["b"]) if event else np.full(n, 0.5))
    base = 0.15 * expit(x["b"]) if event else x["a"] + np.sin(2 * x["b"])
    y = coin(rng, base + t * effect(x)) if event else base + t * effect(x) + rng.normal(size=n)
    cost, budget = (0.05, 0.3) if event else (1, None)
    options = {"adjust": NAMES if event else [], "cost": cost, "budget": budget, "method": "s"}
    trials, run = [], Trial.run
    with mock.patch.object(Trial, "run", lambda *given: trials.append(run(*given)) or trials[0]):
        found = pb.estimate_uplift(x | {"t": t, "y": y}, features=NAMES, **options, **ROLES)

    features, effects = found.schema.encode(population()), effect(population())
    priority, net = trials[0].models[0](features), effects - cost
    passed, summed = _from_the_top(effects, priority)

    def top(share):
        return np.interp(share, passed, summed)

    rules = [(leaf, leaf.rule.covers(features)) for leaf in found.tree if leaf.rule.arm]
    reached = min(np.mean(priority > cost), budget or 1)
    gains = {
        "uniform": found.policies["uniform"].shares[1] * net.mean(),
        "tree": sum(leaf.rule.fraction * np.mean(rows * net) for leaf, rows in rules),
        "model": top(reached) - cost * reached,
    }
    arm, policies = found.arms[0], found.policies
    yield covers("Average effect", (arm.average, 0.1 if event else 1))
    for name, gain in gains.items():
        yield covers(f"Gain of the {name} policy", (policies[name].gain, gain))
    over = ((policies[k].over_uniform, gains[k] - gains["uniform"]) for k in ("tree", "model"))
    yield covers("Gain over the same for all", *over)
    judged = ((leaf.gain, net[rows].mean()) for leaf, rows in rules if leaf.gain is not None)
    yield covers("A rule's gain", *judged)
    ends = [[float(end[:-1]) / 100 for end in label.split(" to ")] for label in arm.by_rank]
    fifths = ((top(b) - top(a)) / (b - a) for a, b in ends)
    yield covers("Effect by rank", *zip(arm.by_rank.values(), fifths, strict=True))
    ranking, shares = arm.ranking, arm.ranking.qini.share
    for name, curve, truth in (
        ("Qini curve", ranking.qini, top(shares)),
        ("Extra effect in the top share", ranking.toc, top(shares) / shares - top(1)),
    ):
        yield covers(name, *zip(np.column_stack([curve.low, curve.high]), truth, strict=True))
    steps = np.diff(summed) / np.diff(passed)
    yield covers("AUTOC", (ranking.autoc, steps @ np.diff(-xlogy(passed, passed))))
    qini = steps @ np.diff(passed * (1 - passed) / 2)
    yield covers("Qini coefficient", (ranking.qini_coefficient, qini))
    named = [terms.items() for terms in found.heterogeneity.modifiers.values()]
    yield alarm("A feature wrongly said to move the effect", set(*named) - {("a", 1)})


@study(400, constant={"slope": 0.0}, trend={"slope": 0.5})
def forest(rng, slope, n=800):
    x = people(rng, n)
    t = coin(rng, expit(0.6 * x["b"]))
    y = x["a"] + np.sin(2 * x["b"]) + t * (1 + slope * x["a"]) + rng.normal(size=n)
    fitted = pb.CausalForest(200, n_jobs=1).fit(x, y, treatment=t)
    yield covers("Average effect", (fitted.average_effect(), 1))
    half = 1 + slope * np.sqrt(2 / np.pi)
    subsets = ((x["a"] > 0, half), (x["c"] == 1, 1))
    yield covers("Average in a subset", *((fitted.average_effect(s), v) for s, v in subsets))
    line, calibration = fitted.best_linear_projection(), fitted.test_calibration()
    terms = zip([line.intercept, *line.slopes.values()], [1, slope, 0, 0], strict=True)
    yield covers("Best linear projection", *terms)
    yield covers("Calibration's average", (calibration.average, 1))
    if not slope:
        yield alarm("The projection's test", line.p_value < 0.05, exact=True)
        yield covers("Calibration's slope", (calibration.slope, 0))


@study(400)
def risk(rng, n=1000):
    """The features sway a treatment that does nothing, so none is distorted."""
    x = people(rng, n)
    t = coin(rng, expit(0.7 * x["a"] + x["c"] - 0.5))
    y = coin(rng, 0.05 + 0.3 * expit(2 * x["a"]) + 0.1 * x["c"])
    found = pb.risk_under_treatment(x | {"t": t, "y": y}, adjust=NAMES, **ROLES)
    yield covers("Risk under the treatment", (found.mean, 0.22))
    # A slope is for one standard deviation of the sample.
    slopes = [0.3 * np.sum(MASS * NODES * expit(2 * NODES)) * x["a"].std(), 0, 0.1]
    for name, side in (("as treated", "ordinary"), ("under the treatment", "under_treatment")):
        each = (getattr(association, side) for association in found.associations)
        yield covers(f"Slopes {name}", *zip(each, slopes, strict=True))
    yield alarm("A feature is distorted", found.misleading_features + found.distorted_features)
