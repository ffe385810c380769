"""Invariant causal prediction: the predictors that every invariant set holds."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from paribus.data import Dataset, Floats, open_table
from paribus.data.identifiers import counts_rows
from paribus.data.sampling import generator
from paribus.data.streams import Stream, load
from paribus.errors import DataError, NotEstimable, check_choice, listing
from paribus.invariance import search
from paribus.invariance.hidden import Inversion
from paribus.invariance.linear import linear_verdicts
from paribus.invariance.logistic import Logits
from paribus.invariance.problem import Problem, name_roles, pose
from paribus.invariance.result import InvariantCauses
from paribus.invariance.sandwich import pooled_fit, require_clusters, sandwich_verdicts
from paribus.invariance.screening import screen
from paribus.invariance.verdicts import Findings
from paribus.results import recorded
from paribus.runtime import limits
from paribus.runtime.threads import serial_blas, thread_count

# As many predictors as each test gets through in seconds, or with a learner in about a minute.
MOST_PREDICTORS = {"linear": 20, "logistic": 13, "sandwich": 10, "hidden": 10, "nonlinear": 8}
CEILING = limits.SUBSETS.most.bit_length() - 1
# The memory that a search takes for each row, and for each predictor of a row.
ROW_BYTES, COLUMN_BYTES = 250, 70


@recorded
def find_invariant_causes(
    data: Any,
    *,
    outcome: Any,
    environment: Any,
    predictors: str | Iterable[str] | None = None,
    alpha: float = 0.05,
    hidden: bool = False,
    test: str = "linear",
    positive: object = None,
    max_predictors: int | None = None,
    exhaustive: bool = False,
    learner: Any = None,
    categorical: str | Iterable[str] | None = None,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> InvariantCauses:
    """Find direct causes of `outcome` from data gathered in several environments.

    If the environments act on anything but the outcome itself, its relation to its direct causes is
    the same in all of them. Every set of `predictors` (by default, all other columns) is tested for
    that, and the predictors common to the accepted sets are all causes with probability at least
    `1 - alpha` (Peters, Bühlmann and Meinshausen 2016). One that is not named may still be a cause.

    `test="linear"` fits a line or, for an outcome with two values, a logistic model.
    `test="nonlinear"` fits `learner`, and skips sets that cannot change the causes unless the
    search is `exhaustive`. `hidden=True` allows unobserved common causes of the predictors and the
    outcome. Beyond `max_predictors`, which by default suits the test, predictors are screened.
    """
    roles = {"outcome": outcome, "environment": environment}
    design = {"counts": counts, "weights": weights, "cluster": cluster}
    source = open_table(data)
    called, names, extra = name_roles(source, roles, predictors, design)
    loaded = load(
        source,
        [*names, *(name for name in called.values() if name not in extra)],
        row_bytes=ROW_BYTES + COLUMN_BYTES * len(names),
        complete=[*called.values(), *sorted(names)],
        random_state=random_state,
        n_jobs=n_jobs,
        categorical=categorical,
        extra=extra,
        **design,
    )
    if predictors is None and isinstance(loaded, Dataset):
        loaded, names = _without_counters(loaded, names)
    asked, problem = (called["outcome"], called["environment"], names, positive), None
    if isinstance(loaded, Stream):
        from paribus.invariance.streamed import pose_stream

        problem = pose_stream(loaded, *asked) if test == "linear" else None
        loaded = problem.dataset if problem else loaded.held or _in_memory(loaded)
    return investigate(
        problem or pose(loaded, *asked),
        alpha=alpha,
        hidden=hidden,
        test=test,
        max_predictors=max_predictors,
        exhaustive=exhaustive,
        learner=learner,
        random_state=random_state,
        n_jobs=n_jobs,
    )


def _without_counters(dataset: Dataset, names: list[str]) -> tuple[Dataset, list[str]]:
    """In a table sorted by environment, a row number would explain away their differences."""
    counters = [name for name in names if counts_rows(dataset[name])]
    if not 0 < len(counters) < len(names):
        return dataset, names
    noted = dataset.noting(
        f"Left out {listing(counters)}, which counts the rows. To use it, name it in predictors=."
    )
    return noted, [name for name in names if name not in counters]


def _in_memory(stream: Stream) -> Dataset:
    """For a test that needs its rows together: all of them as counts, or else a sample."""
    from paribus.data.streams.collapse import collapse

    return collapse(stream, stream.capacity // 10) or stream.subset("This test")


def investigate(
    problem: Problem,
    *,
    alpha: float = 0.05,
    hidden: bool = False,
    test: str = "linear",
    max_predictors: int | None = None,
    exhaustive: bool = False,
    learner: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> InvariantCauses:
    """`find_invariant_causes` for a problem that is already posed."""
    if not isinstance(alpha, float | np.floating) or not 0 < alpha < 0.5:
        raise DataError(f"alpha is {alpha!r}. Give a share between 0 and 0.5, such as 0.05.")
    generator(random_state)
    thread_count(n_jobs)
    method = _method(problem, test, hidden, learner)
    candidates = problem.predictors
    with serial_blas():
        limit = _limit(problem, method, max_predictors)
        if len(candidates) > limit:
            problem = problem.using(screen(problem, limit, curved=method == "nonlinear"))
        if method == "nonlinear":
            problem = problem.unfolded()
            found = _with_learner(problem, alpha, exhaustive, learner, random_state, n_jobs)
        elif method == "hidden":
            found = _by_inversion(problem, alpha, random_state)
        else:
            found = _with_lines(problem, method, alpha, n_jobs)
        left_out = tuple(name for name in candidates if name not in problem.predictors)
        return InvariantCauses.of(problem, found, method, float(alpha), left_out)


def _with_lines(problem: Problem, method: str, alpha: float, n_jobs: int | None) -> Findings:
    _require_room(problem)
    size = len(problem.predictors)
    if method == "linear":
        verdicts = linear_verdicts(problem, alpha)
    elif method == "logistic":
        block = int(np.clip(2**18 // max(len(problem.y), 200 * len(problem.labels)), 1, 256))
        test = partial(Logits(problem).verdicts, alpha=alpha)
        verdicts = search.every_set(test, size, block, n_jobs)
    else:
        verdicts = search.every_set(partial(sandwich_verdicts, problem, alpha=alpha), size, 8, 1)
    assert verdicts.reach is not None
    pieces = [[(low, high)] for low, high in verdicts.reach.T.tolist()]
    return Findings(verdicts, lambda mask: pooled_fit(problem, mask)[2], pieces)


def _by_inversion(problem: Problem, alpha: float, random_state: int) -> Findings:
    _require_room(problem)
    inversion, design = Inversion(problem, alpha, random_state), problem.design
    verdicts = search.monotone(inversion.verdicts, len(problem.predictors), alpha)
    accepted = verdicts.masks[verdicts.p_values > alpha]

    def fitted(mask: int) -> Floats:
        line = design.matrix[:, :-1] @ inversion.best(mask)[0]
        return np.asarray(design.centre[-1] + design.scale[-1] * line)

    return Findings(verdicts, fitted, inversion.confidence_sets(accepted) if len(accepted) else [])


def _with_learner(
    problem: Problem, alpha: float, exhaustive: bool, learner: Any, seed: int, n_jobs: int | None
) -> Findings:
    from paribus.invariance.nonlinear import Residuals

    residuals, size = Residuals(problem, learner, seed, n_jobs), len(problem.predictors)
    verdicts = (
        search.every_set(residuals.verdicts, size, 1, 1)
        if exhaustive
        else search.pruned(residuals.verdicts, size, alpha)
    )
    return Findings(verdicts, lambda mask: residuals.fit(mask).held_out, [])


def _method(problem: Problem, test: str, hidden: bool, learner: Any) -> str:
    check_choice("test", test, ("linear", "nonlinear"))
    if learner is not None and test != "nonlinear":
        raise DataError("learner= is for test='nonlinear'. Ask for that test, or leave it out.")
    if hidden and (test != "linear" or problem.binary or not problem.plain):
        raise DataError(
            "hidden=True needs the linear test, an outcome that is an amount, and independent "
            "units of equal weight. Leave it out, or do without test=, weights= and cluster=."
        )
    require_clusters(problem)
    if hidden or test == "nonlinear":
        return "hidden" if hidden else test
    return "sandwich" if not problem.plain else "logistic" if problem.binary else "linear"


def _limit(problem: Problem, method: str, asked: int | None) -> int:
    if asked is None:
        # Small samples are screened too, and many environments make each set dearer.
        room = int(problem.sampling.n_independent - 2 * len(problem.labels)) // 2
        dearer = max(len(problem.labels).bit_length() - 4, 0)
        return max(min(MOST_PREDICTORS[method] - dearer, room), 1)
    if not isinstance(asked, int | np.integer) or not 1 <= asked <= CEILING:
        raise DataError(
            f"max_predictors is {asked!r}. Give a whole number from 1 to {CEILING}; each one more "
            "doubles the work."
        )
    return int(asked)


def _require_room(problem: Problem) -> None:
    n, terms = problem.sampling.n_units, len(problem.design.terms)
    if n < terms + len(problem.labels) + 2:
        raise NotEstimable(
            f"The predictors make {terms:,} terms, too many for {n:,} rows in "
            f"{len(problem.labels):,} environments. Name fewer with predictors=."
        )
