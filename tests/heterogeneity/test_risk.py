import json

import numpy as np
import pandas as pd
import pytest

import paribus as pb

GRAPH = "asthma -> icu; asthma -> died; frail -> icu; frail -> died; smoker -> died; icu -> died"
ROLES = {"treatment": "icu", "outcome": "died", "n_jobs": 1}


def pneumonia(n=20_000, trigger=0.7, relief=0.85):
    """Asthma adds 0.1 to the risk of death, and sends patients to care that removes most of it."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.random((n, 3)) < [0.2, 0.3, 0.3], columns=["asthma", "frail", "smoker"]
    )
    table = table.astype(int)
    table["icu"] = rng.random(n) < 0.05 + trigger * table.asthma + 0.15 * table.frail
    risk = (0.1 + 0.1 * table.asthma + 0.4 * table.frail + 0.05 * table.smoker).to_numpy()
    table["died"] = rng.random(n) < risk * (1 - relief * table.icu)
    return table, risk


@pytest.fixture(scope="module")
def result():
    return pb.risk_under_treatment(pneumonia()[0], graph=GRAPH, **ROLES)


def test_asthma_looks_protective_but_the_risk_without_care_ranks_it_correctly(result):
    table, risk = pneumonia()
    patients = {"asthma": [0, 1], "frail": [0, 0], "smoker": [0, 0]}
    np.testing.assert_allclose(result.predict(patients), [0.1, 0.2], atol=0.03)
    np.testing.assert_allclose(result.predict_ordinary(patients), [0.096, 0.0725], atol=0.015)
    assert np.abs(result.risk - risk).mean() < 0.02
    assert result.ordinary.mean() == pytest.approx(table.died.mean(), abs=0.002)
    assert result.mean.interval[0] < 0.255 < result.mean.interval[1]


def test_the_check_names_asthma_alone_as_misleading(result):
    assert result.misleading_features == ("asthma",)
    assert result.distorted_features == ("frail",)
    asthma = result.associations[0]
    assert asthma.ordinary.interval[1] < 0 < asthma.under_treatment.interval[0]
    assert asthma.trigger.estimate == pytest.approx(0.7, abs=0.02)
    assert "misreads asthma" in " ".join(repr(result).split())
    assert len(json.dumps(result.to_dict())) < 6000


@pytest.mark.parametrize("change", [{"trigger": 0}, {"relief": 0}])
def test_nothing_is_named_without_both_a_trigger_and_an_effect(change):
    table = pneumonia(**change)[0]
    assert pb.risk_under_treatment(table, graph=GRAPH, **ROLES).misleading_features == ()


def test_a_confounder_can_be_adjusted_for_without_being_a_feature():
    found = pb.risk_under_treatment(pneumonia()[0], graph=GRAPH, features="asthma", **ROLES)
    np.testing.assert_allclose(found.predict({"asthma": [0, 1]}), [0.235, 0.335], atol=0.03)


def test_counts_give_the_same_mean_as_rows(result):
    table = pneumonia()[0].value_counts().reset_index()
    counted = pb.risk_under_treatment(table, graph=GRAPH, counts="count", **ROLES)
    assert counted.mean.interval == pytest.approx(result.mean.interval, abs=0.001)
    assert counted.misleading_features == ("asthma",)


def test_the_risk_without_care_is_refused_if_every_asthmatic_got_care():
    table = pneumonia(4000, trigger=1)[0]
    with pytest.raises(pb.NotEstimable, match="most plainly in 'asthma'"):
        pb.risk_under_treatment(table, graph=GRAPH, **ROLES)
    under_care = pb.risk_under_treatment(table, graph=GRAPH, under=True, **ROLES)
    assert under_care.mean.estimate == pytest.approx(0.255 * 0.15, abs=0.02)


def test_the_command_asks_which_arm_and_writes_both_risks(cli, tmp_path):
    data, output = tmp_path / "data.csv", tmp_path / "risks.csv"
    table = pneumonia(4000)[0]
    table.assign(icu=np.where(table.icu, "intensive", "ward")).to_csv(data, index=False)
    arguments = ["risk", data, "--treatment", "icu", "--outcome", "died", "--graph", GRAPH]
    assert "under" in cli(*arguments).err
    assert cli(*arguments, "--under", "ward", "--output", output, "--json").json["under"] == "ward"
    assert pd.read_csv(output).shape == (4000, 3)
