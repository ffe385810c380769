import numpy as np
import pandas as pd
import pytest
from scipy import stats

import paribus as pb
from benchmarks import graph_checks as designs
from paribus.data import Dataset
from paribus.stats.independence import independence_test
from paribus.stats.independence_tables import stratified_g_test


def p_value(data, given=(), method="flexible", **options):
    return independence_test(Dataset.load(data, **options), "x", "y", given, method=method).p_value


@pytest.mark.parametrize(
    "design", [designs.mixed, designs.clustered, designs.weighted, designs.rare]
)
def test_true_independence_is_rarely_rejected(design):
    samples = (design(np.random.default_rng(seed)) for seed in range(100))
    rejected = sum(p_value(data, ["w", "z"], **options) < 0.05 for data, options in samples)
    assert rejected <= 11


def test_it_sees_curves_spread_and_interactions_that_correlation_misses():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 600))
    assert p_value({"x": x, "y": x**2 + z + noise, "z": z}, ["z"]) < 1e-6
    assert p_value({"x": x, "y": x * noise}) < 1e-6
    assert p_value({"x": x > 0, "z": z > 0, "y": (x > 0) ^ (z > 0) ^ (noise > 1)}, ["z"]) < 1e-6


def test_the_linear_test_is_the_partial_correlation_and_the_g_test_is_scipys():
    rng = np.random.default_rng(0)
    z, x, y = rng.normal(size=(3, 2_000))
    data = {"z": z, "x": x + z, "y": y + 0.05 * x - z}
    precision = np.linalg.inv(np.cov([data[name] for name in "xyz"]))
    partial = abs(precision[0, 1]) / np.sqrt(precision[0, 0] * precision[1, 1])
    found = independence_test(Dataset.load(data), "x", "y", ["z"], method="linear")
    assert found.strength == pytest.approx(partial)
    table = np.array([[210, 190, 100], [180, 230, 90]])
    first, second = np.indices(table.shape).reshape(2, -1)
    ours, _ = stratified_g_test(first, second, np.zeros(6, dtype=int), 1.0 * table.ravel())
    assert ours == pytest.approx(stats.chi2_contingency(table, lambda_=0).pvalue, rel=0.02)


@pytest.mark.parametrize("design", [designs.mixed, designs.rare])
def test_counts_equal_rows_and_neither_units_nor_weight_scale_matter(design):
    data, _ = design(np.random.default_rng(1), 300)
    counts = np.arange(300) % 3 + 1
    rows = {name: values.repeat(counts) for name, values in data.items()}
    given = ["z", "w"]
    assert np.log(p_value(data, given, counts=counts)) == pytest.approx(
        np.log(p_value(rows, given)), abs=1e-4
    )
    rescaled = data | {"y": 1e9 * data["y"] + 5}
    assert p_value(rescaled, given, weights=counts * 1e3) == pytest.approx(
        p_value(data, given, weights=counts), rel=1e-4
    )


def test_one_missing_edge_is_named_though_it_fails_many_tests():
    data = pb.random_model("a -> b -> c -> d -> e").sample(1_000)
    assert pb.check_graph(data, graph="a -> b -> c -> d -> e").verdict == "supports"
    check = pb.check_graph(data, graph="a -> b; c -> d -> e")
    assert check.verdict == "contradicts"
    assert len(check.violations) > 1
    assert [(doubt.first, doubt.second) for doubt in check.doubts] == [("b", "c")]
    assert check.plot().axes


def test_a_rough_curve_is_not_taken_for_an_edge():
    data, _ = designs.waves(np.random.default_rng(0))
    assert p_value(data, ["w", "z"]) < 1e-9
    assert not pb.check_graph(data, graph=designs.FORK).violations


def test_it_cannot_tell_with_nothing_to_test_or_few_rows():
    model = pb.random_model("a -> b -> c")
    assert pb.check_graph(model.sample(500), graph="a -> b -> c; a -> c").verdict == "cannot tell"
    assert pb.check_graph(model.sample(30), graph="a -> b -> c").verdict == "cannot tell"
    copied = model.sample(500)
    check = pb.check_graph(copied | {"c": 2 * copied["b"]}, graph="a -> b -> c")
    assert "could not be tested" in check.notes[0]


def test_a_published_network_passes_on_its_own_sample(shared):
    folder = shared / "bnlearn_samples"
    edges = pd.read_csv(folder / "asia_edges.csv").values.tolist()
    assert not pb.check_graph(
        folder / "asia_sample.csv", graph=pb.Graph.from_edges(edges)
    ).violations
    wrong = pb.Graph.from_edges(edge for edge in edges if edge != ["S", "B"])
    doubt = pb.check_graph(folder / "asia_sample.csv", graph=wrong).doubts[0]
    assert {doubt.first, doubt.second} == {"S", "B"}
