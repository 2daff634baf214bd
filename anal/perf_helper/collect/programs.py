"""The programs and scripts that a command names, and why one cannot be run."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from perf_helper.errors import PerfHelperError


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
