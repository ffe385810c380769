import numpy as np
import pytest
from scipy.special import expit

import paribus as pb
from paribus.data import Dataset
from paribus.effects.routes import NestedMeans


def split(data, **arguments):
    return pb.estimate_mediation(
        data, **{"treatment": "t", "outcome": "y", "n_jobs": 1} | arguments
    )


def near(estimate, truth):
    return abs(estimate.estimate - truth) < 3 * estimate.std_error < 0.4


def simulated(n=3000, interaction=1.0):
    rng = np.random.default_rng(0)
    x, first, second = rng.normal(size=(3, n))
    t = (rng.random(n) < expit(x)) * 1
    m = 0.8 * t + 0.5 * x + first
    return {"x": x, "t": t, "m": m, "y": t + m + interaction * t * m + x + second}


def test_berkeley(shared):
    found = split(
        shared / "berkeley" / "berkeley.csv",
        treatment="gender",
        treated="Female",
        outcome="admitted",
        graph="gender -> department -> admitted; gender -> admitted",
    )
    parts = [part.estimate for part in (found.total, found.direct, found.indirect)]
    assert parts == pytest.approx([-0.14165, 0.07097, -0.21262], abs=1e-5)
    assert found.share_mediated is None


def test_both_splits_and_the_controlled_effect_are_recovered():
    found = split(simulated(), mediators="m", adjust="x", held_at=1.5)
    truths = {"direct": 1, "indirect": 1.6, "total_direct": 1.8, "pure_indirect": 0.8}
    for name, truth in (truths | {"controlled": 2.5, "total": 2.6}).items():
        assert near(getattr(found, name), truth), name
    assert (found.direct + found.indirect).interval == pytest.approx(found.total.interval)
    assert "interact" in repr(found)


def test_nested_means_in_a_group():
    data = simulated()
    nested = NestedMeans(
        Dataset.load(data), data["t"], ("a", "b"), data["y"], ("m",), ("x",), n_jobs=1
    )
    controls = data["t"] == 0
    assert nested.mean(0, 0, among=0).estimate == pytest.approx(data["y"][controls].mean())
    assert near(nested.mean(1, 0, among=0), 1 + 2 * data["x"][controls].mean())


def test_ratios_multiply_and_mediators_may_be_of_mixed_types():
    data = simulated(1500)
    data |= {"y": data["y"] > 1, "kind": np.where(np.arange(1500) % 3 > data["t"], "a", "b")}
    found = split(data, mediators=["m", "kind"], adjust="x", scale="risk_ratio")
    assert found.direct.estimate * found.indirect.estimate == pytest.approx(found.total.estimate)
    assert found.indirect.interval[0] > 1


def test_slopes_are_the_product_of_coefficients_and_refuse_an_interaction():
    data = simulated(interaction=0)
    found = split(data, mediators="m", adjust=[], method="dml")
    ones = np.ones(3000)
    into = np.polyfit(data["t"], data["m"], 1)[0]
    onto = np.linalg.lstsq(np.array([data["t"], data["m"], ones]).T, data["y"])[0]
    assert found.direct.estimate == pytest.approx(onto[0])
    assert found.indirect.estimate == pytest.approx(into * onto[1])
    with pytest.raises(pb.NotEstimable, match="depends on t"):
        split(simulated(), mediators="m", adjust="x", method="dml")


def test_the_sensitivity_bound_holds_a_real_hidden_cause():
    rng = np.random.default_rng(0)
    hidden, first, second = rng.normal(size=(3, 20_000))
    t = rng.integers(2, size=20_000)
    m = t + hidden + first
    found = split(
        {"t": t, "m": m, "y": t + hidden + second}, mediators="m", adjust=[], method="dml"
    )
    assert found.indirect.interval[0] > 0.4
    # The hidden cause explains a third of what is left of y, and a half of what is left of m.
    assert found.sensitivities["indirect"].bounds(1 / 3, 1 / 2)[0] < 0.03


def test_a_confounder_that_the_treatment_affects_leaves_only_the_controlled_effect():
    rng = np.random.default_rng(0)
    t, w = rng.integers(2, size=(2, 8000))
    w = w | (t & (rng.random(8000) < 0.5))
    m = (rng.random(8000) < 0.2 + 0.5 * w) * 1
    data = {"t": t, "w": w, "m": m, "y": t + m + 4 * w + rng.normal(size=8000)}
    arguments = {"graph": "t -> w -> m -> y; w -> y; t -> y", "mediators": "m"}
    with pytest.raises(pb.NotIdentifiable, match=r"m <- w -> y.*held_at="):
        split(data, **arguments)
    found = split(data, held_at=0, **arguments)
    assert near(found.controlled, 2)
    assert "direct" not in found.to_dict()
    with pytest.raises(pb.NotIdentifiable):
        _ = found.direct
    assert near(split(data, graph=arguments["graph"]).direct, 1)


def test_the_graph_adds_the_mediators_confounders_and_drops_instruments():
    data = simulated(400) | {"z": np.arange(400) % 2}
    graph = "z -> t -> m -> y; t -> y; x -> m; x -> y"
    assert split(data, graph=graph).adjusted_for == ("x",)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"graph": "t -> m -> y; m <-> y"}, pb.NotIdentifiable, "m <-> y"),
        ({"graph": "t -> m -> y; t <-> m"}, pb.NotIdentifiable, "t <-> m"),
        ({"graph": "t -> m -> y -> S; S [selected]"}, pb.NotIdentifiable, "selected on"),
        ({"graph": "t -> m -> y; x -> y", "mediators": "x"}, pb.GraphError, "Choose from 'm'"),
        ({"mediators": "m"}, pb.DataError, "Say what to assume"),
        ({"mediators": "m", "adjust": "m"}, pb.DataError, "one role"),
        ({"mediators": "copy", "adjust": []}, pb.NotEstimable, "resemble nobody"),
        ({"mediators": "copy", "adjust": [], "method": "dml"}, pb.NotEstimable, "exactly"),
        ({"mediators": "m", "adjust": [], "held_at": 50}, pb.NotEstimable, "as high as 50"),
        ({"mediators": "m", "adjust": [], "held_at": "low"}, pb.DataError, "is a number"),
    ],
)
def test_what_cannot_be_split_is_refused(arguments, error, words):
    data = simulated(400)
    with pytest.raises(error, match=words):
        split(data | {"copy": data["t"]}, **arguments)
