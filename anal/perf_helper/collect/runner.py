"""Runs one pass of the user's command, and checks that it measured something."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from collections import deque
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote

from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import OUTPUT


def run_pass(command: Sequence[str], events: Sequence[str], folder: Path) -> int:
    """The command's exit status, as a shell gives it."""
    logs = str(folder.resolve()).replace("%", "%%") + "/%h-%p.log"
    environment = {**os.environ, "PERF_EVENTS": ",".join(events), "PERF_OUTPUT": logs}
    with (folder / OUTPUT).open("wb") as output:
        process = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, close_fds=False
        )
    received = []

    def pass_on(number: int, _frame: object) -> None:
        received.append(number)
        # A terminal sends Ctrl-C to the command too, and a second one makes mpirun skip clean-up.
        if number != signal.SIGINT or not os.isatty(2):
            process.send_signal(number)

    stopping = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {n: signal.getsignal(n) for n in stopping if signal.getsignal(n) != signal.SIG_IGN}
    for number in before:
        signal.signal(number, pass_on)
    status = process.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    # A program that ends cleanly when asked to has still not run its whole pass.
    return 128 + received[0] if received else 128 - status if status < 0 else status


def last_output(folder: Path) -> str:
    with (folder / OUTPUT).open(errors="replace") as output:
        return "".join(deque(output, maxlen=15))


def check_pass(folder: Path, expected: Collection[str]) -> None:
    """Raises unless the logs have sections and, if any are expected, one of those events."""
    with (folder / OUTPUT).open("rb") as output:
        if any(b"# perf_helper begin" in line for line in output):
            raise PerfHelperError(
                f"some processes wrote their results to {folder / OUTPUT}, not to their own logs. "
                "Use a folder that every node can write, and have the launcher pass on the "
                "environment (Open MPI: `mpirun -x PERF_EVENTS -x PERF_OUTPUT`)."
            )
    has_sections, reasons = False, {}
    for path in folder.glob("*.log"):
        log = path.read_text(errors="replace")
        has_sections |= "# perf_helper section=" in log
        if has_sections and not expected:
            return
        if any(f"Measured counts for {name} " in log for name in expected):
            return
        reasons.update(dict.fromkeys(re.findall(r" (?:reason|text)=(\S+)", log)))
    if not has_sections:
        raise PerfHelperError(
            "the program wrote no sections. Link it with -lperf_helper, and call "
            f"perf_start_section and perf_stop_section. Its output is in {folder / OUTPUT}."
        )
    raise PerfHelperError(
        f"the first pass counted none of its events. {unquote(next(iter(reasons), ''))} "
        f"Times and calls are kept: `perf-helper report {folder}`."
    )
