"""What every method promises, whatever it does inside."""

import numpy as np
import pandas as pd
import pytest

import paribus as pb
from benchmarks import designs
from paribus.effects.methods import METHODS

VARIANTS = {name: {"method": name} for name in METHODS} | {
    "mahalanobis": {"method": "matching", "distance": "mahalanobis"},
    "caliper": {"method": "matching", "caliper": 0.05, "target": "att"},
    "dose curve": {"treatment": "dose", "treated": 0.5, "control": -0.5},
    "dose slope": {"treatment": "dose", "method": "dml"},
}


@pytest.fixture(params=VARIANTS.values(), ids=VARIANTS)
def ask(request):
    def estimate(table, **options):
        options = (
            {"treatment": "t", "outcome": "y", "adjust": ["a", "b", "site"]}
            | request.param
            | options
        )
        return pb.estimate_effect(table, **options)

    return estimate


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 900
    a, b, site = rng.normal(size=n), rng.gamma(3, size=n), rng.integers(3, size=n)
    t = rng.random(n) < 1 / (1 + np.exp(-0.6 * a + 0.2 * (site - 1)))
    dose, big = 0.4 * a + rng.normal(size=n), rng.random(n) < 0.5
    y = (t + dose) * 2 * big + a + 0.5 * b + site + rng.normal(size=n)
    site = np.array(["north", "south", "west"])[site]
    return pd.DataFrame({"a": a, "b": b, "site": site, "t": t, "dose": dose, "big": big, "y": y})


def answer(effect):
    return pytest.approx((effect.estimate, effect.std_error), rel=1e-5)


def test_counts_are_repeated_rows(ask, table):
    counts = np.arange(len(table)) % 3
    counted, repeated = ask(table, counts=counts), ask(table.loc[table.index.repeat(counts)])
    assert (counted.estimate, counted.std_error) == answer(repeated)


def test_weights_count_but_their_scale_does_not(ask, table):
    weights = np.where(table.big, 9.0, 1.0)
    light, heavy = ask(table, weights=weights), ask(table, weights=1e6 * weights)
    assert (light.estimate, light.std_error) == answer(heavy)
    assert abs(light.estimate - 1.8) < 3 * light.std_error < 1.2  # unweighted, the truth is 1


def test_copies_within_a_cluster_add_no_information(ask, table):
    once, copies = ask(table), table.loc[table.index.repeat(4)]
    clustered = ask(copies, cluster=copies.index.to_numpy())
    assert clustered.std_error == pytest.approx(once.std_error, rel=0.2)
    assert clustered.estimate == pytest.approx(once.estimate, abs=0.6 * once.std_error)


def test_units_order_and_threads_change_nothing_and_the_input_is_untouched(ask, table):
    before = table.copy()
    plain = ask(table, n_jobs=1)
    pd.testing.assert_frame_equal(table, before)
    permuted = ask(table[table.columns[::-1]], adjust=["site", "b", "a"], n_jobs=2)
    assert (permuted.estimate, permuted.std_error) == (plain.estimate, plain.std_error)
    rescaled = ask(table.assign(a=1e7 * table.a + 3e8, b=1e-6 * table.b, y=1e4 * table.y - 5e6))
    assert (rescaled.estimate / 1e4, rescaled.std_error / 1e4) == answer(plain)
    assert plain.to_dict()["estimate"] == plain.estimate
    assert "Hidden confounding" in str(plain)


@pytest.mark.parametrize("method", METHODS)
def test_rows_without_an_outcome_are_allowed_for(method):
    """The effect is 1 on average, but larger where outcomes go missing."""
    rng, n = np.random.default_rng(1), 4000
    x = rng.normal(size=n)
    t = rng.random(n) < 1 / (1 + np.exp(-0.5 * x))
    constant = METHODS[method].constant_effect
    y = t * (1 + (not constant) * x) + x + rng.normal(size=n)
    y[rng.random(n) < 1 / (1 + np.exp(1 - x - 0.5 * t))] = np.nan
    effect = pb.estimate_effect(
        {"x": x, "t": t, "y": y}, treatment="t", outcome="y", adjust="x", method=method
    )
    assert abs(effect.estimate - 1) < 3 * effect.std_error < 0.3
    assert any("without a recorded y" in assumption for assumption in effect.assumptions)


def test_renaming_the_labels_changes_nothing(table):
    options = {"treatment": "t", "outcome": "y", "adjust": ["a", "site"]}
    renamed = table.assign(t=np.where(table.t, "alpha", "omega"), site=table.site.str[::-1])
    plain, other = (
        pb.estimate_effect(table, **options),
        pb.estimate_effect(renamed, treated="alpha", **options),
    )
    assert (plain.estimate, plain.std_error) == answer(other)


def test_missing_covariates_are_kept_and_missing_treatments_are_counted():
    data, options, truth = designs.linear(np.random.default_rng(2))
    data["x3"][:200], data["t"] = np.nan, np.where(np.arange(1000) >= 993, np.nan, data["t"])
    effect = pb.estimate_effect(data, **options)
    assert effect.notes == ("Dropped 7 rows with no value for 't'.",)
    assert effect.to_dict()["n_units"] == 993
    assert any("Where x3 is missing" in assumption for assumption in effect.assumptions)
    assert effect.interval[0] < truth < effect.interval[1]


def test_global_random_state_is_left_alone():
    data, options, _ = designs.small(np.random.default_rng(3))
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]  # noqa: NPY002
    pb.estimate_effect(data, **options)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002
