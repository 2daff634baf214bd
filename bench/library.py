"""What a start/stop pair, set-up and tear-down cost, beside PAPI: emulated, then on this host."""

from __future__ import annotations

import platform
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from arm import emulator

ROOT = Path(__file__).resolve().parents[1]
HOST_ROUNDS = 25
MEDIAN_OF = 7
SNAPSHOT_RUN_SECONDS = (3, 100)
Shell = Callable[[str], str]
Target = tuple[str, float, float]  # what, as measured, at most


@dataclass(frozen=True)
class Event:
    ours: str
    papi: str
    raw: str  # TYPE:CONFIG


ARM_CODES = {
    "INST_RETIRED": 0x08,
    "CPU_CYCLES": 0x11,
    "L1D_CACHE": 0x04,
    "L1D_CACHE_REFILL": 0x03,
    "L2D_CACHE": 0x16,
    "BR_PRED": 0x12,
    "L2D_CACHE_REFILL": 0x17,
    "L1I_CACHE": 0x14,
    "INST_SPEC": 0x1B,
}
ARM = [Event(name, name, f"4:{code}") for name, code in ARM_CODES.items()]
GENERIC = [
    Event("instructions", "perf::INSTRUCTIONS", "0:1"),
    Event("cycles", "perf::CYCLES", "0:0"),
]
SOFTWARE = [
    Event("task-clock", "perf::TASK-CLOCK", "1:1"),
    Event("page-faults", "perf::PAGE-FAULTS", "1:2"),
]


@dataclass(frozen=True)
class Cost:
    ns: float
    added: float | None  # the first event's count in an empty section


def number(pattern: str, text: str) -> float | None:
    found = re.findall(pattern, text, flags=re.MULTILINE)
    return float(found[-1]) if found else None


def figure(key: str, text: str) -> float:
    value = number(rf"^{key}=(.*)", text)
    if value is None:
        raise SystemExit(f"a benchmark printed no {key}: {text}")
    return value


def time_pair(
    shell: Shell, tool: str, events: Sequence[Event], pairs: int, threads: int = 1
) -> Cost | None:
    """None if the tool could not count every event."""
    ours = ",".join(event.ours for event in events) or "none"
    papi = ",".join(event.papi for event in events)
    run = f"./pair {tool.partition(':')[0]} {threads} {pairs}"
    text = shell(
        {
            "perf_helper": f"PERF_STRICT=1 PERF_EVENTS={ours} {run}",
            "perf_helper:syscall": f"PERF_READ=syscall PERF_STRICT=1 PERF_EVENTS={ours} {run}",
            "papi": f"BENCH_EVENTS={papi} {run}",
            "read": f"BENCH_EVENTS={','.join(event.raw for event in events)} {run}",
            # Its log keeps every call. The last is complete only if every event was counted.
            "papi-regions": f"rm -rf papi_hl*; PAPI_EVENTS={papi} {run}; tail -n 16 papi_hl*/*",
        }[tool]
    )
    ns = number(r"^ns=(.*)", text)
    if ns is None or (tool == "papi-regions" and not all(f'"{e.papi}"' in text for e in events)):
        return None
    total, calls = number(r"for INST_RETIRED (\d+)", text), number(r"calls=(\d+)", text)
    added = total / calls if total and calls else number(r'(?:^added=|"INST_RETIRED":")(\d+)', text)
    return Cost(ns, added)


def print_table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def print_startup(title: str, shell: Shell, events: Sequence[Event]) -> dict[int, float]:
    """Returns the cost of perf_finalize for each number of threads."""
    settings = f"PERF_OUTPUT=/dev/null PERF_EVENTS={','.join(event.ours for event in events)}"
    rows, finalize = [], {}
    for threads in (1, 48, 480):
        text = shell(f"{settings} OMP_WAIT_POLICY=passive ./startup {threads} 2>&1")
        if "perf_helper: " in text:
            print(text)
        values = [figure(key, text) for key in ("initialize", "first_calls", "finalize", "kib")]
        rows.append([str(threads), *(f"{value:,.0f}" for value in values)])
        finalize[threads] = figure("finalize", text)
    head = ["Threads", "perf_initialize", "First calls", "perf_finalize", "KiB a thread"]
    print_table(title, head, rows)
    return finalize


def print_snapshots(title: str, shell: Shell, events: Sequence[Event]) -> None:
    names = ",".join(event.ours for event in events)
    settings = f"PERF_FLUSH=60 OMP_WAIT_POLICY=passive PERF_EVENTS={names}"
    rows = []
    for seconds in SNAPSHOT_RUN_SECONDS:
        log = shell(f"{settings} ./snapshots 500 48 {seconds}")
        wall, cost, paused = (
            number(rf" {key}_seconds=(\S+)", log) or 0 for key in ("wall", "snapshot", "paused")
        )
        rows.append([f"{wall:.0f}", f"{cost:.4f}", f"{100 * cost / wall:.3f}%", f"{paused:.4f}"])
    head = ["Run", "Snapshots' CPU time", "Share (at most 0.5%)", "The main thread waited"]
    print_table(f"{title}: snapshots of 500 sections on 48 threads, in seconds.", head, rows)


def build(folder: Path, cc: str, papi_flags: str = "") -> None:
    flags = f"-O2 -fopenmp -I. -L{folder} -Wl,-rpath,{folder} -lperf_helper"
    script = f"""make -s -j2 O={folder} CC={cc} libraries
        {cc} bench/pair.c {flags} {papi_flags} -lpapi -o {folder}/pair
        {cc} bench/snapshots.c {flags} -o {folder}/snapshots
        {cc} bench/startup.c {flags} -o {folder}/startup"""
    subprocess.run(["sh", "-ec", script], cwd=ROOT, check=True)


def median_cost(shell: Shell, tool: str) -> float:
    """Of six events. On Linux 6.12 single runs jump by thousands of instructions."""
    costs = (time_pair(shell, tool, ARM[:6], 100) for _ in range(MEDIAN_OF))
    return statistics.median(cost.ns for cost in costs if cost)


@contextmanager
def booted(image: Path, kernel: Path) -> Iterator[Shell]:
    guest = emulator.Guest("a64fx", image, kernel=kernel)
    try:
        guest.run("sysctl -w kernel.perf_event_paranoid=2 kernel.perf_user_access=1")
        yield lambda script: guest.run(f"ln -s /work/* .; {script}").stdout
    finally:
        guest.close()


def print_pairs(shell: Shell) -> list[Target]:
    tools = {
        "perf_helper": "perf_helper, user-space reads",
        "perf_helper:syscall": "perf_helper, system call",
        "read": "Two bare group `read` calls",
        "papi": "Two bare `PAPI_read` calls",
        "papi-regions": "PAPI's high-level regions",
    }
    costs = {
        (tool, count): time_pair(shell, tool, ARM[:count], 100)
        for tool in tools
        for count in ((0, 1, 6, 9) if tool.startswith("perf_helper") else (1, 6, 9))
    }

    def cell(cost: Cost | None) -> str:
        if cost is None:
            return "n/a"
        return f"{cost.ns:,.0f}" + ("" if cost.added is None else f" ({cost.added:,.0f})")

    print_table(
        "Emulated A64FX: instructions per pair, kernel included (and added to its own section)."
        "\nThese are not hardware cycles.",
        ["Method", "`none`", "1 event", "6 events", "9 events"],
        (
            [label, *(cell(costs.get((tool, count))) for count in (0, 1, 6, 9))]
            for tool, label in tools.items()
        ),
    )
    user, syscall, bare, papi = (costs[tool, 6] for tool in list(tools)[:4])
    if not (user and user.added and syscall and bare and papi):
        raise SystemExit("a measurement for the targets is missing")
    return [
        ("A pair with user-space reads", user.ns, 270),
        ("The part of it that is added to the section", user.added, 100),
        ("A pair by system call, over two bare reads", syscall.ns / bare.ns, 1.02),
        ("The same over two `PAPI_read` calls, on Linux 6.1", syscall.ns / papi.ns, 0.83),
    ]


def bench_emulated(folder: Path) -> None:
    papi = emulator.PACKAGES / "usr/lib/aarch64-linux-gnu"
    build(folder, emulator.CC, f"-I{emulator.PACKAGES}/usr/include -L{papi} -Wl,-rpath-link,{papi}")
    script = f"""make -s O={folder} CC={emulator.CC} FC={emulator.FC} module
        cd {folder}; {emulator.FC} -O2 {ROOT}/bench/by_name.f90 -L. -lperf_helper -o by_name"""
    subprocess.run(["sh", "-ec", script], cwd=ROOT, check=True)
    files = [folder / name for name in ("pair", "startup", "by_name", "libperf_helper.so.0")]
    image = emulator.make_image(folder, [*files, *papi.glob("libp*.so.*")])

    with booted(image, emulator.KERNEL) as shell:
        targets = print_pairs(shell)
        title = "Emulated A64FX, six events: thousands of instructions."
        finalize = print_startup(title, shell, ARM[:6])
        fortran = shell("PERF_EVENTS=none ./by_name")
    for kernel in ROOT.glob("build/arm64-linux-6.12/boot/vmlinuz-*"):
        with booted(image, kernel) as shell:
            medians = [median_cost(shell, tool) for tool in ("perf_helper:syscall", "read", "papi")]
        head = ["perf_helper", "Two bare `read`", "Two `PAPI_read`"]
        cells = [f"{median:,.0f}" for median in medians]
        print_table("Linux 6.12, six events by system call:", head, [cells])
        targets.append(("The same on Linux 6.12", medians[0] / medians[2], 0.86))
    extra = figure("by_name", fortran) - figure("by_id", fortran)
    targets.append(("A pair by name in Fortran, more than one by id", extra, 60))
    targets.append(("`perf_finalize`, 480 threads over 48", finalize[480] / finalize[48], 10.5))
    print_table(
        "Targets, for six events:",
        ["Figure", "Measured", "At most", "Result"],
        (
            [name, f"{value:.4g}", f"{most:g}", "met" if value <= most else "MISSED"]
            for name, value, most in targets
        ),
    )


def bench_host(folder: Path) -> None:
    build(folder, "cc")

    def shell(script: str) -> str:
        return subprocess.run(script, shell=True, cwd=folder, capture_output=True, text=True).stdout

    choices = (ARM[:6], GENERIC, SOFTWARE)
    usable = (e for e in choices if all(time_pair(shell, t, e, 1) for t in ("perf_helper", "papi")))
    events = next(usable, None)
    if events is None:
        raise SystemExit(
            "perf_helper and PAPI have no events in common here; see perf-helper doctor"
        )

    def row(threads: int) -> list[str]:
        # Other load only ever adds time, so the tools take turns and each keeps its fastest.
        tools = ("perf_helper", "papi", "read")
        rounds = [
            [time_pair(shell, t, events, 400, threads) for t in tools] for _ in range(HOST_ROUNDS)
        ]
        ours, papi, floor = (min(cost.ns for cost in costs if cost) for costs in zip(*rounds))
        return [str(threads), *(f"{ns:,.0f}" for ns in (ours, papi, floor)), f"{ours / papi:.3f}"]

    place = f"This host ({platform.machine()}), {', '.join(event.ours for event in events)}"
    head = ["Threads", "perf_helper", "Two `PAPI_read`", "Two bare `read`", "Ratio to PAPI"]
    print_table(
        f"{place}: nanoseconds per pair. The target ratio is 1 or less.", head, map(row, (1, 2))
    )
    print_startup(f"{place}: microseconds.", shell, events)
    print_snapshots(place, shell, events)


def main() -> None:
    if emulator.missing():
        print(f"SKIPPED the emulated figures: no {', '.join(emulator.missing())}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            bench_emulated(Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        bench_host(Path(folder))


if __name__ == "__main__":
    main()
