"""Lays out lines for the terminal's width, in colour only on a terminal."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style
from rich.text import Text

from perf_helper.analysis.breakdowns import Part
from perf_helper.render.formatting import Table, printable

SCREEN_LINES = 60
_PLAIN_WIDTH, _LEAST_WIDTH, _WIDEST_PROSE = 80, 60, 100
_LEAST_NAME = 12
_DEEPEST_INDENT = 6
_STYLE = re.compile(r"\x1b\[[\d;]*m")


class Terminal:
    """Its methods return lines, so that a report can count them before it writes them."""

    def __init__(self, out: TextIO) -> None:
        self.out = out
        sized = out.isatty() or "COLUMNS" in os.environ
        self.width = (
            max(shutil.get_terminal_size().columns, _LEAST_WIDTH) if sized else _PLAIN_WIDTH
        )
        styled = out.isatty() and not os.environ.get("NO_COLOR")
        self._console = Console(file=out, color_system="auto" if styled else None)
        self._wrapped = lru_cache(self._wrap)  # every thread's values have the same few notes

    def write(self, lines: Iterable[str]) -> None:
        self.out.writelines(f"{line}\n" for line in lines)

    def styled(self, text: str, style: str) -> str:
        if not (style and self._console.color_system):
            return text
        colours = COLOR_SYSTEMS[self._console.color_system]
        return Style.parse(style).render(text, color_system=colours)

    def heading(self, text: str) -> list[str]:
        return ["", *self.paragraph(text, style="bold")]

    def paragraph(self, text: str, lead: str = "", style: str = "") -> list[str]:
        """Wrapped text, indented by the length of `lead`, which starts its first line."""
        lines = self._wrapped(text, min(self.width, _WIDEST_PROSE) - len(lead))
        return [
            (" " * len(lead) if number else lead) + self.styled(line, style)
            for number, line in enumerate(lines)
        ]

    def instruction(self, text: str, lead: str) -> list[str]:
        """Like `paragraph`, but a long command at its end is not wrapped, so it can be pasted."""
        if found := re.fullmatch(r"(.*) `([^`]{40,})`\.", text):
            return [
                *self.paragraph(f"{found[1].removesuffix(':')}:", lead),
                f"      {printable(found[2])}",
            ]
        return self.paragraph(text, lead)

    def _wrap(self, text: str, width: int) -> list[str]:
        text = printable(text)
        if cell_len(text) <= width:
            return [text] if text else []
        return [line.plain.rstrip() for line in Text(text).wrap(self._console, width)]

    def bar(self, parts: Sequence[Part], percents: Sequence[float], length: int) -> str:
        # Rounding the running total keeps every bar the same length.
        totals = list(accumulate(percent if percent > 0 else 0 for percent in percents))
        ends = [round(length * total / totals[-1]) for total in totals]
        return "".join(
            self._swatch(p, end - start) for p, start, end in zip(parts, [0, *ends], ends)
        )

    def bar_legend(self, title: str, parts: Sequence[Part], labels: Iterable[str]) -> list[str]:
        lines, used = [title], len(title)
        for part, label in zip(parts, labels):
            if used + 4 + len(label) > self.width:
                lines, used = [*lines, ""], 0
            lines[-1] += f"  {self._swatch(part, 1)} {label}"
            used += 4 + len(label)
        return lines

    def _swatch(self, part: Part, length: int) -> str:
        is_dark = sum(bytes.fromhex(part.colour[1:])) < 384
        style = f"{'white' if is_dark else 'black'} on {part.colour}"
        return self.styled(part.symbol * length, style)

    def table(self, table: Table, last: Sequence[str] = ()) -> list[str]:
        """`last` is one more column, title first. It is aligned left, and may be styled.

        A name that leaves no room for its figures gets a line of its own.
        """
        names = row_names(table)
        columns = [
            [cell.rjust(width) for cell in (title, *table.columns[title])]
            for title, width in column_widths(table).items()
        ]
        taken = sum(len(column[0]) for column in columns)
        if last:
            columns.append([f" {cell}" for cell in last])
            taken += 1 + max(cell_len(_STYLE.sub("", cell)) for cell in last)
        room = max(self.width - taken, _LEAST_NAME)
        room = max(length for length in map(cell_len, names) if length <= room)
        lines = []
        for name, *cells in zip(names, *columns):
            if cell_len(name) > room:
                label = name.lstrip()
                lines += self.paragraph(label, name.removesuffix(label))
                name = ""
            lines.append((set_cell_size(name, room) + "".join(cells)).rstrip())
        return [self.styled(lines[0], "bold"), *lines[1:]]


def row_names(table: Table) -> list[str]:
    """The first column: its title, and the labels indented by their depth."""
    names = ("  " * min(row.depth, _DEEPEST_INDENT) + printable(row.label) for row in table.rows)
    return [table.title, *names]


def column_widths(table: Table) -> dict[str, int]:
    """By title, with the space before each column."""
    return {title: 1 + max(map(len, [title, *cells])) for title, cells in table.columns.items()}
