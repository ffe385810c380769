"""Every public entry point gives one answer however its table is held, and leaves it unchanged."""

import base64
import inspect
import json
import os
import re
from contextlib import chdir
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

import paribus as pb
from tests.data.clinic import (
    FEATURES,
    GRAPH,
    LABELS,
    N_ROWS,
    PATHS,
    QUESTIONS,
    TABLE,
    reworded,
    write_scans,
)


@pytest.fixture(scope="module", autouse=True)
def _among_the_scans(tmp_path_factory):
    write_scans(folder := tmp_path_factory.mktemp("scans"))
    with chdir(folder):
        yield


def select(data, names):
    if isinstance(data, list):
        return [{name: row[name] for name in names} for row in data]
    if isinstance(data, dict):
        return {name: data[name] for name in names}
    if isinstance(data, duckdb.DuckDBPyRelation):
        return data.select(*names)
    return data[names] if isinstance(data, pd.DataFrame) else data.select(names)


def numbers(value):
    """The sizes of a result's numbers, sorted, since labels decide their order and their signs."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "provenance"]
    if isinstance(value, list):
        return sorted(number for item in value for number in numbers(item))
    return [abs(value)] if isinstance(value, float) else []


def asking(name):
    def ask(data, words):
        return numbers(
            getattr(pb, name)(data, **reworded(QUESTIONS[name].keywords, words)).to_dict()
        )

    return ask


def predicting(build, **roles):
    def predict(data, words):
        keywords = reworded(roles, words)
        columns = [*FEATURES, "marker", *(v for v in roles.values() if v in TABLE)]
        model = build().fit(select(data, ["pressure", *columns]), "pressure", **keywords)
        # Whatever it was fitted on, a model reads new rows from the plain table alike.
        np.testing.assert_array_equal(model.predict(data), model.predict(reworded_table(words)))
        return model.predict(data)

    return predict


def reworded_table(words):
    return {name: reworded(cells, words) for name, cells in TABLE.items()}


def loaded(data, words):
    dataset, back = pb.Dataset.load(data), {new: old for old, new in words.items()}
    for name, column in dataset.columns.items():
        cells = [None if code < 0 else column.labels[code] for code in column.codes]
        assert reworded(cells, back) == TABLE[name]
    return [len(dataset)]


def counterfactuals(data, words):
    model = pb.StructuralModel.fit(data, graph=GRAPH)
    table = model.counterfactual(data, {"marker": 1.0}).table()
    return next(values for name, values in table.items() if "pressure" in name)


ARMS = {"treatment": "drug", "treated": "statin"}
ENTRY_POINTS = {name: asking(name) for name in QUESTIONS} | {
    "Dataset": loaded,
    "read_table": lambda data, words: loaded(pb.read_table(data, missing=[-99]), words),
    "Estimand": lambda data, words: numbers(
        pb.identify("sex -> drug -> stroke <- sex", "drug", "stroke").evaluate(data).to_dict()
    ),
    "StructuralModel": counterfactuals,
    "embed_images": lambda data, words: (
        pb.embed_images(data, images="scan", backbone="pixels").features
    ),
    "simulate_bias": lambda data, words: pb.simulate_bias(
        pb.Bias("annotation"), data=data, images="scan", condition="stroke", image_size=16
    ).training.table["label"],
    "CausalForest": predicting(lambda: pb.CausalForest(n_estimators=40), **ARMS),
    "MetaLearner": predicting(lambda: pb.MetaLearner("t"), **ARMS),
    "AnchorRegression": predicting(pb.AnchorRegression, environment="site"),
    "InvariantPredictor": predicting(lambda: pb.InvariantPredictor(use="best"), environment="site"),
    "ParentPredictor": predicting(
        lambda: pb.ParentPredictor("marker -> pressure <- sex", outcome="pressure")
    ),
    "PathFairPredictor": lambda data, words: (
        pb.PathFairPredictor(
            PATHS, group="sex", outcome="pressure", baseline=reworded("male", words)
        )
        .fit(data)
        .predict(data)
    ),
}


def test_no_public_name_that_takes_a_table_is_left_out():
    def takes_a_table(public):
        members = [public, *(m for _, m in inspect.getmembers(public, inspect.isroutine))]
        own = [m for m in members if str(getattr(m, "__module__", "")).startswith("paribus")]
        routines = [m for m in own if inspect.isroutine(m) and callable(m)]
        return any({"data", "X"} & {*inspect.signature(m).parameters} for m in routines)

    assert {name for name in pb.__all__ if takes_a_table(getattr(pb, name))} == set(ENTRY_POINTS)


INDEXES = [
    np.arange(N_ROWS)[::-1] * 7,
    np.arange(N_ROWS) // 3,
    [f"p{k}" for k in range(N_ROWS)],
    pd.date_range("2024-01-01", periods=N_ROWS)[::-1],
    pd.MultiIndex.from_arrays([np.arange(N_ROWS) % 2, np.arange(N_ROWS) % 5]),
]
LIBRARIES = {
    "pandas": lambda frame: frame,
    "Polars": pl.from_pandas,
    "Polars, lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "DuckDB": lambda frame: duckdb.from_arrow(pa.Table.from_pandas(frame, preserve_index=False)),
    "series": lambda frame: {name: frame[name] for name in frame},
    "arrays": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "records": lambda frame: frame.to_dict("records"),
}


def held(rng, reorder):
    """The table in a random guise, and the words that its labels became."""
    words, columns = {}, {}
    for labels in LABELS.values():
        places = rng.permutation(len(labels)) if reorder else np.argsort(np.argsort(labels))
        words |= {label: f"{'AMZ'[k]}x {label}" for k, label in zip(places, labels, strict=True)}
    for name in map(str, rng.permutation(list(TABLE))):
        cells = reworded(TABLE[name], words)
        if name in LABELS:
            levels = rng.permutation([*reworded(LABELS[name], words), "unused"]).tolist()
            kinds = [object, "string", *(pd.CategoricalDtype(levels, o) for o in (False, True))]
        elif name == "scan":
            kinds = [object, "string", "category"]
        elif isinstance(cells[0], int):
            kinds = ["int8", "uint16", "int64", "Int32", "float32", "int64[pyarrow]", object]
        else:
            kinds = ["float32", "float64", "Float64", "double[pyarrow]", object]
        kind = kinds[rng.integers(len(kinds))]
        if kind is object:
            gap = [None, np.nan, pd.NA, "NA" if name in LABELS else None][rng.integers(4)]
            cells = [gap if cell is None else cell for cell in cells]
        columns[name] = pd.Series(cells, dtype=kind)
    frame = pd.DataFrame(columns).set_axis(INDEXES[rng.integers(len(INDEXES))])
    library = list(LIBRARIES)[rng.integers(len(LIBRARIES))]
    note(f"{library}, from {frame.dtypes.to_dict()}")
    return LIBRARIES[library](frame), words


def state(data):
    if isinstance(data, pl.LazyFrame | pl.DataFrame):
        return data.lazy().collect().to_dict(as_series=False), data.collect_schema()
    if isinstance(data, duckdb.DuckDBPyRelation):
        return data.columns, data.fetchall()
    if isinstance(data, pa.Table):
        return data.schema, data.to_pydict()
    if isinstance(data, list):
        return repr(data)
    return [
        (
            name,
            repr(data[name].dtype),
            repr(data[name].tolist()),
            list(getattr(data[name], "index", ())),
        )
        for name in data
    ]


# A network's first weights, and a regression's reference label, go by the order of the labels.
ALPHABETICAL = {"train_invariant", "estimate_uplift"}


@cache
def plainly(name):
    answer = ENTRY_POINTS[name](TABLE, {})
    assert len(answer) > 0
    return answer


@pytest.mark.parametrize("name", ENTRY_POINTS)
@settings(max_examples=16 if os.environ.get("PARIBUS_EVERY_FORM") else 2, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_the_answer_does_not_depend_on_how_the_table_is_held(name, seed):
    data, words = held(np.random.default_rng([seed, *name.encode()]), name not in ALPHABETICAL)
    before = state(data)
    np.testing.assert_allclose(ENTRY_POINTS[name](data, words), plainly(name), 1e-5, 1e-7)
    assert state(data) == before


MARKUP = "<img src=x onerror=alert(1)></script>"
HOSTILE = {
    word: f"={word}{MARKUP} $\\frac{{$ [bold] 'a' \"b\" {{0}} %s \x1b[2J 治療"
    for word in [*TABLE, *(label for labels in LABELS.values() for label in labels)]
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.attributes, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.mark.filterwarnings("ignore:constrained_layout")
@pytest.mark.parametrize("name", QUESTIONS)
def test_names_and_labels_stay_text_in_every_result(name, tmp_path):
    data = {HOSTILE[column]: cells for column, cells in reworded_table(HOSTILE).items()}
    result = getattr(pb, name)(data, **reworded(QUESTIONS[name].keywords, HOSTILE))
    assert "\x1b" not in str(result) + json.dumps(result.to_dict())
    assert "[bold]" in str(result)
    html = result.report(tmp_path / "report.html").read_text("utf-8")
    page = Page(html)
    assert "onerror" not in dict(page.attributes)
    assert MARKUP in page.text
    for image in re.findall(r'svg\+xml;base64,([^"]+)"', html):
        tags = {
            node.tag.split("}")[1]
            for node in ElementTree.fromstring(base64.b64decode(image)).iter()
        }
        assert not tags & {"img", "script"}
