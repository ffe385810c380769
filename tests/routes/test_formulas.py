"""Front doors, general formulas and target populations."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit

import paribus as pb

DOOR = "t -> m -> y; t <-> y"
NAPKIN = "w -> z -> t -> y; w <-> t; w <-> y"


def estimate(data, **arguments):
    return pb.estimate_effect(data, treatment="t", outcome="y", n_jobs=1, **arguments)


def covers(effect, truth):
    return effect.interval[0] < truth < effect.interval[1]


def population_of(**chances):
    """Every combination of 0/1 variables, counted in proportion to its exact probability."""
    table = dict(zip(chances, np.array(list(product((0, 1), repeat=len(chances)))).T, strict=True))
    mass = 1.0
    for name, chance in chances.items():
        mass = mass * np.where(table[name], chance(table), 1 - chance(table))
    return table | {"n": np.round(mass * 10_000)}


def door():
    return population_of(
        u=lambda v: 0.5,
        t=lambda v: 0.2 + 0.6 * v["u"],
        m=lambda v: 0.2 + 0.5 * v["t"],
        y=lambda v: 0.1 + 0.3 * v["u"] + 0.2 * v["m"] + 0.3 * v["m"] * v["u"],
    )


@pytest.mark.parametrize(("target", "hidden"), [("ate", 0.5), ("att", 0.8), ("atc", 0.2)])
def test_the_front_door_is_exact_on_a_population(target, hidden):
    effect = estimate(door(), graph=DOOR, counts="n", target=target)
    assert effect.method == "front_door"
    assert effect.estimate == pytest.approx(0.5 * (0.2 + 0.3 * hidden))
    assert "front door at 'm'" in effect.reason


def test_the_score_and_the_plain_formula_agree():
    score, formula = (
        estimate(door(), graph=DOOR, counts="n", method=method, scale="risk_ratio")
        for method in ("front_door", "id")
    )
    assert score.estimate == pytest.approx((0.25 + 0.35 * 0.7) / (0.25 + 0.35 * 0.2))
    assert score.interval == pytest.approx(formula.interval, rel=1e-3)


def continuous_door(n=3000, shift=1.0):
    rng = np.random.default_rng(0)
    hidden, first, second = rng.normal(size=(3, n))
    t = (rng.random(n) < expit(hidden)) * 1
    m = shift * t + first
    return {"t": t, "m": m, "y": m + 2 * hidden + second}


def test_a_continuous_mediator_may_have_any_shape():
    data = continuous_door()
    effect = estimate(data | {"y": data["y"] + data["m"] ** 2}, graph=DOOR)
    assert covers(effect, 2)
    assert effect.beside["Raw comparison"].interval[0] > 3
    assert 0 < effect.sensitivity.robustness_value < 1


def test_mediators_that_do_not_overlap_need_straight_lines():
    data = continuous_door(shift=6.0)
    with pytest.raises(pb.NotEstimable, match="method='dml'"):
        estimate(data, graph=DOOR)
    assert covers(estimate(data, graph=DOOR, method="dml"), 6)


def test_a_dose_behind_a_front_door_gets_a_slope_unless_it_bends():
    hidden, first, second, third = np.random.default_rng(0).normal(size=(4, 2000))
    t = hidden + first
    m = 0.5 * t + second
    assert covers(estimate({"t": t, "m": m, "y": 2 * m + hidden + third}, graph=DOOR), 1)
    with pytest.raises(pb.NotEstimable, match="not a straight line in m"):
        estimate({"t": t, "m": m, "y": m**2 + hidden + third}, graph=DOOR)


def test_several_arms_get_a_contrast_each():
    rng = np.random.default_rng(0)
    hidden = rng.integers(2, size=6000)
    t = rng.binomial(2, 0.3 + 0.4 * hidden)
    m = (rng.random(6000) < 0.2 + 0.15 * t**2) * 1
    effect = estimate({"t": t, "m": m, "y": m + hidden + rng.normal(size=6000)}, graph=DOOR)
    assert covers(effect.contrasts[1, 0], 0.15)
    assert covers(effect.contrasts[2, 0], 0.6)
    assert "hold together" in repr(effect)


def napkin():
    table = population_of(
        a=lambda v: 0.5,
        b=lambda v: 0.5,
        w=lambda v: 0.2 + 0.2 * v["a"] + 0.4 * v["b"],
        z=lambda v: 0.2 + 0.6 * v["w"],
        t=lambda v: 0.2 + 0.2 * v["z"] + 0.4 * v["a"],
    )
    return table | {"y": 100 + table["t"] * (1.5 + table["b"]) + 7 * table["b"]}


def test_the_napkin_is_exact_with_a_numeric_outcome():
    effect = estimate(napkin(), graph=NAPKIN, counts="n")
    assert effect.method == "id"
    assert (effect.estimate, effect.means[0].estimate) == pytest.approx((2, 103.5))


def test_a_formula_refuses_empty_cells_and_measurements():
    table = napkin()
    with pytest.raises(pb.NotEstimable, match="never occur"):
        estimate(table, graph=NAPKIN, counts=table["n"] * (table["w"] == table["z"]))
    with pytest.raises(pb.NotEstimable, match="'w' has 32 different values"):
        estimate(table | {"w": np.arange(32.0)}, graph=NAPKIN, counts="n")


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        ("t -> y; t <-> y", "effect_bounds"),
        ("t -> y; t -> S <- y; S [selected]", "selected on 'S'"),
    ],
)
def test_what_is_not_identified_is_refused_with_the_reason(graph, words):
    with pytest.raises(pb.NotIdentifiable, match=words):
        estimate(door(), graph=graph, counts="n")


def test_a_front_door_that_the_graph_lacks_is_refused():
    with pytest.raises(pb.NotIdentifiable, match="no front door"):
        estimate(door(), graph=DOOR + "; m <-> y", counts="n", method="front_door")


def test_a_graph_with_no_causal_path_says_that_it_assumed_so():
    effect = estimate(door(), graph="y -> t", counts="n")
    assert effect.interval == (0, 0)
    assert "assumption" in effect.to_dict()["answer"]


def study():
    """The effect is 1 where x is 0, and 3 where it is 1."""
    table = population_of(
        x=lambda v: 0.2, w=lambda v: 0.5, t=lambda v: 0.2 + 0.3 * v["x"] + 0.3 * v["w"]
    )
    return table | {"y": table["t"] * (1 + 2 * table["x"]) + 5 * table["w"]}


BOTH = "t -> y; x -> t; x -> y; w -> t; w -> y"


@pytest.mark.parametrize(
    "assumed",
    [
        {"adjust": ["x", "w"]},
        {"graph": BOTH},
        {"graph": BOTH, "differs": "x", "method": "id"},
        {"graph": BOTH + "; x -> S; S [selected]"},
    ],
)
def test_an_effect_is_carried_to_a_census(assumed):
    census = {"x": [0, 1], "share": [0.25, 0.75]}
    effect = estimate(study(), counts="n", population=census, population_counts="share", **assumed)
    assert effect.estimate == pytest.approx(2.5)
    assert effect.population == "the target population"


def test_a_small_target_sample_adds_its_own_error():
    x = np.arange(100) % 4 > 0
    effect = estimate(study(), counts="n", adjust=["x", "w"], population={"x": x, "w": x})
    assert effect.std_error == pytest.approx(2 * np.std(x, ddof=1) / 10, rel=0.01)


def test_a_table_of_totals_does_not_pass_for_a_sample():
    with pytest.raises(pb.DataError, match="population_counts='people'"):
        estimate(study(), counts="n", adjust=["x", "w"], population={"x": [0, 1], "people": [9, 1]})


def test_a_trial_is_carried_only_as_far_as_it_reaches():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=2000), rng.integers(2, size=2000)
    trial = {"x": x, "t": t, "y": t * x**2 + rng.normal(size=2000)}
    assert covers(estimate(trial, adjust=[], population={"x": rng.normal(1, 0.5, 1000)}), 1.25)
    with pytest.raises(pb.NotEstimable, match="values of x that the study covers"):
        estimate(trial, adjust=[], population={"x": rng.normal(4, 1, 1000)})


def test_a_label_that_the_study_never_shows_is_refused():
    table = study()
    table["x"] = np.array(["young", "old"])[table["x"]]
    with pytest.raises(pb.NotEstimable, match="x = child"):
        estimate(table, counts="n", adjust=["x", "w"], population={"x": ["old", "child"] * 20})


def test_an_outcome_whose_mechanism_differs_cannot_be_carried():
    with pytest.raises(pb.NotIdentifiable, match="mechanism of 'y'"):
        estimate(study(), counts="n", graph=BOTH, differs="y", population={"x": [0, 1] * 20})
