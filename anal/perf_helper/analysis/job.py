"""The job as a whole: its wall time, how all threads' time divides, and where the threads ran.

The efficiencies are those of the POP centre of excellence, as TALP's model `hybrid-v2` defines
them. MPI_Init and MPI_Finalize are left out, since their time is the launcher's.
"""

from __future__ import annotations

from functools import cache

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats
from perf_helper.model.cpus import Cpu
from perf_helper.model.fields import NONE, ROW_KEYS
from perf_helper.model.profile import Profile

_MARKED = ["likely", "least", "most"]

SHARES = ("compute", "mpi", "openmp_wait", "serial_idle", "measuring")
EFFICIENCIES = (
    *("parallel_efficiency", "mpi_parallel_efficiency", "mpi_load_balance", "mpi_communication"),
    *("openmp_parallel_efficiency", "openmp_serialization"),
    *("openmp_load_balance", "openmp_scheduling"),
)
# Older logs cannot tell scheduling from imbalance. Both are given if less than this is in doubt.
_SLIGHT_SHARE = 0.02
_SLOW_HOST = 1.1  # the time of its fastest rank, over that of the median host
_RANK = ["pass", "rank"]
_OF_REGIONS = [*_RANK, "thread", "path", "wait_seconds", "longest_work_seconds"]

# Threads that mostly sleep may share a CPU. They compete if they keep their CPUs busy for this
# share of the time, or if the kernel takes the CPU away from each this often in a second.
_BUSY_SHARE, _SWITCHES_PER_SECOND = 0.75, 20
_MOST_CPUS = 1 << 16


def marked_times(profile: Profile) -> pd.DataFrame:
    """For the busiest rank of each pass: how long it had a thread in any section, with bounds."""
    top, walls, times = _outermost_calls(profile), _walls(profile.processes), []
    threads = top.groupby(["pass", "rank", "thread"], as_index=False)[["seconds"]].sum()
    for number, rank, _, seconds in _busiest(threads).itertuples(index=False):
        own = top[(top["pass"] == number) & (top["rank"] == rank)]
        if "serial" in profile.kinds.values():  # --auto has found that the calls do not overlap.
            times.append((number, rank, seconds, *[seconds] * len(_MARKED)))
        elif number in walls.index:
            times.append((number, rank, seconds, *_marked(own, walls[number])))
    table = pd.DataFrame(times, columns=["pass", "rank", "seconds", *_MARKED], dtype=float)
    return table.astype({"pass": np.int32, "rank": np.int32})


def wall_times(profile: Profile, marked: pd.DataFrame) -> pd.DataFrame:
    """`wall_seconds` and `unmarked_seconds` of each pass that has them.

    `least_unmarked` and `most_unmarked` differ where the log does not determine it.
    Passes that ended early count only if there is no complete one.
    """
    walls = _walls(profile.processes)
    is_complete = np.array([not each.ended_early for each in profile.passes])[walls.index]
    walls = walls[is_complete] if is_complete.any() else walls
    marked = _busiest(marked).set_index("pass")[_MARKED].reindex(walls.index).fillna(0)
    unmarked = marked.rsub(walls, axis=0).clip(lower=0)
    unmarked.columns = pd.Index(["unmarked_seconds", "most_unmarked", "least_unmarked"])
    return unmarked.assign(wall_seconds=walls)


def _busiest(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("seconds", ascending=False, kind="stable").drop_duplicates("pass")


def _outermost_calls(profile: Profile) -> pd.DataFrame:
    """The rows of top-level paths.

    A call that missed its stop is left out of the log, but its children were marked. So `seconds`
    is the least that the path can have covered, and `lost` is what may come on top.
    """
    rows, parents = profile.rows, profile.tree.parent[profile.rows["path"]]
    is_top = (parents == NONE) & ~rows["kind"].isin(["serial", "other"])  # They are unmarked.
    top = rows.loc[is_top, [*ROW_KEYS, "serial", "first", "last", "open_seconds"]]
    top = top.assign(seconds=rows.loc[is_top, "seconds"].fillna(0) + top["open_seconds"], lost=0.0)
    lost_a_call = ((rows["missed"] > 0) & (rows["self"] == "mixed"))[is_top]
    if lost_a_call.any():
        keys = ["pass", "rank", "path"]
        by_thread = rows.assign(path=parents).groupby(ROW_KEYS)["seconds"].sum()
        nested = top.join(by_thread.groupby(keys).max().rename("nested"), on=keys)["nested"]
        both = np.array([top["seconds"], nested.fillna(0) * lost_a_call])
        top = top.assign(seconds=both.max(axis=0), lost=both.min(axis=0))
    return pd.DataFrame(top[top["seconds"] > 0])


def _walls(processes: pd.DataFrame) -> pd.Series[float]:
    """By pass, that of the slowest rank, whose processes may run together or in turn."""
    processes = processes.dropna(subset="wall_seconds")
    walls = processes.groupby("pass")["wall_seconds"].max()
    several = processes[processes.duplicated(["pass", "rank"], keep=False)]
    for _, own in several.groupby(["pass", "rank"]):
        starts, number = (own["began"] - own["began"].min()).fillna(0), own["pass"].iloc[0]
        covered = _covered(starts.to_numpy(), (starts + own["wall_seconds"]).to_numpy())
        walls[number] = max(walls[number], covered)
    return walls


def _marked(top: pd.DataFrame, wall: float) -> tuple[float, float, float]:
    """How long a rank had a thread in one of these outermost calls: likely, least and most."""
    seconds, starts = top["seconds"].to_numpy(), top["first"].fillna(0).to_numpy()
    ends = np.maximum(top["last"].mask(top["open_seconds"] > 0).fillna(wall), starts + seconds)
    ends = np.maximum(np.asarray(ends), np.nextafter(starts, np.inf))
    covered = _covered(starts, ends)
    likely = min(_spread_evenly(top, starts, ends), covered)

    # Threads that run the same sections are taken to run them together.
    parallel = top[~top["serial"]]
    lost = top.groupby("thread")["lost"].sum().max()
    if len(parallel) == parallel["path"].nunique() * parallel["thread"].nunique():
        return likely, likely, likely + lost
    pauses = (ends - starts - seconds).sum()
    least = max(top.groupby("thread")["seconds"].sum().max(), covered - pauses)
    return likely, min(least, likely), min(seconds.sum(), covered) + lost


def _spread_evenly(top: pd.DataFrame, starts: Floats, ends: Floats) -> float:
    """The marked time, if each path's is spread evenly between its first start and its last stop.

    Sections of the serial thread exclude all others, which would be their children.
    """
    edges = np.unique([starts, ends])
    rates = top["seconds"].to_numpy() / (ends - starts)
    firsts, lasts = np.searchsorted(edges, starts), np.searchsorted(edges, ends)

    serial, parallel = np.zeros((2, len(edges) - 1))
    is_serial = top["serial"].to_numpy()
    for rows in top.groupby(["serial", "thread"]).indices.values():
        low, high = firsts[rows].min(), lasts[rows].max()
        steps = np.bincount(firsts[rows] - low, rates[rows], high - low + 1)
        steps -= np.bincount(lasts[rows] - low, rates[rows], high - low + 1)
        busiest = (serial if is_serial[rows[0]] else parallel)[low:high]
        np.maximum(busiest, np.cumsum(steps)[:-1], out=busiest)
    return float((serial + parallel) @ np.diff(edges))


def _covered(starts: Floats, ends: Floats) -> float:
    """The length of the union of these spans."""
    order = np.argsort(starts)
    reached = np.maximum.accumulate(ends[order])
    gaps = np.maximum(starts[order][1:] - reached[:-1], 0)
    return float(reached[-1] - starts.min() - gaps.sum())


def rank_totals(profile: Profile, cost: Floats) -> pd.DataFrame:
    """One row for each pass and rank, over all sections. `cost` is that of measuring each row."""
    rows, tree = profile.rows, profile.tree
    path, kind = rows["path"].to_numpy(), rows["kind"]
    elapsed = (rows["seconds"].fillna(0) + rows["open_seconds"]).to_numpy()
    regions = {section for section, own in profile.kinds.items() if own == "region"}
    in_region = np.array([not regions.isdisjoint(each[:-1]) for each in tree.paths])[path]
    is_region, is_mpi = (kind == "region").to_numpy(), (kind == "mpi").to_numpy()
    is_start_up = rows["section"].isin(profile.start_up).to_numpy()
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
    """The time in regions when even the slowest thread waited: the runtime's own cost."""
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

    Returns the smallest lists that have fewer CPUs than threads bound to them, and those threads.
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
    """Those whose threads ran on several NUMA nodes, though one is known to have enough cores."""
    node_cores = (cpu.constant("socket_cores") or 0) / (cpu.constant("socket_nodes") or 1)
    return list(ranks.index[(ranks["nodes"] > 1) & (ranks["threads"] <= node_cores)].tolist())
