import numpy as np
import pytest

import paribus as pb

ROLES = ("--treatment", "t", "--outcome", "y")


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    z, u, k = rng.integers(2, size=(3, 800))
    t = (rng.random(800) < 0.1 + 0.5 * z + 0.3 * u) * 1
    m = (rng.random(800) < 0.3 + 0.4 * t) * 1
    path = tmp_path / "study.csv"
    rows = np.array([z, t, m, k, m + u + rng.integers(-1, 2, 800)]).T
    np.savetxt(path, rows, "%d", ",", header="z,t,m,k,y", comments="")
    return path


def test_mediation_holds_several_mediators_by_name(cli, table):
    found = cli(
        "mediation",
        table,
        *ROLES,
        "--mediators",
        "m,k",
        "--adjust",
        "",
        "--held-at",
        "m=1,k=0",
        "--json",
    ).json
    same = pb.estimate_mediation(
        table, treatment="t", outcome="y", mediators=["m", "k"], adjust=[], held_at={"m": 1, "k": 0}
    )
    assert found["controlled"]["estimate"] == same.controlled.estimate
    assert found["held_at"] == {"m": 1, "k": 0}


def test_bounds_take_a_range(cli, table):
    low, high = cli("bounds", table, *ROLES, "--outcome-range", "-5,5", "--json").json["bounds"]
    assert high - low == pytest.approx(10)
    assert cli("bounds", table, *ROLES, "--outcome-range", "low,high").status == 2


def test_an_instrument_from_the_command_line(cli, table):
    assert cli("effect", table, *ROLES, "--instrument", "z", "--json").json["target"] == "compliers"
    useless = cli("effect", table, *ROLES, "--instrument", "k", "--json").json
    assert useless["confidence_set"]["bounded"] is False
