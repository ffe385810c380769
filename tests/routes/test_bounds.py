from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

import paribus as pb


def bounds(data, **arguments):
    return pb.effect_bounds(data, treatment="t", outcome="y", **arguments)


TABLE = {"t": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": [300, 100, 150, 450]}


def test_manskis_bounds_by_hand():
    found = bounds(TABLE, counts="n")
    assert found.bounds == pytest.approx((0.3 - 0.55, 0.9 - 0.15))
    error = np.sqrt(0.25 * 0.75 / 1000)
    assert found.interval == pytest.approx((-0.25 - 1.645 * error, 0.75 + 1.645 * error), abs=1e-4)
    assert bounds(TABLE, counts="n", monotone="increasing").bounds == pytest.approx((0, 0.75))


def test_missing_outcomes_and_a_wider_range_widen_them():
    data = {"t": [1, 1, 1, 0, 0], "y": [2.0, 4.0, None, 2.0, 3.0]}
    assert bounds(data, outcome_range=(0, 10)).bounds == pytest.approx((1.2 - 7, 7.2 - 1))


@pytest.mark.parametrize(("seed", "n_values"), list(product(range(8), (2, 3))))
def test_with_an_instrument_they_match_the_linear_programme(seed, n_values):
    kinds = list(product(product((0, 1), repeat=n_values), product((0, 1), repeat=2)))
    cells = list(product(range(n_values), (0, 1), (0, 1)))
    seen = np.array(
        [[takes[z] == t and gets[t] == y for takes, gets in kinds] for z, t, y in cells]
    )
    rng = np.random.default_rng(seed)
    people = rng.multinomial(10**6, rng.dirichlet(np.full(len(kinds), 0.15)))
    gain = np.array([gets[1] - gets[0] for _, gets in kinds])
    sharp = [s * linprog(s * gain, A_eq=seen * 1, b_eq=seen @ people / 1e6).fun for s in (1, -1)]
    table = dict(zip("zty", np.array(cells).T, strict=True)) | {"n": seen @ people}
    assert bounds(table, counts="n", instrument="z").bounds == pytest.approx(sharp, abs=1e-6)


def test_under_perfect_compliance_they_close_on_the_experiments_answer():
    table = TABLE | {"z": TABLE["t"]}
    found = bounds(table, counts="n", graph="z -> t -> y; t <-> y")
    trial = pb.estimate_effect(table, treatment="t", outcome="y", adjust=[], counts="n")
    assert found.bounds == pytest.approx((0.5, 0.5))
    assert found.interval == pytest.approx(trial.interval, abs=0.002)


def test_an_instrument_that_the_data_refute_is_refused():
    table = {"z": [0, 0, 1, 1], "t": [0, 1, 0, 1], "y": [0, 0, 1, 1], "n": [450, 50, 450, 50]}
    with pytest.raises(pb.NotEstimable, match="contradict 'z'"):
        bounds(table, counts="n", instrument="z")


@pytest.mark.parametrize(
    "arguments", [{"outcome_range": (0, 0.5)}, {"outcome_range": 3}, {"monotone": "up"}]
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(pb.DataError, match=next(iter(arguments))):
        bounds(TABLE, counts="n", **arguments)
