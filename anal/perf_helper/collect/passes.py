"""Runs the passes of one run that have not finished yet."""

from __future__ import annotations

import os
import shlex
import stat
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from perf_helper.collect import auto, openmpi, passlogs
from perf_helper.collect.dealing import Dealer, EventSet, perf_events
from perf_helper.collect.planner import SOFTWARE_PASS
from perf_helper.collect.programs import likely_faults
from perf_helper.collect.runfolder import RunFolder
from perf_helper.collect.runner import describe_end, execute, last_output
from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import Cpu
from perf_helper.model.filenames import OUTPUT

# The library writes its first snapshots sooner, so short jobs are covered too.
FLUSH_SECONDS = "60"


def say(message: str) -> None:
    print(f"perf-helper: {message}", file=sys.stderr, flush=True)


class PassFailed(Exception):
    """The command failed, and the user has been told."""

    def __init__(self, status: int) -> None:
        self.status = 128 - status if status < 0 else status


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    variables: Mapping[str, str]  # set for it beside the library's own
    input_offset: int | None  # where a redirected file stood when we started
    show_output: bool
    auto: bool


def input_offset() -> int | None:
    return os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None


class Passes:
    def __init__(self, job: Job, folder: RunFolder, repeats: int) -> None:
        self._job, self._folder, self._repeats = job, folder, repeats
        self.seconds: list[float] = []  # of each pass that ran now

    def run_each(self, hands: Sequence[Sequence[EventSet]]) -> None:
        """One pass for each hand of sets, as often as was asked."""
        self._run(1, 1, hands[0], len(hands))
        if self._counts_nothing():
            say("No parallel region ran, so one pass has all there is: times and calls.")
            hands = hands[:1]
        for repeat in range(1, self._repeats + 1):
            for number, hand in enumerate(hands, 1):
                self._run(number, repeat, hand, len(hands))

    def _counts_nothing(self) -> bool:
        return self._job.auto and passlogs.is_time_only(self._folder.pass_path(1, 1))

    def run_dealt(self, cpu: Cpu, sets: Sequence[EventSet]) -> None:
        """As few passes as the program's threads allow."""
        dealer, hands = Dealer(cpu, sets), []
        while dealer.left:
            hands.append(dealer.deal())
            ran = self._run(len(hands), 1, hands[-1], len(hands))
            if self._counts_nothing():
                break
            threads = passlogs.threads(self._folder.pass_path(len(hands), 1))
            dealer.settle(hands[-1], threads)
            if ran and dealer.left:
                say(
                    f"One run will not do. With {len(threads)} thread(s) in sections, "
                    f"{len(dealer.left)} of the {len(sets)} sets are left for another."
                )
        if self.seconds and len(hands) > 1:
            say(f"The {len(sets)} sets took {len(hands)} runs.")
        self.run_each(hands)

    def _run(self, number: int, repeat: int, hand: Sequence[EventSet], hands: int) -> bool:
        """Runs a pass unless it has finished before, and says whether it did."""
        path = self._folder.pass_path(number, repeat)
        if path.exists():
            return False
        position, total = (repeat - 1) * hands + number, hands * self._repeats
        name = f"Pass {position} of {total}"
        events = perf_events(hand) if len(hand) == 1 else f"{len(set(hand))} sets over the threads"
        say(f"{name}{self._time_left(total - position + 1)}: {events}")
        if not self.seconds and total > position and stat.S_ISFIFO(os.fstat(0).st_mode):
            say("Piped input reaches only the first pass. Redirect a file to give it to all.")

        began = time.monotonic()
        attempt, token = self._folder.begin_pass(path)
        status = self._execute(perf_events(hand), f"{number}.{repeat}.{token}", attempt)
        if self._job.auto:
            auto.keep_names(self._folder.path)
        if status:
            self._explain_failure(f"{name} {describe_end(status)}.", attempt)
            raise PassFailed(status)
        self._check(attempt, hand if position == 1 else ())
        self._folder.finish_pass(attempt, path)
        self.seconds.append(time.monotonic() - began)
        return True

    def _time_left(self, passes: int) -> str:
        if not self.seconds:
            return ""
        seconds = sum(self.seconds) / len(self.seconds) * passes
        return f" (about {timedelta(seconds=round(seconds))} left)"

    def _execute(self, events: str, pass_id: str, attempt: Path) -> int:
        job = self._job
        variables = {
            **job.variables,
            "PERF_EVENTS": events,
            "PERF_OUTPUT": str(attempt.resolve()).replace("%", "%%") + "/%h-%p.log",
            "PERF_RUN": self._folder.run_id(),
            "PERF_PASS": pass_id,
            "PERF_FLUSH": os.environ.get("PERF_FLUSH", FLUSH_SECONDS),
        }
        names = [*variables, *(name for name in ("PERF_READ", "PERF_STRICT") if name in os.environ)]
        command, forwarding = openmpi.forward(names, job.command, attempt)
        if job.input_offset is not None:
            os.lseek(0, job.input_offset, os.SEEK_SET)
        environment = {**os.environ, **variables, **forwarding}
        try:
            return execute(command, environment, attempt / OUTPUT, job.show_output)
        finally:
            (attempt / openmpi.TUNE_FILE).unlink(missing_ok=True)

    def _explain_failure(self, ending: str, attempt: Path) -> None:
        if not self._job.show_output:
            sys.stderr.write(last_output(attempt / OUTPUT))
        say(f"{ending} Its output is in {attempt / OUTPUT}.")
        for fault in likely_faults(self._job.command):
            say(fault)
        if self._folder.finished_passes() or passlogs.has_sections(attempt):
            report = shlex.join(["perf-helper", "report", str(self._folder.path)])
            say(f"To see what was measured until then, run `{report}`.")
        say("Finished passes are kept: run the same command again to go on.")

    def _check(self, attempt: Path, first_hand: Sequence[EventSet]) -> None:
        passlogs.require_own_logs(attempt)
        output = attempt / OUTPUT
        if not passlogs.has_sections(attempt):
            for fault in likely_faults(self._job.command):
                say(fault)
            if self._job.auto:
                raise PerfHelperError(auto.why_nothing(self._job.command, output))
            raise PerfHelperError(
                "the program wrote no sections. Add --auto to measure its OpenMP regions and MPI "
                "calls as it is, or link it with -lperf_helper and call perf_start_section and "
                f"perf_stop_section. Its output is in {output}."
            )
        if first_hand:
            for message in auto.messages(output) if self._job.auto else ():
                say(message)
        if first_hand and not passlogs.is_time_only(attempt):
            # Software events would count even where the PMU refuses everything.
            events = set().union(*first_hand)
            passlogs.require_counts(attempt, events.difference(SOFTWARE_PASS) or events)
