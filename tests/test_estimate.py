import numpy as np
import pytest
from scipy import stats

import paribus as pb
from paribus.data import Sampling
from paribus.stats.estimate import joint_p_value, simultaneous_level

RNG = np.random.default_rng(0)
X, Y = RNG.normal(3, 1, (2, 400))
ROWS = Sampling(400)
mean = pb.Estimate.mean


def test_a_mean_has_the_textbook_error():
    assert mean(X, ROWS).std_error == pytest.approx(stats.sem(X))
    assert mean(X, ROWS).interval == pytest.approx(
        stats.ttest_1samp(X, 0).confidence_interval(), abs=1e-3
    )


def test_a_difference_on_the_same_rows_is_paired():
    assert (mean(X, ROWS) - mean(Y, ROWS)).p_value == pytest.approx(
        stats.ttest_rel(X, Y).pvalue, abs=1e-3
    )


def test_a_ratio_has_the_jackknife_error():
    left_out = (X.sum() - X) / (Y.sum() - Y)
    assert (mean(X, ROWS) / mean(Y, ROWS)).std_error == pytest.approx(
        np.sqrt(399 * left_out.var()), rel=1e-3
    )


def test_counts_are_repeated_rows():
    counts = RNG.integers(1, 6, 400)
    counted = mean(X, Sampling(400, counts.astype(float)))
    repeated = mean(np.repeat(X, counts), Sampling(counts.sum()))
    assert counted.interval == pytest.approx(repeated.interval)


def test_equal_clusters_count_as_their_means():
    clustered = mean(X, Sampling(400, cluster=np.arange(400) // 20))
    assert clustered.std_error == pytest.approx(stats.sem(X.reshape(20, 20).mean(axis=1)))
    assert clustered.degrees_of_freedom <= 19


def test_a_few_rows_carrying_the_error_widen_the_interval():
    assert mean(X, ROWS, among=np.arange(400) < 6).degrees_of_freedom < 12


def test_simultaneous_intervals_run_from_one_test_to_sidak():
    same = [mean(X * k, ROWS) for k in (1, 2, 3)]
    apart = [mean(X, ROWS, np.arange(400) % 4 == k) for k in range(4)]
    assert simultaneous_level(same) == pytest.approx(0.95, abs=0.003)
    assert simultaneous_level(apart) == pytest.approx(0.95**0.25, abs=0.002)


def test_the_joint_test_keeps_its_size():
    rng, rows = np.random.default_rng(1), Sampling(60)
    p = [joint_p_value([mean(x, rows) for x in rng.normal(size=(4, 60))]) for _ in range(600)]
    assert 0.025 < np.mean(np.array(p) < 0.05) < 0.075


def test_estimates_from_different_analyses_do_not_combine():
    with pytest.raises(pb.DataError, match="separate analyses"):
        mean(X, ROWS) - mean(Y, Sampling(400))
