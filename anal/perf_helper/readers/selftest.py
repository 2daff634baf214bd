"""Reads the saved output of perf-helper-selftest."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path

from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import Cpu, event_table
from perf_helper.readers.cpu_choice import cpu_of_header, describe

FILE_NAME = "selftest.txt"
_COMMENT = re.compile(r"# perf_helper[ \t]+(selftest|peak)\b(.*)")
_VERDICT = re.compile(r"(?<![A-Za-z_])(PASS|FAIL|SKIP)[ \t]+(\S+)(.*)")


@dataclass(frozen=True)
class Peak:
    threads: int
    gflops: float | None
    gbs: float | None


@dataclass(frozen=True)
class SelfTest:
    path: Path
    passed: frozenset[str]
    failed: dict[str, str]  # event: the rest of its line
    peaks: tuple[Peak, ...]  # by rising thread count


def read_selftest(path: Path, cpu: Cpu) -> SelfTest:
    text = path.read_text(encoding="utf-8", errors="replace")
    comments = [
        (kind, dict(word.partition("=")[::2] for word in rest.split()))
        for kind, rest in _COMMENT.findall(text)
    ]
    headers = [keys for kind, keys in comments if kind == "selftest"]
    if not headers:
        raise PerfHelperError(
            f"{path} is not the output of perf-helper-selftest, saved as ASCII or UTF-8: "
            "it has no `# perf_helper selftest` line."
        )
    for keys in headers:
        _check_header(path, keys, cpu)

    verdicts = [
        (verdict, event_table(cpu).canonical(event), " ".join(rest.split()))
        for verdict, event, rest in _VERDICT.findall(text)
    ]
    failed = {event: rest for verdict, event, rest in verdicts if verdict == "FAIL"}
    passed = {event for verdict, event, _ in verdicts if verdict == "PASS"} - set(failed)
    peaks = [_peak(path, keys) for kind, keys in comments if kind == "peak"]
    return SelfTest(path, frozenset(passed), failed, tuple(sorted(peaks, key=lambda p: p.threads)))


def _check_header(path: Path, keys: dict[str, str], cpu: Cpu) -> None:
    if keys.get("format") != "1":
        raise PerfHelperError(
            f"{path} is in self-test format {keys.get('format')}, and this version reads format 1."
        )
    tested = cpu_of_header(keys)
    if tested and not tested.agrees_with(cpu):
        raise PerfHelperError(
            f"the self-test in {path} ran on {describe(tested)}, but the log is from "
            f"{describe(cpu)}."
        )


def _peak(path: Path, keys: dict[str, str]) -> Peak:
    try:
        gflops, gbs = (float(keys[key]) if key in keys else None for key in ("gflops", "gbs"))
        if all(value is None or 0 <= value < math.inf for value in (gflops, gbs)):
            # An emulator can be so slow that a peak rounds to 0, which is useless as a limit.
            return Peak(int(keys["threads"]), gflops or None, gbs or None)
    except (KeyError, ValueError):
        pass
    raise PerfHelperError(
        f"{path} has a damaged peak line. Expected `threads=48 gflops=3010.2 gbs=810.5`."
    )
