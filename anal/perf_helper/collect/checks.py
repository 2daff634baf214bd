"""Whether a pass is worth keeping, and further passes are worth running."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from perf_helper.collect import auto
from perf_helper.collect.logs import PassLogs, find_all
from perf_helper.collect.planner import SOFTWARE_PASS, cpu_from_keys
from perf_helper.collect.runner import likely_faults
from perf_helper.errors import PerfHelperError
from perf_helper.model.cpus import Cpu

# The library's codes for a machine where no other choice of events would do better.
_CANNOT_COUNT = {"filtered", "paranoid", "refused", "no-pmu"}
_TOLERATED_LOSS = 0.01  # the share of logs that may be cut off; the report names them


def disk_problem(folder: Path, logs: PassLogs) -> str:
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


def printed_results(logs: PassLogs) -> bool:
    """A process prints its results if it has no file to write them to."""
    return any(find_all("# perf_helper begin ", logs.output))


def has_old_library(logs: PassLogs) -> bool:
    """Whether a library of log format 1, which cannot create host folders, fell back to stdout."""
    return any(find_all("# perf_helper begin format=1 ", logs.output))


def require_results(logs: PassLogs, command: Sequence[str], is_auto: bool) -> None:
    if printed_results(logs):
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


def require_counts(logs: PassLogs, planned_cpu: Cpu) -> None:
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


def why_one_pass_is_enough(logs: PassLogs, is_auto: bool) -> str:
    if is_auto and not any(logs.threads()):
        return "No parallel region ran"
    if _refusals(logs) & _CANNOT_COUNT:
        return f"The job cannot count these events on {logs.header().get('host')}"
    return ""
