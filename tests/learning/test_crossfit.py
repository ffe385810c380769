import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC

import paribus as pb
from paribus.learning import CrossFitter, smooth


def fitter(x, *, weights=None, cluster=None, **options):
    dataset = pb.Dataset.load(x, weights=weights, cluster=cluster)
    return CrossFitter(dataset.features(dataset.columns), dataset.sampling, repeats=1, **options)


@pytest.mark.parametrize(
    ("truth", "bar"),
    [
        (lambda x: x[:, 0] - 2 * x[:, 1], 0.01),
        (lambda x: np.sin(2 * x[:, 0]) + x[:, 1] ** 2 / 2, 0.06),
        (lambda x: x[:, 0] * x[:, 1], 0.02),
        (lambda x: 2.0 * ((x[:, 0] > 0) & (x[:, 1] > 0)), 0.02),
        (lambda x: 2.0 * ((x[:, 0] < -0.7) | (x[:, 1] > 0.4)) + x[:, 2], 0.02),
        (lambda x: 3.0 * ((x[:, 0] < 0.3) & (x[:, 1] > -0.2) & (x[:, 2] > -0.5)), 0.05),
        (lambda x: x[:, 1] + 2.0 * (x[:, 0] > 0.4), 0.02),
        (lambda x: 3 * np.exp(0.3 * x.sum(axis=1)), 0.05),
    ],
    ids=["line", "curves", "product", "corner", "either", "box", "jump", "multiplicative"],
)
def test_the_default_learner_recovers_common_shapes(truth, bar):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 5))
    model = fitter(x).fit(truth(x) + rng.normal(size=2000))
    assert np.mean((model.held_out - truth(x)) ** 2) < bar
    new = rng.normal(size=(500, 5))
    predicted = pickle.loads(pickle.dumps(model)).predict(fitter(new).features)
    assert np.median((predicted - truth(new)) ** 2) < bar


def test_features_that_cannot_be_split_give_the_mean():
    y = np.random.default_rng(0).normal(3, size=400)
    t = np.arange(400) % 2
    effect = pb.MetaLearner("t").fit({"x": np.ones(400)}, y + t, treatment=t).predict({"x": [1]})
    assert effect[0] == pytest.approx(1 + y[1::2].mean() - y[::2].mean(), abs=0.05)


def test_a_faint_rule_of_three_conditions_is_found_beside_a_stronger_one():
    errors = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(2000, 6))
        x[:, 2] = 0.6 * x[:, 0] + 0.8 * x[:, 2]
        faint = (x[:, 2] > 0) & (x[:, 3] < 0.4) & (x[:, 4] > 0)
        truth = 2.0 * ((x[:, 0] > 0.2) & (x[:, 1] > 0)) + 1.1 * faint
        errors.append(fitter(x).fit(truth + rng.normal(size=2000)).held_out - truth)
    # Without its third condition, the faint rule alone would leave 0.05.
    assert np.mean(np.square(errors)) < 0.035


@pytest.mark.parametrize("learner", [None, KNeighborsRegressor(1)])
def test_no_row_is_predicted_from_its_own_cluster(learner):
    rng = np.random.default_rng(1)
    cluster = np.repeat(np.arange(150), 8)
    x, y = rng.normal(size=(150, 4))[cluster], rng.normal(size=150)[cluster]
    held_out = fitter(x, cluster=cluster, learner=learner).fit(y).held_out
    assert np.mean((y - held_out) ** 2) > 0.95 * y.var()


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_with_no_signal_gets_no_extreme_probability(seed):
    rng = np.random.default_rng(seed)
    chances = fitter(rng.gamma(2, size=(1500, 9))).fit(rng.random(1500) < 0.03).held_out
    assert 0.002 < chances.min() <= chances.max() < 0.25


def test_thinning_crowded_classes_leaves_probabilities_right(monkeypatch):
    monkeypatch.setattr(smooth, "MAX_CELL_ROWS", 1000)
    rng = np.random.default_rng(2)
    x = rng.normal(size=(21_000, 2))
    truth = expit(-3 + x[:, 0])
    assert np.abs(fitter(x).fit(rng.random(len(x)) < truth).held_out - truth).mean() < 0.008


@pytest.mark.parametrize("learner", [None, LinearRegression()])
def test_weights_reach_the_learner(learner):
    rng = np.random.default_rng(3)
    x, heavy = rng.normal(size=(1000, 1)), np.arange(1000) % 2
    model = fitter(x, weights=1 + 8 * heavy, learner=learner).fit(10.0 * heavy + x[:, 0])
    assert np.mean(model.held_out - x[:, 0]) == pytest.approx(9, abs=0.2)


def test_missing_values_and_labels_are_informative():
    rng = np.random.default_rng(4)
    gone, label = rng.random(800) < 0.3, rng.integers(5, size=800)
    x = {"a": np.where(gone, np.nan, rng.normal(size=800)), "b": np.array(list("vwxyz"))[label]}
    truth = 2 * gone + np.array([0, 3, -1, 2, 1])[label]
    assert np.mean((fitter(x).fit(truth + rng.normal(size=800)).held_out - truth) ** 2) < 0.03


def test_the_thread_count_changes_nothing():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(4000, 4))
    y = (x[:, 0] > 0) * (x[:, 1] > 0) + rng.normal(size=4000)
    one, many = (fitter(x, n_jobs=n).fit(y).held_out for n in (1, 3))
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize(
    ("learner", "weights", "message"),
    [
        (LinearSVC(), None, "no probabilities"),
        (LogisticRegression, None, "Give a scikit-learn estimator"),
        (KNeighborsRegressor(), np.arange(1, 101), "takes no sample_weight"),
    ],
)
def test_an_unsuitable_learner_is_refused(learner, weights, message):
    x = np.random.default_rng(6).normal(size=(100, 2))
    with pytest.raises(pb.DataError, match=message):
        fitter(x, learner=learner, weights=weights).fit(x[:, 0] > 0)
