import numpy as np
import pytest

import paribus as pb
from benchmarks import designs
from paribus.effects import stress
from paribus.effects.sensitivity import e_values

OPTIONS = {"treatment": "t", "outcome": "y", "adjust": ["x"]}


@pytest.fixture(scope="module")
def hidden():
    """`u` confounds as strongly as `x` does, and there is no effect."""
    rng = np.random.default_rng(0)
    x, u, e1, e2, e3, e4 = rng.normal(size=(6, 4000))
    t = 0.5 * (x + u) + e1 > 0
    return {"x": x, "u": u, "t": t, "y": 0.5 * (x + u) + e2, "earlier": u + e3, "clean": x + e4}


def residual(y, *columns):
    design = np.column_stack([np.ones(len(y)), *columns])
    return y - design @ np.linalg.lstsq(design, y)[0]


def test_the_bound_is_the_exact_omitted_variable_bias_of_a_linear_model(hidden):
    x, u, t, y = (hidden[name].astype(float) for name in "xuty")
    short = pb.estimate_effect(hidden, method="ols", **OPTIONS)
    long = pb.estimate_effect(hidden, method="ols", **OPTIONS | {"adjust": ["x", "u"]})
    outcome_share = 1 - residual(y, x, t, u).var() / residual(y, x, t).var()
    treatment_share = 1 - residual(t, x, u).var() / residual(t, x).var()
    assert short.sensitivity.bounds(outcome_share, treatment_share)[0] == pytest.approx(
        long.estimate
    )


def test_the_robustness_value_is_where_the_bound_reaches_zero(hidden):
    found = pb.estimate_effect(hidden, **OPTIONS).sensitivity
    assert found.bounds(found.robustness_value, found.robustness_value)[0] == pytest.approx(
        0, abs=1e-9
    )
    assert 0 < found.robustness_value_interval < found.robustness_value


def test_e_values_match_the_published_example():
    assert e_values(3.9, (1.8, 8.7)) == pytest.approx((7.26, 3.0), abs=0.01)  # VanderWeele and Ding
    assert e_values(1 / 3.9, (0.1, 1.2)) == pytest.approx((7.26, 1.0), abs=0.01)


def test_the_e_value_of_no_effect_in_dollars_is_small(hidden):
    dollars = hidden | {"y": 10_000 * hidden["y"]}
    found = pb.estimate_effect(dollars, **OPTIONS | {"adjust": ["x", "u"]}).sensitivity
    assert found.e_value < 1.35
    assert found.e_value_interval == 1


def test_a_benchmark_as_strong_as_the_hidden_confounder_allows_the_truth(hidden):
    effect = pb.estimate_effect(hidden, benchmark="x", **OPTIONS)
    assert effect.interval[0] > 0.2
    assert effect.benchmarks[0].bounds[0] == pytest.approx(0, abs=0.12)
    assert "As strong as x" in [t.get_text() for t in effect.plot().axes[-1].get_legend().texts]


@pytest.mark.parametrize(("column", "verdict"), [("earlier", "contradicts"), ("clean", "supports")])
def test_a_negative_control_shows_shared_confounding(hidden, column, verdict):
    effect = pb.estimate_effect(hidden, negative_control=column, method="regression", **OPTIONS)
    assert effect.checks[-1].verdict == verdict


def test_a_sound_analysis_passes_placebo_and_stability():
    data, options, _ = designs.clustered(np.random.default_rng(0))
    effect = pb.estimate_effect(data, placebo=True, stability=True, method="regression", **options)
    assert [check.verdict for check in effect.stress_tests] == ["supports", "supports"]


def test_placebo_and_stability_catch_errors_that_are_too_small(monkeypatch):
    data, options, _ = designs.linear(np.random.default_rng(0))
    analysis = pb.estimate_effect(data, method="regression", **options).analysis
    honest = pb.Estimate.contributions.func
    monkeypatch.setattr(pb.Estimate, "contributions", property(lambda self: honest(self) / 8))
    assert stress.placebo(analysis.study, "regression").verdict == "contradicts"
    assert stress.stability(analysis, "regression").verdict == "contradicts"


def test_balance_is_contradicted_where_weighting_fails():
    rng = np.random.default_rng(0)
    x = rng.gamma(1, size=6000)
    t = rng.random(6000) < 0.1 + 0.8 * (x > 0.7)
    effect = pb.estimate_effect(
        {"x": x, "t": t, "y": x + rng.normal(size=6000)}, method="aipw", **OPTIONS
    )
    assert effect.checks[1].verdict == "supports"
    from sklearn.dummy import DummyClassifier

    blind = pb.estimate_effect({"x": x, "t": t, "y": 2 * x}, learner=DummyClassifier(), **OPTIONS)
    assert blind.checks[1].verdict == "contradicts"


def test_stress_tests_compare_the_same_arms_when_a_thin_one_was_left_out():
    data, options, _ = designs.three_arms(np.random.default_rng(0), n=600)
    data["t"][0] = "d"
    effect = pb.estimate_effect(data, placebo=True, stability=True, method="regression", **options)
    assert [check.verdict for check in effect.stress_tests] == ["supports", "supports"]


def test_stress_tests_move_the_units_of_a_large_table_of_counts_one_by_one():
    table = {"x": [0] * 4 + [1] * 4, "t": [0, 0, 1, 1] * 2, "y": [0, 1] * 4}
    counts = np.array([9, 3, 2, 2, 3, 2, 3, 8]) * 10_000_000
    effect = pb.estimate_effect(table, counts=counts, placebo=True, stability=True, **OPTIONS)
    assert [check.verdict for check in effect.stress_tests] == ["supports", "supports"]


def test_stability_allows_for_the_jackknifes_excess_with_learned_models():
    # Here the jackknife's variance is 3.3 times the reported one, though the design is sound.
    data, options, _ = designs.linear(np.random.default_rng([7, 1]), 300, 4)
    effect = pb.estimate_effect(data, stability=True, **options)
    assert {c.name: c.verdict for c in effect.checks}["Subsample stability"] == "supports"
