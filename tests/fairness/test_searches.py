import numpy as np
import pytest

import paribus as pb


def model(seed, excess, n=4000):
    rng = np.random.default_rng(seed)
    data = {
        "age": rng.integers(18, 80, n),
        "site": rng.choice(list("pqrs"), n),
        "noise": rng.random(n),
    }
    wrong = rng.random(n) < 0.15 + excess * (data["age"] >= 60) * (data["site"] == "q")
    y = rng.random(n) < 0.5
    return data | {"y": y, "d": y ^ wrong, "id": [f"p{i}" for i in range(n)]}


def test_a_planted_subgroup_is_found_and_confirmed():
    result = pb.find_weak_subgroups(model(0, 0.4), label="y", prediction="d")
    worst = result.confirmed[0]
    assert worst.features == ("age", "site")
    assert "site = q" in worst.conditions
    assert worst.interval[0] < 0.4 < worst.interval[1]
    assert any("'id'" in note for note in result.notes)


def test_for_accuracy_worse_is_lower():
    result = pb.find_weak_subgroups(model(0, 0.4), label="y", prediction="d", metric="accuracy")
    assert result.confirmed[0].gap == pytest.approx(-0.4, abs=0.1)


def test_noise_is_proposed_but_not_confirmed():
    results = [
        pb.find_weak_subgroups(model(seed, 0, 800), label="y", prediction="d") for seed in range(40)
    ]
    assert all(result.candidates for result in results)
    assert sum(bool(result.confirmed) for result in results) <= 2


def test_proxies_alone_and_together():
    rng = np.random.default_rng(0)
    left, right, noise = rng.normal(size=(3, 3000))
    a = left * right > 0
    data = {
        "a": a,
        "left": left,
        "right": right,
        "noise": noise,
        "height": 1.0 * a + rng.normal(size=3000),
    }
    result = pb.find_proxies(data, group="a", n_jobs=1)
    assert [each.features for each in result.proxies] == [("left", "right"), ("height",)]
    low, high = result.proxies[1].interval
    assert low < 0.7602 < high  # Φ(1 / √2)
    assert result.together.auc > 0.9
    assert result.remainder.verdict == "not a proxy"


def test_a_proxy_for_one_of_several_groups():
    rng = np.random.default_rng(0)
    race = rng.choice(["x", "y", "z"], 1500, p=[0.6, 0.3, 0.1])
    area = np.where(
        (race == "z") & (rng.random(1500) < 0.8), "east", rng.choice(["north", "west"], 1500)
    )
    (proxy,) = pb.find_proxies({"race": race, "area": area}, group="race", n_jobs=1).proxies
    assert (proxy.group, proxy.auc) == ("z", pytest.approx(0.9, abs=0.06))


def test_a_small_gap_in_the_records_grows_unless_corrected():
    result = pb.simulate_feedback(rates=[10, 10], records=[102, 100], explore=0.1)
    # The first district gets 95% of patrols, so 9.5 records a round.
    assert result.naive.believed[-1, 0] == pytest.approx(
        (102 + 200 * 9.5) / (202 + 2000), abs=0.005
    )
    assert result.corrected.believed[-1, 0] == pytest.approx(0.5, abs=0.02)


def test_proportional_patrols_are_a_polya_urn():
    """The share is a martingale, and never forgets where it began."""
    result = pb.simulate_feedback(
        rates={"n": 1, "s": 1},
        records={"s": 10, "n": 30},
        policy="proportional",
        explore=0,
        runs=2000,
    )
    assert result.naive.believed[-1, 0] == pytest.approx(0.75, abs=0.01)


def test_there_is_no_feedback_if_everything_is_reported():
    result = pb.simulate_feedback(rates=[30, 10], records=[1, 9], reported=1)
    assert result.naive.believed[-1] == pytest.approx([0.75, 0.25], abs=0.005)
