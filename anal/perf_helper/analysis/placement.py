"""Where threads were allowed to run, and where too many of them competed for the same CPUs."""

from __future__ import annotations

from functools import cache

import numpy as np
import pandas as pd

from perf_helper.model.cpus import Cpu
from perf_helper.model.profile import Profile

# Threads that mostly sleep may share a CPU. They compete if they keep their CPUs busy for this
# share of the time, or if the kernel takes the CPU away from each this often in a second.
_BUSY_SHARE, _SWITCHES_PER_SECOND = 0.75, 20
_MOST_CPUS = 1 << 16


def placed_threads(profile: Profile) -> pd.DataFrame:
    """The threads of the first pass whose log gives their CPUs, with their process's times."""
    threads = profile.threads[profile.threads["cpus"] != ""]
    threads = threads[threads["pass"] == threads["pass"].min()]
    rules = {"host": "first", "wall_seconds": "max", "cpu_seconds": "sum"}
    ranks = profile.processes.groupby(["pass", "rank"]).agg(rules)
    return pd.merge(threads, ranks.reset_index(), on=["pass", "rank"])


@cache
def parse_cpus(text: str) -> frozenset[int]:
    """A list such as `0-3,8`. Empty if it is anything else."""
    try:
        ends = [[min(int(end), _MOST_CPUS) for end in part.split("-")] for part in text.split(",")]
    except ValueError:
        return frozenset()
    return frozenset(cpu for own in ends for cpu in range(own[0], own[-1] + 1))


def shared_cores(threads: pd.DataFrame) -> pd.DataFrame:
    """One row for each set of a host's CPUs on which more threads compete than it has CPUs."""
    # Helper threads, such as an MPI library's, sleep nearly always.
    threads = threads[threads["role"] != "other"]
    team = threads.groupby("rank")["thread"].transform("size")
    load = (threads["cpu_seconds"] / threads["wall_seconds"] / team).to_numpy()
    switches = (threads["involuntary_switches"] / threads["wall_seconds"]).to_numpy()
    lists, ranks, found = threads["cpus"].to_numpy(), threads["rank"].to_numpy(), []
    for host, positions in sorted(threads.groupby("host", observed=True).indices.items()):
        for cpus, inside in _crowded(tuple(lists[positions])).items():
            own, size = np.asarray(positions)[inside], len(parse_cpus(cpus))
            preempted = (switches[own] > _SWITCHES_PER_SECOND).sum()
            if load[own].sum() > _BUSY_SHARE * size or preempted > size:
                found.append((host, cpus, size, len(own), tuple(np.unique(ranks[own]).tolist())))
    return pd.DataFrame(found, columns=["host", "cpus", "cpu_count", "threads", "ranks"])


@cache  # A large job has the same lists on every host.
def _crowded(threads: tuple[str, ...]) -> dict[str, list[int]]:
    """Takes each thread's list of CPUs.

    Gives the smallest lists that confine more threads than they have CPUs, with those threads.
    """
    sets = list(map(parse_cpus, threads))
    crowded: dict[str, list[int]] = {}
    for text in sorted(set(threads), key=lambda text: (len(parse_cpus(text)), text)):
        cpus = parse_cpus(text)
        inside = [number for number, own in enumerate(sets) if own and own <= cpus]
        if len(inside) > len(cpus) and not any(threads[number] in crowded for number in inside):
            crowded[text] = inside
    return crowded


def straddling_ranks(ranks: pd.DataFrame, cpu: Cpu) -> list[int]:
    """Empty if the size of this CPU's NUMA nodes is unknown."""
    node_cores = (cpu.constant("socket_cores") or 0) / (cpu.constant("socket_nodes") or 1)
    return list(ranks.index[(ranks["nodes"] > 1) & (ranks["threads"] <= node_cores)].tolist())
