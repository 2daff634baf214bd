#!/usr/bin/env python3
"""Time and memory of `perf-helper report` on synthetic logs, beside pandas.read_csv."""

from __future__ import annotations

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

ANAL = Path(__file__).resolve().parent.parent / "anal" / "anal.py"
THREADS, SECTIONS = 48, 10
EVENTS = (
    *("CPU_CYCLES", "INST_RETIRED", "FP_SCALE_OPS_SPEC", "FP_FIXED_OPS_SPEC"),
    *("L2D_CACHE_WB", "EA_MEMORY"),
)
# The quickest call that keeps every count: C parser, comment lines skipped.
READ_CSV = "import sys, pandas; pandas.read_csv(sys.argv[1], sep=' ', header=None, comment='#')"
MAX_RATIO, MAX_MEGABYTES = 1.5, 1000.0
BY_THREAD_RANKS, BY_THREAD_RATIO, BY_THREAD_MEGABYTES = 250, 4.0, 600.0
FORMATS = ("text", "csv", "json", "html")

Target = tuple[str, float, float]  # what, its value and its limit


def write_log(path: Path, ranks: int) -> None:
    """As the library writes it under MPI, with nine sections nested in the first."""
    numbers = random.Random(1)
    with path.open("wb") as log:
        for rank in range(ranks):
            records = [
                [
                    "begin format=1 version=0.1.0 cpu=a64fx midr=0x461f0010 sve_bits=512 "
                    f"host=synthetic{rank} pid=1 run=synthetic process={rank:016x} phase=1 pass=1 "
                    f"ranks={ranks} began=1798267145.120000000 wall_seconds=7.000000000 "
                    "cpu_seconds=330.000000000 read=syscall pair_ns=2100 wait=passive"
                ],
                *([f"event={event} status=counted"] for event in EVENTS),
            ]
            for thread in range(THREADS):
                records += [_row(section, thread, numbers) for section in range(SECTIONS)]
            records.append([f"end records={len(records)}"])
            log.writelines(_checked(lines, rank) for lines in records)


def _row(section: int, thread: int, numbers: random.Random) -> list[str]:
    scale = 1 if section else SECTIONS
    counts = {event: scale * (10**9 + numbers.getrandbits(27)) for event in EVENTS}
    seconds = counts["CPU_CYCLES"] / 2e9
    calls = f"shortest={seconds / 101:.9f} longest={seconds / 99:.9f}"
    nesting = f"parent=0 self=all path=0/{section} {calls}"
    if section == 0:
        own = ";".join(f"{event}:{count // 10}" for event, count in counts.items())
        nesting = (
            f"self=part self_seconds={seconds / 10:.9f} self_counts={own} path=0 {calls} "
            f"first=0.100000000 last={seconds + 0.2:.9f}"
        )
    return [
        f"section={section} thread={thread} calls=100 seconds={seconds:.9f} "
        f"node={4 + thread // 12} {nesting} name=kernel{section}",
        *(
            f"Measured counts for {event} {count} section {section} thread {thread}"
            for event, count in counts.items()
        ),
    ]


def _checked(lines: list[str], rank: int) -> bytes:
    keys, *counts = lines
    keys, *name = keys.partition(" name=")
    text = f"# perf_helper {keys} block={rank:08x} check=00000000{''.join(name)} rank={rank}\n"
    record = (text + "".join(f"{line} rank {rank}\n" for line in counts)).encode()
    return record.replace(b"check=00000000", b"check=%08x" % zlib.crc32(record))


def measure(arguments: list[str], runs: int) -> tuple[float, float]:
    """The least wall seconds of a fresh Python process, and its greatest resident megabytes."""
    seconds, megabytes = [], []
    for _ in range(runs):
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {' '.join(arguments)}")
        seconds.append(time.perf_counter() - start)
        megabytes.append(usage.ru_maxrss * 1024 / 1e6)
    return min(seconds), max(megabytes)


def compare(ranks: int, runs: int) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "synthetic.log"
        write_log(path, ranks)
        size = path.stat().st_size / 1e6
        reference, _ = measure(["-c", READ_CSV, str(path)], runs)
        seconds, megabytes = measure([str(ANAL), str(path)], runs)
    counts = ranks * THREADS * SECTIONS * len(EVENTS)
    print(
        f"{counts:>10} {size:>7.0f} {reference:>10.2f} {seconds:>9.2f} "
        f"{seconds / reference:>6.2f} {megabytes:>8.0f}",
        flush=True,
    )
    return seconds / reference, seconds, megabytes


def by_thread() -> list[Target]:
    """Each format by thread, against the summary of the same log in the terminal."""
    print(f"--by thread for {BY_THREAD_RANKS * THREADS} threads")
    print("    format  report s  ratio  peak MB", flush=True)
    targets = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "synthetic.log"
        write_log(path, BY_THREAD_RANKS)
        summary, megabytes = measure([str(ANAL), str(path)], runs=3)
        print(f"{'summary':>10} {summary:>9.2f} {1:>6.2f} {megabytes:>8.0f}", flush=True)
        for form in FORMATS:
            options = ["--by", "thread", "--format", form]
            seconds, megabytes = measure([str(ANAL), *options, str(path)], runs=1)
            ratio = seconds / summary
            print(f"{form:>10} {seconds:>9.2f} {ratio:>6.2f} {megabytes:>8.0f}", flush=True)
            targets.append((f"{form} by thread, time over the summary", ratio, BY_THREAD_RATIO))
            targets.append((f"{form} by thread, peak MB", megabytes, BY_THREAD_MEGABYTES))
    return targets


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=700)
    parser.add_argument("--quick", action="store_true", help="skip the log ten times as large")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled, like pandas

    print(f"Analyzer on synthetic logs of {THREADS} threads, {SECTIONS} sections, 6 events")
    print("    counts  log MB read_csv s  report s  ratio  peak MB", flush=True)
    ratio, seconds, megabytes = compare(args.ranks, runs=3)
    targets = [("time over read_csv", ratio, MAX_RATIO), ("peak MB", megabytes, MAX_MEGABYTES)]
    if not args.quick:
        _, large_seconds, large_megabytes = compare(10 * args.ranks, runs=1)
        targets.append(("growth of time at 10x", large_seconds / seconds, 10))
        targets.append(("growth of memory at 10x", large_megabytes / megabytes, 10))
    targets += by_thread()
    for what, value, limit in targets:
        print(f"{'met' if value <= limit else 'MISSED':<7}{what}: {value:.2f}, at most {limit:g}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
