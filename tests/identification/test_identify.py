import pickle
from itertools import product

import numpy as np
import pytest

import paribus as pb
from benchmarks import graph_identification as truth
from paribus.identification import JointTable, on_table, rule_applies

NAPKIN = "W -> Z -> X -> Y; W <-> X; W <-> Y"
FRONT_DOOR = "X -> M -> Y; X <-> Y"


def refusal(*arguments, **options):
    with pytest.raises(pb.NotIdentifiable) as caught:
        pb.identify(*arguments, **options)
    return pickle.loads(pickle.dumps(caught.value)).refusal


@pytest.mark.parametrize("kind", truth.KINDS)
def test_every_estimand_equals_the_true_distribution(kind):
    strategies, worst = truth.run(kind, 150, seed=1)
    assert worst < 1e-9
    assert min(strategies["general"], strategies["adjustment"], strategies["refused"]) > 10


@pytest.mark.parametrize(
    ("text", "strategy"),
    [
        (NAPKIN, "general"),
        (FRONT_DOOR, "front door"),
        (f"{FRONT_DOOR}; C -> {{X M Y}}; D -> C", "front door"),
        ("X -> {A B} -> Y; X <-> Y; A <-> B", "front door"),
        ("X -> A -> B -> C -> Y; X <-> B; X <-> Y; A <-> C", "general"),
        ("Y -> X", "no effect"),
    ],
)
def test_textbook_graphs(text, strategy):
    estimand = pb.identify(text, "X", "Y")
    assert estimand.strategy == strategy
    assert truth.error_of(estimand, np.random.default_rng(0)) < 1e-12


def test_the_napkin_formula_is_the_published_ratio():
    estimand = pb.identify(NAPKIN, "X", "Y")
    assert estimand.text == (
        "P(Y | do(X)) = [Σ_W P(Y | W, X, Z) P(X | W, Z) P(W)] / [Σ_W P(X | W, Z) P(W)]   for any Z"
    )
    graph = pb.Graph(NAPKIN)
    assert not [*graph.adjustment_sets("X", "Y"), *graph.front_door_sets("X", "Y")]


def test_a_bound_variable_is_primed_and_latex_is_escaped():
    assert pb.identify(FRONT_DOOR, "X", "Y").latex == (
        r"P(Y \mid \mathrm{do}(X)) = \sum_{M} P(M \mid X)\, \sum_{X'} P(Y \mid M, X')\, P(X')"
    )
    assert r"\text{a\_b \$}" in pb.identify('"a_b $" -> Y', "a_b $", "Y").latex


def test_deeply_nested_formulas_are_right_and_stay_short():
    """Each napkin wrapped round the last adds a level of ratios."""

    def napkins(depth):
        links = [f"W{i + 1} -> Z{i + 1} -> W{i}; W{i + 1} <-> {{W{i} Y}}" for i in range(depth)]
        return pb.identify("; ".join([*links, "W0 -> Y"]), "W0", "Y")

    assert truth.error_of(napkins(3), np.random.default_rng(0)) < 1e-12
    assert len(napkins(40).text) < 200_000


def test_the_bow_is_refused_with_its_obstruction_and_remedies():
    found = refusal("Z -> X -> Y -> D; X <- U -> Y; V -> Y; U [latent]; V [latent]", "X", "Y")
    assert found.proven
    assert {("U", "X"), ("U", "Y"), ("X", "Y")} <= found.obstruction.directed_edges
    assert {"Z", "D"}.isdisjoint(found.obstruction.nodes)
    assert found.measure == ("U",)
    assert [instrument.name for instrument in found.instruments] == ["Z"]
    assert "X <-> Y" in refusal("X -> Y; X <-> Y", "X", "Y").remedies[0]


def test_what_is_offered_for_measuring_does_identify():
    rng, offers = np.random.default_rng(0), 0
    for _ in range(400):
        graph, treatments, outcomes, _ = truth.random_question(rng, "plain")
        try:
            pb.identify(graph, treatments, outcomes)
        except pb.NotIdentifiable as error:
            if names := error.refusal.measure:
                offers += bool(
                    pb.identify(graph.without_role("latent", names), treatments, outcomes)
                )
    assert offers >= 5


def test_selection_on_the_outcome_is_impossible_but_a_failed_search_is_not():
    assert refusal("T -> Y; T -> S <- Y; S [selected]", "T", "Y").proven
    graph = "age -> {T Y S}; T -> Y; S [selected]"
    found = refusal(graph, "T", "Y")
    assert found.verdict.startswith("No strategy was found")
    assert "distribution of 'age'" in found.remedies[0]
    assert pb.identify(graph, "T", "Y", external="age").text.endswith("P(Y | T, age, S=1) P*(age)")
    among = pb.identify(graph, "T", "Y", population="selected")
    assert "among the units selected" in among.assumptions[-1]


def test_the_transport_formulas_of_pearl_and_bareinboim():
    options = {"experiment": True, "differs": "Z"}
    age = pb.identify("Z -> {X Y}; X -> Y; X <-> Y", "X", "Y", external="Z", **options)
    assert age.text == "P*(Y | do(X)) = Σ_Z P(Y | X, Z) P*(Z)"
    proxy = pb.identify("X -> Y; X <-> Y; U -> {X Y Z}; U [latent]", "X", "Y", **options)
    assert "P*" not in proxy.text.partition("=")[2]  # The trial's result carries over as it is.
    marker = pb.identify("X -> Z -> Y; X -> Y; X <-> Y", "X", "Y", external=["X", "Z"], **options)
    assert marker.text == "P*(Y | do(X)) = Σ_Z P(Y | X, Z) P*(Z | X)"


def test_do_calculus_derives_the_front_door():
    graph = pb.Graph(FRONT_DOOR)
    assert rule_applies(graph, 2, "M", "X")
    assert rule_applies(graph, 2, "Y", "M", do="X")
    assert rule_applies(graph, 3, "Y", "X", do="M")
    assert rule_applies(graph, 2, "Y", "M", given="X")
    assert not rule_applies(graph, 2, "Y", "X")
    assert not rule_applies(graph, 1, "Y", "X", given="M")
    assert not rule_applies(graph, 3, "Y", "X", given="M")
    assert rule_applies(pb.Graph("A -> B -> C"), 1, "C", "A", given="B")


def stones():
    cells = list(product(["small", "large"], ["open", "pcnl"], [1, 0]))
    table = dict(
        zip(["size", "treatment", "success"], map(list, zip(*cells, strict=True)), strict=True)
    )
    return table | {"n": [81, 6, 234, 36, 192, 71, 55, 25]}


def test_kidney_stones_from_counts_and_from_rows():
    estimand = pb.identify("size -> treatment -> success; size -> success", "treatment", "success")
    counted = stones()
    rows = {name: np.repeat(values, counted["n"]) for name, values in counted.items()}
    first, second = (
        found.mean(do="open") - found.mean(do="pcnl")
        for found in (estimand.evaluate(counted, counts="n"), estimand.evaluate(rows))
    )
    assert first.estimate == pytest.approx(0.05367, abs=5e-6)
    assert (first.estimate, first.std_error) == pytest.approx((second.estimate, second.std_error))


def test_empty_cells_are_refused_unless_they_have_no_weight():
    estimand = pb.identify("size -> treatment -> success; size -> success", "treatment", "success")
    found = estimand.evaluate(stones() | {"n": [81, 6, 234, 36, 192, 71, 0, 0]}, counts="n")
    assert 0 < found.mean(do="open").estimate < 1
    with pytest.raises(pb.NotEstimable, match="size = large, treatment = pcnl"):
        found.mean(do="pcnl")
    assert "no rows to tell" in str(found)
    with pytest.raises(pb.DataError, match="discrete data"):
        pb.identify("x -> y", "x", "y").evaluate({"x": np.arange(50) % 2, "y": np.arange(50) / 7})


def test_external_data_reweight_by_label():
    graph = "size -> treatment -> success; size -> success; size [differs]"
    estimand = pb.identify(graph, "treatment", "success", external="size")
    found = estimand.evaluate(stones(), counts="n", external={"size": ["small"]})
    assert found.probability(1, do="open").estimate == pytest.approx(81 / 87)
    with pytest.raises(pb.NotEstimable, match="size = huge"):
        estimand.evaluate(stones(), counts="n", external={"size": ["huge"]})


@pytest.mark.parametrize("external", [False, True])
def test_the_gradient_matches_finite_differences(external):
    rng = np.random.default_rng(0)
    graph = f"{NAPKIN}; A -> Y; A [differs]"
    estimand = pb.identify(graph, "X", "Y", external="A")
    arrays, weights = [rng.random((2,) * 5), rng.random(2)], rng.normal(size=(2, 2))

    def value(inside, outside):
        return on_table(estimand, JointTable.dense("AWXYZ", inside), JointTable.dense("A", outside))

    step = rng.normal(size=arrays[external].shape) * 1e-7
    moved = [array + step if i == external else array for i, array in enumerate(arrays)]
    change = np.sum(weights * (value(*moved).values - value(*arrays).values))
    slope = value(*arrays).gradient(weights, external=external)
    assert slope @ step.ravel() == pytest.approx(change, rel=1e-4)
