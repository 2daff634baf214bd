"""Passes our signals on to the command, so that each of its processes gets them once.

Many programs write a checkpoint on the first signal, and give up on a second. The command stays
in our process group, as schedulers expect. sweep.sh follows the same rules without Python.
"""

from __future__ import annotations

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perf_helper.collect.launchers import signal_slurm_step

_STOPPING = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGXCPU")
_WARNING = ("SIGUSR1", "SIGUSR2")  # schedulers send these ahead of a limit
_SENDER_SECONDS = 0.2  # for a scheduler to signal one process after another
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class _Process:
    name: str
    parent: int
    group: int
    handled: int  # a bit for each signal

    def handles(self, number: int) -> bool:
        """Shells and Python catch SIGINT for themselves, so it counts only beside SIGTERM."""
        numbers = {number, signal.SIGTERM} if number == signal.SIGINT else {number}
        return all(self.handled >> (each - 1) & 1 for each in numbers)


class SignalForwarder:
    def __init__(self, command: subprocess.Popen[bytes], run_id: str) -> None:
        self._command, self._marker = command, f"PERF_RUN={run_id}\0".encode()
        self._known = {command.pid}  # the job's processes, as last seen
        self._signalled: set[int] = set()
        self._in_handler: set[int] = set()
        self._stopped_by = 0
        self._group_got_it = False

    def __enter__(self) -> SignalForwarder:
        self._sentinel = _start_sentinel()
        numbers = [signal.Signals[name] for name in (*_STOPPING, *_WARNING)]
        wanted = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        self._old_handlers = {number: signal.signal(number, self._on_signal) for number in wanted}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)
        self._sentinel.communicate()

    def wait(self) -> int:
        status = self._command.wait()
        if not self._stopped_by:
            return status
        # A wrapper script dies at once, while its program is still writing its results.
        deadline = time.monotonic() + _GRACE_SECONDS
        while (job := self._find_processes()) and time.monotonic() < deadline:
            for pid in job.keys() - self._signalled:
                if job[pid].parent not in job:
                    self._send(self._stopped_by, pid, job)
            time.sleep(0.05)
        # A program that ends cleanly when asked to has still not run its whole pass.
        return -self._stopped_by

    def _on_signal(self, number: int, _frame: object) -> None:
        if number in self._in_handler:  # `timeout` signals us, and then our group
            return
        self._in_handler.add(number)
        self._find_processes()  # before a wrapper dies and its children lose their parent
        time.sleep(_SENDER_SECONDS)
        group_got_it = self._sentinel.poll() is not None
        if group_got_it:
            self._sentinel.communicate()
            self._sentinel = _start_sentinel()
        if signal.Signals(number).name in _STOPPING:
            self._stopped_by, self._group_got_it = self._stopped_by or number, group_got_it
            if self._command.pid in (job := self._find_processes()):
                self._send(number, self._command.pid, job)
        elif not group_got_it:
            self._command.send_signal(number)
        self._in_handler.remove(number)

    def _send(self, number: int, pid: int, job: dict[int, _Process]) -> None:
        """A process with a handler, such as a launcher, is left to tell its own children."""
        process = job[pid]
        needs_it = not (self._group_got_it and process.group == os.getpgrp())
        if process.name == "srun" and (not needs_it or signal_slurm_step(pid, number)):
            self._signalled.update(job)  # Slurm signals the tasks, also those on this host
            return
        if not process.handles(number):
            for child in (each for each in job if job[each].parent == pid):
                self._send(number, child, job)
        self._signalled.add(pid)
        if needs_it:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def _find_processes(self) -> dict[int, _Process]:
        """Those that were seen before or have our PERF_RUN, and their descendants."""
        running = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, KeyError):  # it has just ended, or is another user's
                pid, text = int(folder.name), (folder / "status").read_text(errors="replace")
                status = dict(re.findall(r"(?m)^(\w+):\t(\S+)", text))
                if status["State"] != "Z":
                    parent, handled = int(status["PPid"]), int(status["SigCgt"], 16)
                    running[pid] = _Process(status["Name"], parent, os.getpgid(pid), handled)
                if self._marker in (folder / "environ").read_bytes():
                    self._known.add(pid)
        found = self._known & running.keys()
        while children := {pid for pid in running if running[pid].parent in found} - found:
            found |= children
        self._known = found
        return {pid: running[pid] for pid in found}


def _start_sentinel() -> subprocess.Popen[bytes]:
    """An idle child. If it dies, the signal went to our whole group, and must not be repeated."""
    return subprocess.Popen(["/bin/sh", "-c", "ulimit -c 0; read line"], stdin=subprocess.PIPE)
