"""Moves up the sections of threads that outlasted the serial section in which they began."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from perf_helper.model.arrays import known, number_groups, sum_by
from perf_helper.model.record import PATH_COLUMNS, Readings, Record, frame

# A team's threads start a little before the serial thread, and stop a little after it.
_TOLERANCE = 1.05
_ORDER = ["pass", "path", "rank", "thread"]
_EXTREMES = {"shortest": "min", "first": "min", "longest": "max", "last": "max", "serial": "max"}


def lift_outlasting(record: Record) -> Record:
    """Such a section is no part of that one, so its path loses it."""
    while outlasting := _longer_than_caller(record) or _crossing(record):
        record = _renamed(record, [_lifted(path, outlasting) for path in record.call_paths])
    return record


def unnest(record: Record, sections: set[int]) -> Record:
    """None of these sections stays below another of them."""

    def without_outer(path: tuple[int, ...]) -> tuple[int, ...]:
        outer = [section for section in path if section in sections][:-1]
        return tuple(section for section in path if section not in outer)

    return _renamed(record, list(map(without_outer, record.call_paths)))


def _longer_than_caller(record: Record) -> set[tuple[int, ...]]:
    """The paths that took longer than their caller, on threads that were never in it."""
    rows, numbers = record.paths, {path: n for n, path in enumerate(record.call_paths)}
    path, thread = rows["path"].to_numpy(), rows["thread"].to_numpy(np.int64)
    callers = np.array([numbers.get(each[:-1], -1) for each in record.call_paths], np.int64)
    stride = thread.max(initial=0) + 1
    was_in_caller = pd.Series(callers[path] * stride + thread).isin(path * stride + thread)
    # A call that missed its stop has no time, though its children do.
    missed = set(record.rows.loc[record.rows["missed"] > 0, "section"])
    is_comparable = np.array([missed.isdisjoint(each[:-1]) for each in record.call_paths], bool)
    foreign = (callers[path] >= 0) & is_comparable[path] & ~was_in_caller
    if not foreign.any():
        return set()
    elapsed = rows["seconds"].fillna(0) + rows["open_seconds"].fillna(0)
    longest, apart = elapsed.groupby(path).max(), elapsed[foreign].groupby(path[foreign]).max()
    limits = _TOLERANCE * longest.reindex(callers[apart.index]).to_numpy()
    return {record.call_paths[number] for number in apart.index[apart > limits]}


def _crossing(record: Record) -> set[tuple[int, ...]]:
    """The paths on which workers left a section that overlaps its caller, and thread 0 did not.

    A marker may start in one parallel region and stop in a later one. The library then moves
    thread 0's call up, but a worker's stays below the section that thread 0 was in.
    """
    overlapping = set(record.rows.loc[record.rows["self"] == "overlap", "section"])
    if not overlapping:
        return set()
    numbers = record.paths.loc[record.paths["thread"] == 0, "path"].unique()
    of_first = {record.call_paths[number] for number in numbers}
    return {
        path
        for path in record.call_paths
        if len(path) > 1 and overlapping.issuperset(path[-2:])
        if path not in of_first and (*path[:-2], path[-1]) in of_first
    }


def _lifted(path: tuple[int, ...], outlasting: set[tuple[int, ...]]) -> tuple[int, ...]:
    callers = (path[end - 2] for end in range(2, len(path) + 1) if path[:end] not in outlasting)
    return (*callers, path[-1])


def _renamed(record: Record, ids: list[tuple[int, ...]]) -> Record:
    """`ids` has each path's new form. Rows that meet on one path are added."""
    rows = record.paths
    call_paths = sorted({ids[number] for number in pd.unique(rows["path"])})
    numbers = {path: number for number, path in enumerate(call_paths)}
    rows = rows.assign(path=np.array([numbers.get(path, -1) for path in ids])[rows["path"]])
    codes, examples = number_groups(*(rows[key].to_numpy() for key in _ORDER))
    merged = rows.groupby(codes).sum(min_count=1).assign(**rows.groupby(codes).agg(_EXTREMES))
    merged = merged.assign(**{key: rows[key].to_numpy()[examples] for key in (*_ORDER, "section")})
    # Only top-level paths log these, so a lifted row takes them from the other threads.
    team = merged.groupby(["pass", "path", "rank"])
    merged["first"] = merged["first"].fillna(team["first"].transform("min"))
    merged["last"] = merged["last"].fillna(team["last"].transform("max"))

    counts = {}
    for name, readings in record.path_counts.items():
        parts = np.full(len(rows), np.nan)
        parts[readings.rows] = readings.values
        values = sum_by(codes, parts, len(examples))
        counts[name] = Readings(np.flatnonzero(known(values)), values[known(values)])
    paths = frame(PATH_COLUMNS, dict(merged))
    return replace(record, paths=paths, call_paths=call_paths, path_counts=counts)
