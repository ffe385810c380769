"""Studies for `benchmarks.intervals`: what effects print beside their main interval."""

import re

import numpy as np
from scipy.special import expit

import paribus as pb
from benchmarks import designs
from benchmarks.intervals_claims import (
    MASS,
    NODES,
    alarm,
    coin,
    contradicts,
    covers,
    study,
    verdict,
    words,
)
from paribus.effects.exhibits import raw_means
from paribus.stats.estimate import simultaneous_intervals

ROLES = {"treatment": "t", "outcome": "y"}
SERIAL = ROLES | {"n_jobs": 1}
GROUPS = np.array([0.6, 0.3, 0.1])


@study(500, numeric={"event": False}, rare_event={"event": True})
def adjustment(rng, event, n=1000):
    """The effect is the same in three uneven subgroups, and there is a negative control."""
    effect = 0.05 if event else 1.0

    def chance(x, g):
        return expit(0.7 * x + 0.3 * g - 0.2)

    def base(x, g):
        return 0.05 + 0.1 * expit(x) + 0 * g if event else x + 0.5 * g

    x, g = rng.normal(size=n), rng.choice(3, n, p=GROUPS)
    t = coin(rng, chance(x, g))
    mean = base(x, g) + effect * t
    y = coin(rng, mean) if event else mean + rng.normal(size=n)
    data = {"x": x, "g": g, "t": t, "y": y, "before": x + rng.normal(size=n)}
    found = pb.estimate_effect(data, adjust=["x", "g"], by="g", negative_control="before", **SERIAL)

    grid, mass = (NODES[:, None], np.arange(3)), np.outer(MASS, GROUPS)
    e, untreated = chance(*grid), base(*grid)
    arms = [untreated + effect * arm for arm in (0, 1)]
    raw = [np.average(arms[0], weights=mass * (1 - e)), np.average(arms[1], weights=mass * e)]
    treated, control = raw_means(found.analysis.study, found.analysis.study.arms.pairs[0])
    yield covers("Each arm's mean", *((found.means[a], np.sum(mass * arms[a])) for a in (0, 1)))
    yield covers("Raw difference", (treated - control, raw[1] - raw[0]))
    yield covers("A subgroup's effect", *((each, effect) for each in found.subgroups.values()))
    together = simultaneous_intervals(list(found.subgroups.values()))
    yield covers("All subgroups together", *((each, effect) for each in together), together=True)
    yield alarm("Subgroups differ", found.heterogeneity_p_value < 0.05, exact=True)
    yield contradicts(found, "Balance")
    yield contradicts(found, "Negative control", exact=True)
    noise = np.sum(mass * (e * arms[1] * (1 - arms[1]) + (1 - e) * arms[0] * (1 - arms[0])))
    strength = effect / np.sqrt((noise if event else 1) * np.sum(mass / (e * (1 - e))))
    robustness = (np.sqrt(strength**4 + 4 * strength**2) - strength**2) / 2
    floor = found.sensitivity.robustness_value_interval
    yield covers("Robustness value, lower limit", ((floor, 1), robustness))


@study(1000)
def no_effect_in_strata(rng, n=600):
    """The raw comparison is confounded, and the treatment does nothing."""
    x = rng.integers(3, size=n)
    data = {"x": x, "t": coin(rng, 0.25 + 0.25 * x), "y": x + rng.normal(size=n)}
    found = pb.estimate_effect(data, adjust="x", placebo=True, stability=True, **SERIAL)
    said = words(found)
    yield alarm("Simpson's reversal", "Simpson's" in said and "could be chance:" not in said)
    yield contradicts(found, "Placebo treatment", exact=True)
    yield contradicts(found, "Subsample stability")
    yield alarm("Overlap check", verdict(found, "Overlap") != "supports")
    methods = ["aipw", "regression", "ipw", "matching"]
    trial = (rng.normal(0, 0.1), 0.1)
    compared = pb.compare_methods(data, adjust="x", methods=methods, experiment=trial, **SERIAL)
    agree = int(re.search(r"(\d+) of them agree", words(compared))[1])
    yield alarm("A method disagrees with the experiment", *np.arange(4) >= agree, exact=True)


@study(60)
def refits_with_the_learner(rng):
    data, call, _ = designs.linear(rng, 300, 4)
    found = pb.estimate_effect(data, placebo=True, stability=True, n_jobs=1, **call)
    yield contradicts(found, "Placebo treatment", exact=True)
    yield contradicts(found, "Subsample stability")


@study(1000, units={"size": 1}, forty_clusters={"size": 10})
def experiment(rng, size, n=400):
    """Baseline columns that are skewed, rare or shared within a cluster."""
    cluster = np.arange(n) // size
    data = {"a": rng.normal(size=n)[cluster], "b": rng.lognormal(size=n), "c": coin(rng, 0.05, n)}
    data |= {"d": rng.choice(list("pqrs"), n), "t": coin(rng, 0.3, n)[cluster]}
    options = {"covariates": list("abcd"), "cluster": cluster if size > 1 else None}
    data["y"] = data["a"] + rng.normal(size=n)
    found = pb.estimate_effect(data, adjust=[], method="ols", **options, **SERIAL)
    yield contradicts(found, "Randomisation", exact=True)


@study(400)
def dose_without_effect(rng, n=800):
    x = rng.normal(size=n)
    data = {"x": x, "t": 0.5 * x + rng.normal(size=n), "y": x + rng.normal(size=n)}
    curve = pb.estimate_effect(data, adjust="x", **SERIAL)
    yield alarm("The curve is not flat", curve.flat_p_value < 0.05, exact=True)
    limit = re.search(r"\(([\d.]+) for the interval", curve.checks[-1].finding)[1]
    yield alarm("E-value above 1 for the interval", float(limit) > 1)
    data["y"] += 0.5 * data["t"]
    for method in ("dml", "ols"):
        slope = pb.estimate_effect(data, adjust="x", method=method, **SERIAL)
        yield covers(f"Slope, {method}", (slope, 0.5))
        yield alarm(f"The line bends, {method}", slope.straight_p_value < 0.05, exact=True)


@study(300)
def dose_curve(rng):
    data, call, truth = designs.dose(rng, 1000)
    curve, doses = pb.estimate_effect(data, n_jobs=1, **call), (-1, 0, 0.5, 1.2)
    yield covers("The mean at a dose", *((curve.at(d), truth(d)) for d in doses))
    yield covers("Two doses compared", *((curve.contrast(d, 0), truth(d)) for d in (-1, 1.2)))


@study(1000)
def instruments(rng, n=600):
    hidden, first, second, useless, noise, other = rng.normal(size=(6, n))
    t = 0.4 * first + 0.2 * second + hidden + noise
    data = {"a": first, "b": second, "c": useless, "t": t, "y": t + hidden + other}
    found = pb.estimate_effect(data, instrument=["a", "b"], **SERIAL)
    for name, slopes in (("First stage", found.first_stage), ("Reduced form", found.reduced_form)):
        yield covers(name, (slopes["a"], 0.4), (slopes["b"], 0.2))
    yield covers("The effect without the instrument", (found.stages.naive, 1 + 1 / 2.2))
    yield contradicts(found, "Agreement", exact=True)
    found = pb.estimate_effect(data, instrument="c", **SERIAL)
    yield alarm("A useless instrument is strong", verdict(found, "Strength") == "supports")


@study(500)
def bounds_at_the_edge(rng, n=600):
    """A valid instrument that meets Pearl's inequality with equality, and no effect."""
    z, y = coin(rng, 0.5, n), coin(rng, 0.5, n)
    data = {"z": z, "y": y, "t": np.where(z == y, 1, coin(rng, 0.3, n))}
    try:
        pb.effect_bounds(data, instrument="z", monotone="increasing", **ROLES)
    except pb.NotEstimable:
        yield alarm("The instrument or monotonicity is refuted", True)
    else:
        yield alarm("The instrument or monotonicity is refuted", False)


@study(1000, clear_total={"size": 0.5}, faint_total={"size": 0.15})
def mediation(rng, size, n=800):
    """Two fifths of the effect are mediated, with no interaction."""
    t = coin(rng, 0.5, n)
    m = coin(rng, 0.3 + 0.4 * t)
    data = {"t": t, "m": m, "y": size * (1.2 * t + 2 * m) + rng.normal(size=n)}
    found = pb.estimate_mediation(data, mediators="m", adjust=[], **SERIAL)
    yield covers("Total", (found.total, 2 * size))
    yield covers(
        "The other split", (found.total_direct, 1.2 * size), (found.pure_indirect, 0.8 * size)
    )
    share = found.share_mediated
    yield covers("Share mediated, where shown", *[(share, 0.4)] * (share is not None))
    yield alarm("The two interact", "the two interact" in words(found), exact=True)


@study(300)
def mediation_of_a_dose(rng, n=500):
    t = rng.normal(size=n)
    m = 0.5 * t + rng.normal(size=n)
    data = {"t": t, "m": m, "y": 0.3 * t + 0.4 * m + rng.normal(size=n)}
    found = pb.estimate_mediation(data, mediators="m", adjust=[], **SERIAL)
    yield alarm("Signs of a bend", verdict(found, "Straight lines") != "supports", exact=True)
    yield covers("Share mediated", (found.share_mediated, 0.4))


DOOR = "t -> m -> y; t <-> y"


@study(1000, common={"scale": 1}, rare_event={"scale": 0.1})
def front_door(rng, scale, n=600):
    hidden = coin(rng, 0.5, n)
    t = coin(rng, 0.25 + 0.5 * hidden)
    m = coin(rng, 0.2 + 0.6 * t)
    data = {"t": t, "m": m, "y": coin(rng, scale * (0.1 + 0.3 * hidden + 0.3 * m))}
    risks = scale * (0.25 + 0.3 * np.array([0.2, 0.8]))
    found = pb.estimate_effect(data, graph=DOOR, **SERIAL)
    yield covers("Each arm's mean", *((found.means[arm], risks[arm]) for arm in (0, 1)))
    table = pb.identify(DOOR, **ROLES).evaluate(data)
    chances = ((table.probability({"y": 1}, do=arm), risks[arm]) for arm in (0, 1))
    yield covers("A probability from `evaluate`", *chances)
