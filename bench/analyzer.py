#!/usr/bin/env python3
"""Time and memory of the analyzer on synthetic run folders of many ranks, beside their targets."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from synthetic_run import PASSES, Job

ANALYZER = Path(__file__).resolve().parents[1] / "anal"
# By log format, a call that keeps every count. In format 1 it can skip the `#` lines.
READ_CSV_OPTIONS = {1: "comment='#'", 2: "names=range(24)"}
READ_CSV = "import sys, pandas; pandas.read_csv(sys.argv[1], sep=' ', header=None, {})"
PARTS = ("new", "released", "files")


class Cost(NamedTuple):
    seconds: float  # wall time
    megabytes: float  # the peak of the largest process


class Result(NamedTuple):
    what: str
    value: float
    limit: float


def measure(label: str, *arguments: object) -> Cost:
    """Runs Python in a fresh process."""
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    cost = Cost(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(f"{label:<44}{cost.seconds:8.1f}{cpu_seconds:8.1f}{cost.megabytes:9.0f}", flush=True)
    return cost


def measure_read_csv(job: Job, run: Path) -> Cost:
    """On all of the run's logs, joined into one file."""
    joined = run.with_suffix(".joined")
    with joined.open("wb") as out:
        for log in run.rglob("*.log"):
            out.write(log.read_bytes())
    label = f"  read_csv of {joined.stat().st_size / 1e6:.0f} MB"
    cost = measure(label, "-c", READ_CSV.format(READ_CSV_OPTIONS[job.log_format]), joined)
    joined.unlink()
    return cost


def measure_commands(job: Job, scratch: Path) -> dict[str, Cost]:
    print(f"{job.ranks} ranks in log format {job.log_format}", flush=True)
    before = job.write(scratch / "before")
    after = replace(job, seed=job.seed + 1).write(scratch / "after")
    commands = {
        "report": ["report", before],
        "page": ["report", before, "--format", "html"],
        "diff": ["diff", before, after],
    }
    costs = {
        name: measure(f"  {name}", "-m", "perf_helper", *words) for name, words in commands.items()
    }
    costs["read_csv"] = measure_read_csv(job, before)
    shutil.rmtree(before)
    shutil.rmtree(after)
    return costs


def many_ranks(job: Job, scratch: Path) -> Iterator[Result]:
    tenth = replace(job, ranks=job.ranks // 10)
    small, large = measure_commands(tenth, scratch), measure_commands(job, scratch)
    prefix = f"format {job.log_format}:"
    for name in ("report", "page", "diff"):
        growth = (large[name].megabytes - small[name].megabytes) / (job.ranks - tenth.ranks)
        yield Result(f"{prefix} MB for each further rank, {name}", growth, 0.1)
    report = large["report"].seconds
    yield Result(f"{prefix} report over read_csv", report / large["read_csv"].seconds, 2)
    if job.log_format > 1:
        yield Result(f"{prefix} page over report", large["page"].seconds / report, 1.5)
        yield Result(f"{prefix} diff over report", large["diff"].seconds / report, 2.5)
        yield Result(f"{prefix} ten times the ranks", report / small["report"].seconds, 10.5)


def small_files(files: int, scratch: Path) -> Result:
    job = Job(files // len(PASSES), threads=1, regions=3)
    print(f"{job.ranks} ranks of one thread and {job.regions} regions", flush=True)
    report = ("-m", "perf_helper", "report")
    many = measure(f"  report of {files} files", *report, job.write(scratch / "many"))
    joined = job.write(scratch / "few", one_file_a_pass=True)
    few = measure(f"  report of {len(PASSES)} files", *report, joined)
    return Result(f"{files} small files over {len(PASSES)}", many.seconds / few.seconds, 1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1000, help="of the larger job; at least 10")
    parser.add_argument("--threads", type=int, default=Job.threads)
    parser.add_argument("--regions", type=int, default=Job.regions)
    parser.add_argument("--files", type=int, default=30_000)
    parser.add_argument(
        "--only",
        choices=PARTS,
        nargs="+",
        default=PARTS,
        help="today's run folders, those of release 1b24ad6, or many small files",
    )
    args = parser.parse_args()
    os.environ["PYTHONPATH"] = str(ANALYZER)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled, like pandas

    job = Job(args.ranks, args.threads, args.regions)
    print(f"Synthetic --auto runs: {job.threads} threads, {job.regions} regions, 3 passes")
    print(f"{'':<44}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as scratch:
        if "new" in args.only:
            results += many_ranks(job, Path(scratch))
        if "released" in args.only:
            results += many_ranks(replace(job, log_format=1), Path(scratch))
        if "files" in args.only:
            results.append(small_files(args.files, Path(scratch)))
    for what, value, limit in results:
        print(f"{'met' if value <= limit else 'MISSED':<7}{what}: {value:.2f}, at most {limit:g}")


if __name__ == "__main__":
    main()
