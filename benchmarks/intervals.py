"""Coverage and false alarms of the intervals and verdicts that no other benchmark measures.

    python -m benchmarks.intervals [--share SHARE] [--seed SEED] [WORD ...]

A word chooses the studies whose name or module holds it. `--share` scales the number of runs.
"""

import argparse
import time
from collections import defaultdict

import numpy as np
from scipy.special import bdtrc

import paribus as pb
from benchmarks import (  # noqa: F401  (they register their studies)
    intervals_datasets,
    intervals_effects,
    intervals_fairness,
    intervals_individuals,
)
from benchmarks.harness import header, rate_target, row, size, target
from benchmarks.intervals_claims import STUDIES


def measure(function, options, runs, seed):
    """For each claim, the share of its instances that were true or raised in each run."""
    shares, refused = defaultdict(list), 0
    for run in range(runs):
        try:
            claims = list(function(np.random.default_rng([seed, run]), **options))
        except pb.NotEstimable:
            refused += 1
            continue
        for name, kind, outcomes in claims:
            if outcomes:
                shares[name, kind].append(np.mean(outcomes))
    return shares, refused


def judge(label, kind, share, runs):
    if kind == "covers":
        rate_target(f"Coverage: {label}", share, runs, low=0.93)
    elif kind == "false alarms":
        rate_target(f"False alarms: {label}", share, runs, high=0.05)
    else:  # a correct test at exactly 5% would exceed 5% in half of all simulations
        holds = bdtrc(round(share * runs) - 1, runs, 0.05) > 0.01
        target(f"False alarms: {label}", f"{share:.1%} of {runs:,}", "5%, within chance", holds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--share", type=float, default=size(1, 0.004))
    parser.add_argument("--seed", type=int, default=7)
    arguments, seconds = parser.parse_args(), {}
    header("Study", "Interval or verdict", "Counted", "Runs", "Share")
    for function, variant, options, full in STUDIES:
        title = function.__name__.replace("_", " ") + f", {variant}" * bool(variant)
        if arguments.words and not any(
            word in f"{function.__module__} {title}" for word in arguments.words
        ):
            continue
        runs, started = max(round(full * arguments.share), 1), time.process_time()
        shares, refused = measure(function, options, runs, arguments.seed)
        seconds[title] = time.process_time() - started
        for (name, kind), each in shares.items():
            row(title, name, kind, f"{len(each):,}", f"{np.mean(each):.1%}")
            judge(f"{title}: {name}", kind, np.mean(each), len(each))
        if refused:
            row(title, "No answer", "refusals", f"{runs:,}", f"{refused / runs:.1%}")
        if not shares:
            target(f"Answers: {title}", "none", "some", False)
    print("\nCPU seconds:", "; ".join(f"{title} {spent:.1f}" for title, spent in seconds.items()))


if __name__ == "__main__":
    main()
