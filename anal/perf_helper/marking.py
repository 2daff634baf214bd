"""Measuring Python code through the C library."""

from __future__ import annotations

import atexit
import ctypes
import hashlib
import inspect
import multiprocessing.util
import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from typing import Any, TypeVar, cast

from perf_helper.errors import PerfHelperError
from perf_helper.native import native_file

_INT_MAX = 2**31 - 1
_RANDOM_KEY_BYTES = 32
_STATIC_TLS_ADVICE = (
    ". Other libraries have used up that space. Enter a section before importing them, or name "
    "this library in LD_PRELOAD."
)

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _library() -> ctypes.CDLL | None:
    try:
        library = _load()
    except (PerfHelperError, OSError) as error:
        advice = _STATIC_TLS_ADVICE if "static TLS" in str(error) else ""
        warnings.warn(f"sections are not measured: {error}{advice}", RuntimeWarning, stacklevel=3)
        return None
    with _library_settings():
        library.perf_initialize()
    atexit.register(finalize)
    # Workers of multiprocessing leave without running atexit, but do run these.
    multiprocessing.util.Finalize(None, finalize, exitpriority=-1000)
    return library


def _load() -> ctypes.CDLL:
    """The copy that the process has already, as under `run --auto`, else our own."""
    if sys.platform == "linux" and hasattr(own_process := ctypes.CDLL(None), "perf_section_id"):
        return own_process
    return ctypes.CDLL(str(native_file("libperf_helper.so")))


@contextmanager
def _library_settings() -> Iterator[None]:
    """Sets variables while the library reads them. Programs started later must not inherit them."""
    # Python noted each signal's disposition when it started, so it never sees our handlers.
    settings = {"PERF_SIGNALS": "1"}
    # A spawned worker inherits nothing from the library, but has its parent's random key.
    key = multiprocessing.current_process().authkey
    if len(key) == _RANDOM_KEY_BYTES:
        settings["PERF_RUN"] = hashlib.sha256(key).hexdigest()[:16]
    added = {name: value for name, value in settings.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _start_afresh(_: object = None) -> None:
    _library.cache_clear()


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_start_afresh)
    # A new worker forgets what was registered while it imported the main module.
    multiprocessing.util.register_after_fork(_start_afresh, _start_afresh)


class _Coroutines(threading.local):
    def __init__(self) -> None:
        self.under_way: Counter[int | str] = Counter()  # by section


_coroutines = _Coroutines()


class section:
    """Measures a block, or each call of a function, as the section of a name or an id (0 to 99)."""

    def __init__(self, id: int | str, name: str | None = None) -> None:
        # A string of digits has always meant the id. ctypes would wrap a huge id into a valid one.
        is_name = isinstance(id, str) and not id.isdecimal()
        self._key = id if is_name else max(-_INT_MAX, min(int(id), _INT_MAX))
        self._name = name
        self._id: int | None = None

    def _look_up(self, library: ctypes.CDLL) -> int:
        if self._id is None:
            key = self._key
            self._id = key if isinstance(key, int) else library.perf_section_id(_bytes(key))
            if self._name is not None:
                library.perf_name_section(self._id, _bytes(self._name))
        return self._id

    def __enter__(self) -> section:
        if library := _library():
            library.perf_start_section(self._look_up(library))
        return self

    def __exit__(self, *exception: object) -> None:
        if library := _library():
            library.perf_stop_section(self._look_up(library))

    def __call__(self, function: Function) -> Function:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            return (yield from _MeasuredSteps(self, function(*arguments, **keywords)))

        async def await_call(*arguments: Any, **keywords: Any) -> Any:
            with self._among_coroutines():
                return await function(*arguments, **keywords)

        if inspect.isasyncgenfunction(function):
            message = "an asynchronous generator is not measured. Mark blocks inside it instead."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            return function
        if inspect.iscoroutinefunction(function):
            return cast(Function, wraps(function)(await_call))
        is_generator = inspect.isgeneratorfunction(function)
        return cast(Function, wraps(function)(generate if is_generator else call))

    @contextmanager
    def _among_coroutines(self) -> Iterator[None]:
        """Keeps the section open while any call is under way, and counts a call as each ends."""
        under_way = _coroutines.under_way
        under_way[self._key] += 1
        if under_way[self._key] == 1:
            self.__enter__()
        try:
            yield
        finally:
            self.__exit__()
            under_way[self._key] -= 1
            if under_way[self._key]:
                self.__enter__()


class _MeasuredSteps(Generator[Any, Any, Any]):
    """Measures a generator while it runs, and not its consumer in between."""

    def __init__(self, marker: section, steps: Generator[Any, Any, Any]) -> None:
        self._marker, self._steps = marker, steps

    def send(self, value: Any) -> Any:
        with self._marker:
            return self._steps.send(value)

    def throw(self, *exception: Any) -> Any:
        with self._marker:
            return self._steps.throw(*exception)


def _bytes(name: str) -> bytes:
    return name.encode(errors="replace")


def finalize() -> None:
    """Writes the results now instead of at exit. A later section begins a new phase."""
    library = _library() if _library.cache_info().currsize else None
    if library:
        with suppress(OSError, ValueError):  # a closed stdout must not cost the results
            sys.stdout.flush()
        library.perf_finalize()
        atexit.unregister(finalize)
        _start_afresh()
