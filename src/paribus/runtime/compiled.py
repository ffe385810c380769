"""The one way in which paribus compiles a kernel with Numba."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event
from numba.core.runtime import rtsys

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


@overload
def njit(function: Kernel, /) -> Kernel: ...
@overload
def njit(**options: Any) -> Callable[[Kernel], Kernel]: ...
def njit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile on first use, release the GIL, divide as NumPy does, and cache on disk.

    Numba keeps the machine code beside the source or, where the install is read-only, in the
    user's cache folder; `NUMBA_CACHE_DIR` overrides both. It notices a change to the kernel's own
    file only, so a kernel belongs in one file with the kernels and constants that it uses.
    """
    settings = {"nogil": True, "error_model": "numpy", **options}

    def decorate(kernel: Kernel) -> Kernel:
        try:
            return cast(Kernel, numba.njit(cache=True, **settings)(kernel))
        except RuntimeError:  # No folder at all can be written, as in a locked-down container.
            _ANNOUNCER.cached = False
            return cast(Kernel, numba.njit(**settings)(kernel))

    return decorate if function is None else decorate(function)


def self_contained(kernel: Kernel) -> Kernel:
    """`njit` for a kernel of loops, arithmetic and `math` alone, which then loads much sooner.

    Before it reads its cache, Numba imports all that it could compile, and SciPy with it. That
    takes longer than many analyses. Machine code that calls into none of it needs only the memory
    runtime. Compiling is as before, and so is loading if Numba's cache is laid out otherwise.
    """
    compiled = njit(kernel)
    cache: Any = getattr(compiled, "_cache", None)
    if hasattr(cache, "_load_overload") and hasattr(cache, "_guard_against_spurious_io_errors"):

        def load(signature: Any, context: Any) -> Any:
            rtsys.initialize(context)
            with cache._guard_against_spurious_io_errors():
                return cache._load_overload(signature, context)

        cache.load_overload = load
    return compiled


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first compilation, once a process. A cached kernel is silent."""

    announced = False
    cached = True

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if self.announced or not module.startswith("paribus."):
            return
        self.announced = True
        advice = (
            "Later runs reuse it."
            if self.cached
            else "Set NUMBA_CACHE_DIR to a writable folder so that later runs can reuse it."
        )
        print(f"paribus: compiling machine code, for a few seconds. {advice}", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        """Numba requires both ends of the event to be handled."""


_ANNOUNCER = _Announcer()
event.register("numba:compile", _ANNOUNCER)
