"""Passes our signals on to the command, so that each of its processes gets them once.

Many programs write a checkpoint on the first signal, and give up on a second.
"""

from __future__ import annotations

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_STOPPING = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGXCPU")
_WARNING = ("SIGUSR1", "SIGUSR2")  # schedulers send these ahead of a limit
_SENDER_SECONDS = 0.2  # for a scheduler to signal one process after another
_GRACE_SECONDS = 10
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class _Process:
    parent: int
    group: int
    handled: int  # a bit for each signal

    def handles(self, number: int) -> bool:
        """Shells and Python catch SIGINT for themselves, so it counts only beside SIGTERM."""
        numbers = {number, signal.SIGTERM} if number == signal.SIGINT else {number}
        return all(self.handled >> (each - 1) & 1 for each in numbers)


class Job:
    """The command and all that it starts. It stays in our process group, as schedulers expect."""

    def __init__(self, process: subprocess.Popen[bytes], run_id: str) -> None:
        self.process = process
        self._run_id = run_id
        self._members = {process.pid}
        self._signalled: set[int] = set()
        self._passing: set[int] = set()
        self._stopped_by = 0
        self._group_has_it = False
        self._bystander = _start_bystander()

    @contextmanager
    def taking_signals(self) -> Iterator[None]:
        numbers = [signal.Signals[name] for name in (*_STOPPING, *_WARNING)]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._on_signal) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            self._bystander.communicate()

    def wait(self) -> int:
        status = self.process.wait()
        if not self._stopped_by:
            return status
        # A wrapper script dies at once, while its program is still writing its results.
        deadline = time.monotonic() + _GRACE_SECONDS
        while (left := _family(self._members)) and time.monotonic() < deadline:
            orphans = {pid for pid in self._members & left.keys() if left[pid].parent not in left}
            self._send(self._stopped_by, orphans - self._signalled, left)
            time.sleep(_POLL_SECONDS)
        # A program that ends cleanly when asked to has still not run its whole pass.
        return -self._stopped_by

    def _on_signal(self, number: int, _frame: object) -> None:
        if number in self._passing:  # `timeout` signals us, and then our group
            return
        self._passing.add(number)
        stops = signal.Signals(number).name in _STOPPING
        if stops:
            self._stopped_by = self._stopped_by or number
            self._members = set(_family(self._members))
        time.sleep(_SENDER_SECONDS)
        to_group = self._bystander.poll() is not None
        if to_group:
            self._bystander.communicate()
            self._bystander = _start_bystander()
        if stops:
            self._group_has_it = to_group
            self._members |= _processes_of_run(self._run_id)
            self._send(number, [self.process.pid], _family(self._members))
        elif not to_group:
            self.process.send_signal(number)
        self._passing.remove(number)

    def _send(self, number: int, pids: Iterable[int], family: dict[int, _Process]) -> None:
        """A process with a handler, such as a launcher, is left to tell its own children."""
        for pid in family.keys() & set(pids):
            if not family[pid].handles(number):
                self._send(number, (each for each in family if family[each].parent == pid), family)
            self._signalled.add(pid)
            if not (self._group_has_it and family[pid].group == os.getpgrp()):
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, number)


def _start_bystander() -> subprocess.Popen[bytes]:
    """It ends by a signal that was sent to our whole group, which we then must not repeat."""
    return subprocess.Popen(["/bin/sh", "-c", "ulimit -c 0; read line"], stdin=subprocess.PIPE)


def _processes_of_run(run_id: str) -> set[int]:
    """Also those that are no longer below us, because a wrapper script has already ended."""
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended, or is another user's
            if f"PERF_RUN={run_id}\0".encode() in (folder / "environ").read_bytes():
                found.add(int(folder.name))
    return found


def _family(pids: set[int]) -> dict[int, _Process]:
    """Those of these processes that still run, and all below them."""
    running = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, KeyError):  # it has just ended
            status = dict(re.findall(rb"(?m)^(\w+):\t(\w+)", (folder / "status").read_bytes()))
            if status[b"State"] != b"Z":
                pid, handled = int(folder.name), int(status[b"SigCgt"], 16)
                running[pid] = _Process(int(status[b"PPid"]), os.getpgid(pid), handled)
    found = pids & running.keys()
    while children := {pid for pid, each in running.items() if each.parent in found} - found:
        found |= children
    return {pid: running[pid] for pid in found}
