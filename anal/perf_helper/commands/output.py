"""Where a report goes, and in what format."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from perf_helper.errors import PerfHelperError


def add_output_options(parser: argparse.ArgumentParser, formats: Collection[str]) -> None:
    parser.add_argument("--format", choices=formats, help="default: FILE's suffix, else text")
    parser.add_argument("-o", "--output", metavar="FILE", help="write here instead of to stdout")


def chosen_format(args: argparse.Namespace, formats: Collection[str]) -> str:
    suffix = Path(args.output or "").suffix[1:].lower()
    return str(args.format or (suffix if suffix in formats else "text"))


def refuse_overwriting(output: str | None, inputs: Iterable[str]) -> None:
    if output and Path(output).exists():
        for name in inputs:
            if Path(name).exists() and Path(name).samefile(output):
                raise PerfHelperError(f"-o would overwrite {name}, which is an input.")


@contextmanager
def opened(output: str | None) -> Iterator[TextIO]:
    if output and output != "-":
        with open(output, "w", encoding="utf-8", errors="replace", newline="") as out:
            yield out
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        yield sys.stdout
