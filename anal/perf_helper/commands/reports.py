"""The commands that read logs: `report`, `diff` and `scaling`, and where their output goes."""

from __future__ import annotations

import argparse
import errno
import io
import math
import os
import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from perf_helper.commands import add_formulas_option, positive
from perf_helper.errors import OtherCpuError, PerfHelperError
from perf_helper.model.catalog import split_names
from perf_helper.model.filenames import RECORD, REGION_NAMES, SAMPLE_PLACES
from perf_helper.model.notices import say

_FORMATS = ("text", "csv", "json", "html")

_DIFF_FORMATS = ("text", "html")
REGRESSION = 3  # 1 is bad input, and 2 bad usage

# How reports begin: text, a page, CSV, JSON and --noheader. An empty file holds nothing to lose.
_REPORT = re.compile(
    rb"perf-helper( \w+)?: \S+, \d|Before: |<!DOCTYPE html>.*<title>perf-helper|section,name,"
    rb'|\{"format": \d+, "version"|[-+.e\dn/a\n]*\Z',
    re.DOTALL,
)


def report_arguments(parser: argparse.ArgumentParser) -> None:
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
    add("--sort", metavar="METRIC", help="a flat list, sorted by a metric, self or name")
    _add_output_options(parser, _FORMATS)
    add("--noheader", action="store_true", help="only the values, one per line, in a fixed order")
    add("--debug", action="store_true", help="show every raw count too")
    _add_log_options(parser)
    add("--selftest", metavar="FILE", help="saved output of perf-helper-selftest")
    add("--peak-gflops", metavar="N", type=float, help="one host's peak, for the roofline")
    add("--peak-gbs", metavar="N", type=float, help="one host's peak memory bandwidth")


def report(args: argparse.Namespace) -> int:
    """Derive metrics from logs."""
    from perf_helper.analysis import load
    from perf_helper.render import export, html, text
    from perf_helper.render.summary import Options

    form = _chosen_format(args, _FORMATS)
    if not args.logs and sys.stdin.isatty():
        raise PerfHelperError("name a log file or folder, or pipe a log in.")
    if args.noheader and form not in ("text", "csv"):
        raise PerfHelperError(f"--noheader prints bare values, so it cannot be {form}.")
    logs = args.logs or ["-"]
    _refuse_overwriting(args.output, filter(None, [*logs, *args.formulas, args.selftest]))
    peaks = {"peak_gflops": args.peak_gflops, "peak_gbs": args.peak_gbs}
    analysis = load(logs, by=args.by, selftest=args.selftest, **peaks, **_load_options(args))
    options = Options(
        args.debug, args.detail, args.metrics, tuple(args.section), args.top, args.sort
    )
    form = "noheader" if args.noheader else form
    if form in ("csv", "noheader"):  # which have no place for them
        say(*analysis.notices)
    if form not in ("text", "html") and options != Options(args.debug, args.detail):
        ignored = "--section, --metrics, --top and --sort shape only the text and the page."
        say(f"{ignored} This format keeps everything.")
    writers: dict[str, Callable[..., None]] = {
        "text": text.write,
        "html": html.write,
        "csv": export.write_csv,
        "json": export.write_json,
        "noheader": export.write_noheader,
    }
    with opened(args.output) as out:
        writers[form](analysis, out, options)
    return 0


def percent(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def diff_arguments(parser: argparse.ArgumentParser) -> None:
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
    _add_output_options(parser, _DIFF_FORMATS)
    _add_log_options(parser, "the CPU's name, or one for each run, as in a64fx,grace")


def _load_both(args: argparse.Namespace) -> tuple[Any, Any]:
    from perf_helper.analysis import load

    def read(path: str, cpu: str | None = args.cpu) -> Any:
        return load(path, **{**_load_options(args), "cpu": cpu})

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


def diff(args: argparse.Namespace) -> int:
    """Show what changed between two runs, per section."""
    from perf_helper.analysis.compare import Comparison
    from perf_helper.render.diff import write_html, write_text

    _refuse_overwriting(args.output, [args.before, args.after, *args.formulas])
    comparison = Comparison(*_load_both(args), matches=args.match)
    with opened(args.output) as out:
        if _chosen_format(args, _DIFF_FORMATS) == "html":
            write_html(comparison, out)
        else:
            write_text(comparison, out, args.detail)
        out.flush()
    if args.fail_over is None:
        return 0
    failures, doubts = comparison.over_limit(args.fail_over)
    say(*failures, *doubts)
    return REGRESSION if failures else 0


def counts(text: str) -> list[int]:
    return [positive(word) for word in split_names(text)]


def scaling_arguments(parser: argparse.ArgumentParser) -> None:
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
    _add_output_options(parser, _FORMATS)
    _add_log_options(parser)


def scaling(args: argparse.Namespace) -> int:
    """Show speed-up and efficiency per section, over runs with different threads or ranks."""
    from perf_helper.analysis import load
    from perf_helper.analysis.scaling import Scaling
    from perf_helper.analysis.series import expand
    from perf_helper.render.scaling import write_csv, write_html, write_json, write_text

    _refuse_overwriting(args.output, [*args.runs, *args.formulas])
    runs = [
        (str(path), load(path, **_load_options(args)))
        for name in args.runs
        for path in expand(Path(name), alone=len(args.runs) == 1)
    ]
    study, form = Scaling(runs, args.weak, args.threads), _chosen_format(args, _FORMATS)
    if form == "csv":
        say(*study.notices)
    writers = {"text": write_text, "csv": write_csv, "json": write_json, "html": write_html}
    with opened(args.output) as out:
        writers[form](study, out, args.detail)
    return 0


def _add_log_options(parser: argparse.ArgumentParser, cpu_help: str = "the CPU's name") -> None:
    parser.add_argument("--cpu", help=f"{cpu_help} (default: the log's own)")
    parser.add_argument("--ghz", type=float, help="the clock, for logs that have no times")
    parser.add_argument(
        "--exe",
        metavar="PATH",
        action="append",
        default=[],
        help="where the program or a library is now, for names and lines; may be repeated",
    )
    parser.add_argument(
        "--jobs",
        metavar="N|mpi",
        type=lambda text: int(text) if text.isdecimal() else text,
        help="processes that read large inputs (default: the usable CPUs, at most 8); "
        "mpi uses the ranks of srun or mpirun",
    )
    add_formulas_option(parser)


def _load_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options of `_add_log_options`, as arguments of `load`."""
    names = ("cpu", "ghz", "formulas", "exe", "jobs")
    return {"progress": True, **{name: getattr(args, name) for name in names}}


def _add_output_options(parser: argparse.ArgumentParser, formats: Collection[str]) -> None:
    parser.add_argument("--format", choices=formats, help="default: FILE's suffix, else text")
    parser.add_argument("-o", "--output", metavar="FILE", help="write here instead of to stdout")


def _chosen_format(args: argparse.Namespace, formats: Collection[str]) -> str:
    suffix = Path(args.output or "").suffix[1:].lower()
    return str(args.format or (suffix if suffix in formats else "text"))


def _refuse_overwriting(output: str | None, inputs: Iterable[str]) -> None:
    """In a folder of logs or a run folder, only an earlier report may be replaced."""
    from perf_helper.readers.selftest import FILE_NAME as SELFTEST
    from perf_helper.readers.sources import find_files

    if not output or output == "-":
        return
    target = Path(output).resolve()
    in_run_folder = any((folder / RECORD).exists() for folder in list(target.parents)[:2])
    if in_run_folder and target.name in (SELFTEST, REGION_NAMES, SAMPLE_PLACES):
        raise PerfHelperError(f"-o would write {output}, which is part of a run folder.")
    if not target.is_file():
        return
    paths = [Path("/dev/stdin" if name == "-" else name).expanduser() for name in inputs]
    folders = [path for path in paths if path.is_dir()]
    files = find_files([path for path in paths if not path.is_dir()], [])
    if any(file.exists() and file.samefile(target) for file in files):
        raise PerfHelperError(f"-o would overwrite {output}, which is an input.")
    if in_run_folder or any(map(target.samefile, find_files(folders, []))):
        with target.open("rb") as file:
            if target.name == RECORD or not _REPORT.match(file.read(1000)):
                kind = "part of a run folder" if in_run_folder else "an input"
                raise PerfHelperError(f"-o would overwrite {output}, which is {kind}.")


@contextmanager
def opened(output: str | None) -> Iterator[TextIO]:
    """A file is replaced only once its new text is whole."""
    if not output or output == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        yield sys.stdout
    elif Path(output).exists() and not Path(output).is_file():  # a device or a pipe
        with _open(Path(output)) as out:
            yield out
    else:
        with _draft_of(output) as draft, _open(draft) as out:
            yield out


def _open(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="replace", newline="")


@contextmanager
def _draft_of(output: str) -> Iterator[Path]:
    target = Path(output).resolve()
    draft = target.with_name(f".perf-helper-{os.getpid()}.new")  # hidden, so never read as a log
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise PerfHelperError(f"cannot write {output}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
