import json

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import paribus as pb
from benchmarks.audit_designs import UNBIASED, study
from paribus.audit.groups import Groups
from paribus.audit.study import load_study
from paribus.data.sources import column_of

TABLE, FEATURES = study(0, 150)
N = len(FEATURES)
UNNAMED = {name: values for name, values in TABLE.items() if name != "patient_id"}


def findings(table=TABLE, **options):
    return pb.audit_dataset(table, **{"graph": UNBIASED} | options).to_dict()["findings"]


def test_embeddings_may_be_a_matrix_a_file_or_columns(tmp_path):
    expected = findings(embeddings=FEATURES)
    np.save(tmp_path / "e.npy", FEATURES)
    assert findings(embeddings=tmp_path / "e.npy") == expected
    columns = {f"e{j}": FEATURES[:, j] for j in reversed(range(FEATURES.shape[1]))}
    assert findings(TABLE | columns, embeddings="e*") == expected


def test_a_query_in_random_order_keeps_each_embedding_with_its_label():
    columns = "range % 2 AS y, range // 2 % 2 AS site, range % 2 AS e0, range % 5 AS weight"
    query = duckdb.connect().sql(f"SELECT {columns} FROM range(200) ORDER BY random()")
    found = load_study(query, label="y", groups="site", embeddings="e*", weights="weight")
    assert np.array_equal(found.features[:, 0], found.label)
    assert (len(found.label), found.n_table_rows) == (160, 200)


def test_an_archive_in_another_order_is_matched_by_its_names(tmp_path):
    names, order = np.array([f"i{i}" for i in range(N)]), np.random.default_rng(0).permutation(N)
    np.savez(tmp_path / "e.npz", embeddings=FEATURES[order], image_id=names[order])
    table = TABLE | {"image_id": names}
    assert findings(table, embeddings=tmp_path / "e.npz") == findings(embeddings=FEATURES)
    np.savez(tmp_path / "e.npz", embeddings=FEATURES[1:], image_id=names[1:])
    result = pb.audit_dataset(table, graph=UNBIASED, embeddings=tmp_path / "e.npz")
    assert list(result.extent.unreadable) == [1]


def test_a_template_takes_the_users_column_names():
    result = pb.audit_dataset(
        TABLE, graph="unfair_prevalence", label="label", nodes={"race": "sex"}
    )
    assert [p.path for p in result.pathways] == ["sex -> clinic_access <- skin_cancer"]
    assert result.finding("label_rate").attribute == "sex"


def test_labels_in_words_give_the_same_findings():
    words = np.array(["benign", "malignant"], dtype=object)
    reference = [None if np.isnan(x) else words[int(x)] for x in TABLE["reference"]]
    table = TABLE | {"label": words[TABLE["label"]], "reference": reference}
    expected = findings(reference="reference")
    assert findings(table, reference="reference", positive="malignant") == expected


def test_a_measurement_is_cut_into_bands_that_new_rows_share():
    ages = np.r_[np.arange(20.0, 100), np.nan]
    groups = Groups.of(column_of("age", ages))
    assert groups.labels == (
        "under 39",
        "39 to under 59",
        "59 to under 79",
        "79 and over",
        "(missing)",
    )
    assert groups.encode(column_of("age", [5, 39, 58.9, 120])).tolist() == [0, 1, 1, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph": None}, "needs a graph"),
        ({"graph": None, "label": "label", "groups": "sexx"}, "no column 'sexx'"),
        ({"graph": UNBIASED + "referal -> z"}, "'referal' is not a column"),
        ({"graph": "fair_prevalence"}, "label="),
        ({"embeddings": FEATURES[1:]}, "one for each row"),
        ({"embeddings": "s*"}, "another role"),
        ({"embeddings": FEATURES, "counts": np.ones(N)}, "counts="),
        ({"embeddings": FEATURES, "images": "site"}, "Keep one"),
        ({"backbone": "pixels"}, "images="),
        ({"reference": "label"}, "another role"),
        ({"reference": "weight"}, "same words"),
        ({"reference": np.full(N, np.nan)}, "is empty"),
        ({"reference": np.nan_to_num(TABLE["reference"], nan=-1), "positive": 1}, "holds -1"),
        ({"groups": "patient_id"}, "identifies patients"),
        ({"data": {"subject": np.arange(N) % 5} | UNNAMED}, "may or may not"),
        ({"threshold": 0.5}, "score="),
        ({"prediction": "score"}, "threshold="),
        ({"level": 95}, "level"),
        ({"remedy": "auto", "split": "split"}, "training rows"),
        ({"data": None, "score": "score"}, "needs a table"),
        ({"data": TABLE | {"Subject ID": np.arange(N)}}, "Name one as cluster="),
        ({"data": TABLE | {"name": [f"p{i}" for i in range(N)]}, "groups": "name"}, "too many"),
    ],
)
def test_bad_input_is_refused_with_the_way_out(options, message):
    with pytest.raises((pb.DataError, pb.GraphError), match=message):
        pb.audit_dataset(**{"data": TABLE, "graph": UNBIASED} | options)


def test_a_remedy_that_is_ruled_out_is_refused_before_any_image_is_read():
    with pytest.raises(pb.NotIdentifiable, match="discards real signal"):
        pb.audit_dataset(
            TABLE, graph=UNBIASED + "sex -> z [fair]", images="split", remedy="erasure"
        )


def test_no_patient_or_tiny_group_reaches_the_report(tmp_path):
    table = TABLE | {"patient_id": [f"MRN{i:05}" for i in TABLE["patient_id"]]}
    table["site"] = np.where(TABLE["patient_id"] < 2, "Hidden clinic", TABLE["site"])
    table["sex"] = np.where(TABLE["sex"] == "male", "<script>alert(1)</script>", "$x^$")
    result = pb.audit_dataset(table, graph=UNBIASED, embeddings=FEATURES, split="split")
    html = result.report(tmp_path / "audit.html").read_text("utf-8")
    for text in (html, repr(result), json.dumps(result.to_dict())):
        assert "MRN" not in text
        assert "Hidden clinic" not in text
    assert "<script>alert" not in html
    assert "&lt;script&gt;alert" in html
    assert "Signature" in html


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_small_and_degenerate_data_give_a_result_or_a_refusal(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([3, 12, 25, 60, 200]))
    label = rng.random(n) < rng.choice([0.03, 0.5, 0.97])

    def column():
        kinds = [label, np.zeros(n), rng.integers(3, size=n), rng.random(n) < 0.05]
        return np.where(rng.random(n) < rng.choice([0, 0.3]), np.nan, kinds[rng.integers(4)])

    table = {"label": label, "a": column(), "b": column(), "patient": rng.integers(n, size=n)}
    table["patient"] //= rng.choice([1, 1, 8])
    features = (
        rng.normal(size=(n, rng.choice([1, 30]))) * rng.choice([0, 1, 1, 1e6]) + 5 * label[:, None]
    )
    options = {"reference": np.minimum(column(), 1), "score": column(), "split": column()}
    options = {name: values for name, values in options.items() if rng.random() < 0.7}
    try:
        result = pb.audit_dataset(
            table, label="label", groups=["a", "b"], embeddings=features, **options
        )
    except pb.ParibusError:
        return
    assert all("nan" not in each.summary for each in result.findings)
    assert "nan" not in str(result.sections()).replace("malignan", "")


@pytest.mark.parametrize(
    ("name", "groups"), [("site", 15), ("ScannerID", 15), ("age_at_site_visit", 4)]
)
def test_numbered_sites_are_not_cut_into_bands(name, groups):
    assert len(Groups.of(column_of(name, np.arange(150) % 15))) == groups


def test_a_flag_named_patient_is_not_taken_for_an_identifier():
    assert findings(UNNAMED | {"patient": np.arange(N) % 2}) == findings(UNNAMED)


def test_too_few_data_are_never_reported_as_unbiased():
    result = pb.audit_dataset({name: values[:40] for name, values in TABLE.items()}, graph=UNBIASED)
    assert "too few to tell whether" in repr(result)
    assert "found no bias" not in repr(result)
    assert any("too few" in point for point in result.open_points)


def test_counts_give_the_bands_and_weights_of_the_rows_that_they_stand_for():
    age, label = np.repeat(np.arange(20, 90), 2), np.tile([0, 1], 70)
    counts = np.where(label, 1 + age // 10, 95 - age)
    short = {"age": age, "y": label, "k": counts}
    long = {"age": age.repeat(counts), "y": label.repeat(counts)}
    graph = "age [sensitive]; x [disease_features]; y [label]; z [condition]; z -> x; z -> y; "
    graph += "age -> z [unfair]"
    folded, plain = (
        pb.audit_dataset(short, graph=graph, counts="k"),
        pb.audit_dataset(long, graph=graph),
    )
    assert folded.finding("label_rate").headline == plain.finding("label_rate").headline
    weights = pb.fit_remedy(short, graph=graph, counts="k").weights
    assert weights.repeat(counts) == pytest.approx(pb.fit_remedy(long, graph=graph).weights)


def test_relabelling_by_one_attribute_leaves_the_figures_of_another_right():
    rng, n = np.random.default_rng(0), 40_000
    rural, sex = rng.random(n) < 0.1, rng.choice(["F", "M"], n)
    truth = rng.random(n) < 0.3
    label = truth & (rng.random(n) < np.where(rural, 0.4, 0.9))
    # As many from each site, which is what the audit advises.
    reference = np.where(rng.random(n) < np.where(rural, 0.9, 0.1), truth, np.nan)
    table = {"rural": rural, "sex": sex, "y": label, "reference": reference}
    audit = pb.audit_dataset(table, label="y", groups=["rural", "sex"], reference="reference")
    for group, found in audit.finding("label_error", "sex").by_group["label sensitivity"].items():
        low, high = found.interval
        assert low < label[truth & (sex == group)].mean() < high < low + 0.1


def test_relabelling_by_one_attribute_leaves_the_label_correction_of_another_right():
    rng, n = np.random.default_rng(0), 20_000
    old, site = rng.random(n) < 0.2, rng.choice(["a", "b"], n)
    truth = rng.random(n) < np.where(old, 0.7, 0.1)
    label = truth & (rng.random(n) < np.where(site == "a", 0.6, 1.0))
    reference = np.where(rng.random(n) < np.where(old, 0.8, 0.2), truth, np.nan)
    graph = "old [sensitive]; site [sensitive]; x [disease_features]; y [label]; z [condition]; "
    graph += "z -> x; z -> y; old -> z [fair]; site -> y [unfair]"
    table = {"old": old, "site": site, "y": label, "reference": reference}
    features = rng.normal(size=(n, 2)) + truth[:, None]
    remedy = pb.fit_remedy(table, graph=graph, embeddings=features, reference="reference")
    assert [each.missed for each in remedy.errors] == pytest.approx([0.4, 0], abs=0.04)
