"""Show speed-up and efficiency per section, over runs with different threads or ranks."""

from __future__ import annotations

import argparse
from pathlib import Path

from perf_helper.commands import output
from perf_helper.commands.options import add_log_options, load_options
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
    output.add_output_options(parser, FORMATS)
    add_log_options(parser)


def run(args: argparse.Namespace) -> int:
    from perf_helper.analysis import load
    from perf_helper.analysis.scaling import Scaling
    from perf_helper.analysis.series import expand
    from perf_helper.render.scaling import write_csv, write_html, write_json, write_text

    output.refuse_overwriting(args.output, [*args.runs, *args.formulas])
    runs = [
        (str(path), load(path, **load_options(args)))
        for name in args.runs
        for path in expand(Path(name), alone=len(args.runs) == 1)
    ]
    scaling, form = Scaling(runs, args.weak, args.threads), output.chosen_format(args, FORMATS)
    if form == "csv":
        output.warn(scaling.notices)
    writers = {"text": write_text, "csv": write_csv, "json": write_json, "html": write_html}
    with output.opened(args.output) as out:
        writers[form](scaling, out, args.detail)
    return 0
