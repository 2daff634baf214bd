"""The blocks of lines that have no checks: older logs, edited logs and bare counts."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from perf_helper.model.arrays import Ints, number_groups, run_starts
from perf_helper.model.record import NONE
from perf_helper.readers.log import guesses
from perf_helper.readers.log.blocks import check_format, enclosing, find_extents, latest_before
from perf_helper.readers.log.scan import Scan
from perf_helper.readers.parts import Block, Columns, Parts, column_of, concatenate, select

_ROW_KEYS = ("block", "section", "thread")


def add_unchecked(path: Path, scan: Scan, parts: Parts) -> bool:
    """Gives whether a launcher has spliced the lines."""
    if not scan.tables.lines:
        return False
    splices = guesses.drop_spliced_lines(scan)
    extents = find_extents(path, scan.headers)
    first = len(parts.blocks)
    for extent in extents:
        check_format(parts.add_block(extent.block))
        before, after = np.searchsorted(splices, [extent.block.position, extent.last])
        extent.block.lost_rows |= bool(after > before)

    lines, counts = scan.tables.lines, scan.loose_counts
    counts["block"] = column_of(counts, "block", int)
    if (lines["block"] != NONE).any():
        counts["block"] = np.append(lines["block"], NONE)[latest_before(lines, counts, ("rank",))]
    for table in (lines, counts):
        owners = enclosing(extents, table)
        table["block"] = np.where(owners == NONE, NONE, owners + first).astype(np.int32)
    if not len(splices):
        _add_bare_blocks(path, counts, parts)
    del lines["position"], lines["rank"], counts["position"], counts["rank"]
    scan.tables.keep(lines["block"] != NONE)
    if (counts["block"] == NONE).any():
        counts = select(counts, counts["block"] != NONE)

    own = {"line": _lines_of(counts, scan), "event": counts["event"], "value": counts["value"]}
    scan.tables.counts = concatenate([own, scan.tables.counts])
    parts.tables.append(scan.tables)
    return bool(len(splices))


def _add_bare_blocks(path: Path, counts: Columns, parts: Parts) -> None:
    outside = np.flatnonzero(counts["block"] == NONE)
    if len(outside):
        bare = select(counts, outside)
        numbers, examples = number_groups(guesses.passes_of_bare_lines(bare), bare["rank"])
        counts["block"][outside] = numbers + len(parts.blocks)
        for number, rank in enumerate(bare["rank"][examples].tolist()):
            parts.add_block(Block(path, rank, position=number, bare=True))


def _lines_of(counts: Columns, scan: Scan) -> Ints:
    """The section line of each count. One is added for counts that have none."""
    # Counts come in runs that share a line, so only the first of each run need be looked up.
    starts = run_starts(*(counts[key] for key in _ROW_KEYS))
    lines = scan.tables.lines
    size = len(lines["block"])
    places = {key: np.append(lines[key], counts[key][starts]) for key in _ROW_KEYS}
    codes, examples = number_groups(*places.values())
    line_of = np.full(len(examples), NONE)
    line_of[codes[:size]] = np.arange(size)
    # Of two section lines for one thread in a block, the last holds.
    lines["block"][(line_of[codes[:size]] != np.arange(size)) & (lines["section"] != NONE)] = NONE
    lacking = np.flatnonzero(line_of == NONE)
    line_of[lacking] = size + np.arange(len(lacking))
    scan.tables.lines = concatenate([lines, select(places, examples[lacking])])
    return np.repeat(line_of[codes[size:]], np.diff(starts, append=len(counts["block"])))
