"""Derive metrics from logs."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable

from perf_helper.commands import output
from perf_helper.commands.options import add_log_options, load_options
from perf_helper.commands.plan import positive
from perf_helper.errors import PerfHelperError

FORMATS = ("text", "csv", "json", "html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="*", metavar="LOG_OR_DIR", help="files or folders; - or none reads stdin")
    levels = ("section", "path", "rank", "thread")
    add("--by", choices=levels, default="section", help="default: section")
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
    output.add_output_options(parser, FORMATS)
    add("--noheader", action="store_true", help="values alone, one a line, in a fixed order")
    add("--debug", action="store_true", help="show every raw count too")
    add_log_options(parser)
    add("--selftest", metavar="FILE", help="saved output of perf-helper-selftest")
    add("--peak-gflops", metavar="N", type=float, help="one host's peak, for the roofline")
    add("--peak-gbs", metavar="N", type=float, help="one host's peak memory bandwidth")


def run(args: argparse.Namespace) -> int:
    from perf_helper.analysis import load
    from perf_helper.render import export, html, text
    from perf_helper.render.summary import Options

    form = output.chosen_format(args, FORMATS)
    if not args.logs and sys.stdin.isatty():
        raise PerfHelperError("name a log file or folder, or pipe a log in.")
    if args.noheader and form not in ("text", "csv"):
        raise PerfHelperError(f"--noheader prints bare values, so it cannot be {form}.")
    logs = args.logs or ["-"]
    output.refuse_overwriting(args.output, filter(None, [*logs, *args.formulas, args.selftest]))
    peaks = {"peak_gflops": args.peak_gflops, "peak_gbs": args.peak_gbs}
    analysis = load(logs, by=args.by, selftest=args.selftest, **peaks, **load_options(args))
    options = Options(
        args.debug, args.detail, args.metrics, tuple(args.section), args.top, args.sort
    )
    form = "noheader" if args.noheader else form
    if form in ("csv", "noheader"):  # which have no place for them
        output.warn(analysis.notices)
    if form not in ("text", "html") and options != Options(args.debug, args.detail):
        ignored = "--section, --metrics, --top and --sort shape only the text and the page."
        output.warn([f"{ignored} This format keeps everything."])
    writers: dict[str, Callable[..., None]] = {
        "text": text.write,
        "html": html.write,
        "csv": export.write_csv,
        "json": export.write_json,
        "noheader": export.write_noheader,
    }
    with output.opened(args.output) as out:
        writers[form](analysis, out, options)
    return 0
