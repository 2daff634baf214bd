"""Tests the advice by following it. Needs mpicc, Open MPI's mpirun and two idle cores.

usage: advice.py [CASE...]

Each program of bench/planted has one planted cause, and a cured twin. The first finding must name
the cause, and the twin must not have that finding. What it "could win" should lie between the real
gain, by the program's own clock without perf-helper, and twice that.
"""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import perf_helper

ROOT = Path(__file__).resolve().parents[1]
MPIRUN = "mpirun --allow-run-as-root --oversubscribe"
TWO_RANKS = f"env OMP_NUM_THREADS=1 {MPIRUN} -n 2"
REPEATS = 5
NOISE = 0.05  # of the real gain: how far below it "could win" may lie


class Case(NamedTuple):
    program: str
    rule: str
    launcher: str = ""
    cured_launcher: str | None = None  # if that is the cure
    flags: str = "-O2"  # the twin is always built with -O2


CASES = {
    "taskset": Case("even_loop", "shared_core", "taskset -c 0", ""),
    "binding": Case(
        "even_loop",
        "shared_core",
        "mpirun --allow-run-as-root -n 1",
        "mpirun --allow-run-as-root -n 1 --map-by slot:PE=2 --bind-to core",
    ),
    "threads": Case("uneven_threads", "slow_thread"),
    "ranks": Case("uneven_ranks", "slow_rank", TWO_RANKS),
    "turns": Case("ranks_in_turn", "mpi_wait", TWO_RANKS),
    "serial": Case("serial_loop", "serial_code"),
    "lock": Case("lock", "lock_wait"),
    "faults": Case("page_faults", "serial_page_faults"),
    "output": Case("output", "serial_io"),
    "regions": Case("tiny_regions", "tiny_regions"),
    "passive": Case("tiny_regions", "tiny_regions", "env OMP_WAIT_POLICY=passive"),
    "messages": Case("small_messages", "small_messages", TWO_RANKS),
    "O0": Case("unoptimized", "unoptimized", flags="-O0"),
}


def shell(command: str, folder: Path) -> str:
    environment = {**os.environ, "OMP_NUM_THREADS": "2"}
    return subprocess.check_output(
        shlex.split(command), cwd=folder, env=environment, text=True, stderr=subprocess.STDOUT
    )


def build(case: Case, cured: bool, folder: Path) -> str:
    """Gives the command that runs the planted program, or its twin."""
    compiler = "mpicc -DWITH_MPI" if "mpirun" in case.launcher else "cc"
    source = shlex.quote(str(ROOT / f"bench/planted/{case.program}.c"))
    shell(f"{compiler} -g -fopenmp {'-O2' if cured else case.flags} {source} -o program", folder)
    if not cured:
        return f"{case.launcher} ./program"
    return (
        f"{case.launcher if case.cured_launcher is None else case.cured_launcher} ./program cured"
    )


def findings(command: str, folder: Path, repeats: int = 1) -> dict[str, float]:
    """What each rule could win, in the order of the report."""
    profile = Path(tempfile.mkdtemp(dir=folder))
    run = f"{sys.executable} -m perf_helper run --auto --metrics seconds -o {profile.name}"
    shell(f"{run} --repeat {repeats} -- {command}", folder)
    table = perf_helper.load(profile).findings.query("rule != 'none'")
    return dict(table.groupby("rule", sort=False)["seconds"].sum())


def measure(case: Case, cured: bool) -> tuple[float, dict[str, float]]:
    """The median time without perf-helper, and the findings."""
    with tempfile.TemporaryDirectory() as name:
        command = build(case, cured, Path(name))
        outputs = "".join(shell(command, Path(name)) for _ in range(REPEATS))
        seconds = median(map(float, re.findall(r"seconds: (\S+)", outputs)))
        return seconds, findings(command, Path(name), REPEATS)


def main() -> None:
    print(f"{'Case':9} {'First finding':19} {'Could win':>9} {'Real gain':>9}  Verdict")
    for name in sys.argv[1:] or CASES:
        case = CASES[name]
        (planted, found), (cured, found_cured) = measure(case, False), measure(case, True)
        first, could_win = next(iter(found.items()), ("none", 0.0))
        gain = planted - cured
        faults = {
            "wrong cause": first != case.rule,
            "the twin has it too": case.rule in found_cured,
            "too low": could_win < (1 - NOISE) * gain,
            "too high": could_win > 2 * gain,
        }
        verdict = ", ".join(fault for fault, holds in faults.items() if holds) or "ok"
        print(f"{name:9} {first:19} {could_win:9.3f} {gain:9.3f}  {verdict}", flush=True)


if __name__ == "__main__":
    main()
