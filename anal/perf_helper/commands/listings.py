"""The commands that list what a CPU has: `events` and `metrics`."""

from __future__ import annotations

import argparse
import textwrap
from pathlib import Path

from perf_helper.collect.planner import find_machine
from perf_helper.commands import add_formulas_option
from perf_helper.errors import PerfHelperError
from perf_helper.model.catalog import Metric, load_catalog
from perf_helper.model.cpus import GENERIC, Cpu, Event, core_of_midr, event_table, find_cpu
from perf_helper.model.notices import say, some_of

_MIDR_FILE = Path("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1")


def events_arguments(parser: argparse.ArgumentParser) -> None:
    _add_listed_cpu_option(parser)
    parser.add_argument("text", nargs="?", default="", help="list only names that contain this")


def events(args: argparse.Namespace) -> int:
    """List the events of a CPU."""
    cpu = _listed_cpu(args.cpu)
    metrics = load_catalog(cpu).metrics.values()
    print(f"Events of {cpu.name}, with the metrics that use them")
    for event in event_table(cpu).events.values():
        if args.text.lower() in f"{event.name} {event.label}".lower():
            users = [m.name for m in metrics if any(event.name in f.events for f in m.formulas)]
            code = f"0x{event.code:04X}" if event.kind == "core" else event.kind
            print(f"{event.name:<30} {code:<9} {_remarks(event, users)}".rstrip())
    return 0


def _remarks(event: Event, users: list[str]) -> str:
    remarks = []
    if event.label:
        remarks.append(f"{event.label} in formulas")
    if event.scope != "thread":
        remarks.append(f"counts the whole {'NUMA node' if event.scope == 'node' else 'host'}")
    if not event.verified:
        remarks.append("unverified")
    if users:
        remarks.append(some_of(users, 2))
    return "; ".join(remarks)


def metrics_arguments(parser: argparse.ArgumentParser) -> None:
    _add_listed_cpu_option(parser)
    add_formulas_option(parser)
    parser.add_argument("names", nargs="*", metavar="NAME", help="metrics or groups (default: all)")


def metrics(args: argparse.Namespace) -> int:
    """List the metrics of a CPU, with their formulas, sources and caveats."""
    catalog = load_catalog(_listed_cpu(args.cpu), args.formulas)
    metrics = catalog.select(",".join(args.names) or "all")
    say(*catalog.warnings)
    print(_wrap(f"Metrics of {catalog.cpu.name}. Groups: {', '.join(catalog.groups)}.", ""))
    if "limits" in catalog.cpu.settings:
        print(_wrap(catalog.cpu.settings["limits"], ""))
    for metric in metrics:
        print(f"\n{metric.name} [{metric.unit}] in {metric.group}")
        print("\n".join(_wrap(line, "    ") for line in _details(metric)))
    return 0


def _details(metric: Metric) -> list[str]:
    first, *others = metric.formulas
    lines = [
        metric.meaning,
        f"= {first.text}",
        *(f"or {other.text}" for other in others if not other.stand_ins),
    ]
    lines += [f"or, as an estimate, {other.text}" for other in others if other.stand_ins]
    lines += [metric.caveat and f"Caveat: {metric.caveat}", f"Source: {metric.source}"]
    return [line for line in lines if line]


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        text, 80, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
    )


def _add_listed_cpu_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu", help="a CPU's name (default: this machine's)")


def _listed_cpu(name: str | None) -> Cpu:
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
