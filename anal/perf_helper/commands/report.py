"""Derive metrics from logs."""

from __future__ import annotations

import argparse
import io
import sys
from importlib import import_module
from pathlib import Path

from perf_helper.commands.options import add_formulas_option
from perf_helper.errors import PerfHelperError

# Modules of perf_helper.render, and whether each shows the notices itself.
FORMATS = {"text": True, "csv": False, "json": True}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="*", metavar="LOG_OR_DIR", help="files or folders; - or none reads stdin")
    add("--cpu", help="the CPU's name (default: the log's own)")
    add("--by", choices=("section", "rank", "thread"), default="section", help="default: section")
    add("--format", choices=FORMATS, default="text", help="default: text")
    add("-o", "--output", metavar="FILE", help="write here instead of to stdout")
    add("--noheader", action="store_true", help="values alone, one a line, in a fixed order")
    add("--debug", action="store_true", help="show every raw count too")
    add("--ghz", type=float, help="the clock, for logs that have no times")
    add("--selftest", metavar="FILE", help="saved output of perf-helper-selftest")
    add_formulas_option(parser)


def run(args: argparse.Namespace) -> int:
    from perf_helper.analysis import load
    from perf_helper.render.rows import printable

    _check(args)
    analysis = load(
        args.logs or "-",
        cpu=args.cpu,
        by=args.by,
        ghz=args.ghz,
        formulas=args.formulas,
        selftest=args.selftest,
        progress=True,
    )
    renderer = import_module(f"perf_helper.render.{'column' if args.noheader else args.format}")
    if args.noheader or not FORMATS[args.format]:
        for notice in analysis.notices:
            print(f"perf-helper: {printable(str(notice))}", file=sys.stderr)
    if args.output and args.output != "-":
        with open(args.output, "w", encoding="utf-8", errors="replace", newline="") as out:
            renderer.write(analysis, out, args.debug)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        renderer.write(analysis, sys.stdout, args.debug)
    return 0


def _check(args: argparse.Namespace) -> None:
    if not args.logs and sys.stdin.isatty():
        raise PerfHelperError("name a log file or folder, or pipe a log in.")
    if args.noheader and args.format not in ("text", "csv"):
        raise PerfHelperError(f"--noheader prints bare values, so it cannot be {args.format}.")
    inputs = [*args.logs, *args.formulas, *filter(None, [args.selftest])]
    if args.output and Path(args.output).exists():
        for name in inputs:
            if Path(name).exists() and Path(name).samefile(args.output):
                raise PerfHelperError(f"-o would overwrite {name}, which is an input.")
