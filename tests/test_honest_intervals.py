"""Intervals and verdicts that leave out a source of error show it in a few simulated studies."""

import numpy as np
import pytest

import paribus as pb
from benchmarks import intervals_datasets as datasets
from benchmarks import intervals_effects as effects
from benchmarks import intervals_fairness as fairness
from benchmarks.intervals_claims import words


def shares(study, runs, **options):
    found = {}
    for run in range(runs):
        for name, _, outcomes in study(np.random.default_rng([3, run]), **options):
            found.setdefault(name, []).extend(outcomes)
    return {name: np.mean(each) for name, each in found.items()}


def test_held_out_rates_hold_for_the_rules_that_are_handed_over():
    found = shares(fairness.thresholds, 25, constraint="equalised_odds")
    assert found["A rate"] > 0.88
    assert found["A change"] > 0.88


def test_counterfactuals_allow_for_the_fitting_of_the_model():
    found = shares(fairness.counterfactuals, 4, fitted=True)
    assert found["Mean change"] > 0.8
    assert not found["Not counterfactually fair"]


@pytest.mark.parametrize(
    "design", [{}, {"counts": np.full(600, 2)}, {"cluster": np.arange(600) // 5}]
)
def test_a_fitted_model_still_shows_plain_unfairness(design):
    model = pb.StructuralModel(fairness.WORLD)
    found = pb.counterfactual_fairness(
        model.sample(600), group="a", predictor="m", graph=model.graph, n_jobs=1, **design
    )
    low, high = found.switches[0].mean_change_interval
    assert 0.1 < high - low < 0.8
    assert "is not counterfactually fair" in words(found)


def test_a_cross_validated_auc_of_noise_has_twice_the_variance():
    rng, z = np.random.default_rng(0), []
    for _ in range(80):
        table = {"site": rng.integers(2, size=300), "label": rng.integers(2, size=300)}
        audit = pb.audit_dataset(
            table, label="label", groups="site", embeddings=rng.normal(size=(300, 5)), n_jobs=1
        )
        readings = (
            r
            for f in audit.findings
            for k, r in f.overall.items()
            if "minus" not in k and "AUC" in k
        )
        z += [(r.estimate - 0.5) / r.std_error for r in readings]
    assert 0.8 < np.sqrt(np.mean(np.square(z))) < 1.15


def test_a_true_model_is_seldom_said_to_mean_different_things():
    pytest.importorskip("torch")
    assert shares(datasets.invariant_training, 400)["Invariance check"] < 0.065


def test_squared_errors_of_a_small_group_are_covered():
    rng = np.random.default_rng(0)
    data = {"g": np.repeat(np.arange(25), 40), "s": np.linspace(0, 1, 1000)}
    held = []
    for _ in range(400):
        data["y"] = data["s"] + (rng.gamma(4, 0.5, 1000) - 2) * np.where(data["g"] < 5, 1, 0.2)
        found = pb.measure_fairness(data, groups="g", label="y", score="s", metrics="rmse")
        low, high = found.breakdowns[0].readings["rmse"].limits(0.95)
        held.append(((low < 1) & (high > 1))[:5])
    assert np.mean(held) > 0.93


def test_a_reversal_of_no_effect_is_not_asserted():
    rng, said = np.random.default_rng(0), []
    for _ in range(20):
        x = rng.integers(2, size=400)
        data = {"x": x, "t": rng.random(400) < 0.3 + 0.4 * x, "y": 2 * x + rng.normal(size=400)}
        said.append(words(pb.estimate_effect(data, treatment="t", outcome="y", adjust="x")))
    reversals = ["could be chance:" in text for text in said if "Simpson's" in text]
    assert len(reversals) > 4
    assert sum(reversals) >= len(reversals) - 1


def test_the_e_value_of_a_flat_curve_allows_for_the_choice_of_doses():
    assert shares(effects.dose_without_effect, 6)["E-value above 1 for the interval"] == 0


def test_the_calibration_slope_is_centred_where_the_effect_is_constant():
    rng, z = np.random.default_rng(0), []
    for _ in range(30):
        x, t = rng.integers(4, size=(400, 1)), rng.integers(2, size=400)
        forest = pb.CausalForest(100, n_jobs=1).fit(x, t + rng.normal(size=400), treatment=t)
        slope = forest.test_calibration().slope
        z.append(slope.estimate / slope.std_error)
    assert abs(np.mean(z)) < 0.5
