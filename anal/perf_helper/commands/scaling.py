"""Show speed-up and efficiency per section, over runs with different threads or ranks."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from perf_helper.commands.options import add_log_options
from perf_helper.commands.output import (
    add_output_options,
    chosen_format,
    opened,
    refuse_overwriting,
)
from perf_helper.commands.plan import positive
from perf_helper.model.catalog import split_names

FORMATS = ("text", "csv", "json", "html")


def counts(text: str) -> list[int]:
    return [positive(word) for word in split_names(text)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a log or folder for each size, or the folder of `run --threads`",
    )
    add("--weak", action="store_true", help="the problem grows with the threads and ranks")
    add(
        "--threads",
        metavar="LIST",
        type=counts,
        default=[],
        help="threads per rank of each RUN in turn, for logs that do not show them",
    )
    add("--detail", action="store_true", help="show every section")
    add_output_options(parser, FORMATS)
    add_log_options(parser)


def run(args: argparse.Namespace) -> int:
    from perf_helper.analysis import load
    from perf_helper.analysis.scaling import Scaling
    from perf_helper.analysis.series import expand
    from perf_helper.render.rows import printable
    from perf_helper.render.scaling import write_html, write_text
    from perf_helper.render.scaling_data import write_csv, write_json

    refuse_overwriting(args.output, [*args.runs, *args.formulas])
    runs = [
        (str(path), load(path, cpu=args.cpu, ghz=args.ghz, formulas=args.formulas, progress=True))
        for name in args.runs
        for path in expand(Path(name), alone=len(args.runs) == 1)
    ]
    scaling, form = Scaling(runs, args.weak, args.threads), chosen_format(args, FORMATS)
    with opened(args.output) as out:
        if form == "json":
            write_json(scaling, out)
        elif form == "csv":
            for notice in scaling.notices:
                print(f"perf-helper: {printable(str(notice))}", file=sys.stderr)
            write_csv(scaling, out)
        else:
            (write_html if form == "html" else write_text)(scaling, out, args.detail)
    return 0
