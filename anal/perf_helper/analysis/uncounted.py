"""Finds the sections in which threads worked that the section did not count."""

from __future__ import annotations

import numpy as np

from perf_helper.analysis.totals import Totals
from perf_helper.model.arrays import Floats, Mask, known, mean_where, number_groups
from perf_helper.model.record import TIME_ONLY

# How long an idle OpenMP thread may spin before it sleeps, by wait policy.
_SPIN_SECONDS = {"passive": 0.001, "default": 0.025, "active": np.inf}
_SERIAL_LIMIT = 0.25  # other threads' CPU time, over the wall time in which it was observed
_TEAM_LIMIT = 0.05  # the same, over the team's own CPU time
_PARALLEL_PROCESS = 1.5  # a process's CPU time over its wall time


def counts_one_thread(totals: Totals) -> Mask:
    """The groups that one thread of a rank measured while others worked."""
    groups, processes = totals.groups, totals.log.processes
    team, _ = number_groups(groups.cell, groups.column("rank"))
    alone = (np.bincount(team)[team] == 1) & (groups.column("team") != 1)
    alone &= ~groups.has("gap", TIME_ONLY)
    if groups.by == "thread" or not alone.any():
        return ~totals.everywhere
    # A forked child's sections are descendants too, but no team call would reach them.
    forks = processes.duplicated(["pass", "rank"]).any()
    helped = (groups.column("helped") > 0) & (not forks)

    policies = [_SPIN_SECONDS[each] for each in set(processes["wait"]) if each]
    workers = groups.column("thread").max()
    spinning = max(policies, default=0) * max(workers, processes["team_size"].max() - 1, 1)
    other, probed = groups.column("other_cpu_seconds"), groups.column("probed_seconds")
    observed = other - spinning > _SERIAL_LIMIT * probed

    # A first call that is too short to tell says nothing, but the process's CPU time may.
    parallel = (processes["cpu_seconds"] > _PARALLEL_PROCESS * processes["wall_seconds"]).any()
    cleared = (probed > 0) & (other < _SERIAL_LIMIT * probed)
    long = groups.column("seconds") > _SERIAL_LIMIT * processes["wall_seconds"].max()
    inferred = long & ~cleared & (parallel and not workers and np.isfinite(spinning))
    return groups.any_row(alone & (helped | observed | inferred))


def unreached_seconds(totals: Totals) -> Floats:
    """For each team section, the CPU time that the team calls missed, or 0 if it is slight."""
    groups = totals.groups
    team = groups.used & (groups.column("team") == 1)
    if groups.by == "thread" or not team.any():
        return np.zeros(totals.shape[0])
    other = groups.sum(np.nan_to_num(groups.column("other_cpu_seconds")), team)
    task_seconds = totals.input("task-clock") / 1e9
    own = np.where(known(task_seconds), task_seconds, totals.input("thread_seconds"))
    other, own = mean_where(other, totals.present), mean_where(own, totals.present)
    return np.where(other > np.maximum(_TEAM_LIMIT * own, _SPIN_SECONDS["passive"]), other, 0)
