"""Derive metrics from logs."""

from __future__ import annotations

import argparse
import sys
from importlib import import_module

from perf_helper.commands.options import add_log_options
from perf_helper.commands.output import (
    add_output_options,
    chosen_format,
    opened,
    refuse_overwriting,
)
from perf_helper.commands.plan import positive
from perf_helper.errors import PerfHelperError
from perf_helper.render.options import Options

# Modules of perf_helper.render, and whether each shows the notices itself.
FORMATS = {"text": True, "csv": False, "json": True, "html": True}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="*", metavar="LOG_OR_DIR", help="files or folders; - or none reads stdin")
    add(
        "--by",
        choices=("section", "path", "rank", "thread"),
        default="section",
        help="default: section",
    )
    add("--detail", action="store_true", help="show every section and all its values")
    add(
        "--section",
        metavar="PATTERN",
        action="append",
        default=[],
        help="show these in full: an id, a name, a part of one or a glob",
    )
    add("--metrics", metavar="LIST", default="", help="show these metrics or groups in full")
    add("--top", metavar="N", type=positive, help="how many rows the summary has")
    add("--sort", metavar="METRIC", help="list sections by this, not as a tree; also self, name")
    add_output_options(parser, FORMATS)
    add("--noheader", action="store_true", help="values alone, one a line, in a fixed order")
    add("--debug", action="store_true", help="show every raw count too")
    add_log_options(parser)
    add("--selftest", metavar="FILE", help="saved output of perf-helper-selftest")
    add("--peak-gflops", metavar="N", type=float, help="one host's peak, for the roofline")
    add("--peak-gbs", metavar="N", type=float, help="one host's peak memory bandwidth")


def run(args: argparse.Namespace) -> int:
    from perf_helper.analysis import load
    from perf_helper.render.rows import printable

    form = chosen_format(args, FORMATS)
    if not args.logs and sys.stdin.isatty():
        raise PerfHelperError("name a log file or folder, or pipe a log in.")
    if args.noheader and form not in ("text", "csv"):
        raise PerfHelperError(f"--noheader prints bare values, so it cannot be {form}.")
    refuse_overwriting(
        args.output, [*(args.logs or "-"), *args.formulas, *filter(None, [args.selftest])]
    )
    analysis = load(
        args.logs or "-",
        cpu=args.cpu,
        by=args.by,
        ghz=args.ghz,
        formulas=args.formulas,
        selftest=args.selftest,
        peak_gflops=args.peak_gflops,
        peak_gbs=args.peak_gbs,
        progress=True,
    )
    renderer = import_module(f"perf_helper.render.{'column' if args.noheader else form}")
    if args.noheader or not FORMATS[form]:
        for notice in analysis.notices:
            print(f"perf-helper: {printable(str(notice))}", file=sys.stderr)
    options = Options(
        args.debug, args.detail, args.metrics, tuple(args.section), args.top, args.sort
    )
    if (args.noheader or form in ("csv", "json")) and options != Options(args.debug, args.detail):
        print(
            "perf-helper: --section, --metrics, --top and --sort shape only the text and the page. "
            "This format keeps everything.",
            file=sys.stderr,
        )
    with opened(args.output) as out:
        renderer.write(analysis, out, options)
    return 0
