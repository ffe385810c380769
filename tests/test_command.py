import os
import shutil
import subprocess
import sys

import pytest

STONES = [
    "--treatment",
    "treatment",
    "--treated",
    "open",
    "--outcome",
    "success",
    "--counts",
    "patients",
]


@pytest.fixture(autouse=True)
def folder(examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    lines = (tmp_path / "stones.csv").read_text().splitlines()
    (tmp_path / "empty.csv").touch()
    (tmp_path / "open.csv").write_text("\n".join(lines[:5]))
    copied = [f"{line},{'scar' if 'open' in line else 'puncture'}" for line in lines[1:]]
    (tmp_path / "copy.csv").write_text("\n".join([f"{lines[0]},wound", *copied]))
    return tmp_path


def test_the_kidney_stone_command(cli, folder):
    run = cli(
        "effect", "stones.csv", "--graph", "stones.dag", *STONES, "--report", "r.html", "--json"
    )
    assert run.json["estimate"] == pytest.approx(0.05367, abs=5e-6)
    assert "Simpson" in (folder / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["stones.csv", "--graph", "size -> treatment -> success -> size"], 2, "cycle"),
        (["stones.csv", "--graph", "sise -> treatment -> success <- sise"], 2, "'size'?"),
        (["stones.csv", "--adjust", "sise"], 2, "Did you mean 'size'?"),
        (["open.csv", "--adjust", "size"], 2, "'open' in every row"),
        (["stones.csv", "--adjust", "size,success"], 2, "outcome 'success' is also"),
        (["copy.csv", "--adjust", "size,wound"], 3, "covariate 'wound'"),
        (["stones.csv", "--adjust", "size", "--adjust=patients"], 2, "--adjust is given twice"),
        (["empty.csv", "--adjust", "size"], 2, "is empty"),
        (["stones.csv"], 2, 'use --adjust "".'),
        (["stones.csv", "--graph", "treatment -> success <-> treatment"], 3, "No answer"),
        (["stones.csv", "--adjust", "size", "--report", "stones.csv"], 2, "already used"),
        (["stones.csv", "--adjust", "size", "--report", "no/r.html"], 2, "folder that exists"),
    ],
)
def test_a_mistake_gets_one_paragraph_and_its_exit_status(cli, arguments, status, message):
    run = cli("effect", *arguments, *STONES)
    assert (run.status, run.out, run.err.count("\n")) == (status, "", 1)
    assert message in run.err


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_help_and_small_exact_analyses_load_nothing_they_do_not_need():
    main = "from paribus.cli.main import main; assert main({}) == 0"
    heavy = {"pandas", "sklearn", "lightgbm", "numba", "matplotlib", "scipy.stats", "torch"}
    assert loaded_by(main.format(["--help"])) & (heavy | {"numpy", "duckdb"}) == set()
    assert (
        loaded_by(main.format(["effect", "stones.csv", "--graph", "stones.dag", *STONES])) & heavy
        == set()
    )


def test_output_does_not_depend_on_the_hash_seed_or_blas_threads():
    command = [
        sys.executable,
        "-m",
        "paribus",
        "effect",
        "clinic.csv",
        "--graph",
        "clinic.dag",
        "--json",
    ]
    command += ["--treatment", "drug", "--outcome", "pressure"]
    printed = {
        subprocess.check_output(
            command,
            env=os.environ
            | dict.fromkeys(("PYTHONHASHSEED", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), n),
        )
        for n in "12"
    }
    assert len(printed) == 1


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_at_a_terminal(monkeypatch, capsys, terminal):
    from paribus.runtime import progress

    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("Fitting", 2) as advance:
        advance()
    out, err = capsys.readouterr()
    assert (out, "Fitting" in err) == ("", terminal)
