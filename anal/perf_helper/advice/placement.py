"""Findings about where a job ran. data/placement.ini has their wording and each launcher's fix."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any

from perf_helper.analysis import Analysis, job
from perf_helper.model.datafiles import data_table
from perf_helper.model.notices import name_ranks, some_of

PLACEMENT_RULES = data_table("placement.ini")
_LEAST_SHARE = 0.02  # of the run: a smaller loss gets no finding
_PREEMPTED_SHARE, _PREEMPTED_SECONDS = 0.15, 0.05  # Start-up alone causes less than these.


def placement_findings(analysis: Analysis) -> Iterator[tuple[str, str, str, float]]:
    """The rule, text, next step and seconds to win of each finding that holds."""
    checks = {"shared_core": _shared_core, "busy_host": _busy_host}
    for rule, check in {**checks, "split_team": _split_team, "slow_host": _slow_host}.items():
        figures = check(analysis)
        if figures and not figures["seconds"] < _LEAST_SHARE * analysis.total_seconds:
            keys = PLACEMENT_RULES[rule]
            step = f"{keys['next']} {_cure(analysis, keys)}".strip()
            figures["team"] = analysis.size.threads_per_rank
            yield rule, keys["say"].format(**figures), step.format(**figures), figures["seconds"]


def binding_hints(analysis: Analysis) -> dict[str, str]:
    """Hints about pinning, appended to other rules' advice. Empty if the run is pinned well."""
    placement = analysis.placement
    is_known = not placement.empty
    threads_bound = is_known and not placement.duplicated(["host", "cpus"]).any()
    ranks_bound = is_known and placement.groupby(["host", "cpus"])["rank"].nunique().max() == 1
    return {
        "check_cores": "" if is_known else "Check too that no two threads share a core.",
        "bind_threads": "" if threads_bound else "Bind threads with OMP_PROC_BIND=close.",
        "bind_ranks": "" if ranks_bound else "Bind ranks to cores.",
    }


def _cure(analysis: Analysis, keys: dict[str, str]) -> str:
    """For the launcher in use, or for the common ones if the log does not name it."""
    if not analysis.has_ranks:
        return keys.get("without_mpi", "")
    variable = analysis.profile.processes["rank_variable"].iloc[0].lower()
    if "srun" in map(os.path.basename, analysis.command):  # which may set any launcher's variable
        variable = "slurm_procid"
    return keys.get(variable) or keys.get("any_launcher", "")


def _shared_core(analysis: Analysis) -> dict[str, Any] | None:
    shared = analysis.shared_cores
    if shared.empty:
        return None
    worst = shared.iloc[int((shared["threads"] / shared["cpu_count"]).argmax())]
    ranks, spinning = worst["ranks"], ""
    if len(ranks) > 1:
        spinning = " A rank that waits in MPI spins, and takes the CPU from a working one."
    elif analysis.profile.processes["wait"].isin(["active", "default"]).any():
        spinning = " A waiting thread spins, and takes the CPU from a working one."
    return {
        "threads": worst["threads"],
        "of_ranks": f" of {name_ranks(ranks)}" if analysis.has_ranks else "",
        "cpus": f"{'CPUs' if worst['cpu_count'] > 1 else 'CPU'} {worst['cpus']}",
        "cpu_count": worst["cpu_count"],
        "on_host": f" on {worst['host']}" if analysis.placement["host"].nunique() > 1 else "",
        "elsewhere": f" (one of {len(shared):,} such places)" * (len(shared) > 1),
        "spinning": spinning,
        "seconds": _sharing_cost(analysis, worst["cpu_count"] / worst["threads"], len(ranks) > 1),
    }


def _sharing_cost(analysis: Analysis, cpus_per_thread: float, between_ranks: bool) -> float:
    """At best, the waits vanish and the work runs as many times faster as threads share a CPU."""
    sections = analysis.sections.set_index("section").sort_index()
    facts = analysis.section_facts
    # More CPUs would not end an MPI call that hangs.
    stuck = facts["open_seconds"].where(facts["kind"] == "mpi").fillna(0)
    own = (analysis.own_seconds.sort_index().fillna(0) - stuck).clip(lower=0)
    waits = analysis.wide(["wait_seconds", "mpi_seconds"])[0].sum(axis=1).to_numpy()
    work = (1 - waits / sections["seconds"]).clip(lower=0).fillna(0)
    gains = own.mask(own.index.isin(analysis.profile.start_up), 0) * (1 - work * cpus_per_thread)
    # One rank's serial code has its CPUs to itself.
    gains = gains[facts["threaded"] | (facts["kind"] == "mpi") | between_ranks]
    return min(analysis.gain(dict(gains)), analysis.total_seconds) if len(gains) else math.nan


def _busy_host(analysis: Analysis) -> dict[str, Any] | None:
    threads = analysis.profile.threads
    worst = threads[threads["role"] != "other"].groupby("pass")["preempted_seconds"].max().median()
    share = min(worst / analysis.wall_seconds, 1)
    if share > _PREEMPTED_SHARE and worst > _PREEMPTED_SECONDS and analysis.shared_cores.empty:
        return {"share": share, "seconds": _sharing_cost(analysis, 1 - share, True)}
    return None


def _split_team(analysis: Analysis) -> dict[str, Any] | None:
    ranks = job.straddling_ranks(analysis.ranks, analysis.cpu)
    of_ranks = f" of {name_ranks(ranks)}" if analysis.has_ranks else ""
    return {"of_ranks": of_ranks, "seconds": math.nan} if ranks else None


def _slow_host(analysis: Analysis) -> dict[str, Any] | None:
    hosts = analysis.slow_hosts
    if hosts.empty:
        return None
    worst, others = hosts.iloc[0], some_of(hosts.index[1:])
    return {
        "host": hosts.index[0],
        "ratio": worst["ratio"],
        "ranks": name_ranks(worst["ranks"]),
        "others": others and f" Also slow: {others}.",
        "seconds": worst["seconds"],
    }
