"""Keeps a second `run` out of a folder. flock will not do: on Lustre it often fails, or is local.

Each `run` makes an empty file that is named after its host and pid, and then looks for others.
"""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from perf_helper.errors import PerfHelperError

LOCK_PREFIX = ".running-"
# Another host's processes cannot be seen, so a live lock is one that is still being touched.
_TOUCH_SECONDS, _STALE_SECONDS = 10, 120


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    our_lock = folder / f"{LOCK_PREFIX}{socket.gethostname()}-{os.getpid()}"
    released = threading.Event()

    def keep_touching() -> None:
        while not released.wait(_TOUCH_SECONDS):
            with suppress(OSError):
                os.utime(our_lock)

    our_lock.touch()
    try:
        for other in set(folder.glob(f"{LOCK_PREFIX}*")) - {our_lock}:
            with suppress(FileNotFoundError):  # it has just been released
                _remove_if_stale(other)
        threading.Thread(target=keep_touching, daemon=True).start()
        yield
    finally:
        released.set()
        with suppress(OSError):  # the folder has turned read-only
            our_lock.unlink()


def _remove_if_stale(lock: Path) -> None:
    host, _, pid = lock.name.removeprefix(LOCK_PREFIX).rpartition("-")
    if host == socket.gethostname():
        is_live = Path("/proc", pid).exists()
    else:
        is_live = time.time() - lock.stat().st_mtime < _STALE_SECONDS
    if is_live:
        raise PerfHelperError(
            f"another perf-helper is running in {lock.parent}: process {pid} on {host}. "
            f"If it has ended, remove {lock}."
        )
    lock.unlink()
