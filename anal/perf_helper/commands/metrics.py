"""List the metrics of a CPU, with their formulas, sources and caveats."""

from __future__ import annotations

import argparse
import sys
import textwrap

from perf_helper.commands.options import add_formulas_option, add_listed_cpu_option, listed_cpu
from perf_helper.model.catalog import Metric, load_catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_listed_cpu_option(parser)
    add_formulas_option(parser)
    parser.add_argument("names", nargs="*", metavar="NAME", help="metrics or groups (default: all)")


def run(args: argparse.Namespace) -> int:
    catalog = load_catalog(listed_cpu(args.cpu), args.formulas)
    metrics = catalog.select(",".join(args.names) or "all")
    for warning in catalog.warnings:
        print(f"perf-helper: {warning}", file=sys.stderr)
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
