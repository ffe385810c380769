"""Parallel work whose result does not depend on the number of threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from paribus.errors import DataError

Item = TypeVar("Item")
Output = TypeVar("Output")


def thread_count(n_jobs: int | None) -> int:
    """Threads to use. None and -1 mean every available core, -2 all but one, and so on."""
    if n_jobs == 0 or not (n_jobs is None or hasattr(n_jobs, "__index__")):
        raise DataError(f"n_jobs is {n_jobs!r}. Give a number of threads, or -1 for every core.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + (n_jobs or -1))


def parallel_map(
    function: Callable[[Item], Output], items: Iterable[Item], n_jobs: int | None = None
) -> list[Output]:
    """`function` of each item, in order. It should release the GIL to gain from threads."""
    work = list(items)
    threads = min(thread_count(n_jobs), len(work))
    if threads <= 1:
        return [function(item) for item in work]
    waiting, done = deque(enumerate(work)), dict[int, Output]()

    def drain() -> None:
        try:
            while (job := _next(waiting)) is not None:
                done[job[0]] = function(job[1])
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads start nothing new

    # The caller works too, since every further thread costs a heap of its own.
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(drain) for _ in range(threads - 1)]
        drain()
    for other in others:
        other.result()
    return [done[place] for place in range(len(work))]


def _next(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_lock = threading.Lock()
_holders: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its sums otherwise round differently with the thread count.

    The limit is process-wide, so the last thread to leave is the one that lifts it.
    """
    with _lock:
        _holders.append(_holders[0] if _holders else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()
