"""The job as a whole: how all threads' time divides, its efficiencies, and which hosts are slow.

The efficiencies are those of the POP centre of excellence, as TALP's model `hybrid-v2` defines
them. MPI_Init and MPI_Finalize are left out, since their time is the launcher's.
"""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats
from perf_helper.model.fields import NONE
from perf_helper.model.profile import Profile

SHARES = ("compute", "mpi", "openmp_wait", "serial_idle", "measuring")
EFFICIENCIES = (
    *("parallel_efficiency", "mpi_parallel_efficiency", "mpi_load_balance", "mpi_communication"),
    *("openmp_parallel_efficiency", "openmp_serialization"),
    *("openmp_load_balance", "openmp_scheduling"),
)
_START_UP = re.compile(r"MPI_(Init|Init_thread|Finalize)\b")
# Older logs cannot tell scheduling from imbalance. Both are given if less than this is in doubt.
_SLIGHT_SHARE = 0.02
_SLOW_HOST = 1.1  # the time of its fastest rank, over that of the median host
_RANK = ["pass", "rank"]
_OF_REGIONS = [*_RANK, "thread", "path", "wait_seconds", "longest_work_seconds"]


def rank_totals(profile: Profile, cost: Floats) -> pd.DataFrame:
    """One row for each pass and rank, over all sections. `cost` is that of measuring each row."""
    rows, tree = profile.rows, profile.tree
    path, kind = rows["path"].to_numpy(), rows["kind"]
    elapsed = (rows["seconds"].fillna(0) + rows["open_seconds"]).to_numpy()
    regions = {section for section, own in profile.kinds.items() if own == "region"}
    in_region = np.array([not regions.isdisjoint(each[:-1]) for each in tree.paths])[path]
    start_up = [key for key, names in profile.names.items() if _START_UP.match(names[0])]
    is_region, is_mpi = (kind == "region").to_numpy(), (kind == "mpi").to_numpy()
    is_start_up = is_mpi & rows["section"].isin(start_up).to_numpy()
    is_opener = is_region & rows["serial"].to_numpy()

    times = rows[[*_RANK, "thread"]].assign(
        marked=elapsed * ((tree.parent[path] == NONE) & ~is_start_up),
        start_up=elapsed * is_start_up,
        serial_mpi=elapsed * (is_mpi & ~is_start_up & ~in_region),
        team_mpi=elapsed * (is_mpi & ~is_start_up & in_region),
        locks=rows["lock_seconds"],
        timed_cost=elapsed * (kind == "measuring"),
        opener_cost=cost * is_opener,
        worker_cost=cost * (is_region & ~is_opener),
        marker_cost=cost * ~is_region,
        has_serial_row=kind == "serial",
    )
    threads = times.groupby([*_RANK, "thread"]).sum().groupby(_RANK)
    ranks, sums = threads.max(), threads.sum()
    ranks = ranks.assign(
        team_mpi=sums["team_mpi"], locks=sums["locks"], all_markers=sums["marker_cost"]
    )
    # --auto times the thread that opens regions, but keeps that row only if it is large.
    ranks["opener_cost"] = np.maximum(ranks["opener_cost"], ranks.pop("timed_cost"))
    ranks["snapshots"] = profile.processes.groupby(_RANK)["snapshot_seconds"].sum()
    places = rows[[*_RANK, "host", "thread"]].assign(node=rows["node"].where(rows["node"] != NONE))
    sizes = places.groupby(_RANK).agg(
        host=("host", "first"),
        threads=("thread", "nunique"),
        last_thread=("thread", "max"),
        nodes=("node", "nunique"),
    )
    teams = _teams(rows.loc[is_region & ~in_region, _OF_REGIONS], elapsed[is_region & ~in_region])
    teams = teams.reindex(ranks.index).fillna({"team": 1}).fillna(0)
    return pd.concat([sizes, ranks, teams], axis=1).reset_index()


def _teams(regions: pd.DataFrame, elapsed: Floats) -> pd.DataFrame:
    """What each rank's outermost regions add up to. One that a single thread ran is serial code."""
    regions = regions.assign(
        elapsed=elapsed,
        work=elapsed - regions["wait_seconds"],
        lacks_waits=regions["wait_seconds"].isna(),
    )
    paths = regions.groupby([*_RANK, "path"]).agg(
        team=("thread", "size"),
        in_regions=("elapsed", "max"),
        team_work=("work", "sum"),
        most_work=("work", "max"),
        longest_work=("longest_work_seconds", "max"),
        lacks_waits=("lacks_waits", "max"),
    )
    # Without the longest work of each call, imbalance that moves between threads goes unseen.
    paths["unsplit"] = (paths["in_regions"] - paths["most_work"]) * (paths["longest_work"] == 0)
    paths["longest_work"] = np.maximum(paths["longest_work"], paths.pop("most_work"))
    rules = {**dict.fromkeys(paths.columns, "sum"), "team": "max"}
    return paths[paths["team"] > 1].astype(float).groupby(_RANK).agg(rules)


def measuring_seconds(ranks: pd.DataFrame) -> float:
    """By how much measuring lengthened the run: the mean over passes of the worst rank."""
    seconds = ranks["opener_cost"] + _worker_cost(ranks) + ranks["marker_cost"]
    seconds = seconds.clip(lower=ranks["snapshots"])  # Pauses for them are in the costs above.
    return float(seconds.groupby(ranks["pass"]).max().mean())


def _worker_cost(ranks: pd.DataFrame) -> pd.Series[float]:
    """Workers start and stop inside the region, where it shows as time in which no thread works."""
    return ranks["worker_cost"].clip(upper=_all_wait(ranks))


def _all_wait(ranks: pd.DataFrame) -> pd.Series[float]:
    """The time in regions for which even the slowest thread of each call waited."""
    return (ranks["in_regions"] - ranks["longest_work"]).clip(lower=0)


def describe_job(ranks: pd.DataFrame, processes: pd.DataFrame) -> dict[str, float]:
    """The mean over the passes of these ranks and processes. NaN where the logs do not tell."""
    walls = processes.groupby(_RANK)["wall_seconds"].sum()
    ranks = ranks.join(walls, on=_RANK)
    # The serial row exists where --auto could account for all of a rank's time.
    accounts = [_account(own) for _, own in ranks.groupby("pass") if own["has_serial_row"].all()]
    job = pd.DataFrame(accounts, columns=[*SHARES, *EFFICIENCIES], dtype=float).mean()
    if (processes["mpi"] == "unseen").any():
        job[["compute", "mpi", *EFFICIENCIES[:4]]] = np.nan
    passes = processes.groupby("pass")
    job["peak_rss_bytes"] = processes["peak_rss_bytes"].max()
    for name in ("system_seconds", "read_bytes", "written_bytes", "page_faults"):
        job[name] = passes[name].sum().where(passes[name].count() == passes.size()).mean()
    return {str(name): float(value) for name, value in job.items()}


def _account(ranks: pd.DataFrame) -> dict[str, float]:
    """Of one pass."""
    team, own_seconds = ranks["team"], ranks["wall_seconds"] - ranks["start_up"]
    seconds = own_seconds.max()
    serial = (seconds - ranks["in_regions"] - ranks["opener_cost"]).clip(lower=0)
    # A rank that is done before the others waits for them in MPI_Finalize. Without MPI, it idles.
    early, uses_mpi = seconds - own_seconds, (ranks["start_up"] + ranks["serial_mpi"]).any()
    serial_mpi = (ranks["serial_mpi"] + early * uses_mpi).clip(upper=serial)

    # The amounts are seconds, summed over all threads.
    total = team.sum() * seconds
    mpi = (serial_mpi + ranks["team_mpi"]).sum()
    idle = ((team - 1) * serial + early * (not uses_mpi)).sum()
    in_regions = team * (ranks["in_regions"] - _worker_cost(ranks))
    wait = (in_regions - ranks["team_work"] + ranks["locks"]).clip(lower=0).sum()
    wait = np.nan if ranks["lacks_waits"].any() else wait
    # The start and stop of a region hold up all threads. Those of a marker take from its work.
    cost = (team * (ranks["opener_cost"] + _worker_cost(ranks))).sum()
    cost += (ranks["all_markers"] + ranks["snapshots"]).sum()
    program = total - cost
    compute = np.maximum(program - mpi - idle - wait, 0)
    amounts = np.array([compute, mpi, wait, idle, cost])
    scheduling = np.minimum((team * (_all_wait(ranks) - _worker_cost(ranks))).sum(), wait)
    if (team * ranks["unsplit"]).sum() > _SLIGHT_SHARE * program:
        scheduling = np.nan

    outside_mpi = seconds - serial_mpi - ranks["team_mpi"] / team
    mean, most = np.average(outside_mpi, weights=team), outside_mpi.max()
    with np.errstate(all="ignore"):
        return {
            **dict(zip(SHARES, 100 * amounts / np.fmax(amounts.sum(), total))),
            "parallel_efficiency": compute / program,
            "mpi_parallel_efficiency": mean / seconds,
            "mpi_load_balance": mean / most,
            "mpi_communication": most / seconds,
            "openmp_parallel_efficiency": (program - idle - wait) / program,
            "openmp_serialization": (program - idle - wait) / (program - wait),
            "openmp_load_balance": (program - wait) / (program - scheduling),
            "openmp_scheduling": (program - scheduling) / program,
        }


def describe_ranks(ranks: pd.DataFrame) -> pd.DataFrame:
    """One row for each rank, with its mean times and the host of its first pass."""
    mpi = ranks["serial_mpi"] + ranks["team_mpi"] / ranks["team"]
    times = ranks.assign(
        seconds=ranks["marked"],
        busy_seconds=(ranks["marked"] - mpi).clip(lower=0),
        mpi_seconds=mpi if mpi.any() else np.nan,
    ).groupby("rank")
    means = times[["seconds", "busy_seconds", "mpi_seconds"]].mean()
    return times[["host", "threads", "nodes"]].first().join(means)


def slow_hosts(ranks: pd.DataFrame) -> pd.DataFrame:
    """The hosts on which every rank works clearly longer than is usual, the slowest first.

    A host with one rank is never among them, since nothing tells a slow host from more work.
    """
    hosts = ranks.reset_index().groupby("host", observed=True)
    table = hosts["busy_seconds"].agg(["min", "mean", "size"])
    table["ranks"] = hosts["rank"].agg(tuple)
    # The lower median, so that the slower of two hosts can stand out.
    usual = table["mean"].quantile(0.5, interpolation="lower")
    table = table[(table["min"] > _SLOW_HOST * usual) & (table["size"] > 1) & (usual > 0)]
    slow = pd.DataFrame({"ratio": table["mean"] / usual, "seconds": table["mean"] - usual})
    return slow.assign(ranks=table["ranks"]).sort_values("ratio", ascending=False, kind="stable")
