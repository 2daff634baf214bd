"""The record seen by call path, and what only the paths can tell about its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from perf_helper.analysis.groups import per_row
from perf_helper.model.arrays import Floats, Ints, Mask, known, max_by, number_groups, sum_by
from perf_helper.model.record import (
    NONE,
    PATH_COLUMNS,
    RANK_MPI_COLUMNS,
    TIME_ONLY,
    Readings,
    Record,
    frame,
)

# What a row has for all its paths together.
UNDIVIDED = ["host_seconds", "self_seconds"]
_PLACE = ["pass", "section", "rank", "thread"]


@dataclass(frozen=True)
class Paths:
    """`rows` has the record's path rows, and a top-level one for each row that has none.

    Beside PATH_COLUMNS, it has `row`, the position in the record's rows; `pair_seconds`, what the
    markers of the path and its descendants cost; and `helped`, set where other threads measured
    descendants.
    """

    record: Record
    rows: pd.DataFrame
    ids: list[tuple[int, ...]]  # sorted, so that a path follows its parent
    parents: Ints  # for each path, its longest prefix that has rows, or NONE

    @cached_property
    def are_recorded(self) -> bool:
        """Older logs have no wall time, and only such paths as their reader could infer."""
        return bool(self.record.processes["wall_seconds"].notna().any())

    @property
    def one_for_each_section(self) -> bool:
        return len({path[-1] for path in self.ids}) == len(self.ids)

    @cached_property
    def for_ranks(self) -> Paths:
        """With the time and calls of its whole rank on each row of an MPI call."""
        if not (self.rows["mpi_calls"] > 0).any():
            return self
        rows = self.record.rows
        is_call = ((rows["gap"] == TIME_ONLY) & (rows["mpi_calls"] > 0)).to_numpy()

        def pooled(table: pd.DataFrame, key: str, chosen: Mask) -> pd.DataFrame:
            ranks = table[chosen].groupby(["pass", key, "rank"])
            seconds, calls = (ranks[each].transform("sum") for each in RANK_MPI_COLUMNS)
            totals = {"seconds": seconds, "mpi_seconds": seconds, "calls": calls}
            return table.assign(**{name: table[name].mask(chosen, totals[name]) for name in totals})

        record = replace(self.record, rows=pooled(rows, "section", is_call))
        return replace(
            self, record=record, rows=pooled(self.rows, "path", is_call[self.rows["row"]])
        )

    @cached_property
    def flat(self) -> Record:
        """The record, whose rows gain the columns that add up over their paths."""
        row, size = self.rows["row"].to_numpy(), len(self.record.rows)

        def extreme(key: str, sign: int) -> Floats:
            values = self.rows[key].to_numpy()
            return sign * max_by(row[known(values)], sign * values[known(values)], size)

        sums = {
            key: sum_by(row, self.rows[key].to_numpy(), size)
            for key in ("open_seconds", "pair_seconds", "helped")
        }
        for key in ("other_cpu_seconds", "probed_seconds"):
            sums[key] = sum_by(row, self.rows[key].fillna(0).to_numpy(), size)
        extremes = {"shortest": extreme("shortest", -1), "longest": extreme("longest", 1)}
        return replace(self.record, rows=self.record.rows.assign(**sums, **extremes))

    @cached_property
    def by_path(self) -> Record:
        """Like `flat`, with a row for each path. `several` is set if its section has others."""
        record, row = self.record, self.rows["row"].to_numpy()
        rows = record.rows.iloc[row].reset_index(drop=True).assign(**self.rows)
        only = np.bincount(row)[row] == 1
        rows.loc[~only, UNDIVIDED] = np.nan
        rows["several"] = ~only

        def carried(whole: Readings, parts: Readings | None = None) -> Readings:
            values = np.where(only, per_row(whole, len(record.rows))[row], np.nan)
            if parts:
                values[parts.rows] = parts.values
            return Readings(np.flatnonzero(known(values)), values[known(values)])

        return replace(
            record,
            rows=rows,
            counts={
                name: carried(readings, record.path_counts.get(name))
                for name, readings in record.counts.items()
            },
            self_counts={name: carried(each) for name, each in record.self_counts.items()},
            coverage={name: carried(each) for name, each in record.coverage.items()},
        )

    def self_seconds(self, within: list[str]) -> Readings:
        """Each path's time less its children's, for each pass and each value of `within`.

        Each value is given for one of the rows that it covers. Of several ranks it is the largest,
        since the rank that is longest in a child need not be the one that is longest outside it.
        """
        rows = self.rows
        path = rows["path"].to_numpy()
        elapsed = rows["seconds"].fillna(0).to_numpy() + rows["open_seconds"].to_numpy()
        place = number_groups(*(rows[key].to_numpy() for key in ["pass", "rank", *within]))[0]
        child = np.flatnonzero(self.parents[path] != NONE)
        nodes, _ = number_groups(
            np.concatenate([place, place[child]]), np.concatenate([path, self.parents[path[child]]])
        )
        own, parent, size = nodes[: len(rows)], nodes[len(rows) :], nodes.max() + 1
        seconds = max_by(own, elapsed, size)

        _, firsts = np.unique(own[child], return_index=True)
        in_turn = np.bincount(parent[firsts], seconds[own[child[firsts]]], size)
        # Children whose times do not fit one after another ran side by side, on several threads.
        lane, examples = number_groups(parent, *(rows[k].to_numpy()[child] for k in _PLACE[2:]))
        busiest = max_by(parent[examples], np.bincount(lane, elapsed[child]), size)
        nested = np.where(in_turn <= seconds, in_turn, busiest)

        cell, positions = number_groups(
            *(rows[key].to_numpy() for key in ["pass", "path", *within])
        )
        return Readings(
            positions, max_by(cell, np.maximum(seconds - nested, 0)[own], len(positions))
        )


def find_paths(record: Record) -> Paths:
    rows, ids = _with_unplaced(record)
    numbers = {path: number for number, path in enumerate(ids)}

    def parent(path: tuple[int, ...]) -> int:
        prefixes = (path[:length] for length in range(len(path) - 1, 0, -1))
        return next((numbers[prefix] for prefix in prefixes if prefix in numbers), NONE)

    parents = np.array([parent(path) for path in ids])
    rows["open_seconds"] = rows["open_seconds"].fillna(0)
    rows["pair_seconds"], rows["helped"] = _descendants(record, rows, parents)
    return Paths(record, rows, ids, parents)


def _with_unplaced(record: Record) -> tuple[pd.DataFrame, list[tuple[int, ...]]]:
    """Rows whose callers are unknown go to the top level, after the record's own path rows."""
    rows, paths = record.rows, record.paths
    places = (np.concatenate([rows[key].to_numpy(), paths[key].to_numpy()]) for key in _PLACE)
    row = number_groups(*places)[0][len(rows) :]  # both are in the order of _PLACE
    unplaced = np.flatnonzero(np.bincount(row, minlength=len(rows)) == 0)
    extra = {key: rows[key].to_numpy()[unplaced] for key in (*_PLACE, "calls", "seconds")}
    codes, sections = pd.factorize(extra["section"])
    extra["path"] = len(record.call_paths) + codes
    table = pd.concat([paths, frame(PATH_COLUMNS, extra)], ignore_index=True)
    table["row"] = np.concatenate([row, unplaced])

    candidates = [*record.call_paths, *((section,) for section in sections.tolist())]
    ids = sorted({candidates[number] for number in pd.unique(table["path"])})
    numbers = {path: number for number, path in enumerate(ids)}
    table["path"] = np.array([numbers.get(path, NONE) for path in candidates])[table["path"]]
    return table, ids


def _descendants(record: Record, rows: pd.DataFrame, parents: Ints) -> tuple[Floats, Floats]:
    """The columns `pair_seconds` and `helped`."""
    row = rows["row"].to_numpy()
    pairs = (rows["calls"] + rows["reentries"].fillna(0)).to_numpy()
    time_only = (record.rows["gap"] == TIME_ONLY).to_numpy()[row]
    logged = rows["team_seconds"].to_numpy()
    estimated = pairs * record.rows["pair_ns"].to_numpy()[row] / 1e9
    cost = np.where(time_only, 0, np.fmax(estimated, logged))

    # Each row is listed under its own path, and again under each ancestor.
    sources, targets = [np.arange(len(rows))], [rows["path"].to_numpy()]
    while len(sources[-1]):
        above = parents[targets[-1]]
        sources.append(sources[-1][above != NONE])
        targets.append(above[above != NONE])
    source, target = np.concatenate(sources), np.concatenate(targets)
    team, _ = number_groups(
        rows["pass"].to_numpy()[source], rows["rank"].to_numpy()[source], target
    )
    lane, examples = number_groups(team, rows["thread"].to_numpy()[source])
    by_lane = np.bincount(lane, cost[source])
    own_team, own_lane = team[: len(rows)], lane[: len(rows)]

    # The serial thread, and a team under the team calls, waits for the thread that pays most.
    waits = (rows["serial"].to_numpy() == 1) | (record.rows["team"].to_numpy()[row] == 1)
    dearest = max_by(team[examples], by_lane, team.max() + 1)
    cost = np.where(waits, dearest[own_team], by_lane[own_lane])
    cost = np.where(time_only, logged, cost)  # They have no markers, so their reader must say.
    seconds, open_seconds = rows["seconds"].to_numpy(), rows["open_seconds"].to_numpy()
    finished = np.divide(
        seconds, seconds + open_seconds, np.ones(len(rows)), where=open_seconds > 0
    )
    helped = np.bincount(team[examples])[own_team] > np.bincount(own_team)[own_team]
    return np.minimum(cost * np.nan_to_num(finished), np.nan_to_num(seconds)), 1.0 * helped
