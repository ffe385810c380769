"""Data as people have them: codes for "unknown", events coded 1 and 2, row numbers, censuses."""

import numpy as np
import pandas as pd
import pytest

import paribus as pb
from paribus.data import Column
from paribus.data.codes import missing_codes

N = 600
ASKED = {"treatment": "t", "outcome": "y"}
UNKNOWN = np.arange(N) % 25 == 0


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    x, (g, z) = rng.normal(size=N), rng.integers(2, size=(2, N))
    t = (0.6 * x + 1.5 * z + rng.normal(size=N) > 0.7) * 1
    m = 0.5 * t + rng.normal(size=N)
    y = 10 + t + x + m + rng.normal(size=N)
    score = np.round(1 / (1 + np.exp(-x - m)), 1)
    return {"x": x, "g": g, "z": z, "t": t, "m": m, "y": y, "event": (y > 11) * 1, "score": score}


def coded(table, name, code):
    return table | {name: np.where(UNKNOWN, code, table[name])}


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([0, 1, 9, 9, 9], [9]),
        ([1, 2, 7, 9, 9], [7, 9]),
        ([0, 17, 98, 99], [98, 99]),
        ([-9, 20.5, 31, 999, np.nan], [-9, 999]),
        ([0, 1, 2, 9], []),  # one large count
        ([18, 80, 99, 99], []),
        ([-9, -9, -9, -6, 4], []),
        ([0, 29, 49, 99, 99], []),  # prices
        ([0, 999, 999], []),
        ([0, 40_000, 99_999], []),  # a cap
        ([np.nan], []),
    ],
)
def test_what_counts_as_a_code(values, codes):
    assert missing_codes(Column("x", np.array(values, dtype=float))) == codes


@pytest.mark.parametrize(
    ("name", "code", "call"),
    [
        ("y", 999, lambda d: pb.estimate_effect(d, **ASKED, adjust=["x"])),
        ("y", -9, lambda d: pb.effect_bounds(d, **ASKED)),
        ("y", 99, lambda d: pb.risk_under_treatment(d, **ASKED, adjust=["x"])),
        ("y", 999, lambda d: pb.CausalForest().fit(d, "y", treatment="t")),
        ("t", -9, lambda d: pb.estimate_effect(d, **ASKED, adjust=["x"])),
        ("t", 9, lambda d: pb.estimate_effect(d, **ASKED, graph="z -> t -> y; t <-> y")),
        ("m", 99, lambda d: pb.estimate_effect(d, treatment="m", outcome="y", adjust=["x"])),
        ("m", -99, lambda d: pb.estimate_mediation(d, **ASKED, mediators="m", adjust=["x"])),
        ("x", 999, lambda d: pb.StructuralModel.fit(d, graph="x -> y")),
        ("x", 999, lambda d: pb.find_invariant_causes(d, outcome="y", environment="z")),
        ("event", 9, lambda d: pb.measure_fairness(d, label="event", groups="g", positive=1)),
        (
            "y",
            999,
            lambda d: pb.decompose_disparity(d, group="t", baseline=0, outcome="y", mediators="m"),
        ),
    ],
)
def test_a_code_for_unknown_is_not_averaged(table, name, code, call):
    with pytest.raises(pb.DataError, match=f"'{name}' holds {code}, .*missing=.*not_missing="):
        call(coded(table, name, code))


def test_both_ways_out_of_a_code(table):
    data, control = coded(table, "y", 999), table["t"] == 0
    for option, rows in (("missing", ~UNKNOWN), ("not_missing", True)):
        effect = pb.estimate_effect(pb.read_table(data, **{option: [999]}), **ASKED, adjust=[])
        plain = data["y"][~control & rows].mean() - data["y"][control & rows].mean()
        assert effect.estimate == pytest.approx(plain)


def test_a_code_in_a_covariate_is_noted(table):
    effect = pb.estimate_effect(coded(table, "g", 9), **ASKED, adjust=["g"])
    assert any("'g' holds 9" in note for note in effect.notes)


def test_a_code_is_found_in_a_stream(table, tmp_path):
    pd.concat([pd.DataFrame(coded(table, "y", 999))] * 20).to_parquet(tmp_path / "big.parquet")
    with pb.using(memory="2MB"), pytest.raises(pb.DataError, match="'y' holds 999"):
        pb.estimate_effect(tmp_path / "big.parquet", **ASKED, adjust=["g"])


def test_the_ratio_of_an_event_coded_1_and_2(table):
    data, asked = table | {"y": table["event"] + 1}, ASKED | {"adjust": [], "scale": "risk_ratio"}
    with pytest.raises(pb.DataError, match="positive="):
        pb.estimate_effect(data, **asked)
    risks = [table["event"][table["t"] == arm].mean() for arm in (1, 0)]
    ratio = pb.estimate_effect(data, **asked, positive=2)
    assert ratio.estimate == pytest.approx(risks[0] / risks[1])


def test_an_arm_without_events_has_no_ratio(table):
    data, asked = table | {"y": UNKNOWN * table["t"]}, ASKED | {"adjust": ["x"]}
    assert pb.estimate_effect(data, **asked).means[0].estimate == 0
    for call, more in (
        (pb.estimate_effect, {}),
        (pb.estimate_effect, {"population": {"x": table["x"]}}),
        (pb.estimate_mediation, {"mediators": "m"}),
    ):
        with pytest.raises(pb.NotEstimable, match="undefined"):
            call(data, **asked, scale="risk_ratio", **more)


def test_the_outcome_in_another_coding_is_no_covariate(table):
    data = table | {"y": table["event"], "status": np.where(table["event"], "dead", "living")}
    with pytest.raises(pb.DataError, match="'status' is a copy of the outcome"):
        pb.estimate_effect(data, **ASKED, adjust=["x", "status"])


def test_scores_that_reach_1_are_not_decisions(table):
    assert table["score"].max() == 1
    asked = {"prediction": "score", "positive": 1}
    with pytest.raises(pb.DataError, match="score= with a threshold="):
        pb.measure_fairness(table, label="event", groups="g", **asked)
    with pytest.raises(pb.DataError, match="holds scores"):
        pb.decompose_disparity(
            table, group="t", baseline=0, outcome="event", mediators="m", **asked
        )


def test_a_stray_label_does_not_make_decisions_a_regression(table):
    with pytest.raises(pb.DataError, match="positive="):
        pb.measure_fairness(coded(table, "event", 2), label="event", prediction="t", groups="g")


def test_a_census_finer_than_the_study_is_no_sample(table):
    census = {"g": [0, 1, 0, 1], "people": [20, 800, 30, 700], "region": list("aabb")}
    with pytest.raises(pb.DataError, match="population_counts='people'"):
        pb.estimate_effect(table, **ASKED, adjust=["g"], population=census)
    sample = {"g": table["g"], "person": np.arange(N), "region": np.arange(N) % 2}
    moved = pb.estimate_effect(table, **ASKED, adjust=["g"], population=sample)
    assert moved.estimate == pytest.approx(pb.estimate_effect(table, **ASKED, adjust="g").estimate)


def test_a_row_number_is_never_named_a_cause():
    site = np.arange(200) // 100
    for seed in range(20):
        x, noise = np.random.default_rng(seed).normal(size=(2, 200))
        data = {"index": np.arange(200), "x": x, "y": x + 1.2 * site + noise, "site": site}
        assert "index" not in pb.find_invariant_causes(data, outcome="y", environment="site").causes


def test_nodes_drawn_together_do_not_list_the_rows(table):
    model = pb.StructuralModel.fit(table, graph="x -> y; m -> y; x <-> m", mechanisms="linear")
    drawn = model.sample(20_000)
    assert not np.isin(drawn["x"], table["x"]).any()
    for moment in (lambda d: np.std(d["x"]), lambda d: np.corrcoef(d["x"], d["m"])[0, 1]):
        assert moment(drawn) == pytest.approx(moment(table), abs=0.03)


def test_nodes_drawn_together_need_overlap(table):
    graph, worlds = "x -> y; t -> y; x <-> t", {"do": {"t": 1}, "versus": {"t": 0}}
    pb.StructuralModel.fit(table, graph=graph).simulate(2000, **worlds)
    decided = pb.StructuralModel.fit(table | {"t": (table["x"] > 0) * 1}, graph=graph)
    with pytest.raises(pb.NotEstimable, match="the same 'x'"):
        decided.simulate(2000, **worlds)
