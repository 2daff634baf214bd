"""The names of the sections that --auto makes. docs/auto.md lists them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import itemgetter

REGION, FILE, CALLER, FUNCTION = "omp-region:", "omp-file:", "omp-caller:", "omp-function:"
BARRIER, JOIN, TASKS, RESUMED = "omp-barrier", "omp-join", "omp-tasks", "omp-resumed"
CONCURRENT = "omp-concurrent"
SERIAL = "serial (outside all sections)"
MPI, MPI_OVERLAP = "MPI_", "mpi-overlap:"
MEASURING, MEASURING_ROW = "omp-measuring", "measuring (start and stop of regions)"

_Position = tuple[int, tuple[int, ...]]  # a line, and the numbers of the lambdas in a name
_PLACED = re.compile(r"(?P<function>.+ \(.*?)(?::(?P<line>\d+)|\+0x[0-9a-f]+)\)( #\d+)?")
_UNNAMED = re.compile(r".+\+0x[0-9a-f]+( #\d+)?")
_LAMBDA_NUMBER = re.compile(r"#(\d+)")


def is_bookkeeping(name: str) -> bool:
    """Whether the section only carries a fact to the analyzer, and is no part of the program."""
    marks = (BARRIER, JOIN, TASKS, RESUMED, CONCURRENT, MEASURING)
    return name in marks or name.startswith((FILE, CALLER, FUNCTION, MPI_OVERLAP))


def pair_names(before: Iterable[str], after: Iterable[str]) -> dict[str, str]:
    """Pairs the sections of two builds, whatever lines their regions are on.

    A function's regions are paired in the order of the source, if it has as many in both. Those
    that only their addresses tell apart are not, since a linker may put them in any order.
    """
    old, new = _by_function(before), _by_function(after)
    pairs = {}
    for function in old.keys() & new.keys():
        names, partners = old[function], new[function]
        if len(names) == len(partners):
            found = dict(zip(names, partners))
        else:  # A new lambda renumbers those after it.
            renumbered = any(numbers for _, numbers in (*names.values(), *partners.values()))
            found = {name: name for name in names if name in partners and not renumbered}
        distinct, distinct_partners = _distinct(names), _distinct(partners)
        pairs.update({a: b for a, b in found.items() if a in distinct and b in distinct_partners})
    return pairs


def _by_function(names: Iterable[str]) -> dict[str, dict[str, _Position]]:
    """In the order of the source. A section that is no region is a function of its own."""
    places: dict[str, dict[str, _Position]] = defaultdict(dict)
    for name in names:
        if match := _PLACED.fullmatch(name):
            numbers = tuple(map(int, _LAMBDA_NUMBER.findall(match["function"])))
            function = _LAMBDA_NUMBER.sub("", match["function"])
            places[function][name] = int(match["line"] or 0), numbers
        elif not _UNNAMED.fullmatch(name):
            places[name][name] = 0, ()
    return {key: dict(sorted(own.items(), key=itemgetter(1))) for key, own in places.items()}


def _distinct(positions: dict[str, _Position]) -> set[str]:
    uses = Counter(positions.values())
    return {name for name, position in positions.items() if uses[position] == 1}
