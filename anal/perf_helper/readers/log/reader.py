"""Reads the library's logs, and says what is wrong with them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.readers.log.checked import add_checked
from perf_helper.readers.log.scan import scan_file
from perf_helper.readers.log.unchecked import add_unchecked
from perf_helper.readers.parts import Parts


def is_log(chunk: bytes) -> bool:
    has_counts = b"Measured" in chunk and b"counts" in chunk and b"section" in chunk
    return has_counts or b"# perf_helper" in chunk


class LogReader:
    def __init__(self, parts: Parts, pool: Executor) -> None:
        self._parts, self._pool = parts, pool
        # Once glibc has freed a block this large, it keeps the heap between chunks. Otherwise it
        # returns the heap after each, and a quarter of the time goes to page faults.
        np.empty(31 << 20, np.uint8)
        self._faulty: dict[str, list[Path]] = defaultdict(list)

    def read(self, path: Path, chunks: Iterable[bytes]) -> None:
        parts = self._parts
        scan = scan_file(chunks, parts, self._pool)
        first = len(parts.blocks)
        spliced = add_checked(path, scan.checked, scan.fails_checks, parts)
        # Beside damaged records, a line without a check is a fragment of one.
        has_fragments = any(block.lost_rows for block in parts.blocks[first:]) and not any(
            header.kind == "end" for header in scan.unchecked.headers
        )
        if not (spliced or has_fragments):
            spliced = add_unchecked(path, scan.unchecked, parts)
        lost_rows = any(block.lost_rows for block in parts.blocks[first:])
        faults = {
            "no-break-spaces": scan.has_no_break_spaces,
            "spliced": spliced,
            "cut-off": not spliced and (lost_rows or scan.ends_mid_line),
            "damaged": not spliced and bool(scan.unchecked.unreadable or scan.unchecked.cuts),
        }
        for code in filter(faults.get, faults):
            self._faulty[code].append(path)

    def notices(self) -> list[Notice]:
        return [notice(code, some_of(paths)) for code, paths in sorted(self._faulty.items())]
