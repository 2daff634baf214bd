"""Sorts a record's rows into groups, and chooses the rows that count.

A cell is one group in one pass. Every matrix is groups by passes, with NaN for a gap.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask, known, max_by, number_groups, sum_by
from perf_helper.model.record import Readings, Record

LEVELS = {
    "section": ["section"],
    "path": ["section", "path"],
    "rank": ["section", "rank"],
    "thread": ["section", "rank", "thread"],
}


@dataclass(frozen=True)
class Groups:
    record: Record
    by: str
    keys: pd.DataFrame  # one row for each group, sorted
    group: Ints  # of each row
    cell: Ints  # of each row
    used: Mask  # rows that have finished calls, in a pass that is not left out
    timed: Mask  # those, and rows that have only an unfinished call
    left_out: Mask  # cells whose pass lost threads

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.keys), len(self.record.passes)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def everywhere(self) -> Mask:
        return np.ones(self.shape[0], bool)

    def column(self, key: str) -> Floats:
        values: Floats = self.record.rows[key].to_numpy()
        return values

    def has(self, key: str, *texts: str) -> Mask:
        """The rows in which this text column is one of `texts`."""
        column = self.record.rows[key].cat
        rows: Mask = column.categories.isin(texts)[column.codes.to_numpy()]
        return rows

    def any_row(self, rows: Mask | Ints) -> Mask:
        """The groups that hold any of these rows."""
        return np.bincount(self.group[rows], minlength=self.shape[0]) > 0

    def tally(self, rows: Mask | Ints) -> Ints:
        return np.bincount(self.cell[rows], minlength=self.size).reshape(self.shape)

    def sum(self, values: Floats, rows: Mask) -> Floats:
        return sum_by(self.cell[rows], values[rows], self.size).reshape(self.shape)

    def max(self, values: Floats, rows: Mask) -> Floats:
        return max_by(self.cell[rows], values[rows], self.size).reshape(self.shape)

    @cached_property
    def threads(self) -> Ints:
        """How many rows of each cell are used."""
        return self.tally(self.used)

    @cached_property
    def passes_with_times(self) -> Mask:
        passes = self.column("pass")[known(self.column("seconds"))]
        return np.bincount(passes, minlength=self.shape[1]) > 0


def group_rows(record: Record, by: str) -> Groups:
    """A pass that lost threads is left out: its sums would pass for the whole section's."""
    rows, passes = record.rows, record.passes
    group, examples = number_groups(*(rows[key].to_numpy() for key in LEVELS[by]))
    keys = rows[LEVELS[by]].iloc[examples].reset_index(drop=True)
    cell = group * len(passes) + rows["pass"].to_numpy()
    finished = rows["calls"].to_numpy() != 0
    timed = finished | (rows["open_seconds"].to_numpy() > 0)
    threads = np.bincount(cell[timed], minlength=len(keys) * len(passes)).reshape(len(keys), -1)

    ranks = np.array([len(each.ranks) for each in passes])
    doubtful = np.array([each.lost_rows or each.bare for each in passes]) | (ranks < ranks.max())
    left_out = doubtful & (threads > 0) & (threads < threads.max(axis=1, keepdims=True))
    kept = ~left_out.ravel()[cell]
    return Groups(record, by, keys, group, cell, finished & kept, timed & kept, left_out)


def per_row(readings: Readings | None, size: int) -> Floats:
    """A value for each of `size` rows, NaN where there is no reading."""
    values = np.full(size, np.nan)
    if readings:
        values[readings.rows] = readings.values
    return values
