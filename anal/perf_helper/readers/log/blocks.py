"""Gives each line of a file to its block: one phase of one process."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import Ints, number_groups
from perf_helper.model.record import NONE, Message
from perf_helper.readers.log.scan import Header
from perf_helper.readers.parts import Block, Columns, whole_number

FORMAT = 1
_ENDLESS = 1 << 62


@dataclass
class Extent:
    """Where a block lies. The lines of one block have the same rank and `block` key."""

    block: Block
    key: int
    headers: int = 1  # how many of its begin, event and note lines were found
    end: Header | None = None

    @property
    def last(self) -> int:
        return self.end.position if self.end else _ENDLESS


def find_extents(path: Path, headers: list[Header]) -> list[Extent]:
    extents = []
    unfinished: dict[tuple[int, int], Extent] = {}
    for header in headers:
        extent = unfinished.get((header.rank, header.block))
        if header.kind == "begin":
            block = Block(path, header.rank, header.keys, position=header.position, lost_rows=True)
            extents.append(Extent(block, header.block))
            unfinished[header.rank, header.block] = extents[-1]
        elif extent and header.kind == "end":
            extent.end, extent.block.lost_rows = header, False
            del unfinished[header.rank, header.block]
        elif extent and header.kind == "event":
            extent.headers += 1
            extent.block.events.append(header.keys)
        elif extent and header.kind == "note":
            extent.headers += 1
            extent.block.notes.append(Message(header.keys["note"], header.keys.get("text", "")))
    return extents


def check_format(block: Block) -> None:
    text = block.keys.get("format", "")
    if whole_number(text) > FORMAT:
        raise PerfHelperError(
            f"{block.path} is in log format {text}, and this version reads format {FORMAT}. "
            "Use a newer perf-helper."
        )
    if whole_number(text) != FORMAT:
        raise PerfHelperError(f"{block.path} has a damaged `begin` line: it lacks format={FORMAT}.")


def enclosing(extents: list[Extent], lines: Columns) -> Ints:
    """For each line, the index of the extent that holds it, or NONE."""
    begins: Columns = {
        "rank": np.array([each.block.rank for each in extents], np.int32),
        "block": np.array([each.key for each in extents], np.int32),
        "position": np.array([each.block.position for each in extents], np.int64),
    }
    found = latest_before(begins, lines, ("rank", "block"))
    lasts = np.array([*(each.last for each in extents), NONE])
    return np.where(lines["position"] < lasts[found], found, NONE)


def latest_before(marks: Columns, lines: Columns, keys: tuple[str, ...]) -> Ints:
    """For each line, the index of the last mark before it that agrees in `keys`, or NONE."""
    size = len(marks["position"])
    if not size:
        return np.full(len(lines["position"]), NONE)
    streams = number_groups(*(np.append(marks[key], lines[key]) for key in keys))[0]
    positions = np.append(marks["position"], lines["position"])
    places = streams * (positions.max() + 1) + positions
    order = np.argsort(places[:size])
    latest = np.searchsorted(places[order], places[size:], "right") - 1
    return np.where((latest >= 0) & (streams[order[latest]] == streams[size:]), order[latest], NONE)
