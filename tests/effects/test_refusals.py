"""Inputs on which a confident number would be wrong."""

import numpy as np
import pytest

import paribus as pb
from benchmarks import designs
from paribus.effects.methods import METHODS

OPTIONS = {"treatment": "t", "outcome": "y", "adjust": ["x", "z"]}


def study(assign, n=2000, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    t = assign(x, z, rng.random(n))
    return {"x": x, "z": z, "t": t, "y": 2 * t - 3 * x + x**2 + rng.normal(size=n)}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "assign",
    [lambda x, z, u: x > 0, lambda x, z, u: x + z > 0, lambda x, z, u: abs(x) > 0.7],
    ids=["threshold", "sum", "extremes"],
)
def test_no_overlap_is_refused(method, assign):
    with pytest.raises(pb.NotEstimable) as refusal:
        pb.estimate_effect(study(assign), method=method, **OPTIONS)
    assert method != "aipw" or refusal.value.alternatives == ()


def test_a_region_where_nobody_is_treated_leaves_the_effect_on_the_treated():
    data = study(lambda x, z, u: (u < 0.5) & (x < 0.7))
    with pytest.raises(pb.NotEstimable, match="most plainly in 'x'") as refusal:
        pb.estimate_effect(data, **OPTIONS)
    assert refusal.value.alternatives == ("att", "overlap")
    for target in refusal.value.alternatives:
        assert pb.estimate_effect(data, target=target, **OPTIONS).estimate == pytest.approx(
            2, abs=0.15
        )


@pytest.mark.parametrize(
    "assign",
    [lambda x, z, u: u < 1 / (1 + np.exp(-1.8 * x)), lambda x, z, u: u < 0.02],
    ids=["strong confounding", "rare treatment"],
)
@pytest.mark.parametrize("seed", range(3))
def test_ordinary_imperfect_overlap_gets_an_answer(assign, seed):
    effect = pb.estimate_effect(study(assign, seed=seed), **OPTIONS)
    assert abs(effect.estimate - 2) < 3 * effect.std_error


@pytest.mark.parametrize(
    "copy", [lambda t: t, lambda t: np.where(t, "pill", "none"), lambda t: t * np.arange(1, 2001)]
)
def test_a_copy_of_the_treatment_is_named(copy):
    data = study(lambda x, z, u: u < 0.5)
    with pytest.raises(pb.NotEstimable, match="covariate 'z' tells exactly"):
        pb.estimate_effect(data | {"z": copy(data["t"])}, **OPTIONS)


def test_selection_on_treatment_and_outcome_is_not_identified():
    data = study(lambda x, z, u: u < 0.5)
    with pytest.raises(pb.NotIdentifiable, match="S"):
        pb.estimate_effect(data, treatment="t", outcome="y", graph="t -> y -> S <- t; S [selected]")


def test_clustered_rows_with_no_effect_show_none():
    covered = 0
    for seed in range(200):
        rng, cluster = np.random.default_rng(seed), np.repeat(np.arange(24), 25)
        data = {"t": cluster % 3 == 0, "y": rng.normal(size=24)[cluster] + rng.normal(size=600)}
        low, high = pb.estimate_effect(
            data, treatment="t", outcome="y", adjust=[], cluster=cluster
        ).interval
        covered += low < 0 < high
    assert 184 <= covered <= 198


def test_survey_weights_give_the_population_effect():
    data, options, truth = designs.weighted(np.random.default_rng(0))
    effect = pb.estimate_effect(data, **options)
    assert effect.interval[0] < truth < effect.interval[1] < 1.7


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"adjust": None}, pb.DataError, "graph=.*adjust="),
        ({"adjust": ["x", "y"]}, pb.DataError, "outcome 'y' is also among"),
        ({"adjust": ["xx"]}, pb.DataError, "no column 'xx'"),
        ({"treated": 2}, pb.DataError, "no such value"),
        ({"target": "atte"}, pb.DataError, "Did you mean"),
        ({"method": "aipww"}, pb.DataError, "Did you mean 'aipw'"),
        ({"caliper": 0.1}, pb.DataError, "caliper= does not apply"),
        ({"method": "dml", "scale": "risk_ratio"}, pb.DataError, "scale= does not apply"),
        ({"scale": "risk_ratio"}, pb.DataError, "negative values"),
        ({"covariates": ["z"]}, pb.DataError, "for an experiment"),
        ({"adjust": [], "learner": "ridge"}, pb.DataError, "nothing to model"),
        ({"by": ["x", "z"]}, pb.DataError, "one column"),
        ({"level": 95}, pb.DataError, "such as 0.95"),
        ({"treatment": "drug"}, pb.DataError, "treated='a'"),
        ({"outcome": "drug"}, pb.DataError, "positive="),
        ({"adjust": None, "graph": "t -> y; u -> t; u -> y; u [latent]"}, pb.NotIdentifiable, "u"),
        ({"adjust": None, "graph": "t -> z -> y", "by": "z"}, pb.NotIdentifiable, "affected by"),
    ],
)
def test_a_bad_question_names_the_way_out(options, error, message):
    data = study(lambda x, z, u: u < 0.5, n=200)
    with pytest.raises(error, match=message):
        pb.estimate_effect(data | {"drug": np.where(data["t"], "a", "b")}, **OPTIONS | options)
