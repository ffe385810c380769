"""Agreement with the R package dagitty, and with y0 on what is identifiable."""

import json

import pytest

import paribus as pb


@pytest.fixture(scope="module")
def cases(shared):
    lines = (shared / "dagitty_random" / "graphs.jsonl").read_text().splitlines()
    found = [(pb.Graph(case["dagitty"]), case) for case in map(json.loads, lines)]
    folder = shared / "dagitty_examples"
    for name, case in json.loads((folder / "answers.json").read_text()).items():
        found.append((pb.Graph.read(folder / f"{name}.dagitty"), case))
    assert len(found) == 311
    return found


def tidy(sets):
    return sorted(map(sorted, sets))


def test_separation_and_adjustment_queries(cases):
    for graph, case in cases:
        for query in case.get("dsep", []):
            assert graph.d_separated(query["x"], query["y"], query["z"]) == query["separated"]
        for query in case.get("adjustment_queries", []):
            assert graph.check_adjustment(adjust=query["z"]).valid == query["valid"]


def test_minimal_sets(cases):
    for graph, case in cases:
        assert tidy(graph.adjustment_sets()) == tidy(case["minimal_adjustment_total"])
        # In one graph dagitty conditions on an effect of the outcome, against the criterion.
        direct = case.get(
            "minimal_adjustment_direct_by_definition", case["minimal_adjustment_direct"]
        )
        assert tidy(graph.adjustment_sets(effect="direct")) == tidy(direct)


def test_implied_independencies(cases):
    for graph, case in cases:
        found = [(s.first, s.second, sorted(s.given)) for s in graph.implied_independencies()]
        assert len(found) == case["n_implied_independencies"]
        if listed := case.get("implied_independencies"):
            assert sorted(found) == sorted(
                (*sorted([s["x"], s["y"]]), sorted(s["z"])) for s in listed
            )


def test_instruments_apart_from_those_that_rest_on_effects_of_the_treatment(cases):
    for graph, case in cases:
        affected = graph.descendants(graph.nodes_with("exposure"))
        expected = {
            found["instrument"]: set(found["given"])
            for found in case["instruments"]
            if affected.isdisjoint([found["instrument"], *found["given"]])
        }
        assert {found.name: found.given for found in graph.instruments()} == expected


def test_latent_projection(cases):
    for graph, case in cases[:300]:
        projected, expected = graph.latent_projection(), case["latent_projection"]
        if expected:
            assert projected.directed_edges == set(map(tuple, expected["directed"]))
            assert tidy(projected.bidirected_edges) == tidy(expected["bidirected"])
        else:
            assert projected == graph


def test_identifiability(cases):
    for graph, case in cases:
        if case["identifiable"]:
            assert pb.identify(graph).text
        else:
            with pytest.raises(pb.NotIdentifiable, match="is not identified"):
                pb.identify(graph)
