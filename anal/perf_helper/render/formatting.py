"""Numbers, names and tables in the form that people read, for the terminal and the page."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from itertools import accumulate
from typing import NamedTuple

from perf_helper.model.values import ESTIMATE, STATUSES, Note, Value

MARKS = {"estimate": "~", "suspect": "?"}  # by status
_MARK_MEANINGS = {
    "+-": "one standard deviation",
    "~": "estimate",
    "*": "unfinished: up to where the job or call was cut short",
    "?": "not to be trusted",
    "!": "overhead above 2%",
}


class Row(NamedTuple):
    label: str
    depth: int = 0  # in the call tree
    section: int | None = None


class Bar(NamedTuple):
    """How a row's cycles divide among the parts of a breakdown."""

    percents: Sequence[float]  # empty if they were not measured
    mark: str = ""


@dataclass
class Table:
    title: str  # of the rows' labels
    rows: list[Row]
    columns: dict[str, list[str]]  # the cells, by title
    bars: list[Bar] = field(default_factory=list)  # of the first rows

    def callers(self) -> list[list[int]]:
        """For each row, the positions of the rows that it is nested in."""
        chain: list[int] = []
        nested_in = []
        for position, row in enumerate(self.rows):
            nested_in.append(chain[: row.depth])
            chain = [*nested_in[-1], position]
        return nested_in

    def marks(self) -> str:
        """The text in which to look for marks that need explaining."""
        cells = (cell for column in self.columns.values() for cell in column)
        return "".join([*cells, *(bar.mark for bar in self.bars)])


def short(value: float) -> str:
    """About three significant digits."""
    if math.isnan(value):
        return "n/a"
    if 99.95 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return f"{value:#.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def in_unit(value: float, unit: str) -> str:
    """Counts keep all their digits."""
    if unit in ("count", "calls") and not math.isnan(value):
        return f"{value:.0f}"
    return short(value)


def byte_size(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{short(count / size)} {unit}"
    return "n/a" if math.isnan(count) else f"{count:.0f} B"


def fit_list(items: Sequence[str], width: int) -> str:
    """As many whole items as fit in `width`, but at least one, and a count of the rest."""
    count = max(1, sum(end <= width for end in accumulate(len(item) + 2 for item in items)))
    more = f" and {len(items) - count:,} more" if count < len(items) else ""
    return ", ".join(items[:count]) + more


def share(part: float, whole: float) -> str:
    """As a percentage. It is capped at 100, as the two may be means over different passes."""
    if math.isnan(part) or math.isnan(whole) or part == whole == 0:
        return "n/a"
    percent = min(100 * part / whole, 100) if whole else 100
    if 0 < percent < 0.1:
        return "<0.1"
    return f"{percent:.1f}" if 0 < percent < 99.95 else f"{percent:.0f}"


def marked(text: str, status: str) -> str:
    return MARKS.get(status, "") + text


def mark_of(note: Note) -> str:
    """A value that covers an unfinished call was measured, so it is not marked as an estimate."""
    cut_short = any(flag.code in ("unfinished", "ended-early") for flag in note.flags)
    return "*" if cut_short and note.status == ESTIMATE else MARKS.get(STATUSES[note.status], "")


def explain_marks(text: str) -> str:
    return " ".join(f"{mark} {says}." for mark, says in _MARK_MEANINGS.items() if mark in text)


def bounds(low: float, high: float) -> str:
    """An estimate's bounds, rounded outwards to three digits. Empty if it has none."""
    if math.isnan(low):
        return ""
    least = float(Context(3, ROUND_FLOOR).create_decimal(repr(low)))
    most = float(Context(3, ROUND_CEILING).create_decimal(repr(high)))
    return f"{'0' if 0 <= 20 * least <= most else short(least)}..{short(most)}"


def figure(value: Value) -> str:
    """A value with its mark, and with its bounds or spread."""
    number = in_unit(value.value, value.unit) if abs(value.value) < 1e6 else short(value.value)
    between = bounds(value.low, value.high)
    uncertainty = f"({between})" if between else spread(value.value, value.stdev)
    return f"{marked(number, value.status)} {uncertainty}".rstrip()


def spread(value: float, stdev: float) -> str:
    """The standard deviation as a percentage of the value. Empty if there is none."""
    if math.isnan(stdev) or not value:
        return ""
    percent = 100 * stdev / abs(value)
    return f"+-{percent:.{int(percent < 10)}f}%"
