"""Runs the user's command once, with its output in a file and our signals passed on."""

from __future__ import annotations

import errno
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from perf_helper.errors import PerfHelperError

_STOPPING = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGXCPU")
_WARNING = ("SIGUSR1", "SIGUSR2")  # schedulers send these ahead of a limit
_GRACE_SECONDS = 10
_POLL_SECONDS = 0.05
_TAIL_BYTES = 3000


def execute(command: Sequence[str], environment: Mapping[str, str], file: Path, show: bool) -> int:
    """The exit status, or minus the signal that ended the command or asked us to stop."""
    with ExitStack() as stack:
        output = stack.enter_context(file.open("wb", buffering=0))
        # Programs hold their output back unless it goes to a terminal.
        reader, writer = stack.enter_context(_terminal()) if show else (None, output.fileno())
        job = _Job(_start(command, environment, writer))
        stack.enter_context(job.taking_signals())
        if reader is not None:
            while _copy(reader, output) or job.process.poll() is None:
                pass
        status = job.wait()
        while reader is not None and _copy(reader, output):
            pass
    return status


def _start(
    command: Sequence[str], environment: Mapping[str, str], output: int
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, close_fds=False
        )
    except OSError as error:
        if error.errno == errno.ENOEXEC:
            raise PerfHelperError(
                f"{command[0]} is not built for this machine. Run it on a compute node."
            ) from None
        raise


class _Job:
    """The command and all that it starts. It stays in our process group, as schedulers expect."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self._members = {process.pid}
        self._stopped_by = 0

    @contextmanager
    def taking_signals(self) -> Iterator[None]:
        numbers = [signal.Signals[name] for name in (*_STOPPING, *_WARNING)]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._pass_on) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _pass_on(self, number: int, _frame: object) -> None:
        if signal.Signals(number).name in _WARNING:
            self.process.send_signal(number)
            return
        self._stopped_by = self._stopped_by or number
        self._members = _with_descendants(self._members)
        # A terminal sends Ctrl-C to the command too, and a second one makes mpirun skip clean-up.
        if number != signal.SIGINT or not os.isatty(2):
            for pid in sorted(self._members, reverse=True):  # ranks before their launcher
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, number)

    def wait(self) -> int:
        status = self.process.wait()
        if not self._stopped_by:
            return status
        # A wrapper script dies at once, while its program is still writing its results.
        deadline = time.monotonic() + _GRACE_SECONDS
        while _with_descendants(self._members) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        # A program that ends cleanly when asked to has still not run its whole pass.
        return -self._stopped_by


def _with_descendants(pids: set[int]) -> set[int]:
    """Those of these processes that still run, and all below them."""
    parents = {}
    for file in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):  # it has just ended
            state, parent = (file / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(file.name)] = int(parent)
    found = pids & parents.keys()
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


@contextmanager
def _terminal() -> Iterator[tuple[int, int]]:
    import tty  # not on Windows, where only the analyzer runs

    reader, writer = os.openpty()
    try:
        tty.setraw(writer)  # so that the bytes arrive unchanged
        yield reader, writer
    finally:
        os.close(reader)
        os.close(writer)


def _copy(reader: int, output: BinaryIO) -> bool:
    """Copies what is waiting to the file and to stderr, and says whether there was any."""
    if not select.select([reader], [], [], _POLL_SECONDS)[0]:
        return False
    data = os.read(reader, 1 << 16)
    for stream in (output, sys.stderr.buffer):
        with suppress(OSError):  # a full disk or a closed pipe must not stall the job
            stream.write(data)
            stream.flush()
    return True


def describe_end(status: int) -> str:
    if status < 0:
        return f"was ended by {_signal_name(-status)}"
    if status - 128 in set(signal.Signals):
        name = _signal_name(status - 128)
        return f"ended with status {status}, which shells and launchers give for {name}"
    return f"ended with status {status}"


def _signal_name(number: int) -> str:
    if number not in set(signal.Signals):
        return f"signal {number}"
    sender = {
        "SIGKILL": "the out-of-memory killer, or a scheduler",
        "SIGXCPU": "a time limit",
    }
    name = signal.Signals(number).name
    return f"{name} ({sender.get(name) or signal.strsignal(number)})"


def last_output(file: Path) -> str:
    """The end of the file in whole lines, without what would steer a terminal."""
    with file.open("rb") as output:
        output.seek(max(0, file.stat().st_size - _TAIL_BYTES))
        lines = output.read(_TAIL_BYTES).decode(errors="replace").expandtabs().splitlines()
    return "".join("".join(map(_escaped, line)) + "\n" for line in lines[-30:])


def _escaped(character: str) -> str:
    return character if character.isprintable() else ascii(character)[1:-1]
