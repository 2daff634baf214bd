"""The commands about the installed C library: `doctor`, `selftest` and `flags`."""

from __future__ import annotations

import argparse
import subprocess

from perf_helper.native import native_file

_MARKERS = {
    "likwid": "LIKWID's marker API",
    "fapp": "Fujitsu's fapp_start and fapp_stop",
    "papi": "PAPI's high-level API",
}


def doctor(args: argparse.Namespace) -> int:
    """Show what this machine can count, and how to fix what it cannot."""
    return subprocess.call([native_file("perf-helper-doctor")])


def selftest(args: argparse.Namespace) -> int:
    """Check the counters against loops whose counts are known."""
    return subprocess.call([native_file("perf-helper-selftest")])


def flags_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cflags", action="store_true", help="only the flags for compiling")
    parser.add_argument("--libs", action="store_true", help="only the flags for linking")
    for tool, markers in _MARKERS.items():
        parser.add_argument(
            f"--{tool}", action="store_true", help=f"for a program marked with {markers}"
        )


def flags(args: argparse.Namespace) -> int:
    """Print the compiler flags that build a C or Fortran program against this installation."""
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
