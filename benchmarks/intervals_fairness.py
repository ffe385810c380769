"""Studies for `benchmarks.intervals`: fairness."""

from functools import cache

import numpy as np
from scipy.special import expit, ndtr

import paribus as pb
from benchmarks.intervals_claims import alarm, coin, contradicts, covers, study, words
from paribus.fairness.metrics import METRICS
from paribus.structural import Bernoulli, Linear, Normal

SIZES = (500, 40)


def _scored(rng, g, regression):
    if regression:
        s = rng.normal(g, 1)
        return {"g": g, "s": s, "y": s + (1 + 0.3 * g) * (rng.gamma(4, 0.5, len(g)) - 2)}
    y = coin(rng, 0.4 - 0.1 * g)
    return {"g": g, "y": y, "s": expit((1.2 + 0.4 * g) * y + rng.normal(size=len(g)) - 0.8)}


def f1(label, decision):
    return 2 * np.sum(label * decision) / np.sum(label + decision)


@cache
def _true_metrics(regression):
    """Each metric in a million people of each group."""
    truths = {}
    for g in (0, 1):
        data = _scored(np.random.default_rng(g), np.full(1_000_000, g), regression)
        y, s, d = data["y"], data["s"], 1.0 * (data["s"] >= 0.5)
        for name, metric in METRICS.items():
            if metric.terms and not metric.mirrors and (metric.needs == "amounts") == regression:
                values, among = metric.terms(y, d, s)
                mean = np.average(values, weights=among)
                truths.setdefault(name, []).append(np.sqrt(mean) if name == "rmse" else mean)
        if not regression:
            truths.setdefault("auc", []).append(ndtr((1.2 + 0.4 * g) / np.sqrt(2)))
            truths.setdefault("f1", []).append(f1(y, d))
    return truths


@study(1000, decisions={"regression": False}, skewed_amounts={"regression": True})
def metrics(rng, regression):
    """Groups of 500 and 40."""
    data, truths = _scored(rng, np.repeat([0, 1], SIZES), regression), _true_metrics(regression)
    options = {"metrics": [f1 if name == "f1" else name for name in truths], "label": "y"}
    found = pb.measure_fairness(
        data, groups="g", score="s", threshold=None if regression else 0.5, **options
    )
    readings = found.breakdowns[0].readings
    kinds = {}
    for name in truths:
        title = "A custom metric" if name == "f1" else METRICS[name].title
        kind = "A rate or AUC" if readings[name].kind == "share" else title[0].upper() + title[1:]
        kinds.setdefault(kind, []).append(name)
    for kind, names in kinds.items():
        limits = [(np.transpose(readings[name].limits(0.95)), truths[name]) for name in names]
        yield covers(f"{kind} in the group of 40", *((each[1], truth[1]) for each, truth in limits))
    limits = ((np.transpose(readings[name].limits(0.95))[0], truths[name][0]) for name in truths)
    yield covers("Any metric in the group of 500", *limits)
    gaps = [(g, truths[g.metric][g.first] - truths[g.metric][g.second]) for g in found.gaps]
    yield covers("A gap", *gaps)
    yield covers("All gaps together", *((g.simultaneous, x) for g, x in gaps), together=True)
    name = "mae" if regression else "selection_rate"
    yield covers("A ratio", (found.ratio(name, 1, 0), truths[name][1] / truths[name][0]))


@study(2000)
def rates_at_four_fifths(rng):
    """The ratio is exactly four fifths, and the gap is 0.08."""
    g = np.repeat([0, 1], [3000, 1500])
    found = pb.measure_fairness(
        {"g": g, "d": coin(rng, 0.4 - 0.08 * g)}, groups="g", prediction="d"
    )
    said = found.four_fifths["g",].verdict
    yield alarm("Below four fifths", said == "below four fifths")
    yield alarm("Surely at least four fifths", said == "at least four fifths")


def _true_rates(rule, shift):
    fpr, tpr = (
        np.dot(rule.chances, ndtr(shift + side - np.array(rule.thresholds))) for side in (0, 1.2)
    )
    return {"selection_rate": 0.4 * tpr + 0.6 * fpr, "tpr": tpr, "fpr": fpr}


@study(
    400,
    equal_opportunity={"constraint": "equal_opportunity"},
    equalised_odds={"constraint": "equalised_odds"},
)
def thresholds(rng, constraint, n=2000):
    """The truth is what the rules that are handed over do in the population."""
    shares, shifts = np.array([0.6, 0.3, 0.1]), np.array([0, -0.8, 0.4])
    g, y = rng.choice(3, n, p=shares), coin(rng, 0.4, n)
    data = {"g": g, "y": y, "s": shifts[g] + 1.2 * y + rng.normal(size=n)}
    policy, plain = (
        pb.fit_thresholds(data, label="y", score="s", groups="g", constraint=each)
        for each in (constraint, "single_threshold")
    )
    own, other = ([_true_rates(p.rules[g], shifts[g]) for g in range(3)] for p in (policy, plain))
    accuracy = shares @ [0.4 * each["tpr"] + 0.6 * (1 - each["fpr"]) for each in own]
    yield covers("Accuracy", (policy.alternatives[constraint].held_out_interval, accuracy))
    for name, table, less in (("A rate", policy.held_out, 0), ("A change", policy.changes, 1)):
        pairs = (
            (limits, own[g][rate] - less * other[g][rate])
            for rate, readings in table.readings.items()
            for g, limits in enumerate(np.transpose(readings.limits(0.95)))
        )
        yield covers(name, *pairs)
    gaps = policy.held_out_gaps.items()
    truths = ((gap.simultaneous, own[gap.first][k] - own[gap.second][k]) for k, gap in gaps)
    yield covers("The deciding gap", *truths)


@study(500)
def weak_subgroups(rng, n=2000):
    def chance(x):
        return 0.2 + 0.2 * (x["a"] > 0.7) * (x["b"] < 0.5)

    x, fresh = (dict(zip("abc", rng.random((3, size)), strict=True)) for size in (n, 50_000))
    y, wrong, pairs = coin(rng, 0.5, n), chance(fresh), []
    found = pb.find_weak_subgroups(x, label=y, prediction=y ^ coin(rng, chance(x)))
    for each in found.candidates:
        parts = (condition.split() for condition in each.conditions)
        inside = np.all([(fresh[a] < float(cut)) == (op == "<") for a, op, cut in parts], axis=0)
        pairs.append((each, wrong[inside].mean() - wrong[~inside].mean()))
    yield covers("All gaps together", *pairs, together=True)


@study(400)
def proxies(rng, n=1000):
    """One flag has an AUC of exactly 0.6, the limit for a proxy. The other features are noise."""
    g = coin(rng, 0.3, n)
    data = {"g": g, "flag": coin(rng, 0.4 + 0.2 * g), "a": rng.normal(size=n), "b": rng.random(n)}
    found = pb.find_proxies(data, group="g", n_jobs=1)
    alone = [(each, 0.6 if each.features == ("flag",) else 0.5) for each in found.alone]
    yield covers("Single features together", *alone, together=True)
    yield alarm("A proxy", found.proxies or found.together.verdict == "proxy")
    noise = pb.find_proxies(data, group="g", features=["a", "b"], n_jobs=1)
    yield covers("All features of noise", (noise.together, 0.5))
    every = (*noise.alone, *noise.pairs, noise.together)
    yield alarm("Noise is a weak proxy", any(each.verdict == "weak proxy" for each in every))


WORLD = {"a": Bernoulli(0.4), "z": Normal(), "m": Linear({"a": 1, "z": 1})}


@study(300, given_model={"fitted": False}, fitted_model={"fitted": True})
def counterfactuals(rng, fitted, n=600):
    """m = a + z + noise. Reading m is unfair, and reading m - a is fair."""
    model = pb.StructuralModel(WORLD)
    data = model.sample(n, random_state=int(rng.integers(2**31)))
    options = {"group": "a"} | ({"graph": model.graph, "n_jobs": 1} if fitted else {"model": model})
    found = pb.counterfactual_fairness(data, predictor="m", threshold=1, **options)
    changes = ((each.mean_change_interval, each.other - each.group) for each in found.switches)
    yield covers("Mean change", *changes)
    crossing = ndtr(1 / np.sqrt(2)) - 0.5
    yield covers("Share changed", *((s.share_changed_interval, crossing) for s in found.switches))
    fair = pb.counterfactual_fairness(data, predictor=lambda t: t["m"] - t["a"], **options)
    yield alarm("Not counterfactually fair", "is not counterfactually fair" in words(fair))


@study(1000)
def decomposition(rng, n=1500):
    """All of the effect runs through m, unfairly. The gap is 0.3 of that and 0.1 spurious."""
    z = coin(rng, 0.5, n)
    a = coin(rng, 0.4 + 0.2 * z)
    m = coin(rng, 0.3 + 0.3 * a)
    data = {"z": z, "a": a, "m": m, "y": m + 0.5 * z + rng.normal(size=n)}
    graph = "z -> a; z -> y; a -> m [unfair]; m -> y"
    found = pb.decompose_disparity(data, group="a", baseline=0, outcome="y", graph=graph, n_jobs=1)
    yield covers("Total", (found.total, 0.4))
    yield covers("Unfair share", (found.unfair_share, 0.75))
    yield contradicts(found, "No direct path", exact=True)
