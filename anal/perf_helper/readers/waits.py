"""Each row's time at OpenMP barriers and in MPI, from the calls that --auto logged inside it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask, number_groups, sum_by
from perf_helper.model.notices import Notice, notice
from perf_helper.model.record import NONE, TIME_ONLY, Record
from perf_helper.model.regions import BARRIER, JOIN, MPI, REGION, RESUMED, TASKS

_THREAD = ["pass", "rank", "thread"]
# Spinning is noticed from this share of a region's time, in regions of this share of the longest.
_NOTABLE = 0.05


class AutoSections:
    """Which ids are --auto's. A section that the user named MPI_Send has counters, so is not."""

    def __init__(self, record: Record) -> None:
        self.logged = {key: names[0] for key, names in record.names.items()}
        self.regions = {key for key, name in self.logged.items() if name.startswith(REGION)}
        self.mpi = {key for key, name in self.logged.items() if name.startswith(MPI)}
        if self.mpi:
            self.mpi &= set(record.rows.loc[record.rows["gap"] == TIME_ONLY, "section"].unique())

    def named(self, *names: str) -> set[int]:
        return {key for key, name in self.logged.items() if name in names}


def add_waits(record: Record, sections: AutoSections) -> Record:
    """Fills the WAIT_COLUMNS of the rows and the paths."""
    record = _without_resumed_calls(record, sections)
    paths, rows = record.paths, record.rows
    row_of_path = _positions(rows, paths, "section")
    # A wait inside an unfinished call is no part of its section's seconds.
    whole = ~((rows["open"] == 1) | (rows["missed"] > 0)).to_numpy()[row_of_path]

    def totals(values: Floats, measured_in: Collection[int]) -> Floats:
        passes = paths.loc[paths["section"].isin(measured_in), "pass"].unique()
        return np.where(whole & paths["pass"].isin(passes), _inclusive(record, values), np.nan)

    in_mpi = paths["section"].isin(sections.mpi).to_numpy()
    at_barrier, after_leaving = _at_barriers(record, sections), _after_leaving(record, sections)
    columns = {
        "wait_seconds": totals(at_barrier + after_leaving, sections.regions),
        "mpi_seconds": totals(np.where(in_mpi, paths["seconds"], 0), sections.mpi),
        "mpi_calls": totals(np.where(in_mpi, paths["calls"], 0), sections.mpi),
    }
    sums = {key: sum_by(row_of_path, values, len(rows)) for key, values in columns.items()}
    left_out = np.nan_to_num(after_leaving)  # A wait is part of its section's time.
    return replace(
        record,
        rows=rows.assign(
            **sums, seconds=rows["seconds"] + np.bincount(row_of_path, left_out, len(rows))
        ),
        paths=paths.assign(**columns, seconds=paths["seconds"] + left_out),
        notices=[*record.notices, *_spinning(record, at_barrier, sections)],
    )


def _on_path(record: Record, test: Callable[[tuple[int, ...]], bool]) -> Mask:
    """For each of the record's path rows, whether its call path passes the test."""
    passed: Mask = np.array([test(path) for path in record.call_paths], bool)[record.paths["path"]]
    return passed


def _child_calls(record: Record, children: Collection[int]) -> Floats:
    """For each path row, how often its thread called these sections directly inside it."""
    numbers = {path: number for number, path in enumerate(record.call_paths)}
    parents = np.array([numbers.get(path[:-1], NONE) for path in record.call_paths], int)
    calls = record.paths[record.paths["section"].isin(children)]
    calls = calls.assign(path=parents[calls["path"]])
    return _sums_for(record.paths, calls, "path", "calls")


def _positions(table: pd.DataFrame, parts: pd.DataFrame, key: str) -> Ints:
    """For each of the parts, the row of the table with its thread and key, or NONE."""
    columns = (np.concatenate([table[each], parts[each]]) for each in (key, *_THREAD))
    groups, examples = number_groups(*columns)
    positions = np.full(len(examples), NONE)
    positions[groups[: len(table)]] = np.arange(len(table))
    return positions[groups[len(table) :]]


def _sums_for(table: pd.DataFrame, parts: pd.DataFrame, key: str, column: str) -> Floats:
    """For each row of the table, the sum over the parts that belong to it; NaN spreads."""
    row = _positions(table, parts, key)
    values = parts[column].to_numpy(float)[row != NONE]
    return np.bincount(row[row != NONE], values, len(table)).astype(float)


def _inclusive(record: Record, values: Floats) -> Floats:
    """For each path row, the sum of its value and those of its thread's longer paths."""
    numbers = {path: number for number, path in enumerate(record.call_paths)}
    prefixes = [
        (number, numbers.get(path[:length], NONE))
        for path, number in numbers.items()
        for length in range(1, len(path) + 1)
    ]
    parts = record.paths[["path", *_THREAD]].assign(value=values)[values != 0]
    parts = parts.merge(pd.DataFrame(prefixes, columns=["path", "prefix"]), on="path")
    return _sums_for(record.paths, parts.assign(path=parts["prefix"]), "path", "value")


def _at_barriers(record: Record, sections: AutoSections) -> Floats:
    """For each path row, its time if it is a barrier; NaN where libgomp may have run tasks."""
    marks = sections.named(TASKS)
    with_tasks = {path[-2] for path in record.call_paths if path[-1] in marks and len(path) > 1}
    seconds = record.paths["seconds"].mask(
        _on_path(record, lambda path: bool(with_tasks & {*path}))
    )
    return np.where(record.paths["section"].isin(sections.named(BARRIER, JOIN)), seconds, 0)


def _after_leaving(record: Record, sections: AutoSections) -> Floats:
    """For each path row, the wait of a worker that stopped its region at the closing barrier.

    Workers do so under OMPT. They waited for as long as the serial thread stayed, which is known
    if they were in all of its calls.
    """
    paths = record.paths
    is_region = paths["section"].isin(sections.regions).to_numpy()
    left_early = is_region & (_child_calls(record, sections.named(JOIN)) == 0)
    left_early &= (paths["serial"] != 1).to_numpy()
    team = ["pass", "rank", "path"]
    openers = paths[is_region & (paths["serial"] == 1)].drop_duplicates(team)
    opener = paths[team].merge(openers[[*team, "calls", "seconds"]], how="left", on=team)
    stayed = (opener["seconds"] - paths["seconds"]).clip(lower=0)
    return np.where(left_early, stayed.where(opener["calls"] == paths["calls"]), 0)


def _without_resumed_calls(record: Record, sections: AutoSections) -> Record:
    """Such a worker starts the region again for each task that it runs there. That is no call."""
    if not (marks := sections.named(RESUMED)):
        return record
    resumed = _child_calls(record, marks)
    paths = record.paths.assign(resumed=resumed)
    rows = record.rows.assign(
        calls=record.rows["calls"] - _sums_for(record.rows, paths, "section", "resumed")
    )
    paths = record.paths.assign(
        calls=paths["calls"] - resumed,
        reentries=paths["reentries"].fillna(0) + resumed,
        shortest=paths["shortest"].mask(resumed > 0),
        longest=paths["longest"].mask(resumed > 0),
    )
    return replace(record, rows=rows, paths=paths)


def _spinning(record: Record, at_barrier: Floats, sections: AutoSections) -> list[Notice]:
    if not record.counts or set(record.processes["wait"]) <= {"passive", ""}:
        return []
    times = record.paths[["section", "seconds"]].assign(waits=_inclusive(record, at_barrier))
    sums = times[times["section"].isin(sections.regions)].groupby("section").sum()
    is_hot = sums["seconds"] >= _NOTABLE * sums["seconds"].max()
    sums = sums[is_hot & (sums["waits"] > _NOTABLE * sums["seconds"])]
    spinning = tuple(sums.sort_values("waits", ascending=False).index.tolist())
    return [notice("spinning", sections=spinning)] if spinning else []
