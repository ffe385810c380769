"""LightGBM, imported in the command without the libraries that only its wrappers need.

scikit-learn and pandas take longer to import than a small analysis takes to run. A user's own
process is never treated so, since LightGBM would then lack those wrappers for them too.
"""

import platform
import sys
import threading
from functools import cache
from importlib import import_module
from importlib.abc import MetaPathFinder
from typing import Any

in_command = False
_OPTIONAL = ("sklearn", "pandas", "dask", "matplotlib")


class _Hiding(MetaPathFinder):
    """Makes the optional libraries seem absent, to one thread, unless they are loaded already."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name in _OPTIONAL and threading.get_ident() == self.thread:
            raise ModuleNotFoundError(name=name)


@cache
def lightgbm() -> Any:
    # With an old glibc on ARM, scikit-learn's OpenMP can fail to load after LightGBM's.
    if not in_command or platform.machine() == "aarch64":
        return import_module("lightgbm")
    # A new list, since another thread may be walking the old one.
    sys.meta_path = [hiding := _Hiding(), *sys.meta_path]
    try:
        return import_module("lightgbm")
    finally:
        hiding.thread = None
