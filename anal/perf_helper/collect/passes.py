"""Runs the unfinished passes of one run, and checks whether each is worth keeping."""

from __future__ import annotations

import os
import shlex
import socket
import stat
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from perf_helper.collect import auto, runner
from perf_helper.collect.logs import PassLogs, find_all
from perf_helper.collect.planner import (
    SOFTWARE_PASS,
    EventSet,
    Planner,
    SetAssigner,
    cpu_from_keys,
    perf_events,
)
from perf_helper.collect.runfolder import HOST_FOLDERS_FORMAT, RunFolder, begin_pass, finish_pass
from perf_helper.collect.runner import describe_end, execute, last_output, likely_faults
from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import Cpu
from perf_helper.model.filenames import OUTPUT
from perf_helper.model.notices import say

FLUSH_SECONDS = "60"
_NODE_COUNTS = ("SLURM_JOB_NUM_NODES", "PJM_NODE", "PBS_NUM_NODES")
_MAX_MESSAGES_PER_CODE = 3  # each of 10,000 ranks may word a message differently

# The library's codes for a machine where no other choice of events would do better.
_CANNOT_COUNT = {"filtered", "paranoid", "refused", "no-pmu"}
_TOLERATED_LOSS = 0.01  # the share of logs that may be cut off; the report names them


class PassFailed(Exception):
    """The user has been told why."""

    def __init__(self, status: int) -> None:
        self.status = 128 - status if status < 0 else status


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    variables: Mapping[str, str]  # set for it beside the library's own
    input_offset: int | None  # the initial position of stdin, if it is a file
    repeats: int
    show_output: bool
    auto: bool
    one_run: bool


class Passes:
    def __init__(self, job: Job, folder: RunFolder, planner: Planner) -> None:
        self._job, self._folder, self._planner = job, folder, planner
        self._messages_shown: dict[str, set[str]] = defaultdict(set)
        self._library_makes_folders = True
        self.seconds: list[float] = []  # of each pass that ran now

    def run_all(self) -> None:
        first = self._folder.pass_path(1, 1)
        if first.exists():
            self._planner.adapt(PassLogs(first), ())
        else:
            self._save_plan()
            if any(os.environ.get(name, "1") != "1" for name in _NODE_COUNTS):
                self._folder.save(format=HOST_FOLDERS_FORMAT)
        while not first.exists():  # an attempt can show that the plan is for the wrong machine
            schedule = self._schedule()
            self._attempt(1, 1, schedule[0], len(schedule))

        schedule = self._schedule()
        if reason := _why_one_pass_is_enough(PassLogs(first), self._job.auto):
            say(f"{reason}, so only times and calls are measured, in one pass.")
            schedule = schedule[:1]
        elif self._job.one_run:
            schedule = self._run_until_all_sets_are_counted()
        for repeat in range(1, self._job.repeats + 1):
            for number, sets in enumerate(schedule, 1):
                self._run(number, repeat, sets, len(schedule))

    def _save_plan(self) -> None:
        plan = self._planner.plan
        self._folder.save(passes=plan.passes, notes=plan.notes)
        # Notes about a login node would mislead. The report has them if they turn out to apply.
        if not (self._planner.machine.probed and Path(self._job.command[0]).name == "srun"):
            where = f"On {socket.gethostname()}: " if self._planner.machine.probed else ""
            say(*(where + note for note in plan.notes))

    def _set_assigner(self) -> SetAssigner:
        return SetAssigner(self._planner.machine.cpu, self._folder.record["passes"])

    def _schedule(self) -> list[list[EventSet]]:
        """The event sets of each pass. Under --one-run only the first pass is known beforehand."""
        if self._job.one_run:
            return [self._set_assigner().next_sets()]
        return [[events] for events in self._folder.record["passes"]]

    def _run_until_all_sets_are_counted(self) -> list[list[EventSet]]:
        assigner, schedule = self._set_assigner(), []
        while assigner.remaining:
            schedule.append(assigner.next_sets())
            self._run(len(schedule), 1, schedule[-1], len(schedule))
            logs = PassLogs(self._folder.pass_path(len(schedule), 1))
            assigner.remove_counted(schedule[-1], set(logs.threads()))
            if assigner.remaining and not self._folder.pass_path(len(schedule) + 1, 1).exists():
                left = f"{len(assigner.remaining)} of the {len(self._folder.record['passes'])}"
                say(f"Too few threads entered sections: {left} sets are left for another pass.")
        return schedule

    def _run(self, number: int, repeat: int, sets: Sequence[EventSet], passes: int) -> None:
        while not self._folder.pass_path(number, repeat).exists():
            self._attempt(number, repeat, sets, passes)

    def _attempt(self, number: int, repeat: int, sets: Sequence[EventSet], passes: int) -> None:
        """Runs the command. The pass stays unfinished if it must be run again in another way."""
        position, total = (repeat - 1) * passes + number, passes * self._job.repeats
        name = f"Pass {position} of {total}"
        events = perf_events(sets) if len(sets) == 1 else f"{len(set(sets))} sets over the threads"
        say(f"{name}{self._time_left(total - position + 1)}: {events}")
        if not self.seconds and total > position and stat.S_ISFIFO(os.fstat(0).st_mode):
            say("Piped input reaches only the first pass. Redirect a file to give it to all.")

        began, path = time.monotonic(), self._folder.pass_path(number, repeat)
        attempt, token = begin_pass(path)
        status = self._execute(perf_events(sets), f"{number}.{repeat}.{token}", attempt)
        logs = PassLogs(attempt)
        plan_changed = position == 1 and self._plan_again(logs, sets)
        if plan_changed and not status:
            return
        if not status and self._uses_host_folders() and _has_old_library(logs):
            say("The program's library is too old to make a folder for each host. Running again.")
            self._library_makes_folders = False
            return

        self._show_messages(logs)
        disk_problem = _disk_problem(attempt, logs)
        if "PERF_SAMPLE" in self._job.variables and not disk_problem:  # as under --auto
            auto.keep_names(self._folder.path, logs)
        if status or disk_problem:
            self._explain_failure(name, status, disk_problem, logs)
            raise PassFailed(status or 1)
        _require_results(logs, self._job.command, self._job.auto)
        if position == 1:
            _require_counts(logs, self._planner.machine.cpu)
        self._sort_into_host_folders(attempt, logs)
        finish_pass(attempt, path)
        self.seconds.append(time.monotonic() - began)

    def _time_left(self, passes: int) -> str:
        if not self.seconds:
            return ""
        seconds = sum(self.seconds) / len(self.seconds) * passes
        return f" (about {timedelta(seconds=round(seconds))} left)"

    def _execute(self, events: str, pass_id: str, attempt: Path) -> int:
        job = self._job
        log = "%h/%h-%p.log" if self._uses_host_folders() else "%h-%p.log"
        variables = {
            **job.variables,
            "PERF_FLUSH": os.environ.get("PERF_FLUSH", FLUSH_SECONDS),
            "PERF_EVENTS": events,
            "PERF_OUTPUT": str(attempt.resolve()).replace("%", "%%") + f"/{log}",
            "PERF_RUN": str(self._folder.record["run"]),
            "PERF_PASS": pass_id,
        }
        command, forwarding = runner.forward(list(variables), job.command, attempt)
        if job.input_offset is not None:
            os.lseek(0, job.input_offset, os.SEEK_SET)
        environment = {**os.environ, **variables, **forwarding}
        return execute(command, environment, attempt / OUTPUT, job.show_output)

    def _plan_again(self, logs: PassLogs, sets: Sequence[EventSet]) -> bool:
        """Corrects a plan for the wrong machine, and says whether the first pass has changed."""
        difference = self._planner.adapt(logs, sets)
        if not difference:
            return False
        say(f"{difference} Planning again.")
        self._save_plan()
        return self._schedule()[0] != sets

    def _uses_host_folders(self) -> bool:
        return self._folder.record["format"] == HOST_FOLDERS_FORMAT and self._library_makes_folders

    def _sort_into_host_folders(self, attempt: Path, logs: PassLogs) -> None:
        """For a job that turns out to have several hosts. Later passes write straight to these."""
        if len(logs.by_host) > 1 and not self._uses_host_folders():
            self._folder.save(format=HOST_FOLDERS_FORMAT)
            self._library_makes_folders = logs.header().get("format") != "1"
            for host, files in logs.by_host.items():
                (attempt / host).mkdir(exist_ok=True)
                for file in files:
                    file.rename(attempt / host / file.name)

    def _show_messages(self, logs: PassLogs) -> None:
        for code, text in logs.messages():
            shown = self._messages_shown[code]
            if text not in shown and len(shown) < _MAX_MESSAGES_PER_CODE:
                shown.add(text)
                say(f"[{code}] {text}")

    def _explain_failure(self, name: str, status: int, disk_problem: str, logs: PassLogs) -> None:
        if status and not self._job.show_output:
            sys.stderr.write(last_output(logs.output))
        ending = describe_end(status) if status else "could not save its results"
        say(f"{name} {ending}. Its output is in {logs.output}.")
        causes = [disk_problem] if disk_problem else likely_faults(self._job.command)
        say(*causes)
        if self._folder.finished_passes() or logs.has_sections() or _printed_results(logs):
            report = shlex.join(["perf-helper", "report", str(self._folder.path)])
            say(f"To see what was measured until then, run `{report}`.")
        say("Finished passes are kept: run the same command again to go on.")


def _disk_problem(folder: Path, logs: PassLogs) -> str:
    """On a full disk the library's message is lost too, so a trial write finds the cause."""
    cut = logs.cut_off()
    size = 1 << 20 if cut else 4096
    try:
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".") as file:
            file.write(os.urandom(size))  # which no file system can compress
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return f"Cannot write in {folder}: {error.strerror}."
    if len(cut) > _TOLERATED_LOSS * len(logs.sizes):
        return f"{len(cut)} log(s) are cut off, such as {cut[0]}. Was the disk or quota full?"
    return ""


def _printed_results(logs: PassLogs) -> bool:
    """A process prints its results if it has no file to write them to."""
    return any(find_all("# perf_helper begin ", logs.output))


def _has_old_library(logs: PassLogs) -> bool:
    """Whether a library of log format 1, which cannot create host folders, fell back to stdout."""
    return any(find_all("# perf_helper begin format=1 ", logs.output))


def _require_results(logs: PassLogs, command: Sequence[str], is_auto: bool) -> None:
    if _printed_results(logs):
        raise PerfHelperError(
            f"some processes wrote their results to {logs.output}, not to their own logs. Use a "
            "folder that every node can write, and have the launcher pass on PERF_EVENTS, "
            "PERF_OUTPUT, PERF_RUN, PERF_PASS and PERF_FLUSH (in Slurm: srun --export=ALL)."
        )
    if logs.has_sections():
        return
    problem = (
        auto.why_nothing(command, logs.output)
        if is_auto
        else "the program wrote no sections. Add --auto to measure its OpenMP regions and MPI "
        "calls as it is, or link it with -lperf_helper and call perf_start_section and "
        f"perf_stop_section. Its output is in {logs.output}."
    )
    raise PerfHelperError(" ".join([problem, *likely_faults(command)]))


def _refusals(logs: PassLogs) -> set[str]:
    """The library's message codes, if no event was counted. Looks at hardware events, if any."""
    statuses = logs.event_statuses()
    names = statuses.keys() - set(SOFTWARE_PASS) or statuses.keys()
    codes = {statuses[name] for name in names}
    return set() if "counted" in codes else codes


def _require_counts(logs: PassLogs, planned_cpu: Cpu) -> None:
    """Stops a run that counts nothing for a reason that the user can remove."""
    codes, header = _refusals(logs), logs.header()
    if not codes or not any(logs.threads()):
        return
    if not cpu_from_keys(header).agrees_with(planned_cpu):
        cause = f"The plan is for {planned_cpu.name}, but {header['host']} is {header['cpu']}."
    elif not codes & _CANNOT_COUNT:
        cause = "See the message above."
    else:
        return
    raise PerfHelperError(
        f"the first pass counted none of its events. {cause} "
        f"Times and calls are kept: `perf-helper report {logs.output.parent}`."
    )


def _why_one_pass_is_enough(logs: PassLogs, is_auto: bool) -> str:
    if is_auto and not any(logs.threads()):
        return "No parallel region ran"
    if _refusals(logs) & _CANNOT_COUNT:
        return f"The job cannot count these events on {logs.header().get('host')}"
    return ""
