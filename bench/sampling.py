"""What sampling costs beside `perf record`, and how often its bounds hold.

`bench/sampling.py COMMAND...` instead samples one execution with both tools, and compares them.
"""

from __future__ import annotations

import math
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import perf_helper
from arm import emulator
from library import ROOT, number, print_table
from perf_helper.readers.auto.symbols import plain_name

LIBRARY = "libperf_helper_auto.so"
USUAL_RATE, HIGH_RATE = 100, 5000  # The high rate lifts the cost above the host's noise.
SHARES = {"first": 30, "second": 20, "third": 50}


def shell(script: str, folder: Path) -> str:
    done = subprocess.run(["sh", "-ec", script], cwd=folder, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode(errors="replace")


def build(folder: Path, cc: str) -> None:
    shell(f"make -s -j2 O={folder} CC={cc} {folder}/extensions/{LIBRARY}", ROOT)
    shell(f"mv extensions/{LIBRARY} .; {cc} -O2 -fopenmp {ROOT}/bench/sampling.c -o work", folder)


def ours(folder: Path | str, rate: int) -> str:
    return f"env LD_PRELOAD={folder}/{LIBRARY} PERF_SAMPLE={rate}"


def perf_record(folder: Path, rate: int) -> str:
    return f"perf record -q -N -e task-clock:u -F {rate} -o {folder}/perf.data --"


def cost_on_emulator(folder: Path) -> None:
    build(folder, emulator.CC)
    guest = emulator.Guest(
        "a64fx", emulator.make_image(folder, [folder / LIBRARY, folder / "work"])
    )
    try:
        texts = [
            guest.run(f"PERF_EVENTS=INST_RETIRED {ours('/work', rate)} work 200000000").stdout
            for rate in (0, USUAL_RATE)
        ]
    finally:
        guest.close()
    rows = []
    for label, pattern in (("Time", r"^ns=(\d+)"), ("Count", r"^Measured counts for \w+ (\d+)")):
        plain, sampled = (number(pattern, text) or math.nan for text in texts)
        rows.append([label, f"{sampled / plain - 1:.3%}"])
    title = f"An emulated A64FX at {USUAL_RATE} Hz, where an instruction takes a nanosecond."
    print_table(title, ["Of a region", "Added"], rows)


def cost_on_host(folder: Path) -> None:
    build(folder, "cc")
    tools = {"perf-helper": ours(folder, HIGH_RATE), "perf record": perf_record(folder, HIGH_RATE)}
    ratios: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(7):
        plain, *others = (
            number(r"^ns=(\d+)", shell(f"{tool} ./work 100000000", folder)) or math.nan
            for tool in ("", *tools.values())
        )
        for name, ns in zip(tools, others):
            ratios[name].append(ns / plain - 1)
    rows = []
    for name, own in ratios.items():
        seconds = median(own) / (1 + median(own)) / HIGH_RATE
        rows.append([name, f"{1e6 * seconds:.1f}", f"{seconds * USUAL_RATE:.2%}"])
    title = f"CPU time on this {platform.machine()} host: the median of 7 runs at {HIGH_RATE} Hz."
    print_table(title, ["Tool", "Microseconds a sample", f"So at {USUAL_RATE} Hz"], rows)


def coverage(folder: Path) -> None:
    shell(f"cc -O2 -fopenmp {ROOT}/tests/samples/programs/shares.c -o shares", folder)
    held = []
    for _ in range(40):
        shell(f"OMP_WAIT_POLICY=passive {ours(folder, 1000)} ./shares 100 >log", folder)
        rows = perf_helper.load(folder / "log").hot
        rows = rows[rows["function"].isin(SHARES)]  # Without -g, each has one row.
        # The rest of the region's samples are in reading the clock.
        expected = rows["function"].map(SHARES) * rows["share"].sum() / 100
        held += list(expected.between(rows["low"], rows["high"]))
    print(f"\nThe 95% bounds held {sum(held)} of {len(held)} known shares, in a resonating loop.")


def agreement(folder: Path, command: list[str]) -> None:
    build(folder, "cc")
    settings = f"{ours(folder, 1000)} PERF_OUTPUT={folder}/log OMP_WAIT_POLICY=passive"
    subprocess.run([*f"{perf_record(folder, 999)} {settings}".split(), *command], check=True)
    report = shell("perf report -i perf.data -n --sort symbol --stdio", folder)
    theirs: dict[str, float] = {}
    for percent, symbol in re.findall(r"^ *([\d.]+)% +\d+ +\[\.\] (?!0x)(.*?)[ -]*$", report, re.M):
        name = plain_name(symbol.partition("@")[0])
        theirs[name] = theirs.get(name, 0) + float(percent)
    hot = perf_helper.load(folder / "log").hot
    own = 100 * hot.groupby("symbol")["samples"].sum() / hot["samples"].sum()
    top = sorted(theirs, key=theirs.__getitem__, reverse=True)[:5]
    rows = [[name, f"{theirs[name]:.1f}", f"{own.get(name, 0):.1f}"] for name in top]
    print_table("Percent of all samples.", ["Function", "perf record", "perf-helper"], rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as host, tempfile.TemporaryDirectory() as guest:
        if sys.argv[1:]:
            agreement(Path(host), sys.argv[1:])
        else:
            cost_on_emulator(Path(guest))
            cost_on_host(Path(host))
            coverage(Path(host))


if __name__ == "__main__":
    main()
