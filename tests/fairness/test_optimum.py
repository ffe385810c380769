import numpy as np
import pytest

from paribus.fairness.curves import Curve
from paribus.fairness.optimum import Corners, along_fronts, within_hulls
from paribus.fairness.rules import Payoff


def random_curve(rng):
    steps = rng.integers(0, 4, size=(2, rng.integers(1, 30))).astype(float)
    steps[:, rng.integers(steps.shape[1])] += 1
    units = np.cumsum(np.pad(steps, ((0, 0), (1, 1))), axis=1)
    return Curve(np.r_[np.inf, -np.arange(steps.shape[1]), -np.inf], units / 100, units)


def corners(curves, rates, payoff):
    return [Corners(np.array([c.rates[r] for r in rates]), payoff.gain(c)) for c in curves]


def total(groups, chances):
    return sum(group.gain @ each for group, each in zip(groups, chances, strict=True))


@pytest.mark.parametrize("rate", ["selection_rate", "tpr"])
@pytest.mark.parametrize("tolerance", [0, 0.05, 1])
def test_the_search_along_fronts_equals_a_linear_programme_over_every_threshold(rate, tolerance):
    rng = np.random.default_rng(0)
    for _ in range(40):
        curves = [random_curve(rng) for _ in range(rng.integers(1, 6))]
        payoff = Payoff(tp=rng.choice([0.2, 1, 5]))
        fronts = corners([c.front for c in curves], [rate], payoff)
        every = corners(curves, [rate], payoff)
        found = along_fronts(fronts, tolerance)
        best = within_hulls(every, tolerance)
        assert total(fronts, found) == pytest.approx(total(every, best), abs=1e-8)
        assert all(each.min() >= 0 and each.sum() == pytest.approx(1) for each in found)
        reached = [group.rates[0] @ each for group, each in zip(fronts, found, strict=True)]
        assert np.ptp(reached) <= tolerance + 1e-9
