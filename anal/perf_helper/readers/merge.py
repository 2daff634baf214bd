"""Adds up the lines of phases and processes into the record's rows and paths."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask, known, number_groups, run_starts
from perf_helper.model.record import NONE, PATH_COLUMNS, ROW_COLUMNS, Readings, frame
from perf_helper.readers.parts import Block, Columns, column_of, grouped
from perf_helper.readers.passes import Execution, processes_of

_SELF_STATES = ["all", "part", "", "open", "mixed", "overlap"]  # in a sum, the later one holds
# How parts combine where one that lacks the key makes no difference. Others take the greatest.
_ADDED = (
    *("missed", "host_seconds", "reentries", "open_seconds"),
    *("team_seconds", "other_cpu_seconds", "probed_seconds"),
)
_LEAST = ("shortest", "first")
_TOTALS = ("calls", "seconds", "thread_seconds", "self_seconds")  # every part must have these


class Sums:
    """Some of the lines, grouped into the rows of a frame."""

    def __init__(self, lines: Columns, chosen: Mask, keys: tuple[str, ...]) -> None:
        self.lines = lines
        members = np.flatnonzero(chosen)
        codes = number_groups(*(lines[key][members] for key in keys))[0]
        self._row_of = np.full(len(chosen), NONE, np.int32)
        self._row_of[members] = codes
        self._order = members[np.argsort(codes, kind="stable")]
        self._starts = run_starts(self._row_of[self._order])
        self._is_one_to_one = len(self._starts) == len(members)
        self.completed: Mask = column_of(lines, "calls") != 0

    def reduce(self, function: np.ufunc, values: Floats) -> Floats:
        ordered = values.take(self._order)
        return ordered if self._is_one_to_one else function.reduceat(ordered, self._starts)

    def in_rows_with(self, marked: Mask) -> Mask:
        """The lines whose row has a marked one."""
        result: Mask = np.append(self.reduce(np.logical_or, marked), False)[self._row_of]
        return result

    def columns(self, wanted: Mapping[str, type]) -> dict[str, Any]:
        return {key: self._combine(key) for key in wanted if key in self.lines}

    def _combine(self, key: str) -> Floats:
        values = self.lines[key]
        if self._is_one_to_one or key not in _ADDED + _TOTALS:
            return self.reduce(np.fmin if key in _LEAST else np.fmax, values)
        optional = ~known(values) & (~self.completed | (key in _ADDED))
        sums = self.reduce(np.add, np.where(optional, 0, values))
        return np.where(self.reduce(np.logical_and, optional), np.nan, sums)

    def readings(self, by_line: dict[str, Readings], shared: set[str]) -> dict[str, Readings]:
        """A row has a count only if every part has. `shared` events are on one line a process."""
        by_threads = self.reduce(np.add, self.completed.astype(np.int32))
        by_hosts = self.reduce(np.add, known(column_of(self.lines, "host_seconds")).astype("i4"))
        result = {}
        for name, each in by_line.items():
            rows, values = self._row_of.take(each.rows), each.values
            if rows.min() == NONE:
                rows, values = rows[rows != NONE], values[rows != NONE]
            rows, sums, parts = tally(rows, values)
            whole = parts >= (by_hosts if name in shared else by_threads).take(rows)
            if whole.any():
                result[name] = Readings(rows[whole], sums[whole])
        return result


def tally(codes: Ints, values: Floats) -> tuple[Ints, Floats, Ints]:
    """The distinct codes in order, and the sum and number of the values of each."""
    if (codes[1:] > codes[:-1]).all():
        return codes, values, np.ones(len(codes), np.int32)
    least = codes.min()
    offsets = (codes - least).astype(np.intp)
    sizes = np.bincount(offsets)
    found = np.flatnonzero(sizes)
    return (found + least).astype(np.int32), np.bincount(offsets, values)[found], sizes[found]


def place_lines(lines: Columns, blocks: list[Block], executions: list[Execution]) -> None:
    """Gives lines their pass and rank, and their thread and times within that rank."""
    numbers = lines["block"]
    pass_of, offsets = np.zeros((2, len(blocks)), np.int32)
    delays = np.zeros(len(blocks))
    extents = None
    for number, execution in enumerate(executions):
        pass_of[[block.number for block in execution.blocks]] = number
        for own in grouped(execution.blocks, lambda block: max(block.rank, 0)):
            if len(own) > 1:
                extents = extents or _extents(lines, blocks)
                _number_threads(processes_of(own), extents, offsets)
                began = np.array([block.value("began") for block in own])
                delays[[block.number for block in own]] = np.nan_to_num(
                    began - np.fmin.reduce(began)
                )
    lines["pass"] = pass_of[numbers]
    lines["rank"] = np.array([max(block.rank, 0) for block in blocks], np.int32)[numbers]
    lines["thread"] += offsets[numbers]
    for key in lines.keys() & {"first", "last"}:
        lines[key] += delays[numbers]


def _extents(lines: Columns, blocks: list[Block]) -> dict[Block, tuple[float, float, int]]:
    """When each block that has lines was first and last in a section, and its thread count."""
    keys = ("block", "thread", "first", "last", "open_seconds")
    by_block = pd.DataFrame({key: column_of(lines, key) for key in keys}).groupby("block")
    summary = by_block.agg({"thread": "max", "first": "min", "last": "max", "open_seconds": "max"})
    extents = {}
    for number, thread, first, last, unfinished in summary.itertuples():
        block = blocks[number]
        if math.isnan(last) or unfinished > 0:
            last = block.value("wall_seconds", math.inf)
        start = block.value("began", -math.inf) + (0 if math.isnan(first) else first)
        extents[block] = (start, block.value("began", math.inf) + last, thread + 1)
    return extents


def _number_threads(
    processes: list[list[Block]], extents: dict[Block, tuple[float, float, int]], offsets: Ints
) -> None:
    """Processes that take turns share thread numbers. Those that work at once get further ones."""
    working = [[block for block in phases if block in extents] for phases in processes]
    lanes: list[list[Block]] = []
    for on_host in grouped(filter(None, working), lambda phases: phases[0].keys.get("host")):
        ends: list[tuple[float, int]] = []  # a heap of when each of the host's lanes is free
        for phases in sorted(on_host, key=lambda phases: extents[phases[0]][0]):
            if ends and ends[0][0] <= extents[phases[0]][0]:
                number = heapq.heappop(ends)[1]
            else:
                number = len(lanes)
                lanes.append([])
            lanes[number] += phases
            heapq.heappush(ends, (extents[phases[-1]][1], number))
    first = 0
    for lane in sorted(lanes, key=lambda lane: all("forked_from" in b.keys for b in lane)):
        offsets[[block.number for block in lane]] = first
        first += max(extents[block][2] for block in lane)


def merge_rows(sums: Sums, blocks: list[Block], texts: list[str]) -> pd.DataFrame:
    lines = sums.lines
    columns = sums.columns(ROW_COLUMNS)
    labels = pd.Categorical([*texts, "", "many", *_SELF_STATES])
    empty, many, first_state = len(texts), len(texts) + 1, len(texts) + 2

    parent = column_of(lines, "parent", int)
    varies = sums.reduce(np.minimum, parent) != sums.reduce(np.maximum, parent)
    columns["parents"] = np.where(varies, many, column_of(columns, "parents", int))
    states = np.array([_SELF_STATES.index(t if t in _SELF_STATES else "") for t in [*texts, ""]])
    state = states[column_of(lines, "self", int)]
    state = sums.reduce(np.maximum, np.where(sums.completed, state, state - len(_SELF_STATES)))
    columns["self"] = first_state + state % len(_SELF_STATES)
    if "self_seconds" in columns:
        columns["self_seconds"][state != _SELF_STATES.index("part")] = np.nan
    for key in columns.keys() & {"name", "self", "gap", "parents"}:
        columns[key] = labels[np.where(columns[key] == NONE, empty, columns[key])]
        columns[key] = columns[key].remove_unused_categories()

    block = sums.reduce(np.minimum, lines["block"])
    columns["host"] = pd.Categorical([each.keys.get("host", "") for each in blocks])[block]
    columns["pair_ns"] = np.array([each.value("pair_ns") for each in blocks])[block]
    return frame(ROW_COLUMNS, columns)


def include_leaves(
    sums: Sums, texts: list[str], counts: dict[str, Readings], self_counts: dict[str, Readings]
) -> None:
    """Where only some parts of a row had sections inside, the others are all their own."""
    lines = sums.lines
    if "self_seconds" not in lines or "all" not in texts:
        return
    is_leaf = column_of(lines, "self", int) == texts.index("all")
    is_leaf &= sums.in_rows_with(known(lines["self_seconds"]))
    if is_leaf.any():
        lines["self_seconds"][is_leaf] = column_of(lines, "seconds")[is_leaf]
        for name in self_counts.keys() & counts.keys():
            own, whole = self_counts[name], counts[name]
            added = is_leaf[whole.rows]
            self_counts[name] = Readings(
                np.append(own.rows, whole.rows[added]), np.append(own.values, whole.values[added])
            )


def merge_paths(sums: Sums, call_paths: list[tuple[int, ...]]) -> pd.DataFrame:
    columns = sums.columns(PATH_COLUMNS)
    columns["section"] = np.array([path[-1] for path in call_paths], np.int32)[columns["path"]]
    return frame(PATH_COLUMNS, columns)
