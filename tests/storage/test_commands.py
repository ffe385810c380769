"""`--save`, `predict`, `show`, and study files."""

import csv
import io
import shlex
import shutil
import tomllib

import numpy as np
import polars as pl
import pytest

import paribus as pb
from paribus.cli import study_file
from paribus.cli.main import command_line
from paribus.heterogeneity.budget import recommend_in_batches
from paribus.heterogeneity.policy import Goal, recommend
from paribus.storage import scoring
from tests.storage.specimens import FIXTURES, NEW, table

MODELS = FIXTURES / "format_1"
EFFECT = "effect stones.csv --graph stones.dag --treatment treatment --treated open"
EFFECT += " --outcome success --counts patients"
THRESHOLDS = "fairness thresholds applicants.csv --label repaid --score score --groups race"


@pytest.fixture(autouse=True)
def folder(tmp_path, examples, monkeypatch):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    (tmp_path / "studies").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read(text):
    names, *rows = csv.reader(io.StringIO(text))
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize(
    "name",
    [
        *("causal_forest", "meta_learner", "uplift", "risk_under_treatment", "threshold_policy"),
        *("path_fair_predictor", "invariant_predictor", "trained_models"),
    ],
)
def test_predict_gives_the_numbers_that_python_gives(name, cli):
    pl.DataFrame(NEW | {"id": [f"=p{i}" for i in range(6)]}).write_csv("new.csv")
    path = MODELS / f"{name}.paribus"
    found = read(cli("predict", path, "new.csv").out)
    assert found.pop("row") == ["1", "2", "3", "4", "5", "6"]
    expected = pb.load(path).predictions(NEW)
    assert found == {name: list(map(str, values.tolist())) for name, values in expected.items()}
    assert (
        read(cli("predict", path, "new.csv", "--key", "id", "--n-jobs", 1).out)["key"][0] == "'=p0"
    )


def test_a_code_for_missing_values_at_fit_is_one_when_scoring_too(cli, folder):
    fitted = pb.read_table(pl.DataFrame(table()), missing={"weight": 999, "dose": -1})
    model = pb.ParentPredictor("weight -> cured").fit(fitted, "cured")
    (folder / "new.csv").write_text("id,weight\n1,999\n2,\n")
    run = cli("predict", model.save("model.paribus"), "new.csv")
    coded, empty = read(run.out)["prediction"]
    assert coded == empty
    assert "--missing as at fit" in run.err
    assert (
        read(cli("predict", "model.paribus", "new.csv", "--missing", "-5").out)["prediction"][0]
        != empty
    )


def test_labels_that_the_fit_kept_apart_by_case_stay_apart(cli, folder):
    sizes = np.array(["Small", "small", "big"] * 30)
    noise = np.random.default_rng(0).normal(size=90) / 100
    fitted = pb.read_table({"size": sizes, "y": 5 * (sizes == "small") + noise}, letter_case="keep")
    model = pb.ParentPredictor("size -> y").fit(fitted, "y")
    (folder / "new.csv").write_text("size\nSmall\nsmall\nSmall\n")
    assert model.predict("new.csv") == pytest.approx([0, 5, 0], abs=0.1)
    run = cli("predict", model.save("model.paribus"), "new.csv")
    assert "--letter-case as at fit" in run.err


def test_a_key_that_looks_like_a_number_is_copied_as_it_is(cli):
    keys = ["12E3", "1.50", "7", "8.0", "1e2", "33"]
    pl.DataFrame(NEW | {"id": keys}).write_csv("new.csv")
    run = cli("predict", MODELS / "meta_learner.paribus", "new.csv", "--key", "id")
    assert read(run.out)["key"] == keys


@pytest.mark.parametrize("data", ["parts", "parts/*/*.parquet", "~/parts/a=1/0.parquet"])
def test_no_output_replaces_a_part_of_the_table(data, cli, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    (part := folder / "parts/a=1/0.parquet").parent.mkdir(parents=True)
    pl.DataFrame(table()).write_parquet(part)
    before, model = part.read_bytes(), MODELS / "meta_learner.paribus"
    assert "already used" in cli("predict", model, data, "--output", part).err
    with pytest.raises(pb.DataError, match="would be lost"):
        pb.measure_fairness(data, label="cured", groups="sex").report(part)
    assert part.read_bytes() == before
    assert [cli("predict", model, data, "--output", "parts/new.csv").status for _ in "12"] == [0, 0]


def test_an_audit_scores_images_and_lists_those_it_cannot_read(cli, folder):
    from PIL import Image

    pixels = np.random.default_rng(0).integers(256, size=(1, 16, 16), dtype=np.uint8)
    Image.fromarray(pixels[0]).save("good.png")
    (folder / "bad.png").write_text("no picture")
    (folder / "new.csv").write_text("id,file\n1,good.png\n2,bad.png\n")
    path = MODELS / "dataset_audit.paribus"
    run = cli("predict", path, "new.csv", "--images", "file")
    found = read(run.out)
    assert float(found["probability"][0]) == pytest.approx(pb.load(path).remedy.predict(pixels)[0])
    assert (found["probability"][1], bool(found["problem"][1])) == ("", True)
    assert "Not scored: 1 of the rows" in run.err


@pytest.mark.parametrize("name", ["causal_forest", "uplift", "threshold_policy"])
def test_parquet_in_batches_gives_what_the_whole_table_gives(name, cli, monkeypatch):
    rng, n = np.random.default_rng(1), 4500
    rows = {column: table()[column][rng.integers(400, size=n)] for column in NEW}
    # Sorted, so that the batches see different labels. The scores tie, for the lottery.
    rows |= {"clinic": np.sort(rows["clinic"]), "score": rows["score"].round(2)}
    rows |= {"age": rng.normal(50, 10, n)}
    pl.DataFrame(rows).write_parquet("new.parquet")
    monkeypatch.setattr(scoring, "MOST_ROWS", 2048)
    assert len(scoring.batches_of(pb.read_table("new.parquet"))) == 3
    path = MODELS / f"{name}.paribus"
    assert cli("predict", path, "new.parquet", "--output", "out.parquet").status == 0
    found = pl.read_parquet("out.parquet")
    assert found["row"].to_list() == list(range(1, n + 1))
    for column, values in pb.load(path).predictions(rows).items():
        assert np.array_equal(found[column].cast(float), values.astype(float)), column


def test_a_fault_in_a_later_batch_names_its_row_and_leaves_no_file(cli, monkeypatch, folder):
    scores = np.where(np.arange(5000) == 4499, np.nan, 0.9)
    pl.DataFrame({"sex": ["f"] * 5000, "score": scores}).write_parquet("new.parquet")
    monkeypatch.setattr(scoring, "MOST_ROWS", 2048)
    before = set(folder.iterdir())
    run = cli("predict", MODELS / "threshold_policy.paribus", "new.parquet", "--output", "out.csv")
    assert (run.status, set(folder.iterdir())) == (2, before)
    assert "in row 4,500" in run.err


@pytest.mark.parametrize("seed", range(12))
def test_one_budget_holds_over_all_batches(seed):
    rng = np.random.default_rng(seed)
    effects = rng.normal(rng.normal(), 1, (2, 300)).round(rng.choice([0, 1, 12]))
    goal = Goal(1, (0.0, 0.25), float(rng.choice([0.001, 0.1, 0.35, 1.0])))
    batches = (list(part) for part in np.array_split(effects, 7, axis=1))
    arms = np.concatenate([arms for _, arms in recommend_in_batches(batches, goal, rng)])
    gains = goal.gains(list(effects))
    whole = recommend(gains, np.ones(300), goal.budget, rng)
    # Ties may fall to other rows, but as many are treated, for the same gains.
    assert np.array_equal(np.sort(gains[range(300), arms]), np.sort(gains[range(300), whole]))
    assert np.count_nonzero(arms) == np.count_nonzero(whole)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict {}/adjusted_effect.paribus stones.csv", "no model that scores rows"),
        ("predict {}/causal_forest.paribus stones.csv", "no column 'age'"),
        ("predict {}/causal_forest.paribus", "Name the table to score"),
        ("predict {}/uplift.paribus stones.csv --level 0.9", "--level means nothing"),
        ("predict {}/uplift.paribus stones.csv --output stones.csv", "already used"),
        ("predict {}/uplift.paribus stones.csv --output out.xlsx", ".csv or .parquet"),
        ("predict stones.csv {}/uplift.paribus", "not a file that paribus saved"),
        ("show {}/causal_forest.paribus", "has no report"),
        (f"{EFFECT} --save stones.dag", "already used"),
        (f"{EFFECT} --save clinic.csv", "not a file that paribus saved"),
        (f"{EFFECT} --save same.html --report same.html", "already used"),
        (f"{EFFECT} --write-study clinic.csv", "A study is a TOML file"),
        ("graph stones.dag --export dot --save graph.paribus", "nothing was saved"),
    ],
)
def test_misuse_is_explained_and_changes_no_file(arguments, message, cli, folder):
    before = {path: path.read_bytes() for path in folder.glob("*.*") if path.is_file()}
    run = cli(*(word.format(MODELS) for word in arguments.split()))
    assert run.status == 2
    assert message in run.err
    assert {path: path.read_bytes() for path in folder.glob("*.*") if path.is_file()} == before


def test_every_command_with_a_report_can_save_and_write_its_study():
    for words, command in study_file.commands(command_line()).items():
        names = {parameter.name for parameter in command.params}
        assert "report" not in names or words in ("run", "show") or {"save", "write_study"} <= names


@pytest.mark.parametrize(
    "command",
    [
        EFFECT,
        f"{THRESHOLDS} --profit tp=1,fp=-2 --no-pool-small-groups --random-state 5 --delimiter ,",
        "fairness applicants.csv --label repaid --groups race,sex --score score --threshold 0.5",
        "fairness feedback --rates 10,12 --rounds 5 --runs 10",
        "graph stones.dag --data stones.csv --counts patients",
        "simulate --graph a->b --random linear --rows 50 --do a=1",
        "audit --graph unfair_prevalence",
    ],
    ids=lambda command: "-".join(command.split()[:2]),
)
def test_a_written_study_and_a_saved_file_give_the_result_again(command, cli, folder, monkeypatch):
    first = cli(
        *command.split(), "--json", "--save", "a.paribus", "--write-study", "studies/s.toml"
    )
    assert cli("show", "a.paribus", "--json").json == first.json
    saved = (folder / "a.paribus").read_bytes()
    monkeypatch.chdir(folder.parent)
    again = cli("run", folder / "studies" / "s.toml", "--json", "--save", folder / "b.paribus")
    assert again.json == first.json
    assert "Note:" not in again.err
    assert (folder / "b.paribus").read_bytes() == saved


def test_a_moved_study_reproduces_the_report_and_notices_changed_data(
    cli, folder, tmp_path_factory
):
    cli(*EFFECT.split(), "--report", "report.html", "--write-study", "studies/s.toml")
    assert tomllib.loads((folder / "studies/s.toml").read_text())["data"] == "../stones.csv"
    moved = tmp_path_factory.mktemp("moved")
    shutil.copytree(folder, moved, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.html"))
    assert cli("run", moved / "studies/s.toml").status == 0
    assert (moved / "report.html").read_bytes() == (folder / "report.html").read_bytes()
    assert "(stones.csv)" in (moved / "report.html").read_text("utf-8")
    (moved / "stones.csv").write_text((moved / "stones.csv").read_text().replace("81", "80"))
    assert "have changed since the study was written" in cli("run", moved / "studies/s.toml").err


def test_the_reports_own_command_repeats_the_reading_options(cli, folder):
    (folder / "stones.csv").write_text((folder / "stones.csv").read_text() + "small,open,?!,9\n")
    first = cli(*EFFECT.split(), "--missing", "success=?!", "--json", "--save", "a.paribus").json
    python, command = (block.text for block in pb.load("a.paribus").sections()[-1].blocks)
    assert "pb.read_table('stones.csv', missing={'success': ['?!']})" in python
    assert cli(*shlex.split(command.replace("\\\n", ""))[1:], "--json").json == first


def test_a_study_by_hand_takes_lists_tables_and_awkward_names(cli, folder):
    pl.read_csv("applicants.csv").rename({"race": 'a, "b"', "repaid": "-paid"}).write_csv("-x.csv")
    (folder / "s.toml").write_text(
        'command = "fairness thresholds"\ndata = "-x.csv"\n[question]\nlabel = "-paid"\n'
        'score = "score"\ngroups = [\'a, "b"\', "sex"]\nprofit = {tp = 1, fp = -2.5}\n'
        'pool-small-groups = false\n[read]\ndelimiter = ","\n'
    )
    options = {"profit": {"tp": 1, "fp": -2.5}, "pool_small_groups": False}
    policy = pb.fit_thresholds(
        "-x.csv", label="-paid", score="score", groups=['a, "b"', "sex"], **options
    )
    assert cli("run", "s.toml", "--json").json["rules"] == policy.to_dict()["rules"]


BASE = 'command = "effect"\ndata = "../stones.csv"\ntreatment = "treatment"\noutcome = "success"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + 'adjsut = ["size"]', "the key 'adjsut', which `paribus effect` does not take. Did"),
        (BASE + "[options]\nlevel = 0.9", "the key 'options'"),
        (BASE + 'placebo = "yes"', "placebo must be true or false"),
        (BASE + "adjust = [[1]]", "a list in a list"),
        (BASE + '[question]\noutcome = "size"', "gives 'outcome' twice"),
        (BASE + "[made_with]\nlevel = 0.9", "'level' stands under [made_with]"),
        (BASE + 'scheduler = "anywhere"', "belongs on the command line"),
        (BASE + 'report = "s.toml"', "already used"),
        (BASE + 'report = "../.profile"', "Give it the ending .html"),
        (BASE + 'save = "../stones.csv"', "already used"),
        (BASE.replace("../", "") + "adjust = []", "relative to its folder"),
        (BASE.replace('"effect"', '"efect"'), "Did you mean 'effect'?"),
        (BASE.replace('"effect"', '"run"'), "unknown command"),
        (BASE.partition("treatment")[0], "lacks 'treatment' and 'outcome'"),
        ('data = "x.csv"', "needs a line such as 'command = \"effect\"'"),
        ("data = x.csv", "not a TOML file"),
        ("a = " + "[" * 5000, "not a TOML file"),
    ],
    ids=range(17),
)
def test_a_faulty_study_is_explained(text, message, cli, folder):
    (folder / "studies/s.toml").write_text(text)
    run = cli("run", "studies/s.toml")
    assert run.status == 2
    assert message in run.err
