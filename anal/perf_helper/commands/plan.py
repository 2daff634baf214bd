"""Print the fewest counter sets that give the wanted metrics, for sweep.sh."""

from __future__ import annotations

import argparse
import sys

from perf_helper.collect.planner import DEFAULT_METRICS, SetAssigner, find_machine, make_plan
from perf_helper.commands.options import add_formulas_option
from perf_helper.errors import PerfHelperError


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu", help="plan for this CPU, as on a login node (default: this one)")
    parser.add_argument(
        "--counters",
        metavar="N",
        type=positive,
        help="programmable counters, beside the cycle counter (default: found by trial)",
    )
    parser.add_argument(
        "--metrics",
        metavar="LIST",
        default=DEFAULT_METRICS,
        help="metrics or groups with commas between, or all (default: %(default)s)",
    )
    parser.add_argument(
        "--one-run",
        action="store_true",
        help="give each thread and rank one of the sets, for estimates from a single run",
    )
    add_formulas_option(parser)


def run(args: argparse.Namespace) -> int:
    machine = find_machine(args.cpu, args.counters)
    plan = make_plan(machine, args.metrics, args.formulas, one_run=args.one_run)
    sets = SetAssigner(machine.cpu, plan.passes).next_sets() if args.one_run else plan.passes
    if set(sets) != set(plan.passes):
        raise PerfHelperError(
            "these metrics cannot share one run. Ask for fewer, or use `perf-helper run --one-run`."
        )
    for number, events in enumerate(sets, 1):
        print(f'COUNTER{number}="{",".join(events)}"')
    for note in plan.notes:
        print(f"perf-helper: {note}", file=sys.stderr)
    return 0
