from itertools import product

import numpy as np
import pytest

import paribus as pb
from paribus.structural import (
    Additive,
    Bernoulli,
    Categorical,
    Function,
    Linear,
    Normal,
    Table,
    linear_model,
)

HEART = Bernoulli(lambda X: (1 - X) / 2)
FIRST = pb.StructuralModel(
    {"X": Bernoulli(1 / 2), "W": Bernoulli(lambda X: (1 - X) / 2), "H": HEART}
)
SECOND = pb.StructuralModel(
    {"W": Bernoulli(1 / 4), "X": Bernoulli(lambda W: (1 - W) * 2 / 3), "H": HEART}
)
MEDIATED = pb.StructuralModel(
    {"a": Bernoulli(0.5), "m": Linear({"a": 2}), "y": Linear({"a": 1, "m": 3})}
)


def test_two_models_agree_on_what_is_seen_and_differ_on_what_is_done():
    for values in product([0, 1], repeat=3):
        event = dict(zip("XWH", values, strict=True))
        assert FIRST.probability(event) == pytest.approx(SECOND.probability(event))
    for model, done in ((FIRST, 1 / 2), (SECOND, 1 / 4)):
        assert model.probability({"W": 1}, given={"X": 0}) == pytest.approx(1 / 2)
        assert model.probability({"W": 1}, do={"X": 0}) == pytest.approx(done)
    assert FIRST.probability({"H": 1}) == pytest.approx(1 / 4)
    assert FIRST.probability({"H": 1}, given={"W": 0}) == pytest.approx(1 / 6)
    assert FIRST.probability({"H": 1}, do={"W": 0}) == pytest.approx(1 / 4)


def test_two_diseases_become_dependent_in_hospital():
    p = 0.1
    model = pb.StructuralModel({"a": Bernoulli(p), "b": Bernoulli(p), "ward": lambda a, b: a | b})
    assert model.probability({"a": 1}, given={"ward": 1}) == pytest.approx(p / (2 * p - p**2))
    assert model.probability({"a": 1}, given={"ward": 1, "b": 1}) == pytest.approx(p)
    patients = model.sample(20_000, given={"ward": 1})
    assert patients["a"].mean() == pytest.approx(p / (2 * p - p**2), abs=0.015)


def test_in_a_chain_the_total_effect_is_the_product_and_the_direct_effect_zero():
    model = linear_model("X -> Y [beta=2]; Y -> Z [beta=-1.5]")
    low, high = (model.sample(100, do={"X": x})["Z"] for x in (0, 1))
    assert high - low == pytest.approx(-3)
    low, high = (model.sample(100, do={"X": x, "Y": 0})["Z"] for x in (0, 1))
    assert high - low == pytest.approx(0)


def test_a_hidden_cause_adds_its_covariance():
    data = linear_model("a <-> b [beta=-0.6]").sample(50_000)
    assert list(data) == ["a", "b"]
    assert np.cov(data["a"], data["b"])[0, 1] == pytest.approx(-0.6, abs=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_exact_queries_match_sampling(seed):
    model = pb.random_model(
        pb.random_graph(6, 3, bidirected=2, random_state=seed), "discrete", levels=3
    )
    a, b, c = (name for name in model.graph.topological_order[-3:])
    data = model.sample(30_000, do={a: 1}, given={b: 0})
    exact = model.probability({c: 2}, do={a: 1}, given={b: 0})
    assert np.mean(data[c] == 2) == pytest.approx(exact, abs=0.012)


def test_soft_interventions():
    plain, shifted = MEDIATED.sample(50), MEDIATED.sample(50, do={"m": lambda m: m + 1})
    assert shifted["y"] - plain["y"] == pytest.approx(3)
    assert FIRST.probability({"H": 1}, do={"X": Bernoulli(0.2)}) == pytest.approx(0.4)
    assert SECOND.probability({"H": 1}, do={"X": lambda W: W}) == pytest.approx(3 / 8)
    with pytest.raises(pb.GraphError, match="cycle"):
        MEDIATED.intervene({"a": lambda y: y > 0})


def test_a_counterfactual_keeps_the_units_noise_and_names_what_it_assumes():
    unit = {"a": 0, "m": 0.5, "y": 4.0}
    found = MEDIATED.counterfactual(unit, do={"a": 1})
    assert (found.mean("m"), found.mean("y"), found.draws) == (2.5, 11, 1)
    assert "rests on the form" in " ".join(str(found).split())
    assert MEDIATED.counterfactual(unit, do={"a": 1}, along=[("a", "y")]).mean("y") == 5
    assert MEDIATED.counterfactual(unit, {"a": 1}, along=[("a", "m"), ("m", "y")]).mean("y") == 10
    treated = {"a": 1, "m": 2.5, "y": 11}
    natural = MEDIATED.counterfactual(treated, {"a": 1}, along=[("a", "y")], baseline={"a": 0})
    assert natural.mean("y") == 5


def test_counterfactuals_recover_simulated_potential_outcomes():
    model = pb.random_model(pb.random_graph(8, 4), "nonlinear")
    do = {model.graph.topological_order[1]: 0.3}
    found = model.counterfactual(model.sample(200), do)
    assert len(found.changing) > 2
    for name, values in model.sample(200, do=do).items():
        assert found[name][0] == pytest.approx(values)


@pytest.mark.parametrize("levels", [(2, 0, 1), ("a", "b", "c")])
def test_discrete_abduction_matches_simulating_both_worlds(levels):
    table = Table("x", {0: [0.5, 0.3, 0.2], 1: [0.1, 0.3, 0.6]}, levels)
    model = pb.StructuralModel({"x": Bernoulli(0.5), "y": table})
    before, after = (model.sample(60_000, do={"x": x})["y"] for x in (0, 1))
    for seen in levels:
        found = model.counterfactual({"x": 0, "y": seen}, {"x": 1}, draws=20_000)
        for level in levels:
            truth = np.mean(after[before == seen] == level)
            assert found.probability("y", level) == pytest.approx(truth, abs=0.02)
        assert (
            model.counterfactual({"x": 0, "y": seen}, {"x": 0}, draws=50).probability("y", seen)
            == 1
        )


def test_a_latent_cause_is_inferred_from_the_evidence():
    """x = u + e gives E[u | x = 2] = 1, and y tells nothing more where its own x is 0."""
    mechanisms = {
        "u": Normal(),
        "x": Linear({"u": 1}),
        "t": Normal(),
        "y": Additive(lambda t, u: t * u),
    }
    model = pb.StructuralModel(mechanisms, latent="u")
    found = model.counterfactual({"x": 2, "t": 0, "y": 0.5}, do={"t": 3})
    assert found.mean("y") == pytest.approx(3.5, abs=0.05)


@pytest.mark.parametrize(
    ("attempt", "error", "words"),
    [
        (lambda: pb.StructuralModel({"y": lambda age: age, "Age": 1}), pb.GraphError, "mean 'Age'"),
        (lambda: Categorical("ab", [0.5, 0.6]), pb.DataError, "add up to 1"),
        (lambda: FIRST.sample(do={"X": 2}), pb.DataError, "cannot be 2"),
        (lambda: MEDIATED.sample(do={"m": "high"}), pb.DataError, "takes numbers"),
        (lambda: MEDIATED.probability({"y": 1}), pb.DataError, "sample"),
        (lambda: MEDIATED.sample(given={"y": 1}), pb.NotEstimable, "less rare"),
        (lambda: FIRST.probability({"H": 1}, given={"X": 1, "W": 1}), pb.NotEstimable, "no chance"),
        (
            lambda: FIRST.counterfactual({"X": 1, "W": 1, "H": 0}, {"X": 0}),
            pb.DataError,
            "rules out",
        ),
        (
            lambda: FIRST.counterfactual({"X": 1}, {"X": 0}, along=[("W", "H")]),
            pb.GraphError,
            "edge",
        ),
    ],
)
def test_impossible_requests_are_refused(attempt, error, words):
    with pytest.raises(error, match=words):
        attempt()


def test_a_mechanism_that_cannot_be_inverted_gives_no_counterfactual():
    scaled = Function(lambda x, noise: x * noise, noise=lambda rng, n: rng.random(n))
    model = pb.StructuralModel({"x": Normal(), "y": scaled})
    assert model.sample(1_000, do={"x": 2})["y"].mean() == pytest.approx(1, abs=0.1)
    with pytest.raises(pb.NotIdentifiable, match="backwards"):
        model.counterfactual({"x": 1, "y": 0.5}, do={"x": 2})


def test_random_graphs_have_the_size_asked_for_and_follow_the_seed():
    graph = pb.random_graph(50, 4, latent=3, bidirected=5, random_state=1)
    sizes = map(len, (graph.nodes, graph.directed_edges, graph.bidirected_edges, graph.latent))
    assert list(sizes) == [50, 100, 5, 3]
    assert graph == pb.random_graph(50, 4, latent=3, bidirected=5, random_state=1)
    assert graph != pb.random_graph(50, 4, latent=3, bidirected=5, random_state=2)
