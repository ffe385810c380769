import math

import numpy as np
import pytest
from scipy import stats

import paribus as pb
from paribus.stats.kclass import k_class

CARD = [
    "exper",
    "expersq",
    "black",
    "smsa",
    "south",
    "smsa66",
    *(f"reg66{i}" for i in range(2, 10)),
]


def estimate(data, **arguments):
    return pb.estimate_effect(data, **{"treatment": "t", "outcome": "y", "n_jobs": 1} | arguments)


def encouraged(n=4000, seed=0):
    """The compliers, half of all units, gain 1; those always treated gain 3."""
    rng = np.random.default_rng(seed)
    z, kind = rng.integers(2, size=n), rng.choice(3, n, p=[0.3, 0.5, 0.2])
    t = np.choose(kind, [0, z, 1])
    return {"z": z, "t": t, "y": t * np.where(kind == 1, 1, 3) + kind + rng.normal(size=n)}


def linear(strength, k=1, n=1000, seed=0):
    rng = np.random.default_rng(seed)
    z, (hidden, first, second) = rng.normal(size=(k, n)), rng.normal(size=(3, n))
    t = strength * z.sum(axis=0) + hidden + first
    return {"t": t, "y": t + 2 * hidden + second} | {f"z{j}": z[j] for j in range(k)}


def card(shared, instrument):
    return estimate(
        shared / "card" / "card.csv",
        treatment="educ",
        outcome="lwage",
        instrument=instrument,
        adjust=CARD,
        method="2sls",
    )


def test_cards_return_to_schooling(shared):
    effect = card(shared, "nearc4")
    assert effect.estimate == pytest.approx(0.13150, abs=1e-5)
    assert effect.std_error == pytest.approx(0.05414, rel=0.005)
    assert effect.first_stage["nearc4"].estimate == pytest.approx(0.31990, abs=1e-5)
    assert effect.stages.naive.estimate == pytest.approx(0.07469, abs=1e-5)


def test_a_weak_instrument_gives_a_set_in_two_pieces(shared):
    effect = card(shared, "nearc2")
    (left, right) = effect.confidence_set
    assert left[0] == -math.inf < left[1] < 0 < right[0] < right[1] == math.inf
    assert 0 not in effect.confidence_set
    assert effect.p_value < 0.05
    assert effect.interval == (-math.inf, math.inf)


def test_the_compliers_effect_of_a_401k(shared):
    arguments = {
        "treatment": "p401",
        "outcome": "net_tfa",
        "instrument": "e401",
        "adjust": ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"],
    }
    path = shared / "sipp_401k" / "sipp_401k.csv"
    effect, classic = estimate(path, **arguments), estimate(path, method="2sls", **arguments)
    assert abs(effect.estimate - 11480.6) < 1699.8
    assert effect.std_error == pytest.approx(1699.8, rel=0.15)
    assert classic.estimate == pytest.approx(8502.32, abs=0.01)
    assert classic.std_error == pytest.approx(2192.53, rel=0.01)


@pytest.mark.parametrize("make", [encouraged, lambda: (d := linear(0.5)) | {"z": d["z0"]}])
def test_walds_estimate_is_a_ratio_of_covariances(make):
    data = make()
    ratio = np.cov(data["z"], data["y"])[0, 1] / np.cov(data["z"], data["t"])[0, 1]
    for method in ("auto", "wald", "2sls", "dml"):
        assert estimate(data, instrument="z", method=method).estimate == pytest.approx(ratio)


def test_the_effect_is_the_compliers_and_says_so():
    effect = estimate(encouraged(), instrument="z")
    assert 1 in effect.confidence_set
    assert 2 not in effect.confidence_set  # the population's effect
    assert effect.complier_share == pytest.approx(0.5, abs=0.04)
    assert effect.to_dict()["target"] == "compliers"
    assert "Among the compliers" in effect.to_dict()["answer"]


def test_at_the_ends_of_the_set_the_instrument_is_just_significant():
    data = encouraged(600)
    for end in estimate(data, instrument="z").interval:
        left = data["y"] - end * data["t"]
        welch = stats.ttest_ind(left[data["z"] == 1], left[data["z"] == 0], equal_var=False)
        assert welch.pvalue == pytest.approx(0.05, abs=0.002)


def test_a_random_instrument_gives_an_unbounded_set():
    effects = [estimate(linear(0.0, seed=seed), instrument="z0") for seed in range(60)]
    unbounded = [effect for effect in effects if not effect.confidence_set.bounded]
    assert len(unbounded) >= 53
    assert sum(1 in effect.confidence_set for effect in effects) >= 53
    effect = unbounded[0]
    assert effect.std_error == math.inf
    assert effect.checks[0].verdict == "contradicts"
    assert "cannot tell" in effect.to_dict()["answer"]
    assert effect.to_dict()["interval"] == [None, None]


def test_the_conditional_test_holds_its_size_with_weak_instruments():
    names = ["z0", "z1", "z2"]
    p_values = []
    for seed in range(150):
        data = linear(0.05, k=3, n=400, seed=seed)
        effect = estimate(data | {"y": data["y"] - data["t"]}, instrument=names)
        p_values.append(effect.tests.p_values(np.zeros(1), conditional=True)[0])
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_instruments_that_disagree_are_caught():
    data, names = linear(0.6, k=2, n=3000), ["z0", "z1"]
    assert estimate(data, instrument=names).checks[1].verdict == "supports"
    spoiled = estimate(data | {"y": data["y"] + data["z1"]}, instrument=names)
    assert spoiled.checks[1].verdict == "contradicts"
    assert len(spoiled.anderson_rubin) == 0


def test_the_instruments_units_do_not_matter():
    data, names = linear(0.15, k=2), ["z0", "z1"]
    rescaled = estimate(data | {"z1": 1e9 * data["z1"]}, instrument=names)
    assert rescaled.interval == pytest.approx(estimate(data, instrument=names).interval)


def test_a_repeated_instrument_changes_nothing():
    data = linear(0.6)
    twice = estimate(data | {"copy": 2 * data["z0"]}, instrument=["z0", "copy"])
    assert twice.interval == pytest.approx(estimate(data, instrument="z0").interval)


def test_dml_removes_confounding_that_two_stages_leave():
    rng = np.random.default_rng(0)
    x, (hidden, first, second, third) = rng.uniform(-2, 2, 2000), rng.normal(size=(4, 2000))
    z = x**2 + first
    t = z + hidden + second
    data = {"z": z, "t": t, "x": x, "y": t + 2 * x**2 + hidden + third}
    assert 1 in estimate(data, instrument="z", adjust="x").confidence_set
    assert estimate(data, instrument="z", adjust="x", method="2sls").interval[0] > 1.5


def test_outcomes_missing_in_the_treated_do_not_bias_the_ratio():
    data = encouraged(40_000)
    data["y"][np.random.default_rng(1).random(40_000) < 0.7 * data["t"]] = np.nan
    assert 1 in estimate(data, instrument="z").confidence_set
    assert 1 not in estimate(data, instrument="z", method="2sls").confidence_set


def test_perfect_compliance_is_an_experiment():
    data = encouraged(500)
    data["t"] = data["z"]
    effect, trial = estimate(data, instrument="z"), estimate(data, adjust=[])
    assert effect.interval == pytest.approx(trial.interval)
    assert effect.first_stage_f == math.inf


@pytest.mark.parametrize("gamma", [0.5, 1, 7])
def test_the_k_class_holds_anchor_regression(gamma):
    rng = np.random.default_rng(0)
    anchors = rng.normal(size=(200, 3))
    x = anchors[:, :2] + rng.normal(size=(200, 2))
    y = x.sum(axis=1) + anchors[:, 2] + rng.normal(size=200)
    stretch = np.eye(200) + (math.sqrt(gamma) - 1) * anchors @ np.linalg.pinv(anchors)
    mass = np.full(200, 1 / 200)
    found, influence = k_class(y, x, anchors, mass, 1 - 1 / gamma)
    assert found == pytest.approx(np.linalg.lstsq(stretch @ x, stretch @ y)[0])
    nudged = k_class(y, x, anchors, mass + 1e-7 * (np.arange(200) == 5), 1 - 1 / gamma)[0]
    assert (nudged - found) / 1e-7 == pytest.approx(influence[5], rel=1e-3)


def test_a_graph_offers_its_instrument_and_says_why():
    data = encouraged() | {"w": np.arange(4000) % 2}
    graph = "z -> t -> y; t <-> y; w -> z; w -> y"
    effect = estimate(data, graph=graph)
    assert (effect.instruments, effect.adjusted_for) == (("z",), ("w",))
    assert "does not identify the effect in the whole population" in effect.reason
    with pytest.raises(pb.NotIdentifiable, match="z <- w -> y"):
        estimate(data, graph=graph, instrument="z", adjust=[])
    with pytest.raises(pb.NotIdentifiable, match="z -> y"):
        estimate(data, graph=graph + "; z -> y", instrument="z")


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"target": "att"}, pb.DataError, "target="),
        ({"scale": "risk_ratio"}, pb.DataError, "scale="),
        ({"method": "matching"}, pb.DataError, "does not use an instrument"),
        ({"method": "wald", "adjust": "copy"}, pb.DataError, "no covariates"),
        ({"instrument": "t"}, pb.DataError, "one role"),
        ({"outcome": "copy"}, pb.NotEstimable, "by more than it moves"),
        ({"instrument": "same"}, pb.DataError, "same in every row"),
        ({"treatment": "three"}, pb.DataError, "two-valued"),
        ({"adjust": "copy"}, pb.NotEstimable, "tells the instrument"),
        ({"adjust": "copy", "method": "2sls"}, pb.NotEstimable, "copies it"),
        ({"instrument": None, "method": "2sls"}, pb.DataError, "needs instrument="),
    ],
)
def test_what_an_instrument_cannot_do_is_refused(arguments, error, words):
    data = encouraged(600)
    data |= {"copy": data["z"], "same": np.ones(600), "three": ["a", "b", "c"] * 200}
    with pytest.raises(error, match=words):
        estimate(data, **{"instrument": "z"} | arguments)
