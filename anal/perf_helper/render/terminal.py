"""Lays out lines for the terminal's width, in colour only on a terminal."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style
from rich.text import Text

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
        width = min(self.width, _WIDEST_PROSE) - len(lead)
        return [
            (" " * len(lead) if number else lead) + self.styled(line, style)
            for number, line in enumerate(self._wrapped(text, width))
        ]

    def _wrap(self, text: str, width: int) -> list[str]:
        text = printable(text)
        if cell_len(text) <= width:
            return [text] if text else []
        return [line.plain.rstrip() for line in Text(text).wrap(self._console, width)]

    def table(self, table: Table, last: Sequence[str] = ()) -> list[str]:
        """`last` is one more column, title first. It is aligned left, and may be styled."""
        names = row_names(table)
        columns = [
            [cell.rjust(width) for cell in (title, *table.columns[title])]
            for title, width in column_widths(table).items()
        ]
        taken = sum(len(column[0]) for column in columns)
        if last:
            columns.append([f" {cell}" for cell in last])
            taken += 1 + max(cell_len(_STYLE.sub("", cell)) for cell in last)
        room = min(max(map(cell_len, names)), max(self.width - taken, _LEAST_NAME))
        fitted = (set_cell_size(shorten(name, room), room) for name in names)
        title, *rows = ("".join(cells).rstrip() for cells in zip(fitted, *columns))
        return [self.styled(title, "bold"), *rows]


def row_names(table: Table) -> list[str]:
    """The first column: its title, and the labels indented by their depth."""
    names = ("  " * min(row.depth, _DEEPEST_INDENT) + printable(row.label) for row in table.rows)
    return [table.title, *names]


def column_widths(table: Table) -> dict[str, int]:
    """By title, with the space before each column."""
    return {title: 1 + max(map(len, [title, *cells])) for title, cells in table.columns.items()}


def shorten(name: str, width: int) -> str:
    """Cuts out the middle, as names often differ only in their ends."""
    if cell_len(name) <= width:
        return name
    indent = min(len(name) - len(name.lstrip()), width // 3)
    name, room = name.lstrip(), width - indent - 2
    if cell_len(name) > width - indent:
        end = set_cell_size(name[::-1], room // 3)[::-1]
        name = f"{set_cell_size(name, room - room // 3)}..{end}"
    return " " * indent + name
