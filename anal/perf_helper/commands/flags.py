"""Print the compiler flags that build a C or Fortran program against this installation."""

from __future__ import annotations

import argparse

from perf_helper.native import native_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    folder = native_file("libperf_helper.so").parent
    print(f"-I{folder} -L{folder} -Wl,-rpath,{folder} -lperf_helper")
    return 0
