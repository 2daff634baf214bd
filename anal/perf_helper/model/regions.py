"""The names of the sections that --auto makes. docs/auto.md lists them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

REGION, FILE, CALLER, FUNCTION = "omp-region:", "omp-file:", "omp-caller:", "omp-function:"
BARRIER, JOIN, TASKS, RESUMED = "omp-barrier", "omp-join", "omp-tasks", "omp-resumed"
SERIAL = "serial (outside all sections)"
MPI, MPI_OVERLAP = "MPI_", "mpi-overlap:"
MEASURING = "omp-measuring"

_PLACED = re.compile(
    r"(?P<function>.+ \(.*?)(?::(?P<line>\d+)|\+(?P<offset>0x[0-9a-f]+))\)( #\d+)?"
)


def is_bookkeeping(name: str) -> bool:
    """Whether the section only carries a fact to the analyzer, and is no part of the program."""
    marks = (BARRIER, JOIN, TASKS, RESUMED, MEASURING)
    return name in marks or name.startswith((FILE, CALLER, FUNCTION, MPI_OVERLAP))


def moved(before: Iterable[str], after: Iterable[str]) -> dict[str, str]:
    """Pairs the regions of two builds, whatever lines they are on.

    A function's regions are paired in order, if it has as many in both.
    """
    old, new = _by_function(before), _by_function(after)
    return {
        name: partner
        for function, names in old.items()
        if len(names) == len(new.get(function, ()))
        for name, partner in zip(names, new[function])
    }


def _by_function(names: Iterable[str]) -> dict[str, list[str]]:
    places = defaultdict(list)
    for name in set(names):
        if match := _PLACED.fullmatch(name):
            position = int(match["line"]) if match["line"] else int(match["offset"], 16)
            places[match["function"]].append((position, name))
    return {function: [name for _, name in sorted(found)] for function, found in places.items()}
