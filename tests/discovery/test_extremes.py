import numpy as np
import pandas as pd
import pytest

import paribus as pb
from paribus.runtime.cluster import using

CLASS = {("a", "--", "b"), ("b", "->", "d"), ("c", "->", "d"), ("d", "->", "e")}


def linear(seed, noise=lambda rng, size: rng.normal(size=size)):
    a, b, c, d, e = noise(np.random.default_rng(seed), (5, 2000))
    b = b + a
    d = d + b + c
    return {"a": a, "b": b, "c": c, "d": d, "e": e + d}


def with_code(table):
    return {name: np.r_[999, values[1:]] for name, values in table.items()}


@pytest.mark.parametrize("method", ["auto", "pc"])
def test_one_row_of_codes_for_missing_makes_no_edges(method):
    found = pb.discover(with_code(linear(0)), method=method, resamples=0)
    assert set(found.graph.edges) == CLASS
    assert "normal scores" in found.notes[-1]


def test_a_named_linear_method_says_that_an_edge_rests_on_extreme_values():
    (check,) = pb.discover(with_code(linear(0)), method="score", resamples=0).checks
    assert check.verdict == "contradicts"
    assert "extreme values" in check.finding


@pytest.mark.parametrize("seed", range(3))
def test_skewed_columns_give_the_graph_of_their_logarithms(seed):
    table = {name: np.exp(values) for name, values in linear(seed).items()}
    assert set(pb.discover(table, resamples=0).graph.edges) == CLASS


def test_linear_effects_of_heavy_tailed_noise_are_left_as_they_are():
    found = pb.discover(linear(0, lambda rng, size: rng.lognormal(size=size)), resamples=0)
    assert set(found.graph.edges) == CLASS
    assert not found.notes


def test_gaps_labels_and_resampling_go_with_normal_scores():
    table, rng = with_code(linear(1)), np.random.default_rng(2)
    table["c"][1:][rng.random(1999) < 0.1] = np.nan
    found = pb.discover(table | {"sex": rng.choice(["F", "M"], 2000)}, resamples=4)
    assert set(found.graph.edges) == CLASS
    assert all(each.present == 1 for each in found.stability if each.in_graph)


def test_a_column_and_its_cube_root_are_named_when_ranks_are_needed():
    table = with_code(linear(0))
    with pytest.raises(pb.DataError, match="'d' and 'd3' hold the same"):
        pb.discover(table | {"d3": np.cbrt(table["d"])})


def test_a_row_of_codes_does_not_swamp_a_wide_table():
    table = {f"{name}{k}": values for k in range(10) for name, values in linear(k).items()}
    true = {frozenset((f"{a}{k}", f"{b}{k}")) for k in range(10) for a, _, b in CLASS}

    def wrong_links(method):
        graph = pb.discover(with_code(table), method=method, resamples=0).graph
        return len({frozenset((a, b)) for a, _, b in graph.edges} ^ true)

    assert wrong_links("auto") <= 4
    assert wrong_links("score") > 40


@pytest.mark.parametrize("row", [0, 12_345])
def test_a_row_of_codes_in_a_streamed_file_makes_no_edges_and_costs_no_weak_one(row, tmp_path):
    frame = pd.concat([pd.DataFrame(linear(seed)) for seed in range(20)], ignore_index=True)
    frame["f"] = 0.02 * frame["e"] + np.random.default_rng(99).normal(size=len(frame))
    frame.loc[row] = 9999.0
    frame.to_parquet(tmp_path / "big.parquet")
    with using(memory="1MB"):
        found = pb.discover(tmp_path / "big.parquet", resamples=4)
    assert set(found.graph.edges) == CLASS | {("e", "->", "f")}
    (note,) = found.notes
    assert "normal scores" in note


def test_a_row_of_codes_is_noticed_where_gaps_depend_on_values():
    table = with_code(linear(0))
    table["e"][1:][table["a"][1:] > 1.3] = np.nan
    assert set(pb.discover(table, resamples=0).graph.edges) == CLASS
