import pandas as pd
import pytest

import paribus as pb

FORK = "z -> t -> y; z -> y"


def test_an_identified_effect_with_a_verdict_and_a_report(cli, tmp_path):
    report = tmp_path / "graph.html"
    found = cli(
        "graph",
        FORK,
        "--treatment",
        "t",
        "--outcome",
        "y",
        "--adjust",
        "",
        "--json",
        "--report",
        report,
    ).json
    assert found["identification"]["formula"] == "P(y | do(t)) = Σ_z P(y | t, z) P(z)"
    assert found["total_adjustment_sets"] == [["z"]]
    assert found["back_doors"] == [{"path": "t <- z -> y", "open": True}]
    assert found["adjustment"]["valid"] is False
    assert "Σ_z P(y | t, z) P(z)" in report.read_text("utf-8")


def test_a_refusal_shows_what_would_help_and_exits_with_3(cli):
    run = cli("graph", "z -> t -> y; t <-> y; t [exposure]; y [outcome]")
    assert run.status == 3
    assert "instrument 'z'" in run.out
    assert "not identified" in run.err


def test_separation_and_export(cli):
    assert cli("graph", "a -> c <- b", "--between", "a,b", "--json").json["separated"]
    assert not cli("graph", "a -> c <- b", "--between", "a,b", "--given", "c", "--json").json[
        "separated"
    ]
    for form in ("dot", "dagitty"):
        assert pb.Graph(cli("graph", "a -> b <-> c", "--export", form).out) == pb.Graph(
            "a -> b <-> c"
        )


def test_data_test_the_graph(cli, tmp_path):
    path = tmp_path / "data.csv"
    pd.DataFrame(pb.random_model(FORK).sample(500)).to_csv(path, index=False)
    check = cli("graph", "z -> t -> y", "--data", path, "--json").json["check"]
    assert check["verdict"] == "contradicts"
    assert check["doubts"] == [{"first": "y", "second": "z", "explains": 1}]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a -> b -> a"], "cycle"),
        (["missing.dag"], "Cannot read"),
        ([FORK, "--treatment", "tt", "--outcome", "y"], "Did you mean 't'"),
        ([FORK, "--treatment", "t"], "Name the outcome"),
        ([FORK, "--between", "t"], "two nodes"),
        ([FORK, "--weights", "w"], "--data"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, words):
    run = cli("graph", *arguments)
    assert (run.status, run.out) == (2, "")
    assert words in run.err
