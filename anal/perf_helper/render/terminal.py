"""Writes 80 columns, in colour only on a terminal. Text is never read as markup."""

from __future__ import annotations

import os
from typing import TextIO

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from perf_helper.render.rows import printable

WIDTH = 80
_DEEPEST_INDENT = 4


class Terminal:
    def __init__(self, out: TextIO) -> None:
        self.out = out
        styled = out.isatty() and not os.environ.get("NO_COLOR")
        self._console = Console(
            file=out,
            width=WIDTH,
            height=25,  # without it, a dumb terminal's size wins over the width
            color_system="auto" if styled else None,
            markup=False,
            emoji=False,
            highlight=False,
        )

    def show(self, item: RenderableType) -> None:
        with self._console.capture() as captured:
            self._console.print(item)
        self.out.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())

    def heading(self, text: str) -> None:
        self.out.write("\n")
        self.paragraph(text, style="bold")

    def paragraph(self, text: str, lead: str = "", style: str = "") -> None:
        """Wraps under the end of `lead`."""
        lines = Text(printable(text), style).wrap(self._console, WIDTH - len(lead))
        for number, line in enumerate(lines):
            self.show(Text.assemble(" " * len(lead) if number else lead, line))


def in_tree(name: str, depth: int) -> str:
    return "  " * min(depth, _DEEPEST_INDENT) + name


def table(first: str, *others: str) -> Table:
    """Names on the left, which give way where the figures on their right need the room."""
    result = Table(box=None, padding=(0, 0, 0, 1), pad_edge=False, header_style="bold")
    result.add_column(first, overflow="ellipsis")
    for title in others:
        result.add_column(title, justify="right", no_wrap=True)
    return result
