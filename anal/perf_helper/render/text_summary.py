"""The terminal's summary tables, fitted to its width."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from rich.cells import cell_len

from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import Breakdown, Part
from perf_helper.model.arrays import Floats, Ints
from perf_helper.render.overview import Overview, Table
from perf_helper.render.summary import bar_shares, cells, choose_columns
from perf_helper.render.terminal import Terminal, in_tree

_SHORTEST_BAR, _LONGEST_BAR = 8, 16
_NAME_SHARE = 0.35  # of the width, which long names may claim from the columns below
# The columns that give way, in this order.
_DISPENSABLE = (
    ("shortest_call_seconds", "longest_call_seconds"),
    *((name,) for name in ("overhead_percentage", "calls", "ipc", "gflops")),
    *((name,) for name in ("mem_gbs", "l2_refill_gbs", "wait_seconds", "mpi_seconds")),
)


def summary_lines(terminal: Terminal, overview: Overview, table: Table) -> list[str]:
    """The table and its key."""
    names = ["Section", *(in_tree(row.label, row.depth) for row in table.rows), *table.rest]
    columns = {name: [title, *table.cells[name]] for name, title in overview.titles.items()}
    bars = _Bars(terminal, overview.level, overview.breakdown)
    lines, kept = _fitted(terminal, names, columns, overview.needed, bars, table.groups)
    key = overview.key(table, kept, bars.marks_of(table.groups))
    return [*lines, *bars.key(), *terminal.paragraph(key)]


def member_lines(
    terminal: Terminal, overview: Overview, analysis: Analysis, sections: Sequence[Any]
) -> Iterator[str]:
    """A table of each section's ranks or threads."""
    titles, bars = choose_columns(analysis)[0], _Bars(terminal, analysis, overview.breakdown)
    places = analysis.places.to_numpy()[:, 1:]
    for section in sections:
        groups = analysis.groups_of(section.section)
        names = ["", *(analysis.place(*place) for place in places[groups].tolist())]
        columns = {name: [title, *cells(analysis, name, groups)] for name, title in titles.items()}
        yield from terminal.heading(f"Section {analysis.label(section.section)}, by {analysis.by}")
        yield from _fitted(terminal, names, columns, (), bars, groups)[0]


def _fitted(
    terminal: Terminal,
    names: list[str],
    columns: Mapping[str, list[str]],
    needed: Collection[str],
    bars: _Bars,
    groups: Ints,
) -> tuple[list[str], list[str]]:
    """The lines of a table, and the columns that had room."""
    widths = {name: 1 + max(map(len, column)) for name, column in columns.items()}
    room = terminal.width - min(max(map(cell_len, names)), int(_NAME_SHARE * terminal.width))
    margin = 1 + bool(bars.marks_of(groups))
    least_bar = _SHORTEST_BAR + margin if bars.breakdown else 0
    for dispensable in _DISPENSABLE:
        if sum(widths.values()) + least_bar > room:
            widths = {
                k: width for k, width in widths.items() if k in needed or k not in dispensable
            }
    kept = [columns[name] for name in widths]
    if not bars.breakdown:
        return terminal.table(names, kept), list(widths)
    length = max(_SHORTEST_BAR, min(_LONGEST_BAR, room - sum(widths.values()) - margin))
    last = ["Cycles", *bars.of(groups, length)]
    last += [""] * (len(names) - len(last))
    return terminal.table(names, kept, last, length + margin - 1), list(widths)


class _Bars:
    """Where the cycles went, one character for each share."""

    def __init__(self, terminal: Terminal, analysis: Analysis, breakdown: Breakdown | None) -> None:
        self.terminal, self.breakdown = terminal, breakdown
        self._shares: Floats = np.empty(0)
        self._marks: list[str] = []
        if breakdown:
            self._shares, self._marks = bar_shares(analysis, breakdown)
        self._swatch = cache(self._find_swatch)

    def marks_of(self, groups: Ints) -> str:
        return "".join({self._marks[group] for group in groups}) if self.breakdown else ""

    def of(self, groups: Ints, length: int) -> list[str]:
        parts = self.breakdown.parts if self.breakdown else ()
        # Rounding the running total keeps every bar the same length.
        totals = np.cumsum(np.maximum(self._shares[groups], 0), axis=1)
        ends = np.nan_to_num(length * totals / totals[:, -1:]).round().astype(int)
        return [
            "".join(map(self._swatch, parts, lengths)) + self._marks[group] or "n/a"
            for group, lengths in zip(groups, np.diff(ends, prepend=0).tolist())
        ]

    def key(self) -> list[str]:
        if not self.breakdown:
            return []
        lines, used = [f"{self.breakdown.title}:"], len(self.breakdown.title) + 1
        for part in self.breakdown.parts:
            size = 4 + len(part.label)
            if used + size > self.terminal.width:
                lines, used = [*lines, ""], 0
            lines[-1] += f"  {self._swatch(part, 1)} {part.label}"
            used += size
        return lines

    def _find_swatch(self, part: Part, length: int) -> str:
        is_dark = sum(bytes.fromhex(part.colour[1:])) < 384
        style = f"{'white' if is_dark else 'black'} on {part.colour}"
        return self.terminal.styled(part.symbol * length, style)
