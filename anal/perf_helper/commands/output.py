"""Where a report goes, and in what format."""

from __future__ import annotations

import argparse
import errno
import io
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from perf_helper.errors import PerfHelperError
from perf_helper.model.filenames import RECORD, REGION_NAMES

# How reports begin: text, a page, CSV, JSON and --noheader. An empty file holds nothing to lose.
_REPORT = re.compile(
    rb"perf-helper( \w+)?: \S+, \d|Before: |<!DOCTYPE html>.*<title>perf-helper|section,name,"
    rb'|\{"format": \d+, "version"|[-+.e\dn/a\n]*\Z',
    re.DOTALL,
)


def add_output_options(parser: argparse.ArgumentParser, formats: Collection[str]) -> None:
    parser.add_argument("--format", choices=formats, help="default: FILE's suffix, else text")
    parser.add_argument("-o", "--output", metavar="FILE", help="write here instead of to stdout")


def chosen_format(args: argparse.Namespace, formats: Collection[str]) -> str:
    suffix = Path(args.output or "").suffix[1:].lower()
    return str(args.format or (suffix if suffix in formats else "text"))


def warn(messages: Iterable[object]) -> None:
    from perf_helper.render.formatting import printable

    for message in messages:
        print(f"perf-helper: {printable(message)}", file=sys.stderr)


def refuse_overwriting(output: str | None, inputs: Iterable[str]) -> None:
    """In a folder of logs or a run folder, only an earlier report may be replaced."""
    from perf_helper.readers.selftest import FILE_NAME as SELFTEST
    from perf_helper.readers.sources import find_files

    if not output or output == "-":
        return
    target = Path(output).resolve()
    in_run_folder = any((folder / RECORD).exists() for folder in list(target.parents)[:2])
    if in_run_folder and target.name in (SELFTEST, REGION_NAMES):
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
