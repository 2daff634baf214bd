"""The run's wall time, and the part of it in which no section ran."""

from __future__ import annotations

import numpy as np
import pandas as pd

from perf_helper.analysis.paths import Paths
from perf_helper.model.arrays import Floats
from perf_helper.model.record import NONE
from perf_helper.model.regions import SERIAL


def wall_times(paths: Paths) -> pd.DataFrame:
    """`wall_seconds` and `unmarked_seconds` of each pass that has them.

    `least_unmarked` and `most_unmarked` differ where the log leaves that time open.
    Passes that ended early count only if there is no whole one.
    """
    record = paths.record
    processes = record.processes.dropna(subset="wall_seconds")
    whole = processes["pass"].isin(
        [n for n, each in enumerate(record.passes) if not each.ended_early]
    )
    processes = processes[whole] if whole.any() else processes
    top = paths.rows[paths.parents[paths.rows["path"]] == NONE]
    top = top[(record.rows["name"] != SERIAL).to_numpy()[top["row"]]]  # which is the unmarked time
    top = top.assign(seconds=top["seconds"].fillna(0) + top["open_seconds"])
    top = _with_lost_calls(paths, top)
    times = {}
    for number, own in processes.groupby("pass"):
        wall = _wall(own)
        marked = _marked(top[top["pass"] == number], wall)
        times[number] = wall, *(max(wall - each, 0) for each in marked)
    columns = ["wall_seconds", "unmarked_seconds", "most_unmarked", "least_unmarked"]
    return pd.DataFrame(list(times.values()), index=list(times), columns=columns, dtype=float)


def _with_lost_calls(paths: Paths, top: pd.DataFrame) -> pd.DataFrame:
    """A call that missed its stop is left out, but its children were marked.

    `seconds` becomes the least that the path can have covered, and `lost` what may come on top.
    """
    sections, rows = paths.record.rows, paths.rows
    holds_lost = ((sections["missed"] > 0) & (sections["self"] == "mixed")).to_numpy()[top["row"]]
    if not holds_lost.any():
        return top.assign(lost=0.0)
    keys = ["pass", "rank", "path"]
    by_thread = rows.assign(path=paths.parents[rows["path"]]).groupby([*keys, "thread"])["seconds"]
    children = top.join(by_thread.sum().groupby(keys).max().rename("children"), on=keys)["children"]
    both = np.array([top["seconds"], children.fillna(0) * holds_lost])
    return top.assign(seconds=both.max(axis=0), lost=both.min(axis=0))


def _wall(processes: pd.DataFrame) -> float:
    """Of the slowest rank, whose processes may run together or in turn."""
    walls = [processes["wall_seconds"].max()]
    for _, own in processes[processes.duplicated("rank", keep=False)].groupby("rank"):
        starts = (own["began"] - own["began"].min()).fillna(0).to_numpy()
        walls.append(_covered(starts, starts + own["wall_seconds"].to_numpy()))
    return float(max(walls))


def _marked(top: pd.DataFrame, wall: float) -> tuple[float, float, float]:
    """How long the busiest rank had a thread in one of these top-level paths, and its bounds."""
    top = top[top["seconds"] > 0]
    if top.empty:
        return 0, 0, 0
    by_thread = top.groupby(["rank", "thread"])["seconds"].sum()
    top = top[top["rank"] == by_thread.groupby("rank").max().idxmax()]
    seconds, starts = top["seconds"].to_numpy(), top["first"].fillna(0).to_numpy()
    ends = np.maximum(top["last"].mask(top["open_seconds"] > 0).fillna(wall), starts + seconds)
    ends = np.maximum(np.asarray(ends), np.nextafter(starts, np.inf))
    covered = _covered(starts, ends)
    likely = min(_spread_evenly(top, starts, ends), covered)

    # Threads that run the same sections are taken to run them together.
    parallel = top[top["serial"] != 1]
    lost = top.groupby("thread")["lost"].sum().max()
    if len(parallel) == parallel["path"].nunique() * parallel["thread"].nunique():
        return likely, likely, likely + lost
    pauses = (ends - starts - seconds).sum()
    least = max(by_thread.max(), covered - pauses)
    return likely, min(least, likely), min(seconds.sum(), covered) + lost


def _spread_evenly(top: pd.DataFrame, starts: Floats, ends: Floats) -> float:
    """The marked time, if each path's is spread evenly between its first start and its last stop.

    Sections of the serial thread exclude all others, which would be their children.
    """
    edges = np.unique([starts, ends])
    rates = top["seconds"].to_numpy() / (ends - starts)
    firsts, lasts = np.searchsorted(edges, starts), np.searchsorted(edges, ends)

    serial, parallel = np.zeros((2, len(edges) - 1))
    is_serial = top["serial"].to_numpy() == 1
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
