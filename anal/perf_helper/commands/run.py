"""Plan the passes, run a command once for each, and report."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import stat
import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

from perf_helper.collect.machine import find_machine
from perf_helper.collect.planner import SOFTWARE_PASS, make_plan
from perf_helper.collect.runfolder import RunFolder, digest, identify
from perf_helper.collect.runner import check_pass, last_output, run_pass
from perf_helper.commands import plan
from perf_helper.errors import PerfHelperError
from perf_helper.model.catalog import split_names
from perf_helper.model.filenames import OUTPUT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="the run folder (default: perf-helper-run-N)"
    )
    plan.add_arguments(parser)
    parser.add_argument(
        "--repeat", metavar="N", type=plan.positive, default=1, help="run every pass N times"
    )
    parser.add_argument("--no-report", action="store_true", help="only collect")
    parser.add_argument("command", metavar="-- COMMAND...", nargs=argparse.REMAINDER)


def run(args: argparse.Namespace) -> int:
    command = _checked(args.command[1:] if args.command[:1] == ["--"] else args.command)
    machine = find_machine(args.cpu, args.counters)
    new_plan = make_plan(machine, args.metrics, args.formulas)
    identity = identify(
        command,
        cpu=machine.cpu.name,
        counters=args.counters,
        metrics=sorted(split_names(args.metrics.lower())),
        formulas=[digest(Path(file)) for file in args.formulas],
    )
    plan.print_notes(new_plan)
    folder = RunFolder.choose(identity, args.output)
    with folder.claimed(identity):
        chosen = folder.started_plan() or new_plan
        folder.save(identity, chosen, finished=False)
        status = _run_passes(command, chosen.passes, args.repeat, folder)
        if status:
            return status
        folder.save(identity, chosen, finished=True)

    report = ["report", *(f"--formulas={file}" for file in args.formulas), str(folder.path)]
    if args.no_report or not all(map(find_spec, ("pandas", "rich"))):
        _say(f"Done. Where pandas is installed, run `perf-helper {shlex.join(report)}`.")
        return 0
    _say(f"Done. For a page, run `perf-helper {shlex.join(report)} -o report.html`.")
    from perf_helper.cli import main  # which imports this module

    return main(report)


def _checked(command: list[str]) -> list[str]:
    if not command:
        raise PerfHelperError("give a command: perf-helper run -- ./app ARGUMENTS")
    if not shutil.which(command[0]):
        hint = f" Did you mean ./{command[0]}?" if shutil.which(f"./{command[0]}") else ""
        raise PerfHelperError(f"{command[0]} is not a program that can be run.{hint}")
    return command


def _run_passes(
    command: list[str], passes: Sequence[Sequence[str]], repeats: int, folder: RunFolder
) -> int:
    everything = [
        (folder.pass_path(number, repeat), events)
        for repeat in range(1, repeats + 1)
        for number, events in enumerate(passes, 1)
    ]
    left = [(path, events) for path, events in everything if not path.exists()]
    finished_before = len(everything) - len(left)
    if finished_before:
        _say(f"{folder.path} already has {finished_before} of {len(everything)} passes.")
    input_mode = os.fstat(0).st_mode
    input_offset = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(input_mode) else None
    if stat.S_ISFIFO(input_mode) and len(left) > 1:
        _say("Piped input reaches only the first pass. Redirect a file to give it to all.")

    began = time.monotonic()
    for done, (path, events) in enumerate(left):
        name = f"Pass {finished_before + done + 1} of {len(everything)}"
        seconds_left = (time.monotonic() - began) / max(done, 1) * (len(left) - done)
        estimate = f" (about {timedelta(seconds=round(seconds_left))} left)" if done else ""
        _say(f"{name}{estimate}: {','.join(events)}")
        if input_offset is not None:
            os.lseek(0, input_offset, os.SEEK_SET)
        attempt = folder.begin_pass(path)
        status = run_pass(command, events, attempt)
        if status:
            sys.stderr.write(last_output(attempt))
            _say(f"{name} ended with status {status}. Its output is in {attempt / OUTPUT}.")
            _say("Finished passes are kept: run the same command again to go on.")
            return status
        # Software events would count even where the PMU refuses everything.
        hardware = set(events).difference(SOFTWARE_PASS)
        check_pass(attempt, (hardware or events) if path == everything[0][0] else ())
        folder.finish_pass(attempt, path)
    return 0


def _say(message: str) -> None:
    print(f"perf-helper: {message}", file=sys.stderr, flush=True)
