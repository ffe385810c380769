import networkx as nx
import numpy as np
import pytest

import paribus as pb
from tests.graphs import brute_force as slow


def test_only_the_fork_needs_adjustment():
    assert list(pb.Graph("X <- Y -> Z").adjustment_sets("X", "Z")) == [{"Y"}]
    assert list(pb.Graph("X -> Y <- Z").adjustment_sets("X", "Z", minimal=False)) == [set()]
    chain = pb.Graph("X -> Y -> Z")
    assert list(chain.adjustment_sets("X", "Z", minimal=False)) == [set()]
    assert list(chain.adjustment_sets("X", "Z", effect="direct")) == [{"Y"}]


@pytest.mark.parametrize("case", ["one", "several", "selected"])
def test_sets_match_the_criterion_read_path_by_path(case):
    for graph in slow.small_graphs(60, size=7):
        t, y = slow.question(graph)
        spare = sorted(graph.observed - {t, y})
        treatments, outcomes = ([t, spare[0]], [y, spare[1]]) if case == "several" else ([t], [y])
        graph = graph.with_role("selected", spare[:1] if case == "selected" else [])
        expected = slow.valid_sets(graph, treatments, outcomes)
        for minimal, wanted in ((False, expected), (True, slow.minimal(expected))):
            sets = graph.adjustment_sets(
                treatments, outcomes, minimal=minimal, population="selected"
            )
            assert sorted(map(sorted, sets)) == sorted(map(sorted, wanted))
        for chosen in slow.subsets(graph.observed - {*treatments, *outcomes})[:8]:
            assert graph.check_adjustment(treatments, outcomes, chosen).valid == (
                chosen in expected
            )
        if expected:
            assert graph.optimal_adjustment(treatments, outcomes).nodes in expected
        else:
            with pytest.raises(pb.NotIdentifiable):
                graph.optimal_adjustment(treatments, outcomes)


def test_a_set_called_optimal_has_the_lowest_variance_in_linear_models():
    rng, claims = np.random.default_rng(0), []
    for graph in slow.small_graphs(200, size=7):
        t, y = slow.question(graph)
        if t not in graph.ancestors(y) or not (
            valid := list(graph.adjustment_sets(t, y, minimal=False))
        ):
            continue
        best, model = graph.optimal_adjustment(t, y), slow.covariance(graph, rng)
        variance = {
            s: slow.residual_variance(*model, y, [t, *s]) / slow.residual_variance(*model, t, s)
            for s in valid
        }
        rivals = valid if best.optimal else slow.minimal(valid)
        assert variance[best.nodes] <= min(variance[s] for s in rivals) * (1 + 1e-9)
        assert best.optimal or graph.latent or graph.bidirected_edges
        claims.append(best.optimal)
    assert len(claims) > 100
    assert not all(claims)


def test_the_optimal_set_takes_causes_of_the_outcome_and_leaves_instruments():
    graph = pb.Graph("i -> t -> m -> y; c -> {t y}; p -> m; y <-> proxy")
    assert graph.optimal_adjustment("t", "y").nodes == {"c", "p", "proxy"}
    assert graph.optimal_adjustment("t", "y", exclude="proxy").nodes == {"c", "p"}


@pytest.mark.parametrize(
    ("text", "adjust", "words"),
    [
        ("t -> m -> y", "m", "'m' is a mediator"),
        ("t -> m -> y; m -> d", "d", "'d' is affected by the mediator 'm'"),
        ("t -> y -> c <- t", "c", "'c' is a collider"),
        ("t -> y; t <- a -> c <- b -> y", "c", "adjusting for 'c' opens the collider"),
        ("t -> y; t <- u -> y; u [latent]", "u", "'u' is latent"),
        ("t -> y; t <- z -> y", [], "t <- z -> y carries bias"),
    ],
)
def test_a_verdict_names_what_spoils_a_set(text, adjust, words):
    verdict = pb.Graph(text).check_adjustment("t", "y", adjust)
    assert not verdict
    assert words in str(verdict)


def test_selection_on_a_collider_leaves_no_set():
    graph = pb.Graph("T -> Y; T -> S <- Y; S [selected]")
    assert list(graph.adjustment_sets("T", "Y", population="selected")) == []
    with pytest.raises(pb.NotIdentifiable, match="selected on 'S'"):
        graph.optimal_adjustment("T", "Y")


def test_a_set_for_the_selected_only_says_so():
    graph = pb.Graph("age -> {T Y S}; T -> Y; S [selected]")
    assert list(graph.adjustment_sets("T", "Y")) == []
    assert list(graph.adjustment_sets("T", "Y", population="selected")) == [{"age"}]
    assert "among the units selected on 'S'" in graph.optimal_adjustment("T", "Y").note
    harmless = pb.Graph("T -> {Y S}; S [selected]")
    assert harmless.optimal_adjustment("T", "Y").population == "whole"


def test_restricting_a_vaccine_trial_to_participants_closes_the_back_door():
    graph = pb.Graph("part -> vaccine -> infection; part -> behaviour -> infection")
    (door,) = graph.back_door_paths("vaccine", "infection")
    assert str(door) == "vaccine <- part -> behaviour -> infection"
    assert list(graph.with_role("selected", "part").back_door_paths("vaccine", "infection")) == []


def test_undirected_edges_matter_only_where_they_leave_the_treatment():
    assert pb.Graph("a -- b; {b c} -> t -> y; b -> y").optimal_adjustment("t", "y").nodes == {"b"}
    with pytest.raises(pb.NotIdentifiable, match="direction of t -- z"):
        pb.Graph("t -- z; {t z} -> y").optimal_adjustment("t", "y")


def test_front_door_sets_match_pearls_three_conditions():
    with_a_door = 0
    for graph in slow.small_graphs(80):
        (t, y), dag = slow.question(graph), slow.canonical(graph)
        expected = {
            s
            for s in slow.subsets(graph.observed - {t, y})
            if all(s & set(path) for path in nx.all_simple_paths(dag, t, y))
            and (not s or nx.is_d_separator(slow.without_out_edges(dag, [t]), t, set(s), set()))
            and (not s or nx.is_d_separator(slow.without_out_edges(dag, s), set(s), y, t))
        }
        found = list(graph.front_door_sets(t, y))
        assert set(found) == expected
        assert not found or found[0] in slow.minimal(expected)
        with_a_door += bool(found and found[0])
    assert with_a_door >= 3


def test_instruments_need_their_conditions():
    graph = pb.Graph("w -> z -> t -> y; w -> y; t <-> y; t -> after")
    assert [str(found) for found in graph.instruments("t", "y")] == ["'z' given 'w'"]
    assert graph.is_instrument("z", "t", "y", given="w")
    assert not graph.is_instrument("z", "t", "y")
    assert not graph.is_instrument("after", "t", "y")


def test_minimal_sets_of_a_graph_stay_the_same_when_it_is_large_enough_to_compile():
    rng, counts = np.random.default_rng(0), set()
    padding = " ".join(f"pad{k};" for k in range(1000))
    for seed in range(25):
        small = pb.random_graph(12, 3.5, bidirected=seed % 4, latent=seed % 3, random_state=seed)
        large = pb.Graph(f"{padding} {str(small).removeprefix('dag {').rstrip().removesuffix('}')}")
        for _ in range(12):
            x, y, *exclude = rng.choice(sorted(small.observed), 2 + seed % 2, False).tolist()
            expected = list(small.adjustment_sets(x, y, exclude=exclude))
            found = list(large.adjustment_sets(x, y, exclude=exclude))
            assert sorted(map(sorted, found)) == sorted(map(sorted, expected))
            assert found[:1] == expected[:1]
            counts.add(min(len(found), 2))
    assert counts == {0, 1, 2}
