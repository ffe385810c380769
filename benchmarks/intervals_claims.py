"""How a simulated study tells `benchmarks.intervals` which of a result's claims were true.

A study takes a generator and yields `covers` and `alarm` for one dataset.
"""

import numpy as np

STUDIES = []
NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
MASS = _WEIGHTS / _WEIGHTS.sum()


def study(runs, **variants):
    """Register a study with its number of runs, once for each variant's keyword arguments."""

    def register(function):
        for variant, options in (variants or {"": {}}).items():
            STUDIES.append((function, variant.replace("_", " "), options, runs))
        return function

    return register


def covers(name, *pairs, together=False):
    """Each pair is an interval, or a thing that has one, and its truth."""
    held = []
    for found, truth in pairs:
        low, high = getattr(found, "interval", found)
        held.append(low - 1e-9 <= truth <= high + 1e-9)
    return name, "covers", [all(held)] if together and held else held


def alarm(name, *raised, exact=False):
    """A verdict that would be false here. `exact` marks a test that spends the whole 5%."""
    return name, "test at 5%" if exact else "false alarms", [bool(each) for each in raised]


def verdict(result, name):
    """The verdict of the check of this name, or None."""
    return next((check.verdict for check in result.checks if check.name == name), None)


def contradicts(result, name, exact=False):
    return alarm(f"{name} check", verdict(result, name) == "contradicts", exact=exact)


def words(result):
    """The paragraphs of a result."""
    blocks = (block for section in result.sections() for block in section.blocks)
    return " ".join(getattr(block, "text", "") for block in blocks)


def coin(rng, chance, n=None):
    return (rng.random(n or np.shape(chance)) < chance) * 1
