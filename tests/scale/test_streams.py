import base64
import datetime
import itertools
from contextlib import suppress
from dataclasses import replace

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import paribus as pb
from paribus.data import Dataset, Sampling, open_table
from paribus.data.sampling import generator, lots, scramble, thinned
from paribus.data.streams import Stream, extent_of, load
from paribus.data.streams.footer import categories
from paribus.data.streams.ledger import Entries, Ledger
from paribus.runtime.cluster import as_bytes
from tests.scale.tables import TINY, registry, write, write_parts

N = 7000


@pytest.fixture(autouse=True)
def small_budget():
    with pb.using(memory=TINY):
        yield


@pytest.fixture(scope="module")
def messy():
    """Sorted, so that no batch holds every spelling, label or gap."""
    rng = np.random.default_rng(1)
    words = np.repeat(
        ["north", "North", " North ", "NA", "south", "west"], [2500, 1500, 1500, 10, 1489, 1]
    )
    start = datetime.datetime(2020, 1, 1)
    return {
        "word": words,
        "price": [f"${k % 50}.50" if k < 6000 else "missing" for k in range(N)],
        "amount": np.where(np.arange(N) > 6900, np.nan, rng.normal(size=N)),
        "gappy": pa.array([None if k < 2100 else k % 3 for k in range(N)]),
        "flag": pa.array([None if k == 5 else k > 6500 for k in range(N)]),
        "day": [start.date() + datetime.timedelta(days=k % 30) for k in range(N)],
        "moment": [start + datetime.timedelta(seconds=k * 7.5) for k in range(N)],
        "n": np.arange(N) % 4,
        "ward": [f"Ward {k % 700}" if k % 9 else f"WARD {k % 700}" for k in range(N)],
    }


def containers(columns, folder):
    file = write(columns, folder / "one.parquet", row_group_size=1500)
    return {
        "file": lambda: file,
        "folder": lambda: write_parts(columns, folder / "parts", [1, 1, *range(600, N, 600)]),
        "polars": lambda: pl.scan_parquet(file),
        "duckdb": lambda: duckdb.connect().read_parquet(str(file)),
        "dask": lambda: dd.from_pandas(pd.read_parquet(file).convert_dtypes(), npartitions=3),
        "arrow": lambda: pq.read_table(file),
    }


@pytest.mark.parametrize("kind", ["file", "folder", "polars", "duckdb", "dask", "arrow"])
def test_batches_are_the_rows_that_loading_whole_gives(messy, tmp_path, kind):
    names = [name for name in messy if name not in ("n", "ward")]
    design = {"counts": "n", "cluster": "ward"}
    whole = Dataset.load(pa.table(messy), names, **design).complete("amount")
    data = containers(messy, tmp_path)[kind]()
    stream = load(data, names, row_bytes=1e6, complete=["amount"], **design)
    batches = list(stream.map(lambda batch: batch))
    assert len(batches) > 2
    assert sorted(stream.notes) == sorted(whole.notes)
    assert stream.extent == replace(extent_of(whole), effective_size=pytest.approx(10_350))
    assert np.array_equal(np.concatenate([b.rows for b in batches]), whole.rows)
    keys = np.concatenate([b.sampling.stable_keys for b in batches])
    assert np.array_equal(keys, whole.sampling.stable_keys)
    loaded = Dataset.load(data, names, **design).complete("amount")
    for name in names:
        values = np.concatenate([batch[name].values for batch in batches])
        np.testing.assert_array_equal(values, whole[name].values)
        np.testing.assert_array_equal(loaded[name].values, whole[name].values)
    for batch, name in itertools.product(batches, ["word", "gappy", "flag"]):
        assert batch[name].labels == whole[name].labels


def test_sample_and_fingerprint_ignore_the_partitioning(tmp_path):
    columns = registry(N)
    layouts = [
        write(columns, tmp_path / "a.parquet"),
        write_parts(columns, tmp_path / "b", [5, 4001]),
    ]
    layouts.append(dd.from_pandas(pd.DataFrame(columns), npartitions=5))
    first, *others = (Stream.load(data, ["age", "region"], cluster="patient") for data in layouts)
    assert 1800 < len(first.sample) < 2200
    for other in others:
        assert other.fingerprint == first.fingerprint
        assert np.array_equal(other.sample.rows, first.sample.rows)
    columns["age"][[0, 1]] *= -1
    changed = Stream.load(
        write(columns, tmp_path / "c.parquet"), ["age", "region"], cluster="patient"
    )
    assert changed.fingerprint != first.fingerprint


@pytest.mark.parametrize("count", [1, 3, 400, 10**7])
def test_the_units_drawn_from_a_row_are_binomial(count):
    units, turns = np.full(20_000, float(count)), lots(np.arange(20_000), 0)
    few, more, every = (thinned(units, chance, turns) for chance in (0.02, 0.3, 1.5))
    assert (few <= more).all()
    assert np.array_equal(every, units)
    for drawn, chance in ((few, 0.02), (more, 0.3)):
        variance = count * chance * (1 - chance)
        assert abs(drawn.mean() - count * chance) < 4 * np.sqrt(variance / len(units))
        assert drawn.var() == pytest.approx(variance, rel=0.15)


def test_only_the_needed_columns_are_computed(tmp_path):
    columns = {"x": np.arange(N) / 2, "text": ["no number"] * N}
    file = write(columns, tmp_path / "t.parquet")
    frames = [
        pl.scan_parquet(file).with_columns(bad=pl.col("text").cast(pl.Float64)),
        duckdb.connect().read_parquet(str(file)).project("x, text::DOUBLE AS bad"),
    ]
    for frame in frames:
        assert Stream.load(frame, ["x"]).total(lambda b: b["x"].values.sum()) == columns["x"].sum()
        assert len(Dataset.load(frame, ["x"])) == N
        with pytest.raises(pb.DataError, match="could not be computed"):
            Stream.load(frame, ["bad"])


@pytest.mark.parametrize("engine", ["duckdb", "dask"])
def test_a_query_in_random_order_keeps_its_rows_together(engine):
    relation = duckdb.connect().sql(f"SELECT range a, -range b FROM range({N}) ORDER BY random()")
    if engine == "dask":
        relation = dd.from_pandas(relation.df(), npartitions=4).shuffle("a")
    whole = Dataset.load(relation, ["a", "b"])
    assert np.array_equal(whole["a"].values, -whole["b"].values)
    stream = Stream.load(relation, ["a", "b"])
    first, second = (np.concatenate([*stream.map(lambda b: b["a"].values)]) for _ in range(2))
    assert np.array_equal(first, second)


def test_categories_stay_categories(tmp_path):
    codes = np.arange(N) % 3 + 1
    pd.DataFrame({"c": pd.Categorical(codes), "x": codes}, index=codes).to_parquet(
        tmp_path / "a.parquet"
    )
    digits = pl.Series(codes).cast(pl.String)
    pl.DataFrame({"c": digits.cast(pl.Categorical), "x": digits}).write_parquet(
        tmp_path / "b.parquet"
    )
    write({"c": pa.array(codes).dictionary_encode(), "x": codes}, tmp_path / "c.parquet")
    for file in sorted(tmp_path.iterdir()):
        assert open_table(file).names == ["c", "x"]
        for dataset in (Dataset.load(file), Stream.load(file, ["c", "x"]).sample):
            assert [str(label) for label in dataset["c"].levels] == ["1", "2", "3"]
            assert dataset["x"].levels is None


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 250), st.integers(0, 255)), max_size=6), st.integers(0, 300)
)
def test_a_damaged_footer_never_raises(changes, length):
    schema = pa.schema({"c": pa.dictionary(pa.int8(), pa.string()), "x": pa.float64()})
    message = bytearray(schema.serialize().to_pybytes())
    assert categories({b"ARROW:schema": base64.b64encode(message)}) == {"c"}
    for place, byte in changes:
        with suppress(IndexError):
            message[place] = byte
    damaged = {
        b"ARROW:schema": base64.b64encode(message[: length or None]),
        b"pandas": bytes(message),
    }
    assert isinstance(categories(damaged), set)


def test_parquet_columns_read_as_those_of_the_frame_that_was_written(tmp_path):
    stay = [datetime.timedelta(hours=36), None]
    columns = {"T": [1, 2], "nested": [{"t": [1]}, None], "t": [3, 4], "t_1": [5, 6]}
    columns |= {"bytes": ["é".encode(), None]}
    columns |= {unit: pa.array(stay, pa.duration(unit)) for unit in ("s", "ms", "us", "ns")}
    names = [name for name in columns if name != "nested"]
    expected, file = Dataset.load(pa.table(columns), names), write(columns, tmp_path / "t.parquet")
    assert expected["ms"].labels == (1.5,)
    for data in (file, pl.from_arrow(pa.table(columns)).lazy()):
        for found in (Dataset.load(data, names), Stream.load(data, names).sample):
            assert [found[n].labels for n in names] == [expected[n].labels for n in names]
    write(columns | {"s": columns["ns"], "T": [1.5, 2]}, tmp_path / "u.parquet")
    both = Dataset.load(tmp_path, names)
    assert [both[name].labels for name in ("s", "T", "t")] == [(1.5,), (1, 1.5, 2), (3, 4)]


def test_partition_folders_become_columns(tmp_path):
    frame = pd.DataFrame(
        {"site": np.repeat(["a/b", "c", None], N)[::3], "year": np.arange(N) % 2 + 2020}
    )
    frame["x"] = np.arange(N) / 4
    pq.write_to_dataset(pa.table(frame), tmp_path / "k=v", partition_cols=["site", "year"])
    expected = frame.groupby(["site", "year"]).x.sum().to_numpy()

    def sums(part):
        known = ~part["site"].missing
        cell = 2 * part["site"].codes + part["year"].values.astype(int) - 2020
        return np.bincount(cell[known], part["x"].values[known], 4)

    whole = Dataset.load(tmp_path / "k=v")
    assert list(whole.columns) == ["x", "site", "year"]
    assert whole["site"].labels == ("a/b", "c")
    assert np.array_equal(sums(whole), expected)
    assert np.array_equal(Stream.load(tmp_path / "k=v", whole.columns).total(sums), expected)


def test_files_may_differ_in_type_but_not_lack_a_column(tmp_path):
    write({"x": np.arange(3000), "file_row_number": np.ones(3000)}, tmp_path / "1.parquet")
    write(
        {"x": np.full(3000, 0.5), "file_row_number": np.ones(3000), "z": np.ones(3000)},
        tmp_path / "2.parquet",
    )
    total = Stream.load(tmp_path, ["x"]).total(lambda batch: batch["x"].values.sum())
    assert total == np.arange(3000).sum() + 1500
    with pytest.raises(pb.DataError, match=r"1\.parquet' has no column 'z'"):
        Stream.load(tmp_path, ["z"])


def test_reading_options_reach_every_batch(tmp_path):
    file = write(
        {"x": np.r_[np.ones(N - 5), [999] * 5], "s": ["a"] * (N - 1) + ["void"]},
        tmp_path / "t.parquet",
    )
    stream = Stream.load(pb.read_table(file, missing=[999, "void"]), ["x", "s"])
    assert stream.extent.missing == {"x": 5, "s": 1}


@pytest.mark.parametrize(
    ("last", "role", "message"),
    [
        (np.inf, None, "infinite in row 7,000"),
        (-1, "weights", "holds -1 in row 7,000"),
        (0.5, "counts", "holds 0.5 in row 7,000"),
        (np.nan, "cluster", "empty in row 7,000"),
    ],
)
def test_a_bad_cell_is_named_by_its_row_in_the_table(tmp_path, last, role, message):
    file = write({"x": np.ones(N), "z": np.r_[np.ones(N - 1), last]}, tmp_path / "t.parquet")
    with pytest.raises(pb.DataError, match=message):
        Stream.load(file, ["x"] if role else ["z"], **{role: "z"} if role else {})


def test_more_cluster_labels_than_a_codebook_holds(tmp_path):
    n = 120_000
    labels = np.char.add("Case-", (np.arange(n) % 110_000).astype(str))
    file = write({"x": np.ones(n), "id": labels}, tmp_path / "t.parquet")
    labels[-1] = "case-1"
    doubtful = write({"x": np.ones(n), "id": labels}, tmp_path / "u.parquet")
    with pb.using(memory="200MB"):
        assert Stream.load(file, ["x"], cluster="id").extent.n_clusters == 110_000
        with pytest.raises(pb.DataError, match="letter_case"):
            Stream.load(doubtful, ["x"], cluster="id")
        with pytest.raises(pb.DataError, match="looks like an identifier"):
            Stream.load(file, ["id"])


def test_the_ledger_sums_whole_clusters_on_disk():
    rng = np.random.default_rng(0)
    cluster, slots, values = (
        rng.integers(9000, size=30_000),
        rng.integers(3, size=30_000),
        rng.random((30_000, 2)),
    )
    ledger = Ledger(30_000, 2)
    for rows in np.split(np.arange(30_000), 20):
        ledger.add(Entries.summed(scramble(cluster[rows]), slots[rows], values[rows]))
    expected = pd.DataFrame(values).groupby([scramble(cluster), slots]).sum().to_numpy()
    for each in (ledger, ledger.settled()):
        chunks = list(each.chunks())
        assert max(map(len, chunks)) < 2000
        assert sum(chunk.clusters[-1] + 1 for chunk in chunks) == len(set(cluster))
        np.testing.assert_allclose(np.concatenate([chunk.values for chunk in chunks]), expected)


def test_a_large_table_keeps_its_folds_when_rows_are_dropped():
    n = 60_000
    kept = np.random.default_rng(0).random(n) < 0.7
    for sampling in (Sampling(n), Sampling(n, cluster=np.arange(n) // 2)):
        folds = sampling.folds(5, generator(0))
        assert np.abs(np.bincount(folds) / n - 0.2).max() < 0.01
        assert np.array_equal(sampling.take(kept).folds(5, generator(0)), folds[kept])
    assert np.array_equal(folds[::2], folds[1::2])


def test_sizes_are_read_or_refused():
    assert [as_bytes(x) for x in ("2GB", "1.5 GiB", "300mb", 10**7)] == [2e9, 1.5 * 2**30, 3e8, 1e7]
    for wrong in ("lots", "2", -5, "", float("nan")):
        with pytest.raises(pb.DataError, match="Give a size"):
            as_bytes(wrong)
