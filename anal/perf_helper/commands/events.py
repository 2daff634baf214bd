"""List the events of a CPU."""

from __future__ import annotations

import argparse

from perf_helper.commands.options import add_listed_cpu_option, listed_cpu
from perf_helper.model.catalog import load_catalog
from perf_helper.model.events import Event, event_table

_SHOWN_USERS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_listed_cpu_option(parser)
    parser.add_argument("text", nargs="?", default="", help="list only names that contain this")


def run(args: argparse.Namespace) -> int:
    cpu = listed_cpu(args.cpu)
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
        more = len(users) - _SHOWN_USERS
        remarks.append(", ".join(users[:_SHOWN_USERS]) + (f" and {more} more" if more > 0 else ""))
    return "; ".join(remarks)
