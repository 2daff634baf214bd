"""The blocks of records that passed their checks."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

import numpy as np

from perf_helper.model.arrays import number_groups
from perf_helper.model.record import NONE
from perf_helper.readers.log.blocks import Extent, check_format, enclosing, find_extents
from perf_helper.readers.log.checks import EDITED
from perf_helper.readers.log.scan import Header, Scan
from perf_helper.readers.parts import Parts, whole_number


def add_checked(path: Path, scan: Scan, fails_checks: bool, parts: Parts) -> bool:
    """Gives whether records are lost other than by the file's ending early."""
    lines = scan.tables.lines
    if not lines:
        return False
    extents, damaged = _verified_extents(path, scan, scan.headers)
    damaged |= fails_checks
    unedited = [header for header in scan.headers if EDITED not in header.keys]
    # Only in a file that is otherwise whole can an edit be told from a splice.
    if len(unedited) < len(scan.headers) and (damaged or not all(each.end for each in extents)):
        extents, damaged = _verified_extents(path, scan, unedited)[0], True

    first = len(parts.blocks)
    for extent in extents:
        if parts.add_block(extent.block).keys:
            check_format(extent.block)
    owners = enclosing(extents, lines)
    lines["block"] = (owners + first).astype(np.int32)
    del lines["position"], lines["rank"]
    scan.tables.keep(owners != NONE)
    parts.tables.append(scan.tables)
    return damaged


def _verified_extents(path: Path, scan: Scan, headers: list[Header]) -> tuple[list[Extent], bool]:
    """Also gives whether any block lacks a record before its last."""
    lines = scan.tables.lines
    examples = number_groups(lines["rank"], lines["block"])[1]
    seen = list(zip(*(lines[key][examples].tolist() for key in ("position", "rank", "block"))))
    seen += [(header.position, header.rank, header.block) for header in headers]
    positions = {(rank, key): position for position, rank, key in seen}
    begun = {(header.rank, header.block) for header in headers if header.kind == "begin"}
    headless = [stream for stream in positions if stream not in begun]
    stand_ins = [Header(0, rank, key, {"begin": ""}) for rank, key in headless]

    extents = find_extents(path, stand_ins + headers)
    for extent in extents[: len(headless)]:
        extent.block.keys, extent.block.lost_rows = {}, True
    sizes = np.bincount(enclosing(extents, lines) + 1, minlength=len(extents) + 1)[1:]
    unknown = Counter(scan.unknown)
    damaged = bool(headless)
    for extent, size in zip(extents, sizes.tolist()):
        found = extent.headers + size + unknown[extent.key, extent.block.rank]
        if extent.end and whole_number(extent.end.keys.get("records", "")) != found:
            extent.block.lost_rows = damaged = True
    return extents, damaged
