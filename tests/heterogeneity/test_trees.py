import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from paribus.heterogeneity import bags, ensemble, leaves
from paribus.heterogeneity.binning import MISSING, find_bins
from tests.heterogeneity import oracle


def training_set(seed, n=400, *, gaps=False, weights=False, instrument=False, cluster=None):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n, 3))
    features[:, 2] = features[:, 2].round()
    z = (rng.random(n) < 0.5) - 0.5 + 0.01 * rng.normal(size=n)
    w = z + rng.normal(size=n) / 3 if instrument else z
    y = w * 2 * (features[:, 0] > 0) + rng.normal(size=n)
    if gaps:
        features[rng.random((n, 3)) < [0.2, 0, 0.1]] = np.nan
    weight = rng.uniform(0.2, 2, n) if weights else np.ones(n)
    bins = find_bins(features, np.zeros(3, dtype=bool))
    values = np.column_stack([y, w, z, weight])
    return features, bags.Training(bins.encode(features), bins.levels, values, cluster, 5, 3)


def members(bits, n):
    return np.flatnonzero(np.unpackbits(bits, bitorder="little")[:n])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("variant", [None, "gaps", "weights", "instrument"])
def test_a_tree_matches_the_brute_force_grower(seed, variant):
    features, training = training_set(seed, **({variant: True} if variant else {}))
    rows = np.arange(400, dtype=np.uint32)
    choosing, filling = rows[:200], rows[200 : 240 if seed else 400]  # 40 rows force pruning
    bits = np.packbits(np.isin(rows, filling), bitorder="little")
    tree = bags.grow_tree(training, choosing, bits, seed, np.zeros(3))
    expected = oracle.neighbour_weights(features, training.values, choosing, filling, 5)
    assert len(tree.splits) >= 3
    found = tree.moments[leaves.route(*tree[:2], training.offsets, training.codes, rows), :2]
    np.testing.assert_allclose(found, expected @ training.values[:, :2], atol=1e-5)


def test_a_forest_matches_the_brute_force_forest_out_of_bag():
    n, n_bags = 240, 6
    features, training = training_set(7, n, weights=True)
    y, w = training.values[:, :2].T
    matrices, out = [], []
    for number in range(n_bags):
        bag = bags.grow_bag(training, bags.bag_seeds(3, n_bags), number)
        drawn = np.setdiff1d(np.arange(n), members(bag.left_out, n))
        out.append(~np.isin(np.arange(n), drawn))
        for bits in bag.filling:
            filling = members(bits, n)
            choosing = np.setdiff1d(drawn, filling)
            matrix = oracle.neighbour_weights(features, training.values, choosing, filling, 5)
            matrices.append(matrix * out[-1][:, None])
    trees, count = np.array(matrices), np.sum(out, axis=0)
    strength = (trees @ w).sum(axis=0)
    plain = (trees @ y).sum(axis=0) / strength
    smoothed = (trees @ (w * plain)).sum(axis=0) / strength
    errors = trees @ (2 * y - w * plain) - (2 * plain - smoothed) * (trees @ w)
    errors /= strength / (2 * count)
    across = (errors[::2] * errors[1::2]).sum(axis=0) / count
    variance = ensemble.debiased(across, (errors**2).sum(axis=0) / (2 * count), count)

    found = ensemble.fit_ensemble(
        training, n_bags, calibrated=True, random_state=3, n_jobs=1, advance=lambda share: None
    ).out_of_bag
    np.testing.assert_allclose(found.plain, plain, atol=1e-5)
    np.testing.assert_allclose(found.smoothed, smoothed, atol=1e-5)
    np.testing.assert_allclose(found.variance, variance, rtol=1e-3)


def test_clusters_stay_whole_in_every_draw():
    cluster = np.random.default_rng(0).permutation(np.arange(400) % 40)
    _, training = training_set(0, cluster=cluster)
    for number in range(4):
        bag = bags.grow_bag(training, bags.bag_seeds(0, 4), number)
        left_out, *fillings = (members(bits, 400) for bits in (bag.left_out, *bag.filling))
        assert [len(rows) for rows in (left_out, *fillings)] == [200, 100, 100]
        for rows in (left_out, *fillings):
            assert len(np.unique(cluster[rows])) == len(rows) / 10
        assert not np.intersect1d(left_out, fillings).size
        assert not np.array_equal(*fillings)


def test_every_half_sample_is_equally_likely():
    _, training = training_set(0, 6)
    seeds = bags.bag_seeds(0, 4000)
    drawn = [bags.grow_bag(training, seeds, number).left_out[0] for number in range(0, 4000, 2)]
    counts = np.unique(drawn, return_counts=True)[1]
    assert len(counts) == 20
    assert stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("across", [-0.3, -0.02, 0.0, 0.05, 0.5])
def test_the_variance_is_the_mean_of_a_truncated_normal_and_never_zero(across):
    noise = np.sqrt((1 + across**2) / 500)
    expected = stats.truncnorm.mean(-across / noise, np.inf, across, noise) + 1 / 1000
    assert ensemble.debiased(*np.array([[across], [1.0], [500]]))[0] == pytest.approx(expected)


@given(st.lists(st.floats(-1e300, 1e300, width=64) | st.just(np.nan), min_size=1, max_size=30))
def test_bins_keep_the_order_of_values_and_tell_them_apart(values):
    column = np.array(values)
    codes = find_bins(column[:, None], np.array([False])).encode(column[:, None])[0]
    known = ~np.isnan(column)
    assert np.all(codes[~known] == MISSING)
    assert np.array_equal(codes[known], np.unique(column[known], return_inverse=True)[1])


def test_a_feature_with_more_values_than_bins_fills_them_evenly():
    column = np.random.default_rng(0).lognormal(size=(200_000, 1))
    sizes = np.bincount(find_bins(column, np.array([False])).encode(column)[0])
    assert 65_000 < len(sizes) <= MISSING
    assert sizes.max() <= 8


KERNEL = """
from paribus.runtime.compiled import njit
__name__ = "paribus.trial"
import sys; sys.modules[__name__] = sys.modules["kernel"]
@njit
def double(x):
    return 2 * x
"""


@pytest.mark.parametrize("writable_home", [True, False])
def test_compilation_is_announced_and_cached_from_a_read_only_install(tmp_path, writable_home):
    (tmp_path / "kernel.py").write_text(KERNEL)
    # A file in the way stops a folder from being made, even for root.
    (tmp_path / "__pycache__").touch()
    home = tmp_path / ("home" if writable_home else "__pycache__")
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    environment.pop("NUMBA_CACHE_DIR", None)

    def run():
        command = [sys.executable, "-c", "import kernel; assert kernel.double(2) == 4"]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        ).stderr

    first = run()
    assert "compiling" in first
    assert run() == "" if writable_home else "NUMBA_CACHE_DIR" in first
