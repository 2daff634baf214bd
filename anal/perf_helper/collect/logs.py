"""What the logs of one pass say about the pass itself. Reading their counts is for `readers`."""

from __future__ import annotations

import re
import socket
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from perf_helper.model.filenames import OUTPUT, SNAPSHOT

# To stay quick on a large job, checks read a sample: all logs of the first few hosts.
_ENOUGH_LOGS, _MAX_LOGS_OF_A_HOST = 64, 256


@dataclass(frozen=True)
class Thread:
    log: Path
    number: str
    node: tuple[str, str]  # the host, and the NUMA node on it
    event_set: int


class PassLogs:
    def __init__(self, folder: Path) -> None:
        self.output = folder / OUTPUT
        files = sorted(path for path in folder.rglob("*") if path.suffix in (".log", SNAPSHOT))
        self.sizes = {file: file.stat().st_size for file in files}
        self.by_host: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            self.by_host[file.name.rpartition("-")[0]].append(file)
        self.ran_here = socket.gethostname() in self.by_host
        self.sample: list[Path] = []
        for logs in self.by_host.values():
            if len(self.sample) < _ENOUGH_LOGS:
                self.sample += logs[:_MAX_LOGS_OF_A_HOST]

    def header(self) -> dict[str, str]:
        return next(records("begin", self.sample), {})

    def has_sections(self) -> bool:
        return any(records("section", list(self.sizes)))

    def threads(self) -> Iterator[Thread]:
        """The sample's threads, once for each section in which they read counters."""
        for log in self.sample:
            host = log.name.rpartition("-")[0]
            for row in records("section", [log]):
                if row.get("gap") != "time-only":
                    node = (host, row.get("node", ""))
                    yield Thread(log, row["thread"], node, int(row.get("set", 0)))

    def event_statuses(self) -> dict[str, str]:
        """For each event of one process: `counted`, or the code of the library's message."""
        return {line["event"]: line["status"] for line in records("event", self.sample[:1])}

    def messages(self) -> Iterator[tuple[str, str]]:
        """The library's codes and texts. Some launchers return no stderr, so logs are read too."""
        for match in find_all(r"perf_helper: \[([\w-]+)\] ([^\r\n]{1,2000})", self.output):
            yield match[1], match[2]
        for line in records("note", self.sample):
            yield line["note"], line["text"]

    def cut_off(self) -> list[Path]:
        """The logs that lack their last line. Only the end of each is read."""
        found = []
        for log, size in self.sizes.items():
            with log.open("rb") as file:
                file.seek(max(0, size - 200))
                if log.suffix == ".log" and not re.search(rb"perf_helper end.*\n\Z", file.read()):
                    found.append(log)
        return found


def find_all(pattern: str, path: Path) -> Iterator[re.Match[str]]:
    """Reads in pieces, since a program may print gigabytes without a line end."""
    with path.open(errors="replace") as file:
        while text := file.read(1 << 20) + file.readline(1 << 20):
            yield from re.finditer(pattern, text)


def records(line_types: str, logs: Iterable[Path]) -> Iterator[dict[str, str]]:
    """The keys of each whole line whose first key is one of these, as in `module|region`."""
    for log in logs:
        for line in find_all(rf"(?m)^# perf_helper(?= (?:{line_types})[ =])(.*)\n", log):
            yield {key: unquote(text) for key, text in re.findall(r" (\w+)=(\S*)", line[1])}
