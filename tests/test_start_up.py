import json
import platform
import subprocess
import sys

import numpy as np
import pytest

import paribus as pb

COMMAND = """
import sys
from paribus.cli.main import run

try:
    run()
finally:
    print(*sys.modules, file=sys.stderr)
    import pandas, sklearn
    print("importable", file=sys.stderr)
"""


@pytest.mark.skipif(platform.machine() == "aarch64", reason="There LightGBM is imported whole.")
def test_the_command_boosts_without_loading_the_libraries_of_lightgbms_wrappers(tmp_path):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=300), rng.integers(2, size=300)
    path = tmp_path / "study.csv"
    table = np.c_[x, t, x + t + rng.normal(size=300)]
    np.savetxt(path, table, fmt="%.4f", delimiter=",", header="x,t,y", comments="")
    words = ["effect", path, "--treatment", "t", "--outcome", "y", "--adjust", "x", "--json"]
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *words], capture_output=True, text=True, check=True
    )
    loaded = set(done.stderr.split())
    assert {"lightgbm", "importable"} <= loaded
    assert not {"sklearn", "pandas"} & loaded
    effect = pb.estimate_effect(path, treatment="t", outcome="y", adjust=["x"])
    assert json.loads(done.stdout)["estimate"] == effect.estimate


def test_a_users_own_process_keeps_lightgbms_wrappers():
    code = "from paribus.runtime.imports import lightgbm; lightgbm().LGBMRegressor().get_params()"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
