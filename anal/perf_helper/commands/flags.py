"""Print the compiler flags that build a C or Fortran program against this installation."""

from __future__ import annotations

import argparse
from pathlib import Path

from perf_helper.native import native_file

_MARKERS = {
    "likwid": "LIKWID's marker API",
    "fapp": "Fujitsu's fapp_start and fapp_stop",
    "papi": "PAPI's high-level API",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for tool, markers in _MARKERS.items():
        parser.add_argument(
            f"--{tool}", action="store_true", help=f"for a program marked with {markers}"
        )


def run(args: argparse.Namespace) -> int:
    flags = ["-DLIKWID_PERFMON"] if args.likwid else []
    for tool in _MARKERS:
        if getattr(args, tool):
            flags += _flags_for(native_file(f"extensions/{tool}/libperf_helper_{tool}.so"))
    print(*flags, *_flags_for(native_file("libperf_helper.so")))
    return 0


def _flags_for(library: Path) -> list[str]:
    folder, name = library.parent, library.stem.removeprefix("lib")
    return [f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}", f"-l{name}"]
