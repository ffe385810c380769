import itertools

import numpy as np
import pandas as pd
import pytest

import paribus as pb
from benchmarks import fairness_census
from benchmarks.fairness_honesty import CHAIN, CHAIN_TRUTH, chain

ROLES = {"group": "a", "baseline": 0, "outcome": "y"}
FULL = "z <-> a; z -> m; z -> w; z -> y; m -> w; m -> y; w -> y; a -> m {}; a -> w {}; a -> y {}"


def berkeley(shared, graph, file="berkeley_counts.csv", counts="count"):
    return pb.decompose_disparity(
        shared / "berkeley" / file,
        group="gender",
        baseline="Male",
        outcome="admitted",
        graph=graph,
        counts=counts,
    )


def test_berkeley_and_griggs_reach_opposite_verdicts_on_the_same_numbers(shared):
    graph = "gender -> department [{}]; department -> admitted; gender -> admitted [unfair]"
    admissions, griggs = (
        berkeley(shared, graph.format("fair")),
        berkeley(shared, graph.format("unfair")),
    )
    for d in (admissions, griggs):
        parts = [part.estimate for part in (d.total, d.direct, d.indirect, d.spurious)]
        assert parts == pytest.approx([-0.141645, 0.070969, -0.212615, 0], abs=1e-6)
    assert admissions.verdict == "unfair paths raise admitted for gender = Female"
    assert griggs.verdict == "unfair paths lower admitted for gender = Female"
    assert admissions.unfair.estimate == pytest.approx(0.070969, abs=1e-6)
    assert griggs.unfair_share.estimate == pytest.approx(1)
    rows = berkeley(shared, graph.format("fair"), "berkeley.csv", None)
    assert rows.direct.interval == pytest.approx(admissions.direct.interval)


def chance(value, p):
    return p if value else 1 - p


def true_mean(to_m, to_w, to_y, among):
    """E[y] in a binary model, with the group set separately on each of its edges."""
    return sum(
        chance(z, 0.3 + 0.3 * among)
        * chance(m, 0.2 + 0.4 * to_m + 0.2 * z)
        * chance(w, 0.2 + 0.3 * to_w * (1 + m) + 0.1 * z)
        * (z + to_y + 2 * m + 3 * w * (1 + to_y) + m * w)
        for z, m, w in itertools.product((0, 1), repeat=3)
    )


def population():
    rows = [
        (
            a,
            z,
            m,
            w,
            z + a + 2 * m + 3 * w * (1 + a) + m * w,
            round(
                1e4
                * chance(z, 0.3 + 0.3 * a)
                * chance(m, 0.2 + 0.4 * a + 0.2 * z)
                * chance(w, 0.2 + 0.3 * a * (1 + m) + 0.1 * z)
            ),
        )
        for a, z, m, w in itertools.product((0, 1), repeat=4)
    ]
    return pd.DataFrame(rows, columns=[*"azmwy", "n"])


@pytest.mark.parametrize("unfair", list(itertools.product((0, 1), repeat=3)))
def test_every_marking_matches_the_edge_g_formula(unfair):
    graph = FULL.format(*("[unfair]" if each else "[fair]" for each in unfair))
    d = pb.decompose_disparity(population(), **ROLES, graph=graph, counts="n")
    own, switched = true_mean(0, 0, 0, 0), true_mean(1, 1, 1, 0)
    assert d.direct.estimate == pytest.approx(true_mean(0, 0, 1, 0) - own)
    assert d.spurious.estimate == pytest.approx(true_mean(1, 1, 1, 1) - switched)
    assert (d.direct + d.indirect + d.spurious).estimate == pytest.approx(d.total.estimate)
    fair = [1 - each for each in unfair]
    expected = true_mean(*unfair, 0) - own if unfair[2] else switched - true_mean(*fair, 0)
    assert d.unfair.estimate == pytest.approx(expected)
    assert (d.unfair + d.judged["fair"]).estimate == pytest.approx(switched - own)


def test_the_error_of_a_deep_path_effect_is_that_of_resampling():
    data, graph, rng = population(), FULL.format("", "[unfair]", ""), np.random.default_rng(0)
    samples = [data.assign(n=rng.multinomial(2000, data.n / data.n.sum())) for _ in range(80)]
    parts = [
        pb.decompose_disparity(each, **ROLES, graph=graph, counts="n").unfair for each in samples
    ]
    assert np.mean([p.std_error for p in parts]) == pytest.approx(
        np.std([p.estimate for p in parts]), rel=0.2
    )


def test_continuous_mediators():
    d = pb.decompose_disparity(
        chain(np.random.default_rng(0), 2000), **ROLES, graph=CHAIN, n_jobs=1
    )
    for name, truth in CHAIN_TRUTH.items():
        assert getattr(d, name).estimate == pytest.approx(truth, abs=3 * getattr(d, name).std_error)
        assert getattr(d, name).std_error < 0.15


def test_a_model_blind_to_the_group_has_no_direct_part():
    data = population()
    d = pb.decompose_disparity(
        data, **ROLES, graph=FULL.format("", "", ""), prediction=2.0 * data.m, counts="n"
    )
    assert (d.direct.estimate, d.indirect.estimate, d.spurious.estimate) == pytest.approx(
        (0, 0.8, 0.12)
    )


@pytest.mark.parametrize(
    ("graph", "obstacle"),
    [
        ("a -> m; m -> y; a -> y; m <-> y", "'m' and 'y' are confounded"),
        ("a -> m; m -> y; a -> y; u [latent]; u -> a; u -> y", "'a' and 'y' are confounded"),
        ("a -> m; m -> y; m -> w [unfair]; w -> y; a -> y", "'m' passes it on.*recanting witness"),
        ("a -> m [unfair]; a -> w; m <-> w; m -> y; w -> y", "recanting district"),
        ("a -> y; a -> s; y -> s; s [selected]", "selected on 's'"),
    ],
)
def test_refusals(graph, obstacle):
    with pytest.raises(pb.NotIdentifiable, match=obstacle):
        pb.decompose_disparity(population(), **ROLES, graph=graph, counts="n")


def test_a_collider_is_not_taken_for_a_confounder():
    d = pb.decompose_disparity(population(), **ROLES, graph="a <-> z; z <-> y; a -> y", counts="n")
    assert d.roles.confounders == ()


def test_a_mediator_that_gives_the_group_away_is_refused():
    data = chain(np.random.default_rng(0), 400)
    with pytest.raises(pb.NotEstimable, match="gives the group away"):
        pb.decompose_disparity(data | {"m": data["a"]}, **ROLES, mediators=["m"], n_jobs=1)


def test_census(shared):
    """The total and spurious parts are as published; docs/figures/fairness.md has the others."""
    data = fairness_census.census(shared)
    d = pb.decompose_disparity(data, mediators=fairness_census.MEDIATORS, **fairness_census.ROLES)
    assert d.total.estimate == pytest.approx(-15_054, abs=1)
    assert d.spurious.interval[0] < 1027 < d.spurious.interval[1]
    low, high = (d.direct + d.indirect).interval
    assert low < -10_891 - 5190 < high
    assert d.direct.estimate == pytest.approx(
        fairness_census.direct_by_least_squares(data), abs=3 * d.direct.std_error
    )
