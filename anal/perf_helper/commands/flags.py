"""Print the compiler flags that build a C or Fortran program against this installation."""

from __future__ import annotations

import argparse

from perf_helper.native import native_file

_MARKERS = {
    "likwid": "LIKWID's marker API",
    "fapp": "Fujitsu's fapp_start and fapp_stop",
    "papi": "PAPI's high-level API",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cflags", action="store_true", help="only the flags for compiling")
    parser.add_argument("--libs", action="store_true", help="only the flags for linking")
    for tool, markers in _MARKERS.items():
        parser.add_argument(
            f"--{tool}", action="store_true", help=f"for a program marked with {markers}"
        )


def run(args: argparse.Namespace) -> int:
    tools = [tool for tool in _MARKERS if getattr(args, tool)]
    names = [f"extensions/{tool}/libperf_helper_{tool}.so" for tool in tools]
    cflags = ["-DLIKWID_PERFMON"] if args.likwid else []
    libs = []
    for library in map(native_file, [*names, "libperf_helper.so"]):
        folder = library.parent  # the headers are beside the library
        cflags.append(f"-I{folder}")
        libs += [f"-L{folder}", f"-Wl,-rpath,{folder}", f"-l{library.stem.removeprefix('lib')}"]
    if args.cflags == args.libs:
        print(*cflags, *libs)
    else:
        print(*(cflags if args.cflags else libs))
    return 0
