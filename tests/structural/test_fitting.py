import pickle

import numpy as np
import pandas as pd
import pytest

import paribus as pb
from paribus.structural import Additive, Categorical, Linear, Logistic, Normal

GRAPH = "age -> {dose y}; site -> {dose y}; dose -> y"
TRUTH = pb.StructuralModel(
    {
        "age": Normal(),
        "site": Categorical(["north", "south", "west"], [0.5, 0.3, 0.2]),
        "dose": Linear({"age": 1, "site": {"north": 0, "south": 1, "west": -1}}),
        "y": Additive(lambda age, dose, site: np.sin(dose) + age**2 + (site == "west"), 0.3),
    }
)
STONES = {"graph": "size -> treatment -> success; size -> success", "counts": "patients"}


def test_a_linear_fit_recovers_coefficients_and_log_odds():
    truth = pb.StructuralModel({**TRUTH.mechanisms, "y": Logistic({"dose": 1.5, "age": -1})})
    graph = "{age site} -> dose; {age dose} -> y"
    model = pb.StructuralModel.fit(truth.sample(20_000), graph=graph, mechanisms="linear")
    slopes = model.mechanisms["dose"].coefficients
    assert slopes["age"] == pytest.approx(1, abs=0.03)
    assert slopes["site"] == pytest.approx({"north": 0, "south": 1, "west": -1}, abs=0.06)
    assert model.probability({"y": 1}, do={"dose": 1, "age": 0.5}) == pytest.approx(0.731, abs=0.02)


def test_a_boosted_fit_follows_curves_and_refuses_to_leave_the_data():
    data = TRUTH.sample(3_000)
    model = pickle.loads(pickle.dumps(pb.StructuralModel.fit(data, graph=GRAPH, n_jobs=1)))
    for dose in (-1.5, 1.5):
        ours, truth = (m.sample(10_000, do={"dose": dose})["y"].mean() for m in (model, TRUTH))
        assert ours == pytest.approx(truth, abs=0.1)
    error = (
        model.counterfactual(data, {"dose": 1}).mean("y") - TRUTH.sample(3_000, do={"dose": 1})["y"]
    )
    assert np.sqrt(np.mean(error**2)) < 0.15
    with pytest.raises(pb.NotEstimable, match="'dose' runs from"):
        model.sample(do={"dose": 50})


def test_an_action_that_no_similar_unit_ever_had_is_refused():
    age, noise = np.random.default_rng(0).normal(size=(2, 600))
    data = {"age": age, "treated": age > 0, "y": age + noise}
    model = pb.StructuralModel.fit(data, graph="age -> {treated y}; treated -> y", n_jobs=1)
    for ask in (model.sample, lambda do: model.counterfactual(data, do)):
        with pytest.raises(pb.NotEstimable, match="next to none with the same 'age'"):
            ask(do={"treated": 1})


def test_tables_from_counts_give_the_kidney_stone_answer(examples):
    model = pb.StructuralModel.fit(examples / "stones.csv", **STONES)
    cured = {"success": "yes"}
    rates = [model.probability(cured, do={"treatment": arm}) for arm in ("open", "pcnl")]
    assert rates == pytest.approx([0.83255, 0.77888], abs=1e-5)


def test_weights_undo_biased_sampling():
    data = pb.structural.linear_model("x -> y [beta=1]").sample(40_000)
    chance = np.where(data["y"] > 0, 0.8, 0.1)
    kept = np.random.default_rng(0).random(len(chance)) < chance
    sample = {name: values[kept] for name, values in data.items()}
    model = pb.StructuralModel.fit(
        sample, graph="x -> y", mechanisms="linear", weights=1 / chance[kept]
    )
    assert model.mechanisms["y"].coefficients["x"] == pytest.approx(1, abs=0.04)
    assert model.sample(20_000)["y"].mean() == pytest.approx(0, abs=0.05)


def test_roots_with_a_hidden_cause_are_drawn_together_and_other_confounding_is_refused():
    data = pb.structural.linear_model("a <-> b [beta=1]; {a b} -> y [beta=1]").sample(5_000)
    model = pb.StructuralModel.fit(data, graph="a <-> b; {a b} -> y", mechanisms="linear")
    drawn = model.sample(5_000)
    assert np.corrcoef(drawn["a"], drawn["b"])[0, 1] == pytest.approx(0.5, abs=0.05)
    assert model.sample(5_000, do={"a": 3})["b"].mean() == pytest.approx(0, abs=0.1)
    for graph in ("a -> y; a <-> y", "a -> y -> S; S [selected]"):
        with pytest.raises(pb.NotIdentifiable, match="identify"):
            pb.StructuralModel.fit(data, graph=graph)
    with pytest.raises(pb.NotEstimable, match="always move together"):
        pb.StructuralModel.fit(data | {"b": 2 * data["a"]}, graph="{a b} -> y")


def test_rows_with_missing_values_are_counted_at_fit_and_kept_in_counterfactuals():
    data = pd.DataFrame(TRUTH.sample(300))
    data.loc[:4, "age"], data.loc[3:6, "site"] = np.nan, None
    model = pb.StructuralModel.fit(data, graph="{age site} -> dose", mechanisms="linear")
    assert "'dose' was fitted without 7 rows" in " ".join(model.notes)
    found = model.counterfactual(data, do={"site": "west"})
    assert np.isfinite(found.mean("dose")).all()
    assert len(found.to_dict()["summary"]) == 4
    west = (data["site"] == "west").to_numpy()
    assert found.mean("dose")[west] == pytest.approx(data["dose"][west])


def test_the_command_simulates_and_writes_counterfactuals(cli, tmp_path, examples):
    data, other = tmp_path / "data.csv", tmp_path / "other.csv"
    found = cli(
        "simulate", "--graph", "x -> y [beta=2]", "--do", "x=1", "--versus", "x=0", "--json"
    )
    assert found.json["summary"][1]["difference"] == pytest.approx(2)
    assert (
        cli("simulate", "--graph", "x -> y [beta=2]", "--rows", 2000, "--output", data).status == 0
    )
    options = ["--graph", "x -> y", "--mechanisms", "linear", "--do", "x=0", "--counterfactual"]
    assert (
        cli("simulate", data, *options, "--output", other, "--report", tmp_path / "r.html").status
        == 0
    )
    seen = pd.read_csv(data)
    assert pd.read_csv(other)["y"].tolist() == pytest.approx(seen["y"] - 2 * seen["x"], abs=0.2)
    assert cli("simulate", data, *options, "--output", data).status == 2
    assert "no coefficient" in cli("simulate", "--graph", "x -> y").err

    stones = [examples / "stones.csv", "--graph", STONES["graph"], "--counts", "patients"]
    found = cli("simulate", *stones, "--do", "treatment=open", "--counterfactual", "--json").json
    cured = found["summary"][-1]
    assert (cured["factual"], cured["counterfactual"]) == pytest.approx(
        (562 / 700, 0.83255), abs=0.004
    )
