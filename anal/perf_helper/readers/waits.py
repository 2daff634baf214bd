"""Each row's time at OpenMP barriers and in MPI, from the calls that --auto logged inside it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask, number_groups, sum_by
from perf_helper.model.notices import Notice, notice
from perf_helper.model.record import NONE, RANK_MPI_COLUMNS, TIME_ONLY, Record
from perf_helper.model.regions import (
    BARRIER,
    CONCURRENT,
    JOIN,
    MPI,
    MPI_OVERLAP,
    REGION,
    RESUMED,
    TASKS,
)

_THREAD = ["pass", "rank", "thread"]
_TEAM = ["pass", "rank", "path"]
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

    @property
    def are_concurrent(self) -> bool:
        """Whether several threads had outermost regions open at once."""
        return bool(self.named(CONCURRENT))

    def named(self, *names: str) -> set[int]:
        return {key for key, name in self.logged.items() if name in names}


def add_waits(record: Record, sections: AutoSections) -> Record:
    """Fills the WAIT_COLUMNS of the rows and the paths."""
    record = _without_resumed_calls(record, sections)
    paths, rows = record.paths, record.rows
    row_of_path = _positions(rows, paths, "section")
    # A wait inside an unfinished call is no part of its section's seconds.
    whole = ~((rows["open"] == 1) | (rows["missed"] > 0)).to_numpy()[row_of_path]

    def measured(values: Floats, measured_in: Collection[int]) -> Floats:
        passes = paths.loc[paths["section"].isin(measured_in), "pass"].unique()
        return np.where(whole & paths["pass"].isin(passes), values, np.nan)

    in_mpi = paths["section"].isin(sections.mpi).to_numpy()
    at_barrier, completed = _at_barriers(record, sections), _completed_calls(record, sections)
    after_leaving = completed.pop("wait").to_numpy()
    mpi = {
        f"mpi_{key}": _inclusive(record, np.where(in_mpi, paths[key], 0))
        for key in ("seconds", "calls")
    }
    mpi.update(zip(RANK_MPI_COLUMNS, _ranks_in_mpi(record, sections)))
    waits = _inclusive(record, at_barrier + after_leaving)
    columns = {
        "wait_seconds": measured(waits, () if sections.are_concurrent else sections.regions),
        **{key: measured(values, sections.mpi) for key, values in mpi.items()},
    }
    sums = {key: sum_by(row_of_path, values, len(rows)) for key, values in columns.items()}
    left_out = np.nan_to_num(after_leaving)  # A wait is part of its section's time.
    return replace(
        record,
        rows=rows.assign(
            **sums, seconds=rows["seconds"] + np.bincount(row_of_path, left_out, len(rows))
        ),
        paths=paths.assign(**columns, **completed, seconds=paths["seconds"] + left_out),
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


def _under_prefixes(record: Record, parts: pd.DataFrame) -> pd.DataFrame:
    """Each of these path rows, under its own path and again under each shorter one."""
    numbers = {path: number for number, path in enumerate(record.call_paths)}
    prefixes = [
        (number, numbers.get(path[:length], NONE))
        for path, number in numbers.items()
        for length in range(1, len(path) + 1)
    ]
    parts = parts.merge(pd.DataFrame(prefixes, columns=["path", "prefix"]), on="path")
    return parts.assign(path=parts["prefix"])


def _inclusive(record: Record, values: Floats) -> Floats:
    """For each path row, the sum of its value and those of its thread's longer paths."""
    parts = record.paths[["path", *_THREAD]].assign(value=values)[values != 0]
    return _sums_for(record.paths, _under_prefixes(record, parts), "path", "value")


def _ranks_in_mpi(record: Record, sections: AutoSections) -> tuple[Floats, Floats]:
    """For each path row, the RANK_MPI_COLUMNS.

    Calls that began while another thread was in MPI add no time, but a rank was in MPI for at
    least as long as any of its threads.
    """
    paths = record.paths
    numbers = {path: number for number, path in enumerate(record.call_paths)}
    ids = {name: key for key, name in sections.logged.items()}
    marks = {key: ids.get(f"{MPI_OVERLAP}{sections.logged[key]}", NONE) for key in sections.mpi}
    mark_paths = [numbers.get((*path[:-1], marks.get(path[-1], NONE)), NONE) for path in numbers]
    calls = paths.loc[paths["section"].isin(sections.mpi), ["path", *_THREAD, "seconds", "calls"]]
    overlaps = calls.assign(path=np.array(mark_paths)[calls["path"]])
    calls = calls.assign(alone=calls["seconds"] - _sums_for(overlaps, paths, "path", "seconds"))
    threads = _under_prefixes(record, calls).groupby(["path", *_THREAD]).sum()
    ranks = threads.groupby(_TEAM).agg({"seconds": "max", "alone": "sum", "calls": "sum"})
    totals = paths[_TEAM].join(ranks, on=_TEAM).fillna(0).mask(paths.duplicated(_TEAM), 0)
    return totals[["seconds", "alone"]].max(axis=1).to_numpy(), totals["calls"].to_numpy()


def _at_barriers(record: Record, sections: AutoSections) -> Floats:
    """For each path row, its time if it is a barrier; NaN where libgomp may have run tasks."""
    marks = sections.named(TASKS)
    with_tasks = {path[-2] for path in record.call_paths if path[-1] in marks and len(path) > 1}
    seconds = record.paths["seconds"].mask(
        _on_path(record, lambda path: bool(with_tasks & {*path}))
    )
    return np.where(record.paths["section"].isin(sections.named(BARRIER, JOIN)), seconds, 0)


def _completed_calls(record: Record, sections: AutoSections) -> pd.DataFrame:
    """For each path row, its `shortest` and `longest` call, and the `wait` that its time lacks.

    Under OMPT, a worker stops its region at the closing barrier. It waited for as long as the
    serial thread stayed, which is known if it was in all of that thread's calls.
    """
    paths, extremes = record.paths, ["shortest", "longest"]
    is_region = paths["section"].isin(sections.regions).to_numpy()
    left_early = is_region & (_child_calls(record, sections.named(JOIN)) == 0)
    left_early &= (paths["serial"] != 1).to_numpy()
    openers = paths[is_region & (paths["serial"] == 1)].drop_duplicates(_TEAM)
    opener = paths[_TEAM].join(openers.set_index(_TEAM)[["calls", "seconds", *extremes]], on=_TEAM)
    opener = opener.where(opener["calls"] == paths["calls"])
    stayed = (opener["seconds"] - paths["seconds"]).clip(lower=0)
    completed = {key: paths[key].mask(left_early, opener[key]) for key in extremes}
    return pd.DataFrame({**completed, "wait": stayed.where(left_early, 0)})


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
