"""The variables of formulas that come from times and calls. docs/analyzer.md defines them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perf_helper.analysis.counts import shared_total
from perf_helper.analysis.groups import LEVELS, Groups, per_row
from perf_helper.analysis.paths import UNDIVIDED, Paths
from perf_helper.model.arrays import (
    Floats,
    Ints,
    Mask,
    known,
    max_by,
    mean_where,
    number_groups,
    sum_by,
)
from perf_helper.model.events import event_table
from perf_helper.model.notes import Causes
from perf_helper.model.reasons import Reason
from perf_helper.model.record import NONE, TIME_ONLY, Readings

# Below this share of a section's time, its busiest thread mostly slept, and CPU time says little.
_BUSY_SHARE = 0.25
_TYPICAL_GHZ = 2.0

# The variables that include the time so far of an unfinished call.
ELAPSED_VARIABLES = frozenset(
    {"elapsed_seconds", "self_seconds", "busy_seconds", "rank_imbalance", "thread_imbalance"}
)
TIME_VARIABLES = ELAPSED_VARIABLES | {
    "seconds",
    "thread_seconds",
    "thread_busy_seconds",
    "host_seconds",
}
_OF_THREADS = (
    *("threads", "busy_seconds", "thread_busy_seconds"),
    *("rank_imbalance", "thread_imbalance"),
)
_WHY_ABSENT = {
    "pair_seconds": "no-pair-cost",
    "sve_bits": "no-sve-length",
    "wait_seconds": "no-waits",
    **dict.fromkeys(["mpi_seconds", "mpi_calls"], "no-mpi"),
}


@dataclass(frozen=True)
class RowTimes:
    """Seconds for each row."""

    finished: Floats  # which the counts cover
    elapsed: Floats  # with the time so far of an unfinished call
    busy: Floats  # that, less the known waits at barriers and in MPI; NaN if not the thread's own
    effort: Floats  # what shows the balance among a rank's threads
    from_cycles: Mask  # the groups whose log has no times
    from_cpu_time: Mask  # the groups whose effort is CPU time


def row_times(groups: Groups, ghz: float | None) -> RowTimes:
    """Where a log has no times, they are cycles over `ghz`, if that is given."""
    record, size = groups.record, len(groups.cell)
    seconds, open_seconds = groups.column("seconds"), groups.column("open_seconds")
    cycles = per_row(record.counts.get(event_table(record.cpu).cycles), size)
    summed = groups.column("summed") == 1
    from_cycles = groups.any_row(groups.used) & ~groups.any_row(known(seconds) | summed)
    if ghz:
        seconds = np.where(from_cycles[groups.group], cycles / ghz / 1e9, seconds)
    elapsed = np.where(groups.used, seconds, 0) + open_seconds
    waits = sum(np.nan_to_num(groups.column(key)) for key in ("wait_seconds", "mpi_seconds"))
    busy = np.where(groups.column("common_time") == 1, np.nan, np.maximum(elapsed - waits, 0))

    # Team calls make all wall times equal, and only the time on a CPU tells threads apart.
    team = groups.column("team") == 1
    by_cpu = np.zeros(size, bool)
    cpu_seconds = per_row(record.counts.get("task-clock"), size) / 1e9
    if team.any():
        # Threads that count different sets must still be compared by one measure.
        lacking = groups.tally(groups.used & ~known(cpu_seconds)).ravel()[groups.cell] > 0
        cpu_seconds = np.where(lacking, cycles / (ghz or _TYPICAL_GHZ) / 1e9, cpu_seconds)
        most, longest = (groups.max(each, groups.timed) for each in (cpu_seconds, elapsed))
        idle = known(longest) & ~(most > _BUSY_SHARE * longest)
        by_cpu = (groups.any_row(team) & ~idle.any(axis=1))[groups.group]
    effort = np.where(by_cpu, cpu_seconds, busy)
    return RowTimes(seconds, elapsed, busy, effort, from_cycles, groups.any_row(by_cpu))


def time_variables(groups: Groups, times: RowTimes, paths: Paths) -> dict[str, Floats]:
    used, timed = groups.used, groups.timed
    threads, summed = groups.threads, groups.column("summed") == 1
    own_seconds = np.where(summed, groups.column("thread_seconds"), times.finished)
    variables = {
        "seconds": groups.max(times.finished, used),
        "elapsed_seconds": groups.max(times.elapsed, timed),
        "thread_seconds": groups.sum(own_seconds, used),
        "busy_seconds": groups.max(times.busy, used),
        "thread_busy_seconds": groups.sum(times.busy, used),
    }
    # Where time is an estimate anyway, a pass without cycles takes the other passes'.
    borrowing = times.from_cycles[:, None] & (threads > 0) & ~groups.passes_with_times
    for values in variables.values():
        values[times.from_cycles[:, None] & (values == 0)] = np.nan
        np.copyto(
            values, mean_where(values, threads > 0)[:, None], where=borrowing & ~known(values)
        )

    host_seconds = groups.column("host_seconds")
    host_rows = np.flatnonzero(known(host_seconds) & used)
    if len(host_rows):
        readings = Readings(host_rows, host_seconds[host_rows])
        variables["host_seconds"] = shared_total(groups, "host", readings, add=False)
    if groups.by == "thread":
        variables["elapsed_seconds"][groups.tally(_timed_together(groups)) > 0] = np.nan
    return {
        **variables,
        **_imbalances(groups, times),
        "threads": np.where((threads > 0) & (groups.tally(summed) == 0), threads, np.nan),
        **_waits(groups),
        "nodes": _nodes(groups),
        "self_seconds": _self_seconds(groups, times, paths, variables["elapsed_seconds"]),
        "shortest_call_seconds": -groups.max(-groups.column("shortest"), used),
        "longest_call_seconds": groups.max(groups.column("longest"), used),
        "pair_seconds": groups.sum(groups.column("pair_seconds"), used),
        "calls": groups.max(groups.column("calls"), timed),
        "sve_bits": np.where(threads > 0, groups.record.cpu.constant("sve_bits") or np.nan, np.nan),
    }


def explain_variable(groups: Groups, times: RowTimes, name: str) -> Causes:
    """Why a variable may have no value. The last reason holds everywhere."""
    causes = []
    if name in _OF_THREADS:
        causes.append((groups.any_row(groups.column("summed") == 1), Reason("summed")))
    if name in _OF_THREADS or (name in ELAPSED_VARIABLES and groups.by == "thread"):
        causes.append((groups.any_row(_timed_together(groups)), Reason("common-time")))
    if name in TIME_VARIABLES - {"self_seconds", "host_seconds"}:
        causes.append((times.from_cycles, Reason("no-time")))
    if name == "self_seconds":
        unnested = groups.has("self", "overlap", "mixed", "open")
        causes.append((groups.any_row(unnested), Reason("not-nested")))
    if name == "pair_seconds":
        causes.append((groups.any_row(groups.has("gap", TIME_ONLY)), Reason("cost-unknown")))
    if name in UNDIVIDED and "several" in groups.record.rows:
        causes.append((groups.any_row(groups.column("several")), Reason("undivided")))
    return [*causes, (groups.everywhere, Reason(_WHY_ABSENT.get(name, "not-logged")))]


def _timed_together(groups: Groups) -> Mask:
    """The rows of single threads that have only the whole run's time."""
    rows: Mask = (groups.column("common_time") == 1) & (groups.column("summed") != 1)
    return rows


def _imbalances(groups: Groups, times: RowTimes) -> dict[str, Floats]:
    timed = groups.timed
    rank, examples = number_groups(groups.cell[timed], groups.column("rank")[timed])
    cell, size = groups.cell[timed][examples], len(examples)
    slowest, effort = max_by(rank, times.busy[timed], size), times.effort[timed]
    with np.errstate(all="ignore"):
        mean = sum_by(cell, slowest, groups.size) / np.bincount(cell, minlength=groups.size)
        of_ranks = max_by(cell, slowest, groups.size) / mean
        in_rank = max_by(rank, effort, size) * np.bincount(rank) / sum_by(rank, effort, size)
    return {
        "rank_imbalance": of_ranks.reshape(groups.shape),
        "thread_imbalance": max_by(cell, in_rank, groups.size).reshape(groups.shape),
    }


def _waits(groups: Groups) -> dict[str, Floats]:
    """The mean of the threads at barriers, and of the ranks in MPI."""
    used, waits = groups.used, {}
    for key in ("wait_seconds", "mpi_seconds", "mpi_calls"):
        of_threads = key == "wait_seconds" or groups.by == "thread"
        values = groups.column(key if of_threads else f"rank_{key}")
        if known(values).any():
            sharing = groups.threads if key == "wait_seconds" else _distinct(groups, "rank")
            waits[key] = groups.sum(values, used) / np.maximum(sharing, 1)
    return waits


def _nodes(groups: Groups) -> Floats:
    placed = groups.max(1.0 * (groups.column("node") == NONE), groups.used) == 0
    return np.where(placed, _distinct(groups, "host", "node"), np.nan)


def _distinct(groups: Groups, *keys: str) -> Ints:
    """How many different values these columns have in each cell."""
    used = np.flatnonzero(groups.used)
    columns = (pd.factorize(groups.record.rows[key])[0][used] for key in keys)
    return groups.tally(used[number_groups(groups.cell[used], *columns)[1]])


def _self_seconds(groups: Groups, times: RowTimes, paths: Paths, elapsed: Floats) -> Floats:
    if not paths.are_recorded:
        own = np.where(groups.has("self", "all"), times.finished, groups.column("self_seconds"))
        return groups.max(own, groups.used)
    within = [key for key in LEVELS[groups.by] if key in ("rank", "thread")]
    parts = paths.self_seconds(within)
    rows = parts.rows if groups.by == "path" else paths.rows["row"].to_numpy()[parts.rows]
    sums = sum_by(groups.cell[rows], parts.values, groups.size).reshape(groups.shape)
    overlaps = groups.tally(groups.has("self", "overlap", "mixed")) > 0
    return np.where(overlaps, np.nan, np.minimum(sums, elapsed))
