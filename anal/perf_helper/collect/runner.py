"""Runs the user's command once, with its output in a file and our signals passed on."""

from __future__ import annotations

import errno
import os
import select
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from perf_helper.collect.sweep import SignalForwarder
from perf_helper.errors import PerfHelperError

_POLL_SECONDS = 0.05
_TAIL_BYTES = 3000


def execute(command: Sequence[str], environment: Mapping[str, str], file: Path, show: bool) -> int:
    """The exit status, or minus the signal that ended the command or asked us to stop."""
    with ExitStack() as stack:
        output = stack.enter_context(file.open("wb", buffering=0))
        # Programs hold their output back unless it goes to a terminal.
        reader, writer = _open_terminal(stack) if show else (None, output.fileno())
        process = _start(command, environment, writer)
        forwarder = stack.enter_context(SignalForwarder(process, environment["PERF_RUN"]))
        while reader is not None and process.poll() is None:
            _copy(reader, output)
        status = forwarder.wait()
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


def _open_terminal(stack: ExitStack) -> tuple[int, int]:
    import tty  # not on Windows, where only the analyzer runs

    reader, writer = os.openpty()
    stack.callback(os.close, reader)
    stack.callback(os.close, writer)
    tty.setraw(writer)  # so that the bytes arrive unchanged
    return reader, writer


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
    sender = {"SIGKILL": "the out-of-memory killer, or a scheduler", "SIGXCPU": "a time limit"}
    name = signal.Signals(number).name
    return f"{name} ({sender.get(name) or signal.strsignal(number)})"


def last_output(file: Path) -> str:
    with file.open("rb") as output:
        output.seek(max(0, file.stat().st_size - _TAIL_BYTES))
        lines = output.read(_TAIL_BYTES).decode(errors="replace").expandtabs().splitlines()
    return "".join(printable(line) + "\n" for line in lines[-30:])


def printable(text: str) -> str:
    """With control characters escaped, so that they cannot affect the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
