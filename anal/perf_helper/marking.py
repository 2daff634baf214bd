"""Measuring Python code through the C library."""

from __future__ import annotations

import atexit
import ctypes
import sys
import warnings
from contextlib import ContextDecorator, suppress
from functools import cache

from perf_helper.errors import PerfHelperError
from perf_helper.native import native_file

_INT_MAX = 2**31 - 1


@cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(str(native_file("libperf_helper.so")))
    except (PerfHelperError, OSError) as error:
        warnings.warn(f"sections are not measured: {error}", RuntimeWarning, stacklevel=3)
        return None
    library.perf_initialize()
    atexit.register(finalize)
    return library


class section(ContextDecorator):
    """Measures a block, or each call of a function, as section `id` (0 to 99)."""

    def __init__(self, id: int, name: str | None = None) -> None:
        # ctypes would wrap a huge id into a valid one.
        self._id = max(-_INT_MAX, min(int(id), _INT_MAX))
        self._name = name

    def __enter__(self) -> section:
        library = _library()
        if library:
            if self._name is not None:
                library.perf_name_section(self._id, self._name.encode(errors="replace"))
                self._name = None
            library.perf_start_section(self._id)
        return self

    def __exit__(self, *exception: object) -> None:
        library = _library()
        if library:
            library.perf_stop_section(self._id)


def finalize() -> None:
    """Writes the results now instead of at exit. A later section begins a new log block."""
    library = _library() if _library.cache_info().currsize else None
    if library:
        with suppress(OSError, ValueError):  # a closed stdout must not cost the results
            sys.stdout.flush()
        library.perf_finalize()
        atexit.unregister(finalize)
        _library.cache_clear()
