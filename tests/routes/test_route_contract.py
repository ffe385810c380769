"""Every route under counts, weights, clusters, changed units and permuted columns."""

import json

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import paribus as pb

N = 600
DOOR = "t -> {0} -> y; t <-> y; x -> t; x -> y"
POPULATION = {"x": np.arange(200) % 4 > 0, "c": np.linspace(-1, 1.5, 200)}
ROUTES = {
    "wald": (pb.estimate_effect, {"instrument": "z"}),
    "2sls": (
        pb.estimate_effect,
        {"instrument": ["z", "w"], "adjust": ["x", "c"], "method": "2sls"},
    ),
    "compliers": (pb.estimate_effect, {"instrument": "z", "adjust": ["x", "c"]}),
    "partially linear": (pb.estimate_effect, {"instrument": ["z", "w"], "adjust": "x"}),
    "front door": (pb.estimate_effect, {"graph": DOOR.format("b")}),
    "continuous front door": (pb.estimate_effect, {"graph": DOOR.format("m")}),
    "linear front door": (pb.estimate_effect, {"graph": DOOR.format("m"), "method": "dml"}),
    "formula": (pb.estimate_effect, {"graph": "w -> z -> t -> y; w <-> t; w <-> y"}),
    "transport": (pb.estimate_effect, {"adjust": ["x", "c"], "population": POPULATION}),
    "census": (pb.estimate_effect, {"adjust": "x", "population": {"x": POPULATION["x"]}}),
    "mediation": (pb.estimate_mediation, {"mediators": ["m", "b"], "adjust": "x"}),
    "controlled": (pb.estimate_mediation, {"mediators": "b", "adjust": "x", "held_at": 1}),
    "linear mediation": (pb.estimate_mediation, {"mediators": "m", "adjust": "x", "method": "dml"}),
    "bounds": (pb.effect_bounds, {"instrument": "z"}),
}
LEARNED = ("compliers", "continuous front door", "transport", "mediation")
pytestmark = pytest.mark.parametrize("route", ROUTES)


def make():
    rng = np.random.default_rng(0)
    (x, w, z), (c, first, second) = rng.integers(2, size=(3, N)), rng.normal(size=(3, N))
    t = (rng.random(N) < expit(3 * z + w + 0.5 * x - 2.2)) * 1
    b, m = (rng.random(N) < 0.3 + 0.4 * t) * 1, 0.6 * t + first
    return {"x": x, "w": w, "z": z, "c": c, "t": t, "b": b, "m": m, "y": m + b + x + c + second}


DATA = make()


def run(route, data=DATA, **more):
    function, arguments = ROUTES[route]
    threads = {} if function is pb.effect_bounds else {"n_jobs": 1}
    return function(data, treatment="t", outcome="y", **threads | arguments | more)


def summary(route, data=DATA, **more):
    """The estimate, and how far its interval reaches beyond it."""
    result = run(route, data, **more)
    if route == "bounds":
        return np.array([result.bounds[1], result.interval[1] - result.bounds[1]])
    if ROUTES[route][0] is pb.estimate_mediation:
        result = result.controlled if route == "controlled" else result.indirect
    return np.array([result.estimate, np.ptp(result.interval) / 2])


def repeated(times):
    return {name: np.repeat(values, times) for name, values in DATA.items()}


def test_counts_are_repeated_rows(route):
    counts = 1 + np.arange(N) % 3
    assert summary(route, counts=counts) == pytest.approx(summary(route, repeated(counts)))


def test_weights_matter_and_their_scale_does_not(route):
    weights = 1.0 + DATA["t"] * ((DATA["y"] > 1) + 2 * (DATA["m"] > 0.5) + DATA["b"])
    weighted, plain = summary(route, weights=weights), summary(route)
    assert summary(route, weights=1000 * weights) == pytest.approx(weighted, rel=1e-5)
    copied = summary(route, counts=weights)
    assert abs(weighted[0] - plain[0]) > abs(weighted[0] - copied[0])
    if route in LEARNED:
        # The default learner rightly trusts copies more than weights, and so fits other terms.
        # A fixed model leaves only the difference that copies fall in different folds.
        fixed = LinearRegression(), LogisticRegression(C=1e6)
        weighted = summary(route, weights=weights, learner=fixed)
        copied = summary(route, counts=weights, learner=fixed)
    slack = 0.25 * weighted[1] if route in LEARNED else 1e-9
    assert weighted[0] == pytest.approx(copied[0], abs=slack)


def test_copies_within_a_cluster_add_nothing(route):
    clustered = summary(route, repeated(3), cluster=np.repeat(np.arange(N), 3))
    assert clustered[1] == pytest.approx(summary(route)[1], rel=0.15)


def test_units_and_the_order_of_columns_do_not_matter(route):
    changed = DATA | {"y": 1e6 * DATA["y"] + 5e6, "m": DATA["m"] / 1000 + 1}
    turned = {k: v[::-1] for k, v in ROUTES[route][1].items() if isinstance(v, list)}
    found = summary(route, dict(reversed(changed.items())), **turned)
    assert found / 1e6 == pytest.approx(summary(route), rel=1e-4)


def test_the_result_says_whose_effect_it_is_in_every_form(route, tmp_path):
    result = run(route, level=0.9)
    facts = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert facts["population"] in facts["answer"]
    assert "90% interval" in facts["answer"]
    assert "95%" not in facts["answer"]
    if route in ("wald", "front door", "controlled", "bounds"):
        assert facts["population"] in result.report(tmp_path / "r.html").read_text("utf-8")
