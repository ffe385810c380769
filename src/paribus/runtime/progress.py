"""Progress bars: on standard error, only at a terminal, and only once work proves long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 1.0

# Held by the outermost bar, so that work nested in it draws none of its own.
_drawing = threading.Lock()


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`, which any thread may call."""
    if not (sys.stderr and sys.stderr.isatty() and _drawing.acquire(blocking=False)):
        yield lambda steps=1: None
        return
    from rich import progress as bars
    from rich.console import Console

    bar: Any = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(description, total=total)
    started = time.monotonic()

    def advance(steps: int = 1) -> None:
        bar.advance(task, steps)
        if time.monotonic() - started > QUIET_SECONDS:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
        _drawing.release()
