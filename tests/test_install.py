"""The built package holds everything that the command needs, away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_outside_the_checkout(tmp_path, examples):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = (
        "import sys, paribus, paribus.cli.main as cli; "
        "assert 'site' in paribus.__file__.split('paribus')[-2]; cli.run()"
    )
    arguments = ["effect", examples / "stones.csv", "--graph", examples / "stones.dag", "--json"]
    arguments += ["--treatment", "treatment", "--treated", "open", "--outcome", "success"]
    printed = subprocess.check_output(
        [sys.executable, "-c", script, *arguments, "--counts", "patients", "--report", "r.html"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
    )
    assert json.loads(printed)["estimate"] == pytest.approx(0.05367, abs=5e-6)
    assert (tmp_path / "site" / "paribus" / "py.typed").exists()
    assert "Simpson" in (tmp_path / "r.html").read_text("utf-8")
