"""The commands that collect: `plan` and `run`."""

from __future__ import annotations

import argparse
import os
import shlex
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from perf_helper.collect import auto, planner
from perf_helper.collect.logs import PassLogs
from perf_helper.collect.passes import Job, Passes, PassFailed
from perf_helper.collect.planner import DEFAULT_METRICS, Machine, Plan, Planner, make_plan
from perf_helper.collect.runfolder import Identity, RunFolder, digest, identify, open_run
from perf_helper.collect.runner import require_runnable
from perf_helper.commands import add_formulas_option, positive
from perf_helper.errors import PerfHelperError
from perf_helper.model.catalog import split_names
from perf_helper.model.notices import say

_AUTO_RATE, _HIGHEST_RATE = 100, 10000


def plan_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu", help="plan for this CPU, as on a login node (default: this one)")
    parser.add_argument(
        "--counters",
        metavar="N",
        type=positive,
        help="counters per core, not including the cycle counter (default: detected)",
    )
    parser.add_argument(
        "--metrics",
        metavar="LIST",
        default=DEFAULT_METRICS,
        help="comma-separated metrics or groups, or all (default: %(default)s)",
    )
    parser.add_argument(
        "--one-run",
        action="store_true",
        help="give each thread and rank a different event set, and estimate from one pass",
    )
    add_formulas_option(parser)


def plan(args: argparse.Namespace) -> int:
    """Print the fewest event sets that give the wanted metrics, for sweep.sh."""
    machine = planner.find_machine(args.cpu, args.counters)
    planned = make_plan(machine, args.metrics, args.formulas, one_run=args.one_run)
    assigner = planner.SetAssigner(machine.cpu, planned.passes)
    sets = assigner.next_sets() if args.one_run else planned.passes
    if set(sets) != set(planned.passes):
        raise PerfHelperError(
            "these metrics cannot share one run. Ask for fewer, or use `perf-helper run --one-run`."
        )
    for number, events in enumerate(sets, 1):
        print(f'COUNTER{number}="{",".join(events)}"')
    say(*planned.notes)
    return 0


def sample_rate(text: str) -> str:
    if not text.isdecimal() or int(text) > _HIGHEST_RATE:
        raise argparse.ArgumentTypeError(f"give a whole number from 0 to {_HIGHEST_RATE}")
    return str(int(text))


def thread_counts(text: str) -> list[int]:
    counts = sorted({positive(word) for word in split_names(text)})
    if len(counts) < 2:
        raise argparse.ArgumentTypeError("give two counts or more, as in 1,2,4")
    return counts


def run_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", help="the run folder (default: perf-helper-run-N)")
    add(
        "--auto",
        action="store_true",
        help="make every OpenMP parallel region and MPI call a section, with no markers",
    )
    add(
        "--sample",
        metavar="HZ",
        type=sample_rate,
        help="find the hot lines, by so many samples a second on each thread (default: "
        f"{_AUTO_RATE} with --auto, else 0)",
    )
    plan_arguments(parser)
    add("--repeat", metavar="N", type=positive, default=1, help="run every pass N times")
    add(
        "--threads",
        metavar="LIST",
        type=thread_counts,
        help="a run for each OpenMP thread count, as in 1,2,4, and a report of their scaling",
    )
    add("--overwrite", action="store_true", help="replace the run that the folder holds")
    add("--show-output", action="store_true", help="show the program's output as it runs")
    add("--no-report", action="store_true", help="only collect")
    add("command", metavar="-- COMMAND...", nargs=argparse.REMAINDER)


def run(args: argparse.Namespace) -> int:
    """Plan the passes, run a command once for each, and report."""
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    require_runnable(command)
    variables = auto.environment() if args.auto else {}
    if rate := args.sample or os.environ.get("PERF_SAMPLE") or (args.auto and _AUTO_RATE):
        variables["PERF_SAMPLE"] = str(rate)
    offset = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None
    job = Job(command, variables, offset, args.repeat, args.show_output, args.auto, args.one_run)
    runs = _Runs(args)
    try:
        folders = runs.collect_series(job) if args.threads else [runs.collect(job, args.output)]
    except PassFailed as failure:
        return failure.status
    return _report(args, folders, runs.old_results)


class _Runs:
    """The runs of one command line: one, or one for each thread count."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._planner = Planner(args.cpu, args.counters, self._plan_for)
        self._first_cpu = self._planner.machine.cpu.name
        self.old_results: list[str] = []

    def _plan_for(self, machine: Machine) -> Plan:
        args = self._args
        try:
            return make_plan(machine, args.metrics, args.formulas, one_run=args.one_run)
        except PerfHelperError as error:
            hint = " If the job runs on another machine, give its --cpu." if machine.probed else ""
            raise PerfHelperError(f"{error}{hint}") from None

    def _identity(self, job: Job) -> Identity:
        args = self._args
        # An option that is off adds no key, so that folders of earlier releases resume.
        switches = {"auto": args.auto, "one_run": args.one_run}
        return identify(
            job.command,
            job.variables,
            cpu=self._first_cpu,
            counters=args.counters,
            metrics=sorted(split_names(args.metrics.lower())),
            formulas=[digest(Path(file)) for file in args.formulas],
            **{name: True for name, on in switches.items() if on},
            **({"sample": args.sample} if args.sample else {}),
        )

    def collect_series(self, job: Job) -> list[Path]:
        identity = {**self._identity(_with_threads(job, "series")), "series": True}
        folders = []
        with open_run(identity, self._args.output, self._args.overwrite) as series:
            for count in self._args.threads:
                say(f"OMP_NUM_THREADS={count}")
                folder = str(series.path / f"threads-{count}")
                folders.append(self.collect(_with_threads(job, str(count)), folder))
            series.save(finished=True)
        return folders

    def collect(self, job: Job, named_folder: str | None) -> Path:
        with open_run(self._identity(job), named_folder, self._args.overwrite) as folder:
            began = folder.record["began"]
            if earlier := folder.finished_passes():
                say(
                    f"{folder.path} already has {len(earlier)} pass(es), from {began}. They are "
                    "kept; add --overwrite to measure afresh."
                )
            passes = Passes(job, folder, self._planner)
            passes.run_all()
            folder.save(finished=True)
        if not passes.seconds:
            self.old_results.append(
                f"Nothing was run: {folder.path} holds an old result, from {began}. "
                "Add --overwrite to measure again."
            )
        elif folder.pass_path(2, 1).exists() and not (self._args.one_run or self._args.threads):
            self._suggest_one_run(folder)
        return folder.path

    def _suggest_one_run(self, folder: RunFolder) -> None:
        threads = set(PassLogs(folder.pass_path(1, 1)).threads())
        machine, passes = self._planner.machine, len(folder.record["passes"])
        if len(threads) < passes:
            return
        with suppress(PerfHelperError):  # too few counters
            sets = make_plan(machine, self._args.metrics, self._args.formulas, one_run=True).passes
            if planner.SetAssigner(machine.cpu, sets).fits_one_pass(threads):
                say(f"With --one-run, one pass instead of {passes} would estimate these metrics.")


def _with_threads(job: Job, count: str) -> Job:
    return replace(job, variables={**job.variables, "OMP_NUM_THREADS": count})


def _report(args: argparse.Namespace, folders: Sequence[Path], old_results: Sequence[str]) -> int:
    words = [
        "scaling" if args.threads else "report",
        *(f"--formulas={file}" for file in args.formulas),
        *map(str, folders),
    ]
    if args.metrics != DEFAULT_METRICS and not args.threads:
        words.append(f"--metrics={args.metrics}")
    status = 0
    if args.no_report or not all(map(find_spec, ("pandas", "rich"))):
        say(f"Done. Where pandas is installed, run `perf-helper {shlex.join(words)}`.")
    else:
        from perf_helper.cli import main  # which imports this module

        say(f"Done. For a page, run `perf-helper {shlex.join(words)} -o report.html`.")
        for warning in old_results:  # also here, since stdout may be all that is kept
            print(f"! {warning}")
        status = main(words)
    say(*old_results)
    return status
