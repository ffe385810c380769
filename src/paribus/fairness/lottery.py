"""Seeded draws that give the same person the same decision, call after call."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from paribus.data import Column, Floats, Ints
from paribus.fairness.curves import Curve
from paribus.fairness.rules import Rule
from paribus.fairness.tally import by_group_and_score, tie_blocks

GOLDEN = (5**0.5 - 1) / 2


def reach(rules: Sequence[Rule], curves: Sequence[Curve]) -> tuple[float, bool]:
    """The share of people decided by lottery, and whether many of them have the same score."""
    share, tied = 0.0, False
    for rule, curve in zip(rules, curves, strict=True):
        first, *_, last = curve.position(np.array(rule.thresholds * 2))
        share += float(np.sum(curve.mass[:, last] - curve.mass[:, first]))
        people = curve.units.sum(axis=0)
        tied |= bool(np.diff(people[first : last + 1]).max(initial=0) > max(people[-1] / 50, 5))
    return share, tied


def _uniform(texts: Iterable[str], random_state: int) -> Floats:
    digests = (hashlib.blake2b(f"{random_state} {t}".encode(), digest_size=8) for t in texts)
    bits = np.frombuffer(b"".join(d.digest() for d in digests), dtype="<u8")
    return bits.astype(np.float64) / 2.0**64


def draws_by_key(key: Column, random_state: int) -> Floats:
    """A uniform number for each row that depends on its key alone."""
    return _uniform(map(str, key.labels), random_state)[key.codes]


def draws_by_score(groups: list[str], codes: Ints, score: Floats, random_state: int) -> Floats:
    """A uniform number for each row, from its group and score.

    Rows that tie take turns around the unit interval, so the right share of them is selected.
    """
    order = by_group_and_score(codes, np.argsort(score, kind="stable"))
    first, run = tie_blocks(codes[order], score[order])
    heads = zip(codes[order[first]].tolist(), score[order[first]].tolist(), strict=True)
    start = _uniform((f"{groups[code]} {value + 0.0!r}" for code, value in heads), random_state)
    draws = np.empty(len(score))
    draws[order] = (start[run] + GOLDEN * (np.arange(len(run)) - first[run])) % 1
    return draws
