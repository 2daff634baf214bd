"""Options that several commands share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from perf_helper.collect.planner import find_machine
from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import GENERIC, Cpu, core_of_midr, find_cpu

_MIDR_FILE = Path("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1")


def add_formulas_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--formulas",
        metavar="FILE",
        action="append",
        default=[],
        help="add the metrics of your own formula file; may be repeated",
    )


def add_log_options(parser: argparse.ArgumentParser, cpu_help: str = "the CPU's name") -> None:
    parser.add_argument("--cpu", help=f"{cpu_help} (default: the log's own)")
    parser.add_argument("--ghz", type=float, help="the clock, for logs that have no times")
    parser.add_argument(
        "--exe",
        metavar="PATH",
        action="append",
        default=[],
        help="where the program or a library is now, for names and lines; may be repeated",
    )
    parser.add_argument(
        "--jobs",
        metavar="N|mpi",
        type=lambda text: int(text) if text.isdecimal() else text,
        help="processes that read large inputs (default: the usable CPUs, at most 8); "
        "mpi uses the ranks of srun or mpirun",
    )
    add_formulas_option(parser)


def load_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_log_options`, as arguments of `load`."""
    names = ("cpu", "ghz", "formulas", "exe", "jobs")
    return {"progress": True, **{name: getattr(args, name) for name in names}}


def add_listed_cpu_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu", help="a CPU's name (default: this machine's)")


def listed_cpu(name: str | None) -> Cpu:
    """The CPU whose tables to list. Only the C library tells platforms that share a core apart."""
    if name:
        return find_cpu(name)
    try:
        return find_machine(None, None).cpu
    except PerfHelperError:
        return _this_core()


def _this_core() -> Cpu:
    if not _MIDR_FILE.exists():
        return find_cpu(GENERIC)
    midr = int(_MIDR_FILE.read_text(), 16)
    return find_cpu(core_of_midr(midr), midr)
