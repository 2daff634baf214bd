"""What the logs of one pass say about the pass itself. Reading their counts is for `readers`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import OUTPUT, SNAPSHOT

_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Thread:
    log: Path
    number: str
    node: tuple[str, str]  # the host, and the NUMA node on it
    event_set: int


def _lines(folder: Path) -> Iterator[tuple[Path, str]]:
    for path in [*folder.glob("*.log"), *folder.glob(f"*{SNAPSHOT}")]:
        with path.open(errors="replace") as log:
            for line in log:
                yield path, line


def _keys(line: str) -> dict[str, str]:
    return dict(re.findall(r" (\w+)=(\S*)", line))


def has_sections(folder: Path) -> bool:
    return any(line.startswith("# perf_helper section=") for _, line in _lines(folder))


def _reads_counters(line: str) -> bool:
    return line.startswith("# perf_helper section=") and " gap=time-only " not in line


def is_time_only(folder: Path) -> bool:
    """Whether no section read counters, as under --auto with MPI calls and no region."""
    return not any(_reads_counters(line) for _, line in _lines(folder))


def threads(folder: Path) -> set[Thread]:
    """Every thread that entered a section which reads counters."""
    found, host = set(), ""
    for path, line in _lines(folder):
        if line.startswith("# perf_helper begin "):
            host = _keys(line).get("host", "")
        elif _reads_counters(line) and line.endswith("\n"):
            keys = _keys(line)
            node = (host, keys.get("node", ""))
            found.add(Thread(path, keys["thread"], node, int(keys.get("set", 0))))
    return found


def require_own_logs(folder: Path) -> None:
    """Raises if a process printed its results, as it does when it has no file to write."""
    mark, carried = b"# perf_helper begin", b""
    with (folder / OUTPUT).open("rb") as output:
        while block := output.read(_BLOCK_BYTES):
            if mark in carried + block:
                raise PerfHelperError(
                    f"some processes wrote their results to {folder / OUTPUT}, not to their own "
                    "logs. Use a folder that every node can write, and have the launcher pass on "
                    "PERF_EVENTS, PERF_OUTPUT, PERF_RUN, PERF_PASS and PERF_FLUSH."
                )
            carried = block[-len(mark) :]


def require_counts(folder: Path, events: Collection[str]) -> None:
    """Raises unless one of these events was counted."""
    counts = tuple(f"Measured counts for {name} " for name in events)
    reason = ""
    for _, line in _lines(folder):
        if line.startswith(counts):
            return
        keys = _keys(line)
        reason = reason or keys.get("reason") or keys.get("text", "")
    raise PerfHelperError(
        f"the first pass counted none of its events. {unquote(reason)} "
        f"Times and calls are kept: `perf-helper report {folder}`."
    )
