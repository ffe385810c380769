"""What is particular to workbooks, labelled files, JSON and archives."""

import datetime
import io
import json
import os
import threading
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import paribus as pb
from paribus.data.formats import readstat
from tests.data.forms import FORMS


def cells(data, name, **options):
    column = pb.read_table(data, **options).read(name)
    return [None if code < 0 else column.labels[code] for code in column.codes]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_two_tables_in_a_workbook_need_a_sheet(tmp_path):
    first, second = [["a", "b"], [1, 2], [3, 4]], [["a", "b"], [5, 6], [7, 8]]
    path = workbook(tmp_path / "w.xlsx", before=first, after=second)
    with pytest.raises(pb.DataError, match=r"'before' and 'after'.*sheet="):
        pb.Dataset.load(path)
    assert cells(path, "a", sheet="after") == cells(path, "a", sheet=2) == [5, 7]
    with pytest.raises(pb.DataError, match="Did you mean 'after'"):
        pb.read_table(path, sheet="aftr")


def test_a_workbook_keeps_numbers_dates_and_errors_apart(tmp_path):
    rows = [[], [], [None, "true", "typed", "when", "ratio"]]
    rows += [[None, 1.234, f"{k},5", datetime.date(1970, 1, k), k or "#DIV/0!"] for k in (1, 2, 3)]
    rows += [[None, 1.234, "4,5", datetime.datetime(1970, 1, 4, 12), "#DIV/0!"]]
    path = workbook(tmp_path / "w.xlsx", data=rows)
    assert cells(path, "true", header_row=3) == [1.234] * 4
    assert cells(path, "typed") == [1.5, 2.5, 3.5, 4.5]
    assert cells(path, "when") == [0, 1, 2, 3.5]
    with pytest.raises(pb.DataError, match=r"'#DIV/0!' in row 4.*missing="):
        cells(path, "ratio")
    assert cells(path, "ratio", missing="#DIV/0!") == [1, 2, 3, None]


def test_a_cell_merged_downwards_fills_its_rows(tmp_path):
    frame = pd.DataFrame({"arm": [*"aaabb"], "visit": [1, 2, 3, 1, 2], "y": range(5)})
    frame.set_index(["arm", "visit"]).to_excel(tmp_path / "w.xlsx", startrow=1, startcol=2)
    assert cells(tmp_path / "w.xlsx", "arm") == [*"aaabb"]


@pytest.mark.parametrize("ending", ["xls", "xlsb", "ods"])
def test_the_other_kinds_of_workbook(ending):
    """SheetJS wrote these: a sheet of notes, and a table with a title and a merged cell."""
    path = Path(__file__).with_name("files") / f"visits.{ending}"
    assert cells(path, "arm") == ["new", "new", "old", "東京"]
    assert cells(path, "âge") == [54, 61, None, 47]
    assert cells(path, "dose", sheet="data") == [1.234, 2.5, 0.125, 1234.5]
    days = np.array(["2024-01-31", "2024-02-01", "2023-12-25", "2024-06-02"], "M8[D]")
    assert cells(path, "seen") == days.astype(int).tolist()


def test_a_compressed_spss_file(tmp_path):
    frame, labels = pd.DataFrame({"ville": [1.0, 2.0, None]}), {"ville": {1: "Genève", 2: "東京"}}
    pyreadstat.write_sav(frame, tmp_path / "t.zsav", compress=True, variable_value_labels=labels)
    assert cells(tmp_path / "t.zsav", "ville") == ["Genève", "東京", None]


@pytest.fixture
def survey(tmp_path):
    frame = pd.DataFrame(
        {
            "arm": [0, 1, 0, 1, 1, 0],
            "age": [31, 45, 99, 52, 60, 28],
            "hours": [10, 20, -8, 35, 40, 38],
            "mood": [1, 2, 3, 4, 5, 5],
            "agree": [1, 2, 3, 1, 9, 2],
        }
    )
    labels = {
        "arm": {0: "usual care", 1: "coaching"},
        "age": {99: "Refused"},
        "hours": {-8: "weiß nicht"},
        "mood": {1: "worst", 5: "best"},
        "agree": {1: "never", 2: "often", 3: "always", 9: "skipped"},
    }
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"agree": [9]})
    return path


def test_value_labels_name_categories_and_leave_quantities_as_numbers(survey):
    survey = pb.read_table(survey)
    assert cells(survey, "agree") == ["never", "often", "always", "never", None, "often"]
    assert cells(survey, "mood") == [1, 2, 3, 4, 5, 5]
    assert cells(survey, "age") == [31, 45, None, 52, 60, 28]
    notes = " ".join(pb.Dataset.load(survey, ["age", "agree"]).notes)
    assert "99 ('Refused') was read as missing" in notes
    assert "marks 9 as missing in 'agree'" in notes


def test_a_labelled_value_answers_to_its_number_too(survey):
    arm = pb.Dataset.load(survey, ["arm"])["arm"]
    assert arm.labels[arm.code_of("1", "treated")] == "coaching"
    assert arm.indicator().tolist() == [0, 1, 0, 1, 1, 0]


def test_what_labels_leave_unclear_is_settled_by_an_option(survey):
    with pytest.raises(pb.DataError, match=r"-8 is labelled 'weiß nicht'.*missing="):
        cells(survey, "hours")
    assert cells(survey, "hours", missing={"hours": -8})[2] is None
    with pytest.raises(pb.DataError, match="value_labels="):
        pb.Dataset.load(survey, ["agree"])["agree"].numbers("outcome")
    assert cells(survey, "agree", value_labels=["arm"]) == [1, 2, 3, 1, None, 2]


def test_sas_labels_come_from_the_catalogue_beside_the_file(tmp_path, monkeypatch):
    path = tmp_path / "t.sas7bdat"
    pyreadstat.write_sas7bdat(pd.DataFrame({"sex": [1, 2]}), path, variable_format={"sex": "SEXF."})
    assert cells(path, "sex") == [1, 2]
    # Only SAS can write a catalogue, so ReadStat's reading of one is stood in for.
    (tmp_path / "formats.sas7bcat").touch()
    with pytest.raises(pb.DataError, match="value_labels="):
        cells(path, "sex")
    real, catalogue = readstat.read, {"labels": {"SEXF": [[1.0, "male"], [2.0, "female"]]}}
    monkeypatch.setattr(
        readstat, "read", lambda how, *a, **k: catalogue if "cat" in how else real(how, *a, **k)
    )
    assert cells(path, "sex") == ["male", "female"]


@pytest.mark.parametrize(("version", "whole"), [(114, 10**6), (118, 0)])
def test_stata_files_of_another_writer_whole_or_by_column(tmp_path, monkeypatch, version, whole):
    monkeypatch.setattr("paribus.data.formats.labelled._WHOLE_BYTES", whole)
    frame = pd.DataFrame({"g": pd.Categorical(["x", "y", None]), "n": [1.5, None, 3]})
    frame["day"] = pd.to_datetime(["1970-01-02", None, "1970-01-04"])
    frame.to_stata(tmp_path / "t.dta", version=version, convert_dates={"day": "td"})
    source = pb.read_table(tmp_path / "t.dta")
    read = {name: cells(source, name) for name in frame}
    assert read == {"g": ["x", "y", None], "n": [1.5, None, 3], "day": [1, None, 3]}


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    pd.DataFrame({"a": [1, None], "b": ["x", "y"]}).to_json(tmp_path / "t.json", orient=orient)
    assert [cells(tmp_path / "t.json", name) for name in "ab"] == [[1, None], ["x", "y"]]


def test_json_lines_may_nest_and_leave_keys_out():
    text = '{"a": 1, "home": {"city": "Oslo"}}\n\n{"a": "NA", "tags": [1]}\n'
    assert cells(io.StringIO(text), "home.city") == ["Oslo", None]
    assert cells(io.StringIO(text), "a") == [1, None]
    with pytest.raises(pb.DataError, match="line 4"):
        pb.read_table(io.StringIO(text + '{"a": }'))


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "1", "data", "columns"]), inner)
    ),
)


@given(st.lists(VALUES, min_size=1, max_size=2))
def test_any_json_gives_a_table_or_a_clear_error(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text("\n".join(map(json.dumps, values)))
    try:
        assert len(pb.Dataset.load(path)) > 0
    except pb.DataError:
        return


@pytest.mark.parametrize("form", [name for name in FORMS if name.startswith("table.")])
@settings(max_examples=2)
@given(st.integers(0, 2**32))
def test_a_damaged_file_gives_a_table_or_a_clear_error(tmp_path_factory, form, seed):
    path, rng = tmp_path_factory.mktemp("damaged") / form, np.random.default_rng(seed)
    FORMS[form](pd.DataFrame({"a": range(30), "b": [*"xyz"] * 10}), path)
    content = np.frombuffer(path.read_bytes(), np.uint8).copy()
    content[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
    path.write_bytes(content[: len(content) * 2 // 3] if seed % 2 else content)
    try:
        assert len(pb.Dataset.load(path)) > 0
    except pb.DataError:
        return


def test_a_crash_of_the_reader_is_a_clear_error(survey, tmp_path, monkeypatch):
    (tmp_path / "pyreadstat.py").write_text("import os; os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pb.DataError, match="it is damaged"):
        pb.Dataset.load(survey)


def test_an_archive_of_several_files_lists_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("train.csv", "test.csv"):
            archive.writestr(name, "a\n1\n")
    with pytest.raises(pb.DataError, match=r"'train\.csv' and 'test\.csv'"):
        pb.Dataset.load(tmp_path / "t.zip")


@pytest.mark.parametrize(
    ("write", "kind"), [(pd.DataFrame.to_pickle, "pickle"), (pd.DataFrame.to_feather, "Feather")]
)
def test_a_format_that_is_not_read_is_named(tmp_path, write, kind):
    write(pd.DataFrame({"a": [1]}), tmp_path / "t")
    with pytest.raises(pb.DataError, match=kind):
        pb.Dataset.load(tmp_path / "t")


def test_a_named_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["a,b\n1,2\n"], daemon=True).start()
    assert cells(pipe, "b") == [2]


def test_integer_categories_keep_their_type_in_parquet(tmp_path):
    pd.DataFrame({"g": pd.Categorical([3, 1, 2]), "n": [3, 1, 2]}).to_parquet(
        tmp_path / "t.parquet"
    )
    dataset = pb.Dataset.load(tmp_path / "t.parquet")
    assert (dataset["g"].levels, dataset["n"].levels) == ((1, 2, 3), None)


def test_working_copies_go_with_the_table(tmp_path, monkeypatch):
    FORMS["table.dta"](pd.DataFrame({"a": [1, 2]}), tmp_path / "t.dta")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    source = pb.read_table(io.BytesIO((tmp_path / "t.dta").read_bytes()))
    assert source.read("a").values.tolist() == [1, 2]
    assert any(scratch.iterdir())
    del source
    assert not any(scratch.iterdir())
