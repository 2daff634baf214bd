"""The run's wall time, and the part of it in which no section ran."""

from __future__ import annotations

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats
from perf_helper.model.fields import NONE, ROW_KEYS
from perf_helper.model.profile import Profile

_MARKED = ["likely", "least", "most"]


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

    `least_unmarked` and `most_unmarked` differ where the log leaves that time open.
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
