"""What --auto adds to a parallel region, a barrier and an MPI call: emulated, then on this host."""

from __future__ import annotations

import platform
import subprocess
import tempfile
from pathlib import Path

from arm import emulator
from library import ARM, ROOT, Shell, number, print_table

LIBRARY = "libperf_helper_auto.so"
CALLS = {"region": "Parallel region", "barrier": "Barrier", "mpi": "MPI call"}


def build(folder: Path, cc: str, other_compilers: tuple[str, ...] = ()) -> None:
    flags = f"-O2 -fopenmp -L{folder} -Wl,-rpath,{folder} -lno_mpi"
    script = [
        f"make -s -j2 O={folder} CC={cc} {folder}/extensions/{LIBRARY}",
        f"mv {folder}/extensions/{LIBRARY} {folder}",
        f"{cc} -O2 -shared -fPIC bench/auto_mpi.c -o {folder}/libno_mpi.so",
        *(f"{each} bench/auto.c {flags} -o {folder}/{each}" for each in (cc, *other_compilers)),
    ]
    subprocess.run(["sh", "-ec", "\n".join(script)], cwd=ROOT, check=True)


def added(shell: Shell, settings: str, command: str) -> str:
    """The time of one call under --auto less that without, and then the time without."""
    preload = f"LD_PRELOAD=./{LIBRARY} PERF_STRICT=1 PERF_OUTPUT=/dev/null"
    plain, measured = (
        number(r"^ns=(.*)", shell(f"{settings} {extra} {command}")) for extra in ("", preload)
    )
    if plain is None or measured is None:
        return "n/a"
    return f"{measured - plain:,.0f} ({plain:,.0f})"


def print_costs(title: str, shell: Shell, columns: dict[str, tuple[str, str]]) -> None:
    rows = (
        [
            label,
            *(added(shell, settings, f"./{cc} {call}") for settings, cc in columns.values()),
        ]
        for call, label in CALLS.items()
    )
    print_table(f"{title} In brackets, the call without --auto.", ["Added to", *columns], rows)


def on_emulator(folder: Path) -> None:
    build(folder, emulator.CC)
    image = emulator.make_image(folder, [file for file in folder.iterdir() if file.is_file()])
    guest = emulator.Guest("a64fx", image)
    six = f"OMP_NUM_THREADS=1 PERF_EVENTS={','.join(event.ours for event in ARM[:6])}"
    columns = {
        "User-space reads": (six, emulator.CC),
        "System call": (f"{six} PERF_READ=syscall", emulator.CC),
    }
    try:
        guest.run("sysctl -qw kernel.perf_user_access=1")
        title = "Instructions on an emulated A64FX, with one thread and six events."
        print_costs(title, lambda script: guest.run(f"cd /work; {script}").stdout, columns)
    finally:
        guest.close()


def on_host(folder: Path) -> None:
    def shell(script: str) -> str:
        return subprocess.run(
            ["sh", "-c", script], cwd=folder, capture_output=True, text=True
        ).stdout

    build(folder, "gcc", ("clang",))
    two = "OMP_NUM_THREADS=2 OMP_PROC_BIND=spread"
    columns = {
        f"{runtime}, {label}": (f"{two} PERF_EVENTS={events}", cc)
        for runtime, cc in (("libgomp", "gcc"), ("libomp", "clang"))
        for label, events in (("time only", "none"), ("two events", "task-clock,page-faults"))
    }
    title = f"Nanoseconds on this {platform.machine()} host, with two threads."
    print_costs(title, shell, columns)


def main() -> None:
    for place in (on_emulator, on_host):
        with tempfile.TemporaryDirectory() as folder:
            place(Path(folder))


if __name__ == "__main__":
    main()
