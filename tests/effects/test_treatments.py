"""Several arms, doses, subgroups, experiments, matching and comparisons."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import paribus as pb
from benchmarks import designs
from paribus.effects.methods import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_three_arms_get_contrasts_by_arm(method):
    data, options, truth = designs.three_arms(np.random.default_rng(0))
    effect = pb.estimate_effect(data, method=method, **options)
    assert set(effect.contrasts) == set(truth)
    for labels, contrast in effect.contrasts.items():
        low, high = effect.simultaneous_intervals[labels]
        assert low < contrast.interval[0] < contrast.interval[1] < high
        assert abs(contrast.estimate - truth[labels]) < 3 * contrast.std_error < 0.5
    assert effect.contrast("a", "b").estimate == pytest.approx(-effect.contrasts["b", "a"].estimate)
    with pytest.raises(pb.DataError, match="several arms"):
        _ = effect.estimate


def test_two_named_arms_give_one_effect_in_the_whole_population():
    data, options, _ = designs.three_arms(np.random.default_rng(1), n=3000)
    data["y"] += 2 * data["x0"] * (data["t"] == "b")  # averages zero only if arm c is counted too
    effect = pb.estimate_effect(data, treated="b", control="a", **options)
    assert effect.estimate == pytest.approx(5, abs=0.17)


def test_a_u_shaped_dose_gives_the_curve():
    data, options, truth = designs.dose(np.random.default_rng(0))
    effect = pb.estimate_effect(data, **options)
    low, high = effect.band
    assert np.all((low < truth(effect.doses)) & (truth(effect.doses) < high))
    assert np.median(high - low) < 0.6
    assert effect.contrast(1.5, 0).estimate == pytest.approx(2.25, abs=0.4)
    with pytest.raises(pb.DataError, match="curve"):
        _ = effect.estimate
    with pytest.raises(pb.NotEstimable, match="outside"):
        effect.at(9)
    assert pb.estimate_effect(data, method="dml", **options).checks[0].verdict == "contradicts"


def test_a_dose_that_the_covariates_nearly_fix_gets_a_slope_and_no_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    dose = x + 0.2 * rng.normal(size=2000)
    data = {"x": x, "t": dose, "y": 2 * dose + x + rng.normal(size=2000)}
    options = {"treatment": "t", "outcome": "y", "adjust": ["x"]}
    with pytest.raises(pb.NotEstimable, match="method='dml'"):
        pb.estimate_effect(data, **options)
    slope = pb.estimate_effect(data, method="dml", **options)
    assert slope.interval[0] < 2 < slope.interval[1]


@pytest.mark.parametrize("method", ["aipw", "regression", "matching"])
def test_subgroups_get_their_own_effects_and_a_test(method):
    data, options, _ = designs.weighted(np.random.default_rng(0))
    data["half"] = np.arange(1600) % 2
    effect = pb.estimate_effect(data, by="x3", method=method, **options)
    for label, truth in ((0, 1), (1, 3)):
        assert (
            abs(effect.subgroups[label].estimate - truth)
            < 3 * effect.subgroups[label].std_error
            < 0.4
        )
    assert effect.heterogeneity_p_value < 1e-6
    assert (
        pb.estimate_effect(data, by="half", method=method, **options).heterogeneity_p_value > 0.01
    )


def test_a_subgroup_with_one_arm_is_named_and_the_rest_answered():
    data, options, _ = designs.linear(np.random.default_rng(0))
    data["ward"] = np.where((np.arange(1000) < 20) & (data["t"] == 1), "tiny", "main")
    effect = pb.estimate_effect(data, by="ward", **options)
    assert list(effect.subgroups) == ["main"]
    assert "ward = tiny: Fewer than 5 rows" in str(effect)


def test_covariates_sharpen_an_experiment_and_check_its_randomisation():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=1000), rng.random(1000) < 0.5
    data = {"x": x, "t": t, "y": t + 3 * x + rng.normal(size=1000), "skewed": x + 0.5 * t}
    options = {"treatment": "t", "outcome": "y", "adjust": []}
    plain, sharp = (
        pb.estimate_effect(data, **options),
        pb.estimate_effect(data, covariates="x", **options),
    )
    assert sharp.std_error == pytest.approx(plain.std_error / np.sqrt(10), rel=0.1)
    assert (sharp.checks[0].verdict, sharp.sensitivity) == ("supports", None)
    assert (
        pb.estimate_effect(data, covariates="skewed", **options).checks[0].verdict == "contradicts"
    )


def test_mahalanobis_pairs_are_the_nearest_and_the_estimate_is_bias_corrected():
    data, options, _ = designs.linear(np.random.default_rng(0), n=400)
    effect = pb.estimate_effect(
        data, method="matching", distance="mahalanobis", target="att", **options
    )
    x, y = np.column_stack([data[c] for c in options["adjust"]]), data["y"]
    treated, controls = np.flatnonzero(data["t"] == 1), np.flatnonzero(data["t"] == 0)
    distances = cdist(x[treated], x[controls], "mahalanobis", VI=np.linalg.inv(np.cov(x.T)))
    nearest = controls[distances.argmin(axis=1)]
    np.testing.assert_array_equal(effect.pairs, np.column_stack([treated, nearest]))
    slopes = np.linalg.lstsq(np.c_[np.ones(400), x][controls], y[controls])[0][1:]
    assert effect.estimate == pytest.approx(
        np.mean(y[treated] - y[nearest] - (x[treated] - x[nearest]) @ slopes)
    )


def test_a_caliper_says_whom_it_leaves_out():
    data, options, _ = designs.linear(np.random.default_rng(0), n=400)
    effect = pb.estimate_effect(data, method="matching", caliper=0.01, target="att", **options)
    n_treated = data["t"].sum()
    assert f"less the {n_treated - len(effect.pairs)} of {n_treated} units" in effect.population


def test_exact_matching_shares_ties_and_drops_the_unmatched():
    data = {
        "x": list("aaaabbbbc"),
        "t": [1, 1, 0, 0, 1, 0, 0, 0, 1],
        "y": [5, 7, 1, 3, 9, 2, 3, 7, 99],
    }
    options = {"method": "matching", "distance": "exact", "target": "att"}
    effect = pb.estimate_effect(data, treatment="t", outcome="y", adjust="x", **options)
    assert effect.estimate == pytest.approx((3 + 5 + 5) / 3)
    assert effect.pairs.tolist() == [[0, 2], [0, 3], [1, 2], [1, 3], [4, 5], [4, 6], [4, 7]]


def test_a_comparison_holds_each_method_and_the_benchmark():
    data, options, _ = designs.linear(np.random.default_rng(0))
    trial = {"t": [1, 1, 1, 0, 0, 0], "y": [2, 3, 4, 1, 2, 3]}
    comparison = pb.compare_methods(data, experiment=trial, **options)
    assert list(comparison.estimates) == list(METHODS)
    for name in ("ipw", "aipw"):
        assert (
            comparison.estimates[name].estimate
            == pb.estimate_effect(data, method=name, **options).estimate
        )
    assert comparison.experiment[0] == pytest.approx(1)
    labels = [label.get_text() for label in comparison.plot().axes[0].get_yticklabels()]
    assert {"Experiment", "Matching", "Raw comparison"} <= set(labels)


def curve_of(dose, y, **more):
    return pb.estimate_effect(
        {"t": dose, "y": y, **more}, treatment="t", outcome="y", adjust=list(more)
    )


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng: rng.lognormal(0, 1.5, 2000), np.log),
        (lambda rng: np.r_[9999, rng.uniform(0, 10, 1999)], np.sin),
        (lambda rng: rng.poisson(9, 2000), np.sqrt),
    ],
    ids=["skewed", "wild cell", "count"],
)
def test_awkward_doses_stay_in_their_band(draw, truth):
    rng = np.random.default_rng(0)
    dose = draw(rng)
    effect = curve_of(dose, truth(dose) + 0.4 * rng.normal(size=2000))
    assert np.all((effect.band[0] < truth(effect.doses)) & (truth(effect.doses) < effect.band[1]))


def test_a_jump_from_no_dose_is_kept():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    exposed = rng.random(2000) < 1 / (1 + np.exp(-x))
    effect = curve_of(exposed * rng.gamma(2, 5, 2000), 3 * exposed + x + rng.normal(size=2000), x=x)
    assert effect.contrast(3, 0).estimate == pytest.approx(3, abs=0.3)
    assert effect.doses[0] == 0


def test_a_stray_arm_is_named_and_the_rest_compared():
    data, options, truth = designs.three_arms(np.random.default_rng(0))
    data["t"][0] = "d"
    effect = pb.estimate_effect(data, **options)
    assert set(effect.contrasts) == set(truth)
    assert effect.notes == ("Left out of the comparisons, with too few outcomes: t = d.",)


def test_a_control_is_not_guessed_from_its_first_word():
    data = {"t": ["Usual care plus drug", "Standard care"] * 10, "y": range(20)}
    with pytest.raises(pb.DataError, match="treated="):
        pb.estimate_effect(data, treatment="t", outcome="y", adjust=[])


def test_unknown_outcomes_are_not_counted_as_no():
    data = {"t": [0, 1] * 9, "y": ["yes", "no", "unknown"] * 6}
    with pytest.raises(pb.DataError, match="'unknown', which would count as not 'yes'"):
        pb.estimate_effect(data, treatment="t", outcome="y", adjust=[], positive="yes")
