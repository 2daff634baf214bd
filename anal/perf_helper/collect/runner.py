"""Runs the user's command once, with its output in a file, and says why it could not run.

Variables and signals reach the job through the functions of sweep.sh. That script must work alone
on a node, so it holds the only copy of those rules.
"""

from __future__ import annotations

import errno
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import time
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from perf_helper.errors import PerfHelperError
from perf_helper.native import native_file

_POLL_SECONDS = 0.05
_TAIL_BYTES = 3000
TUNE_FILE = ".open-mpi"  # which forward_variables may write in a pass's folder
_STOPPING = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGXCPU")
_WARNING = ("SIGUSR1", "SIGUSR2")  # schedulers send these ahead of a limit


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


def output_of(command: Sequence[str]) -> str | None:
    """None if the tool is missing or fails."""
    with suppress(OSError, subprocess.CalledProcessError):
        quiet = subprocess.DEVNULL
        return subprocess.check_output(command, stdin=quiet, stderr=quiet, errors="replace")
    return None


def named_programs(command: Sequence[str]) -> list[Path]:
    files = [shutil.which(word) or word for word in command]
    return [
        Path(file)
        for file in files
        if os.path.isfile(file) and (os.access(file, os.X_OK) or file.endswith((".py", ".sh")))
    ]


def _script_start(file: Path) -> bytes:
    """How a script begins. Nothing for a binary, or a launcher that is execute-only."""
    with suppress(PermissionError), file.open("rb") as stream:
        text = stream.read(1024)
        return b"" if b"\0" in text else text
    return b""


def require_runnable(command: Sequence[str]) -> None:
    if not command:
        raise PerfHelperError("give a command: perf-helper run -- ./app ARGUMENTS")
    found = shutil.which(command[0])
    fault = _script_fault(Path(found)) if found else _why_not_found(command)
    if fault:
        raise PerfHelperError(fault)


def likely_faults(command: Sequence[str]) -> list[str]:
    """After a failure: scripts further on in the command, which a shell or launcher started."""
    faults = []
    for before, word in zip(["", *command], command):
        for file in named_programs([word]):
            # A script that a shell reads needs no #! line, and a data file may be executable.
            is_started = file.suffix in ("", ".sh") and not before.endswith("sh")
            if file.suffix != ".py":
                faults.append(_script_fault(file) if is_started else _windows_fault(file))
    return list(filter(None, faults))


def _why_not_found(command: Sequence[str]) -> str:
    word = command[0]
    if re.match(r"[A-Za-z_]\w*=", word):
        return (
            f"{word} sets a variable, which only a shell understands. Set it before perf-helper, "
            f"or give the command as: env {shlex.join(command)}"
        )
    if shutil.which(f"./{word}"):
        return f"{word} is not a program that can be run. Did you mean ./{word}?"
    if os.path.isfile(word):
        return f"{word} is not executable. Run `chmod +x {shlex.quote(word)}`."
    return f"{word} is not a program that can be run."


def _script_fault(file: Path) -> str:
    text = _script_start(file)
    if not text:
        return ""
    if fault := _windows_fault(file):
        return fault
    interpreter = re.match(rb"#![ \t]*(\S+)", text)
    if not interpreter:
        return f"{file} has no #! line. Begin it with one, such as #!/bin/sh."
    if not os.path.exists(interpreter[1]):
        return f"the #! line of {file} names {os.fsdecode(interpreter[1])!r}, which does not exist."
    return ""


def _windows_fault(file: Path) -> str:
    first_line = _script_start(file).partition(b"\n")[0]
    if first_line.endswith(b"\r"):
        fault = "has Windows line ends (CRLF)"
    elif first_line.startswith(BOM_UTF8):
        fault = "begins with a byte-order mark"
    else:
        return ""
    return f"{file} {fault}. Convert it: dos2unix {shlex.quote(str(file))}"
