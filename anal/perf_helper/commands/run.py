"""Plan the passes, run a command once for each, and report."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from perf_helper.collect import auto, passlogs
from perf_helper.collect.dealing import Dealer
from perf_helper.collect.machine import Machine, find_machine
from perf_helper.collect.passes import Job, Passes, PassFailed, input_offset, say
from perf_helper.collect.planner import DEFAULT_METRICS, Plan, make_plan
from perf_helper.collect.programs import require_runnable
from perf_helper.collect.runfolder import Identity, RunFolder, digest, identify
from perf_helper.commands import plan
from perf_helper.errors import PerfHelperError
from perf_helper.model.catalog import split_names


def thread_counts(text: str) -> list[int]:
    counts = sorted({plan.positive(word) for word in split_names(text)})
    if len(counts) < 2:
        raise argparse.ArgumentTypeError("give two counts or more, as in 1,2,4")
    return counts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", help="the run folder (default: perf-helper-run-N)")
    add(
        "--auto",
        action="store_true",
        help="make every OpenMP parallel region and MPI call a section, with no markers",
    )
    plan.add_arguments(parser)
    add("--repeat", metavar="N", type=plan.positive, default=1, help="run every pass N times")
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
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    require_runnable(command)
    variables = auto.environment() if args.auto else {}
    job = Job(command, variables, input_offset(), args.show_output, args.auto)
    study = _Study(args, find_machine(args.cpu, args.counters))
    try:
        folders = study.collect_series(job) if args.threads else [study.collect(job, args.output)]
    except PassFailed as failure:
        return failure.status
    return _report(args, folders, study.old_results)


class _Study:
    """The runs of one command line: one, or one for each thread count."""

    def __init__(self, args: argparse.Namespace, machine: Machine) -> None:
        self._args, self._machine = args, machine
        self._plan = make_plan(machine, args.metrics, args.formulas, one_run=args.one_run)
        self.old_results: list[str] = []
        plan.print_notes(self._plan)

    def _identity(self, job: Job) -> Identity:
        args = self._args
        # An option that is off adds no key, so that folders of earlier releases resume.
        switches = {"auto": args.auto, "one_run": args.one_run}
        return identify(
            job.command,
            job.variables,
            cpu=self._machine.cpu.name,
            counters=args.counters,
            metrics=sorted(split_names(args.metrics.lower())),
            formulas=[digest(Path(file)) for file in args.formulas],
            **{name: True for name, on in switches.items() if on},
        )

    def collect_series(self, job: Job) -> list[Path]:
        identity = {**self._identity(_on_threads(job, "series")), "series": True}
        series = RunFolder.choose(identity, self._args.output)
        folders = []
        with series.claimed(identity, self._args.overwrite):
            series.save(identity, Plan(()), finished=False)
            for count in self._args.threads:
                say(f"OMP_NUM_THREADS={count}")
                folder = str(series.member_path(count))
                folders.append(self.collect(_on_threads(job, str(count)), folder))
            series.save(identity, Plan(()), finished=True)
        return folders

    def collect(self, job: Job, named_folder: str | None) -> Path:
        args, identity = self._args, self._identity(job)
        folder = RunFolder.choose(identity, named_folder)
        with folder.claimed(identity, args.overwrite):
            earlier = folder.finished_passes()
            age = f"from {folder.began()}"
            if earlier:
                say(
                    f"{folder.path} already has {len(earlier)} pass(es), {age}. They are kept; "
                    "add --overwrite to measure afresh."
                )
            chosen = folder.started_plan() or self._plan
            folder.save(identity, chosen, finished=False)
            passes = Passes(job, folder, args.repeat)
            if args.one_run:
                passes.run_dealt(self._machine.cpu, chosen.passes)
            else:
                passes.run_each([[events] for events in chosen.passes])
            folder.save(identity, chosen, finished=True)
        if not passes.seconds:
            self.old_results.append(
                f"Nothing was run: {folder.path} holds an old result, {age}. "
                "Add --overwrite to measure again."
            )
        elif len(chosen.passes) > 1 and not (args.one_run or args.threads):
            self._offer_one_run(folder, len(chosen.passes))
        return folder.path

    def _offer_one_run(self, folder: RunFolder, passes: int) -> None:
        threads = passlogs.threads(folder.pass_path(1, 1))
        if len(threads) < passes:
            return
        with suppress(PerfHelperError):  # too few counters
            sets = make_plan(self._machine, self._args.metrics, self._args.formulas, one_run=True)
            if Dealer(self._machine.cpu, sets.passes).would_do(threads):
                say(
                    f"With --one-run, these {len(threads)} threads would have given estimates of "
                    f"the same metrics in one run instead of {passes}."
                )


def _on_threads(job: Job, count: str) -> Job:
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
    for warning in old_results:
        say(warning)
    return status
