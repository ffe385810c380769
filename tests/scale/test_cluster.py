"""A real cluster. The last tests kill its workers and its scheduler, so their order matters."""

import os
import socket
import time

import dask.dataframe as dd
import distributed
import duckdb
import numpy as np
import pandas as pd
import pytest

import paribus as pb
from benchmarks.scale_cluster import loopback_cluster
from paribus.runtime import cluster as runtime
from tests.scale.tables import TINY, assert_alike, registry, sites, streamed, write, write_parts

EFFECT = {"treatment": "t", "outcome": "y", "adjust": ["age", "load", "region"]}
FAIRNESS = ["--label", "event", "--score", "score", "--threshold", 0.5, "--groups", "region"]


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster(2) as started:
        yield started


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_parts(registry(8000), tmp_path_factory.mktemp("cluster") / "people", [3000, 6000])


@pytest.fixture
def tasks(monkeypatch):
    """The tasks that were waited for."""
    seen, wait = [], runtime.result_of
    monkeypatch.setattr(
        runtime, "result_of", lambda *given: seen.append(given[1].key) or wait(*given)
    )
    return seen


def test_work_runs_on_every_worker_and_comes_back_in_order(cluster):
    def where(item):
        time.sleep(0.05)
        return item, os.getpid(), runtime.spread(abs, [-1])

    with pb.using(scheduler=cluster.address):
        items, processes, nested = zip(
            *runtime.spread(where, [(len, "a"), *range(11)]), strict=True
        )
    assert items == ((len, "a"), *range(11))
    assert set(processes) == {worker.pid for worker in cluster.workers}
    assert nested[0] == [1]
    assert runtime.active_client() is None


def test_commands_print_the_same_on_a_cluster(cluster, folder, cli, tmp_path, tasks):
    file = write(sites(6000), tmp_path / "sites.parquet")
    for command in (
        ["fairness", folder, *FAIRNESS, "--cluster", "patient"],
        ["invariance", file, "--outcome", "y", "--environment", "site"],
        ["discover", file, "--columns", "a,b,c,y", "--resamples", 4],
    ):
        local = cli(*command, "--json", "--memory", TINY).json
        assert not tasks
        assert (
            cli(*command, "--json", "--memory", TINY, "--scheduler", cluster.address).json == local
        )
        assert len(tasks) > 8
        tasks.clear()


def test_an_active_client_serves_frames_and_queries(cluster, folder, tasks):
    call = {"label": "event", "prediction": "t", "groups": "region"}
    expected = pb.measure_fairness(folder, **call).to_dict()
    frame = dd.from_pandas(pd.read_parquet(folder), npartitions=3)
    with distributed.Client(cluster.address):
        for data in (
            frame,
            frame.shuffle("clinic"),
            duckdb.connect().read_parquet(f"{folder}/*.parquet"),
        ):
            assert_alike(streamed(pb.measure_fairness, data, **call).to_dict(), expected, 1e-9)
            assert tasks
            tasks.clear()


def test_a_forest_grows_and_predicts_on_the_cluster(cluster, folder, tasks):
    rng = np.random.default_rng(0)
    X = {"age": rng.integers(3, size=300), "load": rng.integers(2, size=300)}
    t, y = rng.integers(2, size=300), rng.normal(size=300)
    local = pb.CausalForest(n_estimators=20).fit(X, y, treatment=t)
    expected = local.predict(pd.read_parquet(folder))
    with pb.using(scheduler=cluster.address, memory=TINY):
        forest = pb.CausalForest(n_estimators=20).fit(X, y, treatment=t)
        grown = len(tasks)
        np.testing.assert_array_equal(forest.predict(folder), expected)
    assert 0 < grown < len(tasks)


def test_predict_writes_the_same_on_a_cluster(cluster, folder, cli, tmp_path, tasks):
    model = pb.ParentPredictor("{age region} -> y").fit(folder, "y").save(tmp_path / "m.paribus")
    command = ["predict", model, folder, "--key", "patient", "--memory", TINY]
    local = cli(*command).out
    assert local.count("\n") == 8001
    assert cli(*command, "--scheduler", cluster.address).out == local
    assert len(tasks) == 4


@pytest.mark.parametrize("damage", ["footer", "pages"])
@pytest.mark.parametrize("remote", [False, True])
def test_a_corrupt_partition_is_named(cluster, cli, tmp_path, damage, remote):
    folder = write_parts(registry(6000), tmp_path / "people", [2000, 4000])
    file = folder / "part-1.parquet"
    content = file.read_bytes()
    footer = int.from_bytes(content[-8:-4], "little") + 8
    blank = content[:4] + b"\xff" * (len(content) - footer - 4) + content[-footer:]
    file.write_bytes(content[:-100] if damage == "footer" else blank)
    run = cli(
        "fairness", folder, *FAIRNESS, "--memory", TINY, *["--scheduler", cluster.address] * remote
    )
    assert run.status == 2
    assert "part-1.parquet" in run.err
    assert "Traceback" not in run.err


def test_an_unreachable_scheduler_is_a_clear_error(cli, folder, monkeypatch):
    monkeypatch.setattr(runtime, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:  # bound, so that nothing else can listen there
        closed.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{closed.getsockname()[1]}", ""):
            run = cli("fairness", folder, *FAIRNESS, "--scheduler", address)
            assert run.status == 2
            assert f"No Dask scheduler answers at {address!r}" in run.err


def test_killing_a_worker_in_mid_run_changes_nothing(cluster, tmp_path, monkeypatch):
    # Enough rows for the folds to go to the workers too.
    file = write(registry(60_000), tmp_path / "people.parquet")
    expected = streamed(pb.estimate_effect, file, **EFFECT, memory="22MB")
    assert expected.n_training_rows > 20_000
    wait, scored = runtime.result_of, []

    def waiting(client, future):
        result = wait(client, future)
        if "Cloud" in repr(result) and not scored:
            scored.append(cluster.workers[0].kill())
        return result

    monkeypatch.setattr(runtime, "result_of", waiting)
    with pb.using(scheduler=cluster.address, memory="22MB"):
        found = pb.estimate_effect(file, **EFFECT)
    assert cluster.workers[0].poll() is not None
    assert found.to_dict() == expected.to_dict()


def test_a_cluster_that_loses_its_workers_or_its_scheduler_does_not_hang(cluster, monkeypatch):
    monkeypatch.setattr(runtime, "RECOVERY_SECONDS", 0.2)

    def items(doomed):
        yield 60
        for process in doomed:
            process.kill()

    with pb.using(scheduler=cluster.address):
        with pytest.raises(pb.DataError, match="has no workers"):
            runtime.spread(time.sleep, items(cluster.workers))
        cluster.scheduler.kill()
        with pytest.raises(pb.DataError, match="went away"):
            runtime.spread(abs, [1])
