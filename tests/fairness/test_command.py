import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import paribus as pb
from paribus.cli import fairness, fairness_causes

GRAPH = "race -> m; m -> s; m -> y; race -> y [unfair]"
SCORED = ["--label", "y", "--score", "s"]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=600)
    m = a + rng.normal(size=600)
    data = {
        "id": np.arange(600),
        "race": np.where(a, "p", "q"),
        "m": m,
        "s": 1 / (1 + np.exp(-m)),
        "y": 1 * (m + rng.normal(size=600) > 0.5),
    }
    path = tmp_path_factory.mktemp("fairness") / "people.csv"
    pd.DataFrame(data).to_csv(path, index=False)
    return path


def test_measuring_needs_no_subcommand(cli, file):
    expected = pb.measure_fairness(file, label="y", groups="race", score="s", threshold=0.5)
    options = [*SCORED, "--groups", "race", "--threshold", 0.5, "--json"]
    assert cli("fairness", file, *options).json == expected.to_dict()
    assert cli("fairness", *options, file).json == cli("fairness", "measure", file, *options).json


@pytest.mark.parametrize(
    ("command", "options", "key"),
    [
        ("subgroups", [*SCORED, "--threshold", 0.5, "--features", "m,race"], "candidates"),
        ("proxies", ["--group", "race", "--features", "m"], "proxies"),
        (
            "decompose",
            ["--group", "race", "--baseline", "q", "--outcome", "y", "--graph", GRAPH],
            "unfair",
        ),
        ("counterfactual", ["--group", "race", "--predictor", "s", "--graph", GRAPH], "switches"),
        ("predict", ["--group", "race", "--outcome", "y", "--graph", GRAPH], "noise_only"),
        ("feedback", ["--rates", "north=5,south=5", "--rounds", 20], "naive"),
    ],
)
def test_every_part_is_reached(cli, file, tmp_path, command, options, key):
    data, report = [file] * (command != "feedback"), tmp_path / "r.html"
    assert cli("fairness", command, *data, *options, "--json", "--report", report).json[key]
    assert "<img" in report.read_text("utf-8")


def test_thresholds_write_the_decisions(cli, file, tmp_path):
    options = ["thresholds", file, *SCORED, "--groups", "race", "--profit", "tp=1,fp=-2"]
    assert cli("fairness", *options, "--key", "id", "--output", tmp_path / "d.csv").status == 0
    policy = pb.fit_thresholds(
        file, label="y", score="s", groups="race", profit={"tp": 1, "fp": -2}
    )
    assert (pd.read_csv(tmp_path / "d.csv").decision == policy.predict(file, key="id")).all()
    assert cli("fairness", *options, "--output", file).status == 2
    assert cli("fairness", *options, "--profit", "tp=much").status == 2


@pytest.mark.parametrize(
    ("command", "function"),
    [
        (fairness.measure, "measure_fairness"),
        (fairness.thresholds, "fit_thresholds"),
        (fairness.subgroups, "find_weak_subgroups"),
        (fairness_causes.decompose, "decompose_disparity"),
        (fairness_causes.proxies, "find_proxies"),
        (fairness_causes.counterfactual, "counterfactual_fairness"),
        (fairness_causes.feedback, "simulate_feedback"),
    ],
)
def test_flags_mirror_keywords(command, function):
    flags = inspect.signature(command).parameters
    for name, keyword in inspect.signature(getattr(pb, function)).parameters.items():
        # These take Python objects, or apply only to them.
        if name not in ("learner", "model", "outcome", "rates", "graph"):
            assert flags[name].default == keyword.default


def test_measuring_loads_no_learner():
    code = (
        "import sys, paribus as pb;"
        "data = {'g': [0, 1] * 20, 'd': [0, 1, 1, 1] * 10};"
        "pb.measure_fairness(data, groups='g', prediction='d').sections();"
        "print({'lightgbm', 'sklearn', 'numba', 'scipy.stats', 'scipy.optimize', "
        "'paribus.learning'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
