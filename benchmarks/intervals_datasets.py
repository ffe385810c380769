"""Studies for `benchmarks.intervals`: the audit, its remedies, invariance and discovery."""

from collections import defaultdict
from functools import cache

import numpy as np
from scipy.special import expit

import paribus as pb
from benchmarks import audit_designs
from benchmarks.intervals_claims import alarm, coin, contradicts, covers, study, verdict
from benchmarks.invariance_designs import confounded, stacked
from paribus.audit.evidence.appearance import GAIN


def _readings(seed, patients, planted):
    """Every interval of an audit, by finding, metric, attribute and group."""
    table, features = audit_designs.study(seed, patients, width=6, more_common=0.2 * planted)
    if not planted:  # groups that the images do not show
        for name in ("site", "sex"):
            dealt = np.random.default_rng([seed, len(name)]).integers(2, size=patients)
            table[name] = dealt[table["patient_id"]]
    options = {"reference": "reference", "score": "score", "threshold": 0.3, "n_jobs": 1}
    audit = pb.audit_dataset(table, graph=audit_designs.UNBIASED, embeddings=features, **options)
    found = {}
    for each in audit.findings:
        for metric, reading in each.overall.items():
            found[each.kind, metric, each.attribute, None] = reading
        for metric, groups in each.by_group.items():
            found |= {(each.kind, metric, each.attribute, g): x for g, x in groups.items()}
    return found


_population = cache(lambda planted: _readings(0, 100_000, planted))
APART = {"attribute-only AUC", "pooled minus within AUC", GAIN}


@study(400, a_site_with_more_cases={"planted": True}, groups_at_random={"planted": False})
def audit(rng, planted):
    """The truth is the same figure for 100,000 patients. A group's own probe can gain nothing."""
    pairs, truths = defaultdict(list), _population(planted)
    for key, reading in _readings(int(rng.integers(1, 2**31)), 500, planted).items():
        if key in truths:
            kind, metric = key[:2]
            name = f"{kind}: {metric}" if metric in APART else kind
            pairs[name.replace("_", " ").capitalize().replace("auc", "AUC")].append(
                (reading, 0.0 if metric == GAIN else truths[key].estimate)
            )
    for name, each in pairs.items():
        yield covers(name, *each)


SHORTCUT = """
site [sensitive]; z [condition]; signs [disease_features]; label [label]; scanner [group_features]
site -> scanner; z -> signs; z -> label; site -> z [unfair]
"""


def _images(rng, n, gap):
    site = coin(rng, 0.5, n)
    label = coin(rng, 0.3 + gap * (site - 0.5))
    features = rng.normal(size=(n, 8)) + np.outer(1.2 * label, np.eye(8)[0])
    return {"site": site, "label": label}, features + np.outer(2 * site, np.eye(8)[1])


def _area(score, label):
    negatives = np.sort(score[label == 0])
    return np.searchsorted(negatives, score[label == 1]).mean() / len(negatives)


@study(400, a_shortcut={"gap": 0.3}, no_shortcut={"gap": 0.0})
def remedy(rng, gap, n=800):
    """The truth is how the models that are handed over do where the sites' rates are equal."""
    table, features = _images(rng, n, gap)
    options = {"graph": SHORTCUT, "embeddings": features, "n_jobs": 1}
    found = pb.fit_remedy(table, **options)
    plain = pb.fit_remedy(table, remedy="erm", force=True, validate=False, **options)
    deployed, seen = _images(rng, 30_000, 0)
    label, checked = deployed["label"], found.validation
    chances = {"erm": plain.predict(embeddings=seen), "remedy": found.predict(embeddings=seen)}
    losses = {k: -np.mean(np.log(np.where(label, p, 1 - p))) for k, p in chances.items()}
    areas = {k: _area(p, label) for k, p in chances.items()}
    for name, said, truth in (("log loss", checked.log_loss, losses), ("AUC", checked.auc, areas)):
        yield covers(f"A model's {name}", *((said[k], truth[k]) for k in truth))
        yield covers(f"The change in {name}", (said["change"], truth["remedy"] - truth["erm"]))
    excess = (
        (each.excess[k], np.mean((p - label)[deployed["site"] == each.group]))
        for each in checked.groups
        for k, p in chances.items()
    )
    yield covers("A group's excess risk", *excess)
    (low, high), better = checked.log_loss["change"].interval, losses["remedy"] < losses["erm"]
    yield alarm("The wrong model is called better", low > 0 if better else high < 0)


def _sites(rng, event, n=200):
    """y has the causes a and b, with slopes of 1 and -0.5, and the effect c."""

    def site(shift):
        a, b = rng.normal(shift, 1 + abs(shift) / 2, n), rng.normal(shift**2, 1, n)
        y = coin(rng, expit(a - b / 2)) if event else a - b / 2 + rng.normal(size=n)
        return {"a": a, "b": b, "y": y, "c": y + rng.normal(shift, 1, n)}

    return stacked([site(shift) for shift in (0, 1, -1)])


def _holds(found, term, truth):
    pieces = found.confidence_sets.get(term, ())
    return next((piece for piece in pieces if piece[0] <= truth <= piece[1]), (np.nan,) * 2), truth


@study(1000, linear={"event": False}, logistic={"event": True})
def invariant_causes(rng, event):
    found = pb.find_invariant_causes(_sites(rng, event), outcome="y", environment="site", n_jobs=1)
    yield alarm("No invariant set", found.status == "no invariant set", exact=True)
    yield contradicts(found, "Straight lines")
    if found.confidence_sets:
        slopes = (_holds(found, *each) for each in {"a": 1, "b": -0.5, "c": 0}.items())
        yield covers("A coefficient, stated at 90%", *slopes)


@study(300)
def invariant_causes_with_a_confounder(rng):
    table = confounded(500, int(rng.integers(2**31)))
    found = pb.find_invariant_causes(table, outcome="Y", environment="site", hidden=True, n_jobs=1)
    yield covers("The coefficient", _holds(found, "X1", 2))


@study(1000)
def invariant_training(rng):
    """The test behind the report's check, on a model that is the true one."""
    import torch

    from paribus.data import Sampling
    from paribus.invariance.training.examples import Examples
    from paribus.invariance.training.selection import calibration_test

    table = _sites(rng, event=True)
    n, outputs = len(table["y"]), torch.tensor(table["a"] - table["b"] / 2)
    parts = map(torch.tensor, (1.0 * table["y"], table["site"], np.ones(n)))
    p_value = calibration_test(outputs, Examples(outputs, *parts, "binary"), Sampling(n))[1]
    yield alarm("Invariance check", p_value <= 0.05, exact=True)


@study(200)
def discovery(rng, n=500):
    """Straight lines with uniform noise, values missing at random, and a rightly forbidden edge."""
    a, b, c, d = rng.uniform(-1, 1, (4, n))
    c += a - b
    data = {"a": a, "b": b, "c": c, "d": d + 0.8 * c}
    found = pb.discover(data, method="pc", forbidden=[("a", "d"), ("d", "a")], n_jobs=1)
    for name in ("Linearity", "Agreement of the tests", "Forbidden edges"):
        yield contradicts(found, name)
    data["b"] = np.where(coin(rng, 0.1, n), np.nan, b)
    found = pb.discover(data, method="lingam", n_jobs=1)
    yield contradicts(found, "Noise")
    yield alarm("Gaps check", verdict(found, "Gaps"))
