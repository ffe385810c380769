"""Each method on data with a known graph."""

import subprocess
import sys
from itertools import combinations, permutations

import numpy as np
import pytest
from scipy import special, stats

import paribus as pb
from benchmarks.discovery_designs import arcs, edge_file, errors, linear
from paribus.data import Dataset
from paribus.discovery import ordering
from paribus.discovery.evidence import Evidence
from paribus.discovery.missing import covariance_with_gaps
from paribus.discovery.scores import LinearScore, Strictness, TableScore
from paribus.discovery.summary import Terms
from paribus.structural import random_graph, random_model

METHODS = ["score", "pc", "fci", "notears", "lingam"]


def find(data, **arguments):
    return pb.discover(data, **{"resamples": 0} | arguments)


def evidence(data, discrete=()):
    rows, discrete = Dataset.load(data), frozenset(discrete)
    names = tuple(sorted(rows.columns))
    return Evidence(names, discrete, rows, Terms.of(rows, names, discrete))


def chain(n=2000, seed=0):
    a, b, c = np.random.default_rng(seed).normal(size=(3, n))
    return {"a": a, "b": (b := b + a), "c": c + b}


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_a_chain_stays_undirected_and_a_collider_does_not(method):
    marks = ("@-@", "@->") if method == "fci" else ("--", "->")
    assert find(chain(), method=method).graph == pb.Graph(f"a {marks[0]} b {marks[0]} c")
    a, b, c = np.random.default_rng(1).normal(size=(3, 2000))
    found = find({"a": a, "b": a + b + c, "c": c}, method=method)
    assert found.graph == pb.Graph(f"a {marks[1]} b; c {marks[1]} b")


@pytest.mark.parametrize("method", ["auto", "pc", "fci", "lingam"])
def test_neither_order_nor_names_nor_units_nor_threads_matter(method):
    matrix, _ = linear(24, 1, rows=300, noise="uniform")
    rng = np.random.default_rng(0)
    order, units = rng.permutation(24), 10.0 ** rng.integers(-100, 100, 24)
    first = find(matrix, method=method, n_jobs=1).graph
    second = find(((matrix + 7) * units)[:, order], method=method, n_jobs=3).graph
    name = {f"x{new}": f"x{old}" for new, old in enumerate(order)}
    renamed = [(name[a], arrow, name[b]) for a, arrow, b in second.edges]
    assert first == pb.Graph.from_edges(renamed, nodes=first.nodes, kind=first.kind)


def test_partial_correlations_match_regression():
    matrix, _ = linear(7, 0, rows=200)
    found = evidence(matrix).correlations
    for given in ([], [2], [5, 2, 3], [6, 2, 3, 4, 5]):
        design = np.column_stack([np.ones(200), matrix[:, given]])
        left = matrix[:, :2] - design @ np.linalg.lstsq(design, matrix[:, :2])[0]
        partial = found.partial(np.array([0]), np.array([1]), np.array([given], dtype=int))
        assert partial[0] == pytest.approx(np.corrcoef(left.T)[0, 1])


def test_wilks_test_is_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    group, y = rng.integers(4, size=300), rng.normal(size=300)
    found = evidence({"g": group, "y": y + 0.1 * group}, "g").correlations.wilks_p_value(0, 1, [])
    expected = stats.f_oneway(*[(y + 0.1 * group)[group == k] for k in range(4)]).pvalue
    assert found == pytest.approx(expected, rel=0.01)


def test_bdeu_is_the_product_of_one_step_predictions():
    data = dict(zip("abc", np.random.default_rng(0).integers(3, size=(3, 60)), strict=True))
    seen, total = np.full((3, 3, 3), 1 / 27), 0.0
    for a, b, c in zip(*data.values(), strict=True):
        total += np.log(seen[a, b, c] / seen[a, b].sum())
        seen[a, b, c] += 1
    score = TableScore(evidence(data, "abc").counts, Strictness())
    assert score.alone(2, (0, 1)) * 60 == pytest.approx(4 * np.log(3) - 2 * total)
    assert score.extended(2, (0,))[1] == pytest.approx(score.alone(2, (0, 1)))


def test_scoring_every_candidate_at_once_changes_nothing():
    rng = np.random.default_rng(0)
    data = {"d": rng.integers(4, size=200), "e": rng.integers(3, size=200), **chain(200)}
    score = LinearScore(evidence(data, "de").correlations, Strictness())
    for node, parent, other in permutations(range(5), 3):
        assert score.extended(node, (parent,))[other] == pytest.approx(
            score.alone(node, (parent, other))
        )


def test_the_search_reaches_the_best_score_of_all_graphs():
    for seed in range(6):
        matrix, _ = linear(5, seed, rows=150, degree=3)
        score = LinearScore(evidence(matrix).correlations, Strictness())
        families = [f for k in range(5) for f in combinations(range(5), k)]
        table = {(v, f): score.alone(v, f) for v in range(5) for f in families if v not in f}
        best = min(
            sum(min(table[v, f] for f in families if set(f) <= set(o[:i])) for i, v in enumerate(o))
            for o in permutations(range(5))
        )
        member = next(find(matrix, method="score").graph.members())
        parents = [tuple(sorted(int(a[1]) for a in member.parents(f"x{v}"))) for v in range(5)]
        assert sum(table[v, f] for v, f in enumerate(parents)) == pytest.approx(best)


def test_the_compiled_search_agrees_with_the_interpreted_one(monkeypatch):
    matrix, graph = linear(18, 3, degree=3)
    compiled = find(matrix).graph
    monkeypatch.setattr(ordering, "_INTERPRETED", 100)
    assert compiled == find(matrix).graph == graph.equivalence_class()


def test_a_hundred_nodes():
    matrix, graph = linear(100, 0)
    assert find(matrix, reference=graph).reference.shd <= 4
    found = find(matrix, method="pc", reference=graph)
    assert found.reference.precision > 0.9
    assert found.graph.equivalence_class() == found.graph


def test_pc_gives_a_real_class_even_when_its_tests_disagree():
    disputed = 0
    for seed in range(15):
        found = find(linear(20, seed, rows=100)[0], method="pc", alpha=0.1)
        assert found.graph.equivalence_class() == found.graph
        disputed += any(check.verdict == "contradicts" for check in found.checks)
    assert disputed


def test_a_hub_does_not_stall_pc():
    noise = np.random.default_rng(0).normal(size=(3000, 41))
    noise[:, 1:] += 0.5 * noise[:, :1]
    found = find(noise, method="pc", alpha=1e-4)
    assert len(found.graph.edges) == 40
    assert "Sets tried" in [check.name for check in found.checks]


def test_fci_sees_a_hidden_cause():
    a, b, c, d, hidden = np.random.default_rng(0).normal(size=(5, 3000))
    found = find({"a": a, "b": a + b + hidden, "c": c + d + hidden, "d": d}, method="fci")
    assert found.graph == pb.Graph("a @-> b; b <-> c; d @-> c")


@pytest.mark.parametrize("acyclicity", ["dagma", "exponential"])
def test_notears_recovers_raw_weights_and_admits_that_units_matter(acyclicity):
    matrix, graph = linear(10, 2, standardise=False)
    found = find(matrix, method="notears", acyclicity=acyclicity)
    assert set(found.coefficients) == graph.directed_edges
    assert found.graph == graph.equivalence_class()
    assert found.survives_rescaling is False
    assert "does not survive rescaling" in repr(found)


def test_lingam_directs_what_noise_that_is_not_normal_shows():
    matrix, graph = linear(8, 0, degree=3, noise="uniform")
    assert graph.equivalence_class() != graph == find(matrix, method="lingam").graph
    rng = np.random.default_rng(0)
    data = chain(4000) | {"u": (u := rng.uniform(-2, 2, 4000)), "v": u + rng.uniform(-2, 2, 4000)}
    assert find(data, method="lingam").graph == pb.Graph("a -- b -- c; u -> v")


@pytest.mark.parametrize("method", ["auto", "pc"])
def test_mixed_columns(method):
    rng, n = np.random.default_rng(0), 3000
    age, region = rng.normal(size=n), rng.integers(3, size=n)
    treated = rng.random(n) < special.expit(age + (region == 1))
    data = {
        "age": age,
        "region": np.array(["north", "south", "west"])[region],
        "treated": treated,
        "y": treated + rng.normal(size=n),
    }
    assert find(data, method=method).graph == pb.Graph("{age region} -> treated -> y")


def test_the_automatic_choice_notices_curves():
    a, b, c = np.random.default_rng(0).normal(size=(3, 1500))
    missed = find({"a": a, "b": a**2 + b, "c": c})
    assert (missed.method, missed.graph) == ("pc", pb.Graph("a -- b; c"))
    assert "no straight line" in missed.reason
    invented = find({"x": a, "p": np.exp(a) + b, "q": np.exp(a) + c})
    assert invented.graph == pb.Graph("p -- x -- q")
    forced = find({"a": a, "b": a**2 + b, "c": c}, method="score")
    assert [check.verdict for check in forced.checks] == ["contradicts"]


def test_gaps_that_depend_on_another_column_are_allowed_for():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 6000))
    c = a + b + c
    gappy = np.array([np.where(c > 0.5, np.nan, a), b, c])
    covariance, _ = covariance_with_gaps(gappy, np.full(6000, 1 / 6000))
    assert covariance == pytest.approx(np.cov([a, b, c]), abs=0.08)
    assert find(dict(zip("abc", gappy, strict=True))).graph == pb.Graph("a -> c <- b")


def test_labels_with_gaps_go_to_pc():
    graph = pb.Graph("a -> c <- b; c -> d")
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 4000)) < 0.5
    c = rng.random(4000) < 0.1 + 0.4 * a + 0.4 * b
    data = dict(zip("abcd", [a, b, c, c ^ (rng.random(4000) < 0.2)], strict=True))
    assert find(data).graph == graph
    found = find({k: np.where(rng.random(4000) < 0.1, np.nan, v) for k, v in data.items()})
    assert (found.method, found.graph) == ("pc", graph)
    assert "Gaps" not in [check.name for check in found.checks]
    found = find(data | {"a": np.where(c & (rng.random(4000) < 0.5), np.nan, a)})
    assert "Whether 'a' is empty goes with the value of 'c'" in found.checks[0].finding


def test_stability_tells_strong_edges_from_borderline_ones():
    data = chain(1000)
    noise = np.random.default_rng(5).normal(size=1000)
    noise -= np.polyval(np.polyfit(data["c"], noise, 1), data["c"])
    data["d"] = noise + 0.08 * data["c"]
    found = pb.discover(data)
    shares = {(s.source, s.target): s.present for s in found.stability}
    assert found.resamples == 40
    assert shares["a", "b"] == shares["b", "c"] == 1
    assert 0 < shares["c", "d"] < 0.6
    assert found.stability == pb.discover(data, n_jobs=1).stability
    drawn = {(edge.source, edge.target): edge for edge in found.figures()[0].edges}
    assert (drawn["a", "b"].label, "unstable" in drawn["c", "d"].styles) == ("100%", True)


def test_random_discrete_models():
    wrong = total = 0
    for seed in range(5):
        graph = random_graph(8, 2, random_state=seed)
        data = random_model(graph, "discrete", levels=3, random_state=seed).sample(4000)
        wrong += errors(arcs(find(data).graph), arcs(graph.equivalence_class()))
        total += len(graph.edges)
    assert wrong <= total / 10


def test_alarm(shared):
    found = find(shared / "bnlearn_samples/alarm_sample.csv.gz")
    assert found.distance(edge_file("bnlearn_samples/alarm_edges.csv")).shd <= 3


def test_linear_searches_of_a_wide_table_load_none_of_scipys_functions():
    code = (
        "import sys, numpy, paribus; x = numpy.random.default_rng(0).normal(size=(300, 20));"
        "[paribus.discover(x.cumsum(1), method=m) for m in ('pc', 'score')];"
        "print([name for name in ('scipy.special', 'scipy.linalg') if name in sys.modules])"
    )
    # The first run may have to compile.
    runs = [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2)]
    assert runs[1].strip() == "[]"
