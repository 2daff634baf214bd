"""Adds up the reduced rows into groups: sections, or their call paths, ranks or threads.

A cell is one group in one pass. Every matrix is groups by passes, with NaN if missing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from perf_helper.analysis.reduce import ALL, FIGURES, FINISHED, STARTED
from perf_helper.model.arrays import Floats, Ints, Mask, combine, group_numbers, in_any_pass
from perf_helper.model.fields import COUNT, NONE, SELF_COUNT, find_rows
from perf_helper.model.profile import Pass, Profile, Tables

LEVELS = {
    "section": ["section"],
    "path": ["section", "path"],
    "rank": ["section", "rank"],
    "thread": ["section", "rank", "thread"],
}
# The figures that hold cycles where the log has no times.
_FROM_CYCLES = (
    *("seconds", "thread_seconds", "elapsed_seconds", "self_seconds"),
    *("busy_seconds", "thread_busy_seconds", "most_busy_seconds", "total_busy_seconds"),
)


def lost_ranks(passes: Sequence[Pass]) -> set[int]:
    """The ranks to leave out of every pass, so that the passes can still be combined.

    They are those whose log is missing or damaged in a pass that no complete one can replace.
    There are none if that would leave too few: half of the ranks, or with one pass more than half.
    """
    passes = [each for each in passes if not each.ended_early] or passes
    everyone = set().union(*(each.ranks for each in passes))
    lacking = [everyone.difference(each.ranks).union(each.damaged_ranks) for each in passes]
    complete = [each.events for each, ranks in zip(passes, lacking) if not ranks]
    lost: set[int] = set()
    for each, ranks in zip(passes, lacking):
        if not any(each.events <= events for events in complete):
            lost |= ranks
    most = len(everyone) // 2 if len(passes) > 1 else (len(everyone) - 1) // 2
    return lost if len(lost) <= most and NONE not in everyone else set()


class Groups:
    def __init__(self, profile: Profile, tables: Tables, by: str, ghz: float | None) -> None:
        """`ghz` is the clock that turns cycles into time, where the log has none."""
        self.profile, self.tables, self.by, self.ghz = profile, tables, by, ghz
        self.rows = rows = tables["figures"]
        self.keys = group_numbers(rows.loc[self._of_level(rows), LEVELS[by]])[1]
        self.shape = len(self.keys), len(profile.passes)
        self.everywhere: Mask = np.ones(len(self.keys), bool)
        self._cells: dict[str, Ints] = {}
        self._figures: dict[str, Floats] = {}
        # The table that tells most about the times of single threads.
        self.finest = "threads" if "threads" in tables else "figures"

        # No sum includes the lost ranks, unless they alone have the group.
        passes = profile.passes
        self.lost_ranks = lost = set() if "rank" in self.keys else lost_ranks(passes)
        others = np.where(rows["rank"].isin(lost), NONE, self._locate(rows))
        self._has_others = in_any_pass(self.tally(others) > 0)
        self._row_cells = np.where(self._of_level(rows), self.locate(rows), NONE)

        # A pass that lost more is left out, as its partial sums would look like totals.
        self.damaged = np.column_stack([self._has_any(each.damaged_ranks) for each in passes])
        ranks = np.array([len(set(each.ranks) - lost) for each in passes])
        may_lack = np.array([each.bare for each in passes]) | (ranks < ranks.max())
        threads = self.combine(rows[STARTED], self._row_cells, "sum")
        fewer = (threads > 0) & (threads < threads.max(axis=1, keepdims=True))
        self.left_out: Mask = (may_lack | self.damaged) & fewer

    def _has_any(self, ranks: tuple[int, ...]) -> Mask:
        """The groups that may include one of these ranks."""
        if "rank" in self.keys and NONE not in ranks:
            return self.keys["rank"].isin(ranks).to_numpy()
        return self.everywhere & (not self.lost_ranks.issuperset(ranks))

    def _of_level(self, table: pd.DataFrame) -> Mask:
        chosen = table["path"] != NONE if self.by == "path" else table["is_section"]
        return chosen.to_numpy()

    def _locate(self, table: pd.DataFrame) -> Ints:
        groups = find_rows(self.keys, table, LEVELS[self.by])
        return np.where(groups == NONE, NONE, groups * self.shape[1] + table["pass"].to_numpy())

    def locate(self, table: pd.DataFrame) -> Ints:
        """The cell of each row, from its keys and pass. NONE for the rows of lost ranks."""
        cells = self._locate(table)
        is_lost = table["rank"].isin(self.lost_ranks) & self._has_others[cells // self.shape[1]]
        return np.where(is_lost, NONE, cells).astype(np.int32)

    def cells(self, name: str) -> Ints:
        """For each row of this table, the cell to which it adds, or NONE."""
        if name not in self._cells:
            cells = self.locate(self.tables[name])
            counts = self._of_level(self.tables[name]) & ~self.left_out.ravel()[cells]
            self._cells[name] = np.where(counts, cells, NONE)
        return self._cells[name]

    def combine(self, values: ArrayLike, cells: Ints, rule: str) -> Floats:
        return combine(values, cells, self.shape[0] * self.shape[1], rule).reshape(self.shape)

    def tally(self, cells: Ints) -> Ints:
        """How often each cell is among these."""
        size = self.shape[0] * self.shape[1]
        return np.bincount(cells[cells != NONE], minlength=size).reshape(self.shape)

    def over_ranks(self, values: Floats, rule: str, having: str = FINISHED) -> Floats:
        """Combines a value of each row, over the rows that have such threads."""
        if having == ALL:
            return self.combine(values, self._row_cells, rule)
        cells = np.where(self.column(having) > 0, self.cells("figures"), NONE)
        return self.combine(values, cells, rule)

    def figure(self, name: str) -> Floats:
        if name not in self._figures:
            self._figures[name] = self.over_ranks(self.column(name), *FIGURES[name])
        return self._figures[name]

    def column(self, name: str, table: str = "figures") -> Floats:
        """A figure of each row."""
        rows = self.tables[table]
        values = rows[name].to_numpy()
        if name not in _FROM_CYCLES or not rows["from_cycles"].any():
            return values
        # A group's times come either all from the log, or all from cycles.
        ghz = np.where(self.from_cycles, self.ghz or np.nan, np.nan)
        by_row = ghz[self.locate(rows) // self.shape[1]]
        return np.where(rows["from_cycles"], values / by_row, values)

    def holds(self, condition: str | ArrayLike) -> Mask:
        """The cells in which a condition holds for any row."""
        rows = self.rows[condition] if isinstance(condition, str) else condition
        return self.combine(rows, self._row_cells, "any")

    def having(self, condition: str | ArrayLike) -> Mask:
        """The groups in which it holds in any pass."""
        return in_any_pass(self.holds(condition))

    @cached_property
    def used_ranks(self) -> set[int]:
        logged = set().union(*(each.ranks for each in self.profile.passes))
        return {max(rank, 0) for rank in logged} - self.lost_ranks

    @cached_property
    def threads(self) -> Ints:
        """How many threads of each cell finished a call."""
        return self.over_ranks(self.column(FINISHED), "sum")

    @cached_property
    def ranks(self) -> Ints:
        """How many ranks of each cell finished a call."""
        return self.tally(self.cells("figures")[self.column(FINISHED) > 0])

    @cached_property
    def started_threads(self) -> Ints:
        return self.over_ranks(self.column(STARTED), "sum", STARTED)

    @cached_property
    def finished(self) -> Mask:
        """The groups that have a finished call."""
        return in_any_pass(self.threads > 0)

    @cached_property
    def from_cycles(self) -> Mask:
        """The groups whose log has no times."""
        return self.finished & ~self.having("has_time") & ~self.having("summed")

    @cached_property
    def passes_with_times(self) -> Mask:
        return in_any_pass(self.holds("has_time").T)

    def count_places(self, *keys: str) -> Ints:
        """On how many hosts, or hosts and nodes, the threads of each cell ran."""
        places = self.tables["places"][list(keys)].assign(cell=self.cells("places"))
        return self.tally(places.drop_duplicates()["cell"].to_numpy())

    @cached_property
    def nodes_unknown(self) -> Mask:
        """The cells whose threads may or may not share a NUMA node."""
        return self.holds("no_node") & ((self.threads > 1) | self.holds("summed"))

    @cached_property
    def event_columns(self) -> dict[str, list[tuple[Ints, Floats, Ints]]]:
        """For each column of an event and each table that has it: cells, their sums, and ranks."""
        columns = defaultdict(list)
        for name in (name for name in self.tables if name.startswith("counts")):
            grouped = self.tables[name].filter(like=":").groupby(self.cells(name))
            sums, ranks = grouped.sum(), grouped.count()
            for column, own, sizes in zip(sums.columns, sums.to_numpy().T, ranks.to_numpy().T):
                columns[column].append((sums.index.to_numpy(), own, sizes))
                # The table has no self counts if they equal the counts.
                if (self_column := column.replace(COUNT, SELF_COUNT, 1)) not in sums.columns:
                    columns[self_column].append(columns[column][-1])
        return dict(columns)

    def add_up(self, column: str) -> tuple[Floats, Ints]:
        """The sum of the ranks that have a value in one of an event's columns, and their number."""
        size = self.left_out.size + 1  # The last element takes the cell NONE.
        sums, ranks = np.zeros(size), np.zeros(size, int)
        for cells, own_sums, own_ranks in self.event_columns.get(column, []):
            sums[cells] += own_sums
            ranks[cells] += own_ranks
        return sums[:-1].reshape(self.shape), ranks[:-1].reshape(self.shape)

    def has_reading(self, column: str) -> Mask:
        return self.add_up(column)[1] > 0

    def total(self, event: str, prefix: str = COUNT) -> Floats:
        """The sum of a count, or NaN unless every thread, node or host has a value."""
        scope = self.profile.event(event).scope
        if scope != "thread":
            return self.shared_total(prefix + event, scope)
        sums, ranks = self.add_up(prefix + event)
        return np.where((ranks == self.ranks) & (ranks > 0), sums, np.nan)

    def shared_total(self, name: str, scope: str, rule: str = "sum", of: str = "value") -> Floats:
        """Takes one reading from each host or node: that of the thread that was there longest."""
        table = f"shared {name}"
        if table not in self.tables or (scope == "host" and "rank" in self.keys):
            return np.full(self.shape, np.nan)
        place = ["host"] if scope == "host" else ["host", "node"]
        readings = self.tables[table].assign(cell=self.cells(table))
        readings = readings.sort_values(["seconds", "value"])
        readings = readings.drop_duplicates(["cell", *place], keep="last")
        cells = readings["cell"].to_numpy()
        is_whole = self.tally(cells) == self.count_places(*place)
        if scope == "node":
            is_whole &= ~self.nodes_unknown
        return np.where(is_whole, self.combine(readings[of], cells, rule), np.nan)
