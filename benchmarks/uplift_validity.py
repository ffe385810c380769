"""False alarms where the effect is the same for all, power where it is not, and coverage.

python -m benchmarks.uplift_validity [runs]
"""

import sys

import numpy as np
from scipy.special import expit

import paribus as pb
from benchmarks.harness import header, rate_target, row, size
from paribus.heterogeneity.planning import plan_study
from paribus.heterogeneity.uplift import Trial

NAMES = ["a", "b", "c", "d", "e"]
COVERAGE_RUNS = size(500, 4)


def simulate(design, run):
    """A table, the arguments that say how it was assigned, and each row's effect."""
    rng = np.random.default_rng([run, len(design)])
    n = 2000 if design == "rare event" else 1000
    cluster = np.arange(n) // 10
    x = rng.normal(size=(5, n))
    x[4] = x[4] > 1.5
    effect = {"trend": 1 + 0.3 * x[0], "no trend": 1 + 0.8 * np.sign(x[0] * x[1])}.get(design)
    effect = np.ones(n) if effect is None else effect
    t, noise, arguments = rng.random(n) < 0.5, rng.normal(size=n), {"adjust": []}
    if design == "confounded":
        t, arguments = rng.random(n) < expit(x[0] + x[1] / 2), {"adjust": NAMES}
        noise *= 1 + np.abs(x[2])
    if design == "clustered":
        t, noise = (rng.random(n) < 0.5)[cluster], noise + rng.normal(size=n)[cluster]
        x[0], arguments["cluster"] = x[0][cluster], "cluster"
    y = x[0] + np.sin(2 * x[1]) + effect * t + noise
    if design == "rare event":
        effect = np.full(n, 0.02)
        y = rng.random(n) < 0.04 * expit(x[0]) + effect * t
    return (
        dict(zip(NAMES, x, strict=True)) | {"t": t, "y": y, "cluster": cluster},
        arguments,
        effect,
    )


def verdict(design, run):
    """The report's verdict, without the per-row effects that do not enter it."""
    table, arguments, _ = simulate(design, run)
    planned = plan_study(table, NAMES, treatment="t", outcome="y", n_jobs=1, **arguments)
    return Trial.run(planned, "blend").evidence(planned).found


def forest_alarm(run):
    table, _, _ = simulate("confounded", run)
    features = {name: table[name] for name in NAMES}
    forest = pb.CausalForest(400, n_jobs=1).fit(features, table["y"], treatment=table["t"])
    return forest.test_calibration().p_value < 0.05


def covers(run):
    """Whether the interval of the tree's gain holds the true gain of that tree."""
    table, arguments, _ = simulate("trend", run)
    roles = {"treatment": "t", "outcome": "y", "features": NAMES, "cost": 1, "method": "s"}
    result = pb.estimate_uplift(table, **roles, **arguments, n_jobs=1)
    fresh = np.random.default_rng(0).normal(size=(5, 100_000))
    fresh[4] = fresh[4] > 1.5
    features = result.schema.encode(dict(zip(NAMES, fresh, strict=True)))
    treated = sum(leaf.rule.covers(features) * leaf.arm for leaf in result.tree)
    low, high = result.policies["tree"].gain.interval
    return low <= np.mean(treated * 0.3 * fresh[0]) <= high


def main(runs):
    header("Design", "Counted", "Runs", "Share")
    cases = [(design, "false alarms", runs) for design in ("confounded", "rare event", "clustered")]
    cases += [(design, "detections", -(-runs // 5)) for design in ("trend", "no trend")]
    for design, counted, n in cases:
        share = np.mean([verdict(design, run) for run in range(n)])
        row(design, counted, n, f"{share:.1%}")
        if counted == "false alarms":
            rate_target(f"False heterogeneity: {design}", share, n, high=0.05)
    alarms = np.mean([forest_alarm(run) for run in range(runs)])
    row("confounded", "false alarms of `test_calibration`", runs, f"{alarms:.1%}")
    held = np.mean([covers(run) for run in range(COVERAGE_RUNS)])
    row("trend", "intervals that hold the tree's true gain", COVERAGE_RUNS, f"{held:.1%}")
    rate_target("False alarms of test_calibration", alarms, runs, high=0.05)
    rate_target("Coverage of a policy tree's gain", held, COVERAGE_RUNS, 0.93)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else size(60, 2))
