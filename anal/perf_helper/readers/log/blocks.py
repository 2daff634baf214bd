"""Gives each line of a file to its block: one process in one pass."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import Ints, number_groups
from perf_helper.model.record import NONE
from perf_helper.readers.log.scan import Columns, Scan, whole_number

FORMAT = 1
_POSITION_BITS = 42


@dataclass(eq=False)
class Block:
    path: Path
    rank: int
    position: int
    keys: dict[str, str] = field(default_factory=dict)  # of `begin`; empty for bare lines
    events: list[dict[str, str]] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    end: int | None = None

    @property
    def is_bare(self) -> bool:
        return not self.keys

    @property
    def is_cut_off(self) -> bool:
        return not self.is_bare and self.end is None


def split_into_blocks(path: Path, scan: Scan, blocks: list[Block]) -> None:
    """Append the file's blocks, and replace each table's positions with block numbers."""
    first = len(blocks)
    blocks += _read_headers(path, scan)
    own = blocks[first:]
    for table in (scan.rows, scan.self_counts, scan.counts):
        numbers = _enclosing_blocks(own, table)
        table["block"] = np.where(numbers == NONE, NONE, numbers + first).astype(np.int32)
        del table["position"]
    bare = np.flatnonzero(scan.counts["block"] == NONE)
    if len(bare):
        lines = {key: column[bare] for key, column in scan.counts.items()}
        numbers, examples = number_groups(_infer_passes(lines), lines["rank"])
        scan.counts["block"][bare] = numbers + len(blocks)
        blocks += [Block(path, int(rank), 0) for rank in lines["rank"][examples]]
    for table in (scan.rows, scan.self_counts, scan.counts):
        del table["rank"]
        inside = table["block"] != NONE
        if not inside.all():
            table.update({key: column[inside] for key, column in table.items()})


def _read_headers(path: Path, scan: Scan) -> list[Block]:
    blocks = []
    open_blocks: dict[int, Block] = {}
    for header in scan.headers:
        block = open_blocks.get(header.rank)
        if header.kind == "begin":
            _check_format(path, header.keys.get("format", ""))
            blocks.append(Block(path, header.rank, header.position, header.keys))
            open_blocks[header.rank] = blocks[-1]
        elif block and header.kind == "event":
            block.events.append(header.keys)
        elif block and header.kind == "note":
            block.notes[header.keys["note"]] = header.keys.get("text", "")
        elif block and header.kind == "end":
            open_blocks.pop(header.rank).end = header.position
    return blocks


def _check_format(path: Path, text: str) -> None:
    if whole_number(text) > FORMAT:
        raise PerfHelperError(
            f"{path} is in log format {text}, and this version reads format {FORMAT}. "
            "Use a newer perf-helper."
        )
    if whole_number(text) != FORMAT:
        raise PerfHelperError(f"{path} has a damaged `begin` line: it lacks format={FORMAT}.")


def _enclosing_blocks(blocks: list[Block], table: Columns) -> Ints:
    """For each line, the last block that its rank began before it and had not yet ended."""
    if not blocks:
        return np.full(len(table["rank"]), NONE)
    ranks = np.unique([block.rank for block in blocks])

    def sort_keys(rank: Ints, position: Ints) -> Ints:
        index = np.searchsorted(ranks[:-1], rank).astype(np.int64)
        index[ranks[index] != rank] = NONE
        keys: Ints = (index << _POSITION_BITS) + position
        return keys

    block_ranks = np.array([block.rank for block in blocks])
    begins = sort_keys(block_ranks, np.array([block.position for block in blocks]))
    ends = sort_keys(block_ranks, np.array([b.end or (1 << _POSITION_BITS) - 1 for b in blocks]))
    order = np.argsort(begins)
    lines = sort_keys(table["rank"], table["position"])
    latest = np.searchsorted(begins[order], lines) - 1
    return np.where((latest >= 0) & (lines < ends[order][latest]), order[latest], NONE)


def _infer_passes(lines: Columns) -> Ints:
    """Bare lines mark no passes, but the events of one pass alternate from thread to thread.

    Where nothing alternates, as with one thread and one section, a pass lasts until an
    event comes again.
    """
    series = number_groups(lines["rank"], lines["section"], lines["thread"], lines["event"])[0]
    readings, examples = number_groups(lines["event"], _occurrence(series))
    spans = pd.Series(np.arange(len(series))).groupby(readings).agg(["min", "max"])
    firsts, lasts = spans["min"].to_numpy(), spans["max"].to_numpy()
    order = np.argsort(firsts)
    starts_run = np.append(True, firsts[order][1:] > np.maximum.accumulate(lasts[order])[:-1])
    alone = starts_run & np.append(starts_run[1:], True)

    pass_of = np.zeros(len(order), np.int64)
    number = 0
    seen: set[int] = set()
    for index, reading in enumerate(order):
        event = lines["event"][examples[reading]]
        continues = alone[index] and alone[index - 1] and event not in seen
        if starts_run[index] and not continues:
            number += 1
            seen.clear()
        seen.add(event)
        pass_of[reading] = number
    passes = pass_of[readings]
    return number_groups(passes, _occurrence(number_groups(passes, series)[0]))[0]


def _occurrence(codes: Ints) -> Ints:
    """How many equal codes come before each."""
    result: Ints = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return result
