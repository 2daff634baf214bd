"""Show what changed between two runs, per section."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING

from perf_helper.commands import output
from perf_helper.commands.options import add_log_options, load_options
from perf_helper.errors import OtherCpuError

if TYPE_CHECKING:
    from perf_helper.analysis import Analysis

FORMATS = ("text", "html")
REGRESSION = 3  # 1 is bad input, and 2 bad usage


def percent(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help="a log or run folder")
    parser.add_argument("after", metavar="AFTER", help="a log or run folder")
    parser.add_argument(
        "--fail-over",
        metavar="PERCENT",
        type=percent,
        help=f"exit with status {REGRESSION} if the run or a section takes this much longer",
    )
    parser.add_argument("--detail", action="store_true", help="show every section")
    parser.add_argument(
        "--match",
        nargs=2,
        metavar=("OLD", "NEW"),
        action="append",
        default=[],
        help="compare these two sections, whose names differ; may be repeated",
    )
    output.add_output_options(parser, FORMATS)
    add_log_options(parser, "the CPU's name, or one for each run, as in a64fx,grace")


def _load_both(args: argparse.Namespace) -> tuple[Analysis, Analysis]:
    from perf_helper.analysis import load

    def read(path: str, cpu: str | None = args.cpu) -> Analysis:
        analysis: Analysis = load(path, **{**load_options(args), "cpu": cpu})
        return analysis

    if args.cpu and "," in args.cpu:
        first, second = args.cpu.split(",", 1)
        return read(args.before, cpu=first), read(args.after, cpu=second)
    # The runs may be from two machines. Then the name is for the run whose log allows it.
    try:
        before = read(args.before)
    except OtherCpuError:
        return read(args.before, cpu=None), read(args.after)
    try:
        return before, read(args.after)
    except OtherCpuError:
        return before, read(args.after, cpu=None)


def run(args: argparse.Namespace) -> int:
    from perf_helper.analysis.compare import Comparison
    from perf_helper.render.diff import write_html, write_text

    output.refuse_overwriting(args.output, [args.before, args.after, *args.formulas])
    comparison = Comparison(*_load_both(args), matches=args.match)
    with output.opened(args.output) as out:
        if output.chosen_format(args, FORMATS) == "html":
            write_html(comparison, out)
        else:
            write_text(comparison, out, args.detail)
        out.flush()
    if args.fail_over is None:
        return 0
    failures, doubts = comparison.over_limit(args.fail_over)
    output.warn([*failures, *doubts])
    return REGRESSION if failures else 0
