"""Parallel work whose result does not depend on the number of threads."""

import ctypes
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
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
    """`function` of each item, in order. It should release the GIL to gain from threads.

    If several items fail, the first one's error is raised. Ctrl-C stops every thread.
    """
    work = list(items)
    threads = min(thread_count(n_jobs), len(work))
    if threads <= 1:
        with plain_interrupts():
            return [function(item) for item in work]
    waiting, done, failed = deque(enumerate(work)), dict[int, Output](), dict[int, BaseException]()

    def drain(caught: type[BaseException] = BaseException) -> None:
        while (job := _next(waiting)) is not None:
            try:
                with plain_interrupts():
                    done[job[0]] = function(job[1])
            except caught as error:
                failed[job[0]] = error
                waiting.clear()

    # The caller works too, since every further thread costs a heap of its own.
    helpers = [threading.Thread(target=drain, daemon=True) for _ in range(threads - 1)]
    try:
        for helper in helpers:
            helper.start()
        drain(Exception)
        for helper in helpers:
            while helper.is_alive():
                helper.join(0.1)  # an endless wait cannot be interrupted in every thread
    except BaseException:
        waiting.clear()
        _stop(helpers)
        raise
    if failed:
        raise failed[min(failed)]
    return [done[place] for place in range(len(work))]


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Undo the SystemError in which Numba wraps Ctrl-C when a kernel returns several arrays."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt | SystemExit):
            raise cause from None
        raise


def interruptible(call: Callable[[], Output]) -> Output:
    """One long compiled call that releases the GIL, made so that Ctrl-C need not wait for it."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    outcome: Future[Output] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    helper = threading.Thread(target=work, daemon=True)
    helper.start()
    while helper.is_alive():
        helper.join(0.1)
    return outcome.result()


def _stop(helpers: list[threading.Thread]) -> None:
    """Pass Ctrl-C on, which Python gives to the main thread alone.

    Each helper unwinds at its next Python instruction, such as the next round of boosting. One
    that is deep in compiled code is not waited for. SystemExit ends a thread without a traceback.
    """
    alive = [helper for helper in helpers if helper.is_alive()]
    for helper in alive:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(helper.ident or 0), ctypes.py_object(SystemExit)
        )
    deadline = time.monotonic() + 0.5
    for helper in alive:
        helper.join(max(0.0, deadline - time.monotonic()))


def _next(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


@cache
def _blas(with_scipy: bool) -> Any:
    if with_scipy:
        import scipy.linalg  # noqa: F401  (its own BLAS must be loaded to be found)
    import numpy  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_lock = threading.Lock()
_holders: list[bool] = []
_limits: dict[bool, Any] = {}


@contextmanager
def serial_blas(*, with_scipy: bool = True) -> Iterator[None]:
    """Hold BLAS to one thread: its sums otherwise round differently with the thread count.

    The limit is process-wide, so the last thread to leave is the one that lifts it. Work that uses
    none of SciPy's linear algebra can say so, and be spared its import.
    """
    with _lock:
        if True not in _limits and with_scipy not in _limits:
            _limits[with_scipy] = _blas(with_scipy).limit(limits=1)
        _holders.append(with_scipy)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            while _limits and not _holders:
                _limits.popitem()[1].restore_original_limits()
