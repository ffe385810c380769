import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import paribus as pb
from benchmarks.fairness_honesty import true_performance

ROLES = {"label": "y", "score": "s", "groups": "g"}


def people(n=900, seed=0, digits=1):
    rng = np.random.default_rng(seed)
    g = rng.integers(3, size=n)
    y = 1 * (rng.random(n) < 0.3 + 0.1 * g)
    s = np.round(g / 2 + y * (0.8 + 0.4 * g) + rng.normal(size=n), digits)
    return pd.DataFrame({"g": np.array(list("abc"))[g], "y": y, "s": s})


def rates(data, chance):
    """A row for each group: its selection, true-positive and false-positive rates."""
    return np.array(
        [
            [
                chance[(data.g == g) & among].mean()
                for among in (data.y >= 0, data.y == 1, data.y == 0)
            ]
            for g in sorted(set(data.g))
        ]
    )


def test_credit_score_shares(shared):
    table = pd.read_csv(shared / "fico/fico.csv")
    mass = table.groupby("race").cdf_percent.diff().fillna(table.cdf_percent) * table.group_total
    bad = table.default_percent / 100
    data = pd.concat([table.assign(y=1, n=mass * (1 - bad)), table.assign(y=0, n=mass * bad)])
    policy = pb.fit_thresholds(
        data,
        label="y",
        score="score",
        groups="race",
        weights="n",
        break_even=0.82,
        constraint="single_threshold",
    )
    shares = [100 * each.share for each in policy.alternatives.values()]
    assert shares == pytest.approx([100, 99.35, 70.47, 92.90, 80.42], abs=0.01)
    assert policy.alternatives["none"].profit == pytest.approx(0.076450, abs=1e-6)
    assert policy.rules["Black"].thresholds == (41,)


def brute_force(data, columns, tolerance):
    """A linear programme over every threshold, with a bound on every pair of groups."""
    options = [(g, (data.g == g) & (data.s >= t)) for g in "abc" for t in [*set(data.s), np.inf]]
    gain = [np.mean(chosen * np.where(data.y, 2, -3)) for _, chosen in options]
    each = np.array([rates(data, chosen.to_numpy()) for _, chosen in options])
    gaps = [
        each[:, a, c] - each[:, b, c]
        for a, b in itertools.permutations(range(3), 2)
        for c in columns
    ]
    whole = [[g == group for g, _ in options] for group in "abc"]
    return -linprog(np.negative(gain), gaps, [tolerance] * len(gaps), whole, [1] * 3).fun


@pytest.mark.parametrize("tolerance", [0, 0.07])
@pytest.mark.parametrize(
    ("constraint", "columns"),
    [("demographic_parity", [0]), ("equal_opportunity", [1]), ("equalized_odds", [1, 2])],
)
def test_the_policy_is_the_exact_optimum(constraint, columns, tolerance):
    data = people(300, seed=len(constraint), digits=0)
    policy = pb.fit_thresholds(
        data,
        **ROLES,
        constraint=constraint,
        tolerance=tolerance,
        profit={"tp": 2, "fp": -3},
        pool_small_groups=False,
    )
    chance = policy.probabilities(data)
    assert np.ptp(rates(data, chance), axis=0)[columns].max() <= tolerance + 1e-7
    assert np.mean(chance * np.where(data.y, 2, -3)) == pytest.approx(policy.profit)
    assert policy.profit == pytest.approx(brute_force(data, columns, tolerance), abs=1e-7)


@pytest.mark.parametrize(
    ("constraint", "columns"), [("equal_opportunity", [1]), ("equalised_odds", [1, 2])]
)
def test_without_a_lottery_it_is_the_best_set_of_plain_thresholds(constraint, columns):
    data = people(400, digits=0)
    policy = pb.fit_thresholds(
        data,
        **ROLES,
        constraint=constraint,
        tolerance=0.2,
        randomise=False,
        pool_small_groups=False,
    )
    plain, best = data.to_records(), 0
    for cuts in itertools.product([*sorted(set(data.s)), np.inf], repeat=3):
        chosen = plain.s >= np.select([plain.g == g for g in "abc"], cuts)
        if (accuracy := np.mean(chosen == plain.y)) > best:
            best = accuracy if np.ptp(rates(plain, chosen), axis=0)[columns].max() <= 0.2 else best
    assert not policy.randomised
    assert np.mean(policy.predict(data) == data.y) == pytest.approx(best)


def test_one_threshold_below_all_of_a_groups_scores():
    data = people().assign(s=lambda d: d.s + 20 * (d.g == "c"))
    policy = pb.fit_thresholds(
        data, **ROLES, constraint="single_threshold", cost={"fn": 2, "fp": 1}
    )
    best = max(-np.mean(np.where(data.s >= t, 1 - data.y, 2 * data.y)) for t in set(data.s))
    assert policy.profit == pytest.approx(best)


def test_two_loan_populations_give_four_policies():
    rng = np.random.default_rng(0)
    g, y = rng.integers(2, size=20_000), rng.integers(2, size=20_000)
    data = pd.DataFrame(
        {"g": g, "y": y, "s": np.round((y - 0.5) * (1.5 + 1.5 * g) + rng.normal(size=20_000), 1)}
    )
    names = ("none", "single_threshold", "demographic_parity", "equal_opportunity")
    policies = [pb.fit_thresholds(data, **ROLES, constraint=c, break_even=0.75) for c in names]
    assert len({str(list(policy.rules.values())) for policy in policies}) == 4
    m = pb.measure_fairness(data, label="y", prediction=policies[3].predict(data), groups="g")
    assert m.verdict("equal_opportunity").startswith("no gap")
    assert m.verdict("predictive_parity") == "gap"


def test_decisions_repeat_and_meet_the_constraint_with_tied_scores():
    data = people(6000, digits=0).assign(id=np.arange(6000))
    policy = pb.fit_thresholds(data, **ROLES, constraint="equalised_odds")
    decisions = policy.predict(data)
    assert policy.randomised
    assert (pickle.loads(pickle.dumps(policy)).predict(data) == decisions).all()
    assert np.ptp(rates(data, decisions), axis=0)[1:].max() < 0.04
    other = pb.fit_thresholds(data, **ROLES, constraint="equalised_odds", random_state=1)
    assert (other.predict(data) != decisions).any()
    some = data.sample(500, random_state=0)
    assert (policy.predict(some, key="id") == policy.predict(data, key="id")[some.index]).all()
    alone = data[policy.probabilities(data) % 1 > 0].head(1)
    with pytest.raises(pb.DataError, match="key="):
        policy.predict(alone)


def test_a_decision_does_not_depend_on_the_other_rows():
    data = people(2000, digits=12)
    policy, some = pb.fit_thresholds(data, **ROLES, constraint="equalised_odds"), data[::-7]
    assert (policy.predict(some) == policy.predict(data)[some.index]).all()


def test_held_out_profit_shows_overfitting():
    rng = np.random.default_rng(0)
    noise = {
        "g": rng.integers(20, size=1200),
        "y": rng.integers(2, size=1200),
        "s": rng.random(1200),
    }
    policy = pb.fit_thresholds(noise, **ROLES, constraint=None, pool_small_groups=False)
    low, high = policy.alternatives["none"].held_out_interval
    assert low < 0.5 < high < policy.profit


def test_gains_and_losses_are_those_of_the_two_policies():
    data = people(30_000)
    fair, blind = (
        pb.fit_thresholds(data, **ROLES, constraint=c)
        for c in ("demographic_parity", "one_threshold")
    )
    change = rates(data, fair.probabilities(data)) - rates(data, blind.probabilities(data))
    assert fair.changes.readings["tpr"].estimate == pytest.approx(change[:, 1], abs=0.03)


def test_small_groups_do_not_get_noise_for_thresholds():
    shares, found = np.array([0.5, 0.4, 0.04, 0.03, 0.03]), []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        g, y = rng.choice(5, 1500, p=shares), rng.random(1500) < 0.4
        data = {"g": g, "y": y, "s": 1.2 * y + rng.normal(size=1500)}
        policies = (
            pb.fit_thresholds(data, **ROLES, constraint="equalised_odds", pool_small_groups=p)
            for p in (True, False)
        )
        found.append([true_performance(policy, np.zeros(5), shares) for policy in policies])
    (accuracy, gap), (chasing_accuracy, chasing_gap) = np.mean(found, axis=0)
    assert gap < 0.6 * chasing_gap
    assert accuracy > chasing_accuracy


def test_a_group_of_one_or_without_positives_still_gets_a_rule():
    extra = pd.DataFrame(
        {"g": ["one"] + ["none"] * 30, "y": [1] + [0] * 30, "s": np.linspace(-1, 1, 31)}
    )
    data = pd.concat([people(), extra])
    policy = pb.fit_thresholds(data, **ROLES)
    assert {"one", "none"} <= set(policy.pooled)
    assert policy.predict({"g": ["one", "none"], "s": [9, -9]}).tolist() == [1, 0]
    assert "one" not in [row["group"] for row in policy.to_dict()["held_out"]]
    with pytest.raises(pb.NotEstimable, match="only one outcome"):
        pb.fit_thresholds(data, **ROLES, pool_small_groups=False)


def test_counts_are_rows():
    data = people()
    counted = data.groupby(["g", "y", "s"]).size().reset_index(name="n")
    assert pb.fit_thresholds(counted, **ROLES, counts="n").profit == pytest.approx(
        pb.fit_thresholds(data, **ROLES).profit
    )


def test_what_cannot_be_decided_is_an_error():
    policy = pb.fit_thresholds(people(), **ROLES)
    with pytest.raises(pb.DataError, match="'z', not seen at fit"):
        policy.predict({"g": ["a", "z"], "s": [1, 1]})
    with pytest.raises(pb.DataError, match="empty in row 2"):
        policy.predict({"g": ["a", "b"], "s": [1, np.nan]})
    with pytest.raises(pb.DataError, match="check the signs"):
        pb.fit_thresholds(people(), **ROLES, profit={"tp": 1, "fp": 4})


def test_a_score_that_plainly_runs_the_wrong_way_is_refused():
    rng = np.random.default_rng(0)
    score = rng.random(600)
    data = {"y": 1 * (rng.random(600) < score), "s": 1 - score, "g": rng.choice(["a", "b"], 600)}
    with pytest.raises(pb.DataError, match="Negate the score"):
        pb.fit_thresholds(data, label="y", score="s", groups="g")
