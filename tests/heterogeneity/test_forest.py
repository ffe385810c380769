import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV

import paribus as pb
from benchmarks.forest_designs import draw


def forest(n_estimators=200, **options):
    return pb.CausalForest(n_estimators, **{"n_jobs": 1} | options)


def study(seed=0, n=2000, slope=2.0):
    """The effect is 1 + slope × (a > 0), and b confounds."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(-1, 1, (n, 3)), columns=["c", "a", "b"])
    effect = 1 + slope * (table.a > 0).to_numpy()
    t = (rng.random(n) < expit(1.5 * table.b)).to_numpy()
    return table, 2 * table.b.to_numpy() + t * effect + rng.normal(size=n), t, effect


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


def holds(estimate, truth):
    return abs(estimate.estimate - truth) < 3 * estimate.std_error < 0.6


@pytest.fixture(scope="module")
def fitted():
    table, y, t, effect = study()
    return forest(400).fit(table, y, treatment=t), table, y, t, effect


def test_effects_and_intervals_recover_the_truth_under_confounding(fitted):
    model, *_, effect = fitted
    new, _, _, truth = study(1, 500)
    low, high = model.predict_interval(new)
    assert rmse(model.predict(new), truth) < 0.25
    assert rmse(model.oob_prediction_, effect) < 0.25
    assert np.mean((low < truth) & (truth < high)) > 0.93
    assert np.mean(high - low) < 2
    np.testing.assert_allclose((low + high) / 2, model.predict(new))
    assert np.all(model.predict_interval(new, level=0.8)[0] > low)


def test_design_n_is_covered():
    sample = draw("N", 2000, 0, 300)
    model = forest(1000).fit(sample.features, sample.outcome, treatment=sample.treatment)
    low, high = model.predict_interval(sample.new_features)
    assert np.mean((low < sample.truth) & (sample.truth < high)) > 0.9


def test_subgroup_averages_and_their_difference(fitted):
    model, table, *_ = fitted
    high, low = model.average_effect(table.a > 0), model.average_effect(table.a <= 0)
    assert holds(high, 3)
    assert holds(low, 1)
    assert holds(high - low, 2)
    assert (high - low).std_error == pytest.approx(np.hypot(high.std_error, low.std_error))
    assert holds(model.average_effect(target="att"), 2)


def test_the_average_agrees_with_estimate_effect(fitted):
    model, table, y, t, _ = fitted
    direct = pb.estimate_effect(
        table.assign(y=y, t=t), treatment="t", outcome="y", adjust=list(table), n_jobs=1
    )
    assert model.average_effect().interval == pytest.approx(direct.interval)


@pytest.mark.parametrize("target", ["ate", "overlap"])
def test_the_projection_of_a_step_has_the_slope_of_its_closed_form(fitted, target):
    projection = fitted[0].best_linear_projection(target=target)
    assert holds(projection["a"], 1.5)  # Cov(2·1(a > 0), a) / Var(a) = (1/2) / (1/3)
    assert holds(projection["b"], 0)
    assert holds(projection.intercept, 2)
    assert projection.p_value < 1e-6
    assert "(intercept)" in repr(projection)
    json.dumps(projection.to_dict())


def test_calibration_and_importance(fitted):
    model = fitted[0]
    test = model.test_calibration()
    assert test.p_value < 1e-6
    assert holds(test.slope, 1)
    assert "supports" in repr(test).lower()
    assert list(model.feature_names_in_) == ["c", "a", "b"]
    assert model.feature_importances_[1] > 0.95


def test_a_constant_effect_gives_flat_predictions_and_no_alarm():
    table, y, t, _ = study(2, slope=0)
    model, plain = (forest(calibrate=c).fit(table, y, treatment=t) for c in (True, False))
    assert model.test_calibration().p_value > 0.05
    assert rmse(model.predict(), 1) < rmse(plain.predict(), 1) < 0.3


def test_threads_column_order_and_saving_change_nothing():
    table, y, t, _ = study(n=5000)
    one = forest(20).fit(table, y, treatment=t)
    three = pickle.loads(pickle.dumps(forest(20, n_jobs=3).fit(table[["b", "c", "a"]], y, t)))
    for rows in (None, table):
        assert np.array_equal(one.predict_interval(rows), three.predict_interval(rows))
    assert np.array_equal(one.predict(table[:5]), one.predict(table)[:5])
    assert not np.array_equal(one.predict(), forest(20, random_state=1).fit(table, y, t).predict())


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_change_nothing(factor):
    table, y, t, _ = study(n=600)
    plain = forest(20).fit(table, y, treatment=t).predict()
    scaled = forest(20).fit(table * factor, y * factor, treatment=t).predict()
    np.testing.assert_allclose(scaled / factor, plain, atol=1e-3)


def test_scikit_learn_conventions(fitted):
    model, table, y, t, _ = fitted
    copy = clone(model).set_params(n_estimators=20)
    with pytest.raises(NotFittedError):
        copy.predict(table)
    copy.set_params(learner=(LinearRegression(), LogisticRegression()))
    copy.fit(table.assign(y=y, t=t), "y", treatment="t")
    assert copy.n_features_in_ == 3
    assert np.array_equal(copy.predict(table.to_numpy()), copy.predict(table))
    with pytest.raises(pb.DataError, match="2 columns, but 3"):
        copy.predict(table.to_numpy()[:, :2])


def test_a_grid_search_prefers_leaves_small_enough_to_see_the_step():
    table, y, t, _ = study(n=1500)
    search = GridSearchCV(forest(40), {"min_samples_leaf": [200, 5]}, cv=2, error_score="raise")
    search.fit(table.assign(t=t), y, treatment="t")
    flat, split = search.cv_results_["mean_test_score"]
    assert flat == pytest.approx(0, abs=0.01)
    assert 0.1 < split < 0.2  # the true effects would score 0.21 / 1.21, with e(1 − e) about 0.21


def test_three_arms_are_compared_with_the_control_in_their_own_labels():
    table, *_ = study(n=3000)
    rng = np.random.default_rng(0)
    arm = rng.choice(["none", "pill", "diet"], 3000)
    y = table.b + 5 * (arm == "pill") + 2 * table.a * (arm == "diet") + rng.normal(size=3000)
    model = forest().fit(table, y, treatment=arm)
    assert model.contrasts_ == [("diet", "none"), ("pill", "none")]
    assert rmse(model.predict(table), np.column_stack([2 * table.a, np.full(3000, 5)])) < 0.3
    assert holds(model.average_effect(treated="pill"), 5)
    with pytest.raises(pb.DataError, match="Name one of them"):
        model.average_effect()


def test_a_dose_gives_slopes_and_a_u_shape_is_refused():
    table, _, _, effect = study()
    rng = np.random.default_rng(0)
    dose, noise = table.b + rng.normal(size=2000), rng.normal(size=2000)
    model = forest().fit(table, effect * dose + 2 * table.b + noise, treatment=dose)
    assert rmse(model.predict(), effect) < 0.25
    assert holds(model.average_effect(table.a > 0), 3)
    with pytest.raises(pb.NotEstimable, match="bends"):
        forest().fit(table, (dose - table.b) ** 2 + noise, treatment=dose)


def test_an_instrument_removes_hidden_confounding():
    table, _, _, effect = study(n=4000)
    rng = np.random.default_rng(0)
    offer, hidden = rng.random(4000) < 0.5, rng.normal(size=4000)
    t = 2.0 * offer + hidden > 1
    y = effect * t + 1.5 * hidden + rng.normal(size=4000) / 2
    model = forest().fit(table, y, treatment=t, instrument=offer)
    assert (
        rmse(model.predict(), effect) < 0.45 < 1 < rmse(forest().fit(table, y, t).predict(), effect)
    )
    assert holds(model.average_effect(table.a > 0), 3)
    with pytest.raises(pb.NotEstimable, match="hardly moves"):
        forest().fit(table, y, treatment=t, instrument=rng.random(4000))


def test_intervals_are_unbounded_where_the_instrument_does_nothing():
    table, *_ = study(n=4000)
    rng = np.random.default_rng(0)
    offer, hidden = rng.random(4000) < 0.5, rng.normal(size=4000)
    t = np.where(table.a > 0, offer, hidden > 0)
    model = forest(400).fit(table, t + hidden, treatment=t, instrument=offer)
    low, high = model.predict_interval()
    assert np.mean((low < 1) & (high > 1)) > 0.9
    assert np.isfinite(low[table.a > 0.3]).mean() > 0.95


def test_intervals_widen_where_everyone_is_treated():
    table, _, _, _ = study(n=4000)
    rng = np.random.default_rng(0)
    certain = (table.a > 0.7).to_numpy()
    t = certain | (rng.random(4000) < 0.5)
    model = forest(400).fit(table, t + rng.normal(size=4000), treatment=t)
    low, high = model.predict_interval(table)
    assert np.mean((high - low)[table.a > 0.8]) > 2 * np.mean((high - low)[~certain])
    with pytest.raises(pb.NotEstimable, match="resemble nobody"):
        model.average_effect()


def test_many_labels_and_informative_gaps():
    table, _, t, _ = study(n=4000)
    rng = np.random.default_rng(0)
    town = rng.integers(40, size=4000)
    table["town"] = [f"town {k}" for k in town]
    table["noise"] = [f"code {k}" for k in rng.integers(40, size=4000)]
    table.loc[rng.random(4000) < 0.3, "c"] = np.nan
    effect = 2.0 * (town % 2) + 2 * table.c.isna().to_numpy()
    model = forest().fit(table, effect * t + rng.normal(size=4000), treatment=t)
    assert rmse(model.predict(table), effect) < 0.5
    importance = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert importance["noise"] < 0.05 < 0.2 < min(importance["town"], importance["c"])
    np.testing.assert_array_equal(model.predict(table[7:8]), model.predict(table)[7:8])
    with pytest.raises(pb.DataError, match="not seen at fit"):
        model.predict(table.assign(town="elsewhere"))


def test_weights_choose_the_population_at_any_scale():
    table, y, t, effect = study(n=3000)
    weights = np.where(table.a > 0, 4.0, 1.0)
    hidden = table[["b", "c"]]
    small, large = (forest(60).fit(hidden, y, t, weights=weights * s) for s in (2**-10, 2**20))
    assert abs(small.predict().mean() - np.average(effect, weights=weights)) < 0.2
    assert holds(small.average_effect(), 2.6)
    assert np.array_equal(small.predict_interval(), large.predict_interval())


def test_counts_equal_repeated_rows():
    table, y, t, _ = study(n=300)
    table = table.round()
    counts = np.random.default_rng(0).integers(0, 4, 300)
    rows = np.repeat(np.arange(300), counts)
    counted = forest(20).fit(table, y, t, counts=counts)
    repeated = forest(20).fit(table.iloc[rows], y[rows], t[rows])
    assert np.array_equal(counted.predict_interval(table), repeated.predict_interval(table))
    assert np.array_equal(np.isnan(counted.predict()), counts == 0)


def test_clusters_keep_copies_of_a_row_from_posing_as_evidence():
    table, y, t, _ = study(n=150, slope=0)
    rows = np.repeat(np.arange(150), 20)
    clustered = forest().fit(table.iloc[rows], y[rows], t[rows], cluster=rows)
    low, high = clustered.predict_interval(table)
    assert np.mean((low < 1) & (high > 1)) > 0.9
    assert clustered.test_calibration().p_value > 0.05
    assert clustered.average_effect().std_error > 0.14  # that of 150 units is 2 / √150


def test_missing_outcomes_are_modelled_and_still_get_effects():
    table, y, t, effect = study()
    y[(table.a > 0) & (np.arange(2000) % 2 == 0)] = np.nan
    model = forest().fit(table, y, treatment=t)
    assert rmse(model.predict(), effect) < 0.35
    assert holds(model.average_effect(), 2)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda a: a | {"X": a["X"].assign(copy=a["treatment"])}, pb.NotEstimable, "'copy'"),
        (lambda a: a | {"X": a["X"].assign(leak=a["y"])}, pb.DataError, "'leak' is a copy"),
        (lambda a: a | {"treatment": a["X"].a + a["X"].b > 0}, pb.NotEstimable, "cannot support"),
        (lambda a: a | {"treatment": np.ones(2000)}, pb.DataError, "nothing to compare"),
        (lambda a: a | {"treatment": 2 * a["X"].a}, pb.NotEstimable, "all but determine"),
        (lambda a: a | {"treatment": None}, pb.DataError, "treatment is missing"),
        (lambda a: a | {"y": a["y"][1:]}, pb.DataError, "1,999 values"),
        (lambda a: a | {"cluster": np.arange(2000) % 5}, pb.NotEstimable, "5 clusters"),
        (lambda a: a | {"counts": np.full(2000, 1000)}, pb.DataError, "too many to unfold"),
    ],
)
def test_what_cannot_be_answered_is_refused(change, error, words):
    table, y, t, _ = study()
    with pytest.raises(error, match=words):
        forest().fit(**change({"X": table, "y": y, "treatment": t}))
