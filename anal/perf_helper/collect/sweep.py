"""Passes variables and signals on to a job, through the functions of sweep.sh.

That script must work alone on a node, so it holds the only copy of these rules.
"""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from perf_helper.native import native_file

TUNE_FILE = ".open-mpi"  # which forward_variables may write in a pass's folder
_STOPPING = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGXCPU")
_WARNING = ("SIGUSR1", "SIGUSR2")  # schedulers send these ahead of a limit


def _call(code: str, *arguments: object) -> str:
    """Runs shell code after sweep.sh's definitions, where signals to our group do not reach it."""
    installed = Path(__file__).parents[1] / "built/sweep.sh"
    script = installed if installed.exists() else native_file("scripts/sweep.sh")
    program = f'sweep_is_library=1; . "$0"; {code}'
    command = ["/bin/sh", "-c", program, str(script), *map(str, arguments)]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
    )
    return os.fsdecode(done.stdout)


def forward(
    names: Sequence[str], command: Sequence[str], folder: Path
) -> tuple[list[str], dict[str, str]]:
    """The command, and what to add to its environment, so that other hosts get these variables."""
    answer = _call('print_forwarding "$@"', folder.resolve(), " ".join(names), *command)
    settings, *words = answer.split("\0")
    if Path(words[0]).name == "srun":
        # Only up to the first word that could be the program, whose own arguments must not change.
        options = takewhile(lambda word: word.startswith("-") or word.isdecimal(), words[1:])
        for index, word in enumerate(options, 1):
            if word.startswith("--export="):
                words[index] = ",".join([word, *names]).replace("=NONE,", "=")
    return words, dict(line.split("=", 1) for line in settings.splitlines())


class SignalForwarder:
    """Forwards a signal once to each process of the job. Twice could interrupt a checkpoint."""

    def __init__(self, command: subprocess.Popen[bytes], run_id: str) -> None:
        self._command, self._run_id = command, run_id
        self._in_handler: set[int] = set()
        self._stopped_by = 0
        self._group_got = self._signalled = ""  # as sweep.sh's variables of these names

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
        if self._stopped_by:
            self._deliver("wait_for_orphans", self._stopped_by, self._signalled)
        # A program that ends cleanly when asked to has still not run its whole pass.
        return -self._stopped_by or status

    def _on_signal(self, number: int, _frame: object) -> None:
        if number in self._in_handler:  # `timeout` signals us, and then our group
            return
        self._in_handler.add(number)
        time.sleep(0.2)  # a scheduler signals one process after another
        group_got_it = self._sentinel.poll() is not None
        if group_got_it:
            self._sentinel.communicate()
            self._sentinel = _start_sentinel()
        if signal.Signals(number).name in _STOPPING:
            self._stopped_by = self._stopped_by or number
            self._group_got = str(number) if group_got_it else ""
            if self._command.returncode is None:
                self._signalled = self._deliver(f"send_signal {self._command.pid}", number, "")
        elif not group_got_it:
            self._command.send_signal(number)
        self._in_handler.remove(number)

    def _deliver(self, call: str, number: int, signalled: str) -> str:
        """Returns the pids that have had the signal."""
        state = "PERF_RUN=$1 sweep_group=$2 sweep_group_got=$3 sweep_signal=$4 sweep_signalled=$5"
        code = f'{state}; {call}; printf %s "$sweep_signalled"'
        return _call(code, self._run_id, os.getpgrp(), self._group_got, number, signalled)


def _start_sentinel() -> subprocess.Popen[bytes]:
    """An idle child. If it dies, the signal went to our whole group, and must not be repeated."""
    return subprocess.Popen(["/bin/sh", "-c", "ulimit -c 0; read line"], stdin=subprocess.PIPE)
