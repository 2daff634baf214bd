"""The made-up section names in which --auto passed its facts in log format 1.

This file needs no pandas, since `perf-helper run` uses it too.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

REGION_PREFIX = "omp-region:"
REGION = re.compile(r"omp-region:(\d+:.*\+0x[0-9a-f]+)", re.DOTALL)
MPI_PREFIX, OVERLAP_PREFIX = "MPI_", "mpi-overlap:"
JOIN, CONCURRENT, MEASURING = "omp-join", "omp-concurrent", "omp-measuring"
# A section with one of these names holds a total of its parent: that total's key, and its own.
TOTALS = {
    "omp-barrier": ("barrier_seconds", "seconds"),
    JOIN: ("barrier_seconds", "seconds"),
    "omp-tasks": ("tasks", "calls"),
    "omp-resumed": ("resumed", "calls"),
}

_CALLER = re.compile(r"omp-caller:(.*):(0x[0-9a-f]+)", re.DOTALL)
_FUNCTION = re.compile(r"omp-function:(.*\+0x[0-9a-f]+):(.*)", re.DOTALL)
_FILE_PIECE = re.compile(r"omp-file:(\d+):(\d+):(-?\d+):(\d+):(\d+):(.*)", re.DOTALL)


def is_bookkeeping(name: str) -> bool:
    """Whether the section only carries a fact, and is no part of the program."""
    prefixes = ("omp-file:", "omp-caller:", "omp-function:", OVERLAP_PREFIX)
    return name in TOTALS or name == CONCURRENT or name.startswith(prefixes)


def descriptions(names: Iterable[str]) -> list[dict[str, str]]:
    """The `module` and `region` lines that format 2 has in place of these names."""
    lines = []
    pieces: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)  # of long file names
    for name in names:
        if match := _CALLER.fullmatch(name):
            lines.append({"region": match[1], "caller": match[2]})
        elif match := _FUNCTION.fullmatch(name):
            lines.append({"region": match[1], "function": match[2]})
        elif match := _FILE_PIECE.fullmatch(name):
            pieces[match.groups()[:4]][int(match[5])] = match[6]
    for (build, size, modified, _inode), texts in pieces.items():
        file = "".join(text for _, text in sorted(texts.items()))
        lines.append({"module": build, "size": size, "modified": modified, "file": file})
    return lines
