"""The `perf-helper` command line."""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence

from perf_helper import __version__
from perf_helper.commands import installation, listings, reports, run
from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import say

# Each command's function, and the one that adds its arguments. The first gives the command its
# name, and its docstring is the help. These modules load at start-up, so they import pandas late.
COMMANDS = {
    reports.report: reports.report_arguments,
    reports.diff: reports.diff_arguments,
    reports.scaling: reports.scaling_arguments,
    listings.events: listings.events_arguments,
    listings.metrics: listings.metrics_arguments,
    run.plan: run.plan_arguments,
    run.run: run.run_arguments,
    installation.doctor: None,
    installation.selftest: None,
    installation.flags: installation.flags_arguments,
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="perf-helper", description="Section profiler for OpenMP and MPI codes on Arm."
    )
    version = f"perf-helper {__version__}"
    parser.add_argument("--version", action="version", version=version)
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for command, add_arguments in COMMANDS.items():
        summary = command.__doc__
        subparser = subparsers.add_parser(command.__name__, help=summary, description=summary)
        subparser.add_argument("--version", action="version", version=version)
        subparser.set_defaults(handler=command)
        if add_arguments:
            add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # imports make many objects, and no garbage
    args = build_parser().parse_args(argv)
    try:
        status: int = args.handler(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again at exit, and would complain about `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13  # SIGPIPE, which Windows does not name
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except PerfHelperError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail(
            "out of memory. Try --jobs 1, leave out --by, or run this on a compute node, "
            "where memory is not limited as on a login node."
        )
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        return _fail(
            f"this command needs the Python package {error.name}. Run `pip install .` in the "
            "checkout, or use the environment that `make demo` creates."
        )
    return status


def _fail(message: str) -> int:
    say(message)
    return 1
