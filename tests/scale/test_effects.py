import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import paribus as pb
from paribus.data import Dataset
from paribus.learning.basis import Basis, Compiled, Encoded
from paribus.learning.lookup import Lookup
from tests.scale.tables import assert_alike, registry, streamed, write, write_parts

N = 12_000
CALL = {"treatment": "t", "outcome": "y", "adjust": ["age", "load", "region"]}


class Line(RegressorMixin, BaseEstimator):
    """Learns nothing, so that it predicts the same from a sample as from every row."""

    def fit(self, X, y, sample_weight=None):
        return self

    def predict(self, X):
        return 0.5 + X[:, 0] / 3


class Chance(ClassifierMixin, Line):
    def predict_proba(self, X):
        chance = expit(0.6 * X[:, 0] - 0.4 * X[:, 1])
        return np.column_stack([1 - chance, chance])


@pytest.fixture(scope="module")
def people():
    columns = registry(N)
    columns["arm"] = np.where(columns["t"], np.where(columns["sex"] == "f", "low", "high"), "none")
    columns["late"] = np.where(np.arange(N) % 7 == 0, np.nan, columns["y"] + 1e6)
    columns["never"] = columns["event"] * columns["t"]
    columns["region"] = np.where(np.arange(N) % 11 == 0, None, columns["region"])
    # No batch then holds both arms, or every region.
    order = np.lexsort((columns["region"].astype(str), columns["t"]))
    return {name: values[order] for name, values in columns.items()}


@pytest.fixture(scope="module")
def file(people, tmp_path_factory):
    return write(people, tmp_path_factory.mktemp("effects") / "people.parquet", row_group_size=5000)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target": "att", "weights": "weight", "by": "region"},
        {"target": "overlap", "cluster": "patient", "by": "region"},
        {"cluster": "clinic", "weights": "weight", "counts": "count"},
        {"outcome": "event", "scale": "risk_ratio", "counts": "count"},
        {"outcome": "never"},
        {"outcome": "late"},
        {"treatment": "arm"},
    ],
)
def test_given_the_same_models_every_estimate_and_error_is_that_in_memory(people, file, options):
    call = CALL | {"learner": (Line(), Chance())} | options
    whole, batched = pb.estimate_effect(people, **call), streamed(pb.estimate_effect, file, **call)
    found, expected = batched.to_dict(), whole.to_dict()
    assert 1000 < batched.n_training_rows < N / 4
    sampled = [
        "checks",
        "balance",
        "unsupported",
        "tolerated",
        "column",
        "n_training_rows",
        "answer",
    ]
    assert_alike(found, expected, 3e-3, skip=[*sampled, "fingerprint", "provenance"])
    for pair, effect in whole.contrasts.items():
        assert batched.contrasts[pair].estimate == pytest.approx(effect.estimate, abs=1e-8)
    for label, effect in whole.subgroups.items():
        assert batched.subgroups[label].estimate == pytest.approx(effect.estimate, abs=1e-8)


def test_no_row_is_scored_by_a_model_that_saw_it_or_its_cluster(tmp_path):
    class Memory(Line):
        def fit(self, X, y, sample_weight=None):
            self.seen_ = X[:, 0]
            return self

        def predict(self, X):
            assert not np.isin(X[:, 0], self.seen_).any()
            return np.zeros(len(X))

    rng = np.random.default_rng(0)
    for n_clusters, design in ((N, {}), (N // 4, {"cluster": "x"}), (30, {"cluster": "x"})):
        x = rng.random(n_clusters)[np.arange(N) % n_clusters]
        columns = {"x": x, "t": rng.integers(2, size=N), "y": rng.random(N)}
        data = write(columns, tmp_path / f"{n_clusters}.parquet")
        call = {"treatment": "t", "outcome": "y", "adjust": [], "covariates": ["x"]} | design
        assert streamed(pb.estimate_effect, data, **call, learner=Memory()).n_training_rows < N / 4


def test_the_default_learner_agrees_with_memory_whatever_the_partitioning(tmp_path):
    columns = registry(120_000, seed=1)
    whole = pb.estimate_effect(columns, **CALL)
    file, folder = (
        write(columns, tmp_path / "a.parquet"),
        write_parts(columns, tmp_path / "b", [7, 9999]),
    )
    first, second = (
        streamed(pb.estimate_effect, data, **CALL, memory="25MB", n_jobs=n_jobs)
        for data, n_jobs in ((file, 1), (folder, 2))
    )
    assert (first.estimate, first.std_error) == (second.estimate, second.std_error)
    held = streamed(pb.estimate_effect, columns, **CALL, memory="25MB")
    assert held.estimate == first.estimate
    assert abs(first.estimate - whole.estimate) < 0.1 * whole.std_error
    assert first.std_error == pytest.approx(whole.std_error, rel=0.01)
    assert first.n_training_rows < 50_000
    text = " ".join(str(first).split())
    assert "120,000 rows were used" in text
    assert f"trained on a random {first.n_training_rows:,}" in text


@pytest.mark.parametrize("method", ["auto", "ols"])
def test_a_table_of_counts_is_sampled_by_its_units_and_not_by_its_rows(method):
    rng, n = np.random.default_rng(1), 300_000
    a, b = (9 * rng.normal(size=(2, n))).round()
    t = rng.random(n) < expit(a / 12)
    y = rng.random(n) < 0.3 + 0.1 * t + 0.2 * np.tanh(a / 9)
    table = pd.DataFrame({"a": a, "b": b, "t": t, "y": y}).value_counts().reset_index(name="n")
    call = {"treatment": "t", "outcome": "y", "adjust": ["a", "b"], "counts": "n", "method": method}
    effect = streamed(pb.estimate_effect, pl.from_pandas(table).lazy(), **call, memory="4MB")
    assert abs(effect.estimate - 0.1) < 3 * effect.std_error
    n_units = n if method == "auto" else effect.dataset.sampling.n_units
    assert effect.std_error * np.sqrt(n_units) == pytest.approx(1, rel=0.15)
    assert "of the 300,000 units" in " ".join(str(effect).split())


def test_many_labels_are_judged_by_the_table_and_not_by_its_sample(tmp_path):
    columns = registry(N) | {"area": np.char.add("a", (np.arange(N) % 1500).astype(str))}
    file = write(columns, tmp_path / "t.parquet")
    effect = streamed(pb.estimate_effect, file, **CALL | {"adjust": ["age", "load", "area"]})
    assert effect.n_training_rows < 2 * 1500


def test_the_report_says_how_to_draw_the_same_sample(file, cli, monkeypatch):
    monkeypatch.chdir(file.parent)
    effect = streamed(pb.estimate_effect, file, **CALL, method="ols", memory="3MB")
    call, command = (block.text for block in effect.sections()[-1].blocks)
    assert "with pb.using(memory='3MB'):\n    pb.estimate_effect(" in call
    assert cli(*command.replace("\\", "").split()[1:], "--json").json == effect.to_dict()


def test_a_rare_arm_is_sampled_whole_and_its_propensity_corrected(tmp_path):
    rng = np.random.default_rng(2)
    x = rng.normal(size=60_000)
    chance = expit(-5.2 + 0.5 * x)
    t = rng.random(len(x)) < chance
    file = write({"x": x, "t": t, "y": t + x + rng.normal(size=len(x))}, tmp_path / "t.parquet")
    effect = streamed(
        pb.estimate_effect, file, treatment="t", outcome="y", adjust=["x"], memory="2MB"
    )
    study = effect.analysis.study
    treated = study.arms.labels.index(True)
    assert np.sum(study.arms.codes == treated) == t.sum()
    ratio = study.assignment.propensity[:, treated] / chance[study.dataset.rows]
    assert np.median(ratio) == pytest.approx(1, abs=0.15)
    assert abs(effect.estimate - 1) < 3 * effect.std_error
    assert effect.std_error == pytest.approx(np.sqrt(np.mean(1 / chance) / len(x)), rel=0.15)


def test_stress_tests_run_on_the_sample_and_the_result_is_saved(file, tmp_path):
    options = {"negative_control": "score", "benchmark": "age", "learner": (Line(), Chance())}
    effect = streamed(pb.estimate_effect, file, **CALL, **options)
    assert np.mean(effect.benchmarks[0].bounds) == pytest.approx(effect.estimate)
    assert "Negative control" in [check.name for check in effect.checks]
    effect.save(tmp_path / "effect.paribus")
    loaded = pb.load(tmp_path / "effect.paribus")
    assert (loaded.interval, loaded.n_training_rows) == (effect.interval, effect.n_training_rows)


@pytest.mark.parametrize("options", [{"method": "ipw"}, {"treatment": "weight"}])
def test_what_cannot_be_streamed_says_that_it_used_a_sample(file, options):
    effect = streamed(pb.estimate_effect, file, **CALL | options)
    assert f"a random {effect.to_dict()['n_units']:,} of the 12,000 rows" in effect.notes[-1]


def test_refusals_are_those_in_memory(file):
    with pytest.raises(pb.DataError, match="negative values"):
        streamed(pb.estimate_effect, file, **CALL, scale="risk_ratio")
    with pytest.raises(pb.NotEstimable, match="tells exactly who"):
        streamed(pb.estimate_effect, file, **CALL | {"adjust": ["age", "arm"]})
    with pytest.raises(pb.DataError, match="does not apply"):
        streamed(pb.estimate_effect, file, **CALL, caliper=0.1)


def test_a_narrow_interval_is_printed_with_enough_digits():
    columns = {"t": [0, 0, 1, 1], "y": [0, 1, 2, 3], "n": [10**8] * 4}
    effect = pb.estimate_effect(columns, treatment="t", outcome="y", adjust=[], counts="n")
    assert "+1.99990 to +2.00010" in effect.to_dict()["answer"]


def test_compiled_terms_and_bins_are_those_of_the_basis(people):
    columns = people | {"gappy": np.where(people["age"] > 1, np.nan, np.maximum(people["load"], 0))}
    features = Dataset.load(columns).features(["age", "gappy", "region", "t", "count"])
    for fine in (False, True):
        basis = Basis.fit(features, fine)
        plain, quick = Encoded(features, basis), Encoded(features, basis, Compiled(basis))
        np.testing.assert_allclose(quick.terms(np.arange(N)), plain.terms(np.arange(N)), atol=1e-5)
        np.testing.assert_array_equal(quick.bins, plain.bins)


def test_tabulated_trees_predict_as_lightgbm_does():
    import lightgbm

    rng = np.random.default_rng(0)
    bins = rng.integers(40, size=(6000, 4)).astype(np.float16)
    bins[rng.random(6000) < 0.1, 1] = np.nan
    y = (
        np.sin(bins[:, 0])
        + np.nan_to_num(bins[:, 1], nan=90) / 30
        + bins[:, 2] % 3 * (bins[:, 3] > 9)
    )
    data = lightgbm.Dataset(bins, y.astype(float), categorical_feature=[2])
    booster = lightgbm.train({"num_leaves": 24, "verbose": -1, "num_threads": 1}, data, 30)
    new = rng.integers(60, size=(3000, 4)).astype(np.float16)
    new[rng.random(new.shape) < 0.1] = np.nan
    for first in (0, 26):
        expected = booster.predict(new, start_iteration=first, raw_score=True, num_threads=1)
        np.testing.assert_allclose(Lookup.of(booster, first).predict(new), expected, atol=1e-12)
