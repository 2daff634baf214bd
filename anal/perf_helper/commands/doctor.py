"""Show what this machine can count, and how to fix what it cannot."""

from __future__ import annotations

import argparse
import subprocess

from perf_helper.native import native_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    return subprocess.call([native_file("perf-helper-doctor")])
