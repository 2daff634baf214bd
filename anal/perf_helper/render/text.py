"""The terminal report: one screen of summary and findings, and on request every value.

`Terminal` lays out lines for the terminal's width, in colour only on a terminal.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style
from rich.text import Text

from perf_helper.advice.next_steps import brief_gaps
from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import Part
from perf_helper.model.notices import Notice, printable
from perf_helper.render.details import Details, Entry
from perf_helper.render.formatting import Table, fit_list
from perf_helper.render.summary import TITLES, Advice, Options, Summary, describe_run
from perf_helper.samples import hot

MOST_FINDINGS = 5
_SCREEN_HOT_LINES, _SHORTEST_SOURCE = 4, 16
_LIST_LINES = 26  # the table shrinks until findings and notes have this many lines
_LIST_WIDTH = 55  # of a list of names
_MORE = "More: --detail, --section NAME, --top N, --sort METRIC, --by thread, -o X.html"
_SHORTEST_BAR, _LONGEST_BAR = 8, 16
# Columns are dropped in this order, while names have less than the given share of the width.
_DROP_ORDER = (
    *((titles, 0.5) for titles in (["Shortest", "Longest"], ["Ovhd%"])),
    *(([title], 0.25) for title in ("Calls", "Sent", "IPC")),
    *(([title], 0.15) for title in ("GFLOP/s", "GB/s", "L2 GB/s", "Wait%", "MPI%")),
)
# Notices about the whole run that do not affect the values of a section.
_GENERAL_NOTICES = ("cpu-limits", "unmarked-estimate")

Blocks = list[list[str]]  # the lines of each item of a list

SCREEN_LINES = 60
_PLAIN_WIDTH, _LEAST_WIDTH, _WIDEST_PROSE = 80, 60, 100
_LEAST_NAME = 12
_DEEPEST_INDENT = 6
_STYLE = re.compile(r"\x1b\[[\d;]*m")


def write(analysis: Analysis, out: TextIO, options: Options) -> None:
    terminal, summary = Terminal(out), Summary(analysis, options)
    opening = terminal.paragraph(f"perf-helper: {describe_run(analysis)}", style="bold")
    stuck = [str(notice) for notice in analysis.notices if notice.code == "stuck"]
    opening += terminal.paragraph(" ".join(stuck), "  ! ", style="bold")
    if not (options.sections or options.metrics):
        opening += _account(terminal, summary)
    findings = [advice_lines(terminal, a, f"{n:>2}. ") for n, a in enumerate(summary.advice(), 1)]
    findings += [
        terminal.paragraph(text, "  ") + terminal.instruction(step, "  ")
        for text, step in summary.remarks(options.in_full)
    ]
    notes = [terminal.paragraph(text, "  ! ") for text in _notes(summary, options)]

    if options.in_full:
        table = summary.table(options.top)
        sections, details = summary.sections_in(table), Details(summary, analysis, options)
        terminal.write([*opening, *_summary_lines(terminal, summary, table, options)])
        terminal.write(_list_lines(terminal, "Findings", findings))
        terminal.write(_rank_tables(terminal, summary, analysis, sections))
        terminal.write(_hot_by_section(terminal, summary.analysis, sections))
        terminal.write(_values(terminal, details, sections))
        terminal.write([*_list_lines(terminal, "Notes", notes), *_caveats(terminal, details)])
        return

    subjects = Details(summary, summary.analysis, options).subjects()
    closing = ["", *terminal.paragraph(fit_list(subjects, _LIST_WIDTH), "--detail has: ")]
    closing += terminal.paragraph(_MORE)
    caption, hottest, _ = hot.listing(summary.analysis, with_functions=False)
    hot_lines = ["", *terminal.paragraph(caption, "Hot lines: ")] if caption else []
    hot_lines += _hot_lines(terminal, hottest[:_SCREEN_HOT_LINES])
    room = SCREEN_LINES - len(opening) - len(closing) - len(hot_lines)
    finding_lines = len(_list_lines(terminal, "Findings", findings, MOST_FINDINGS))
    wanted = min(finding_lines + len(_list_lines(terminal, "Notes", notes)), _LIST_LINES)
    table, lines = _fitted_summary(terminal, summary, options, room - wanted)
    room = max(room - len(lines), wanted)  # Rows that --top asked for may exceed the screen.
    lines += hot_lines
    shown_notes = fit_blocks(terminal, "Notes", notes, max(room - finding_lines, room * 2 // 5))
    lines += fit_blocks(terminal, "Findings", findings, room - len(shown_notes), MOST_FINDINGS)
    by_rank = _rank_tables(terminal, summary, analysis, summary.sections_in(table))
    terminal.write(chain(opening, lines, shown_notes, by_rank, closing))


def _account(terminal: Terminal, summary: Summary) -> Iterator[str]:
    if time_parts := summary.time_parts():
        parts, _, percents = zip(*time_parts)
        title = "All threads' time: "
        yield ""
        yield title + terminal.bar(parts, percents, min(terminal.width, 100) - len(title))
        present = [(part, label) for part, label, percent in time_parts if percent != 0]
        yield from terminal.bar_legend("", present)
    for text in summary.job_sentences():
        yield from terminal.paragraph(text)


def _hot_lines(terminal: Terminal, hottest: list[hot.HotLine]) -> Iterator[str]:
    """Each is followed by as much of its source as fits."""
    for each in hottest:
        *lines, last = terminal.paragraph(each.place, f"{each.share:5.0f}% ")
        room, source = terminal.width - cell_len(last) - 2, printable(each.source)
        if source and room >= min(cell_len(source), _SHORTEST_SOURCE):
            fits = cell_len(source) <= room
            last += f": {source}" if fits else f": {set_cell_size(source, room - 3)}..."
        yield from [*lines, last]


def _hot_by_section(
    terminal: Terminal, analysis: Analysis, sections: Sequence[Any]
) -> Iterator[str]:
    for section in sections:
        caption, hottest, functions = hot.listing(analysis, section.section)
        if caption:
            yield from terminal.heading(f"Section {analysis.label(section.section)}, hot lines")
            yield from terminal.paragraph(caption, "  ")
            yield from _hot_lines(terminal, hottest)
            yield from ["  By function:", *_hot_lines(terminal, functions)] if functions else []


def advice_lines(terminal: Terminal, advice: Advice, bullet: str) -> list[str]:
    return [
        *terminal.paragraph(advice.heading, bullet, style="bold"),
        *terminal.paragraph(advice.text, "    "),
        *terminal.instruction(advice.next_step, "    Next: "),
        *terminal.paragraph(fit_list(advice.others, _LIST_WIDTH), "    Also in: "),
    ]


def _notes(summary: Summary, options: Options) -> Iterator[str]:
    for notice in summary.analysis.notices:
        if notice.code == "stuck":  # which opens the report
            continue
        if summary.chosen and notice.sections:
            own = [each for each in notice.sections if each in summary.chosen]
            if own:
                yield str(summary.analysis.labelled(replace(notice, sections=tuple(own))))
        elif not (summary.chosen and notice.code in _GENERAL_NOTICES):
            yield str(notice) if options.in_full else brief_notice(notice)


def brief_notice(notice: Notice) -> str:
    if len(notice.labels) < 2:
        return str(notice)
    return f"Sections {fit_list(notice.labels, _LIST_WIDTH)}: {notice.text}"


def _fitted_summary(
    terminal: Terminal, summary: Summary, options: Options, room: int
) -> tuple[Table, list[str]]:
    """The table with as many rows as fit in `room` lines, and those lines."""
    count = options.top or min(summary.row_count, len(summary.analysis.tree))
    while True:
        table = summary.table(count)
        lines = _summary_lines(terminal, summary, table, options)
        if len(lines) <= room or options.top or count == 1:
            return table, lines
        count = max(1, min(count - 1, count * room // len(lines) + 1))


def _summary_lines(
    terminal: Terminal, summary: Summary, table: Table, options: Options
) -> list[str]:
    lines = ["", *_table_lines(terminal, summary, table)]
    if breakdown := summary.breakdown:
        labelled = ((part, part.label) for part in breakdown.parts)
        lines += terminal.bar_legend(f"{breakdown.title}:", labelled)
    lines += terminal.paragraph(summary.legend(table))
    if not options.in_full:  # which ends with a list of the gaps
        lines += terminal.paragraph(brief_gaps(summary.analysis, summary.absent), "n/a: ")
    return lines


def _table_lines(terminal: Terminal, summary: Summary, table: Table) -> list[str]:
    """Removes from `table` the columns that do not fit."""
    longest = max(map(cell_len, _row_names(table)))
    margin = 1 + any(bar.mark for bar in table.bars)
    least_bar = _SHORTEST_BAR + margin if table.bars else 0

    def room_for_names() -> int:
        return terminal.width - sum(_column_widths(table).values()) - least_bar

    if room_for_names() < longest and table.columns.get("Self") == table.columns.get("Seconds"):
        table.columns.pop("Self", None)
    for titles, share in _DROP_ORDER:
        if room_for_names() < min(longest, share * terminal.width):
            for title in {*titles} - {TITLES.get(summary.sort or "")}:
                table.columns.pop(title, None)
    if not summary.breakdown:
        return terminal.table(table)
    length = min(_LONGEST_BAR, _SHORTEST_BAR + max(room_for_names() - longest, 0))
    parts = summary.breakdown.parts
    bars = [terminal.bar(parts, bar.percents, length) + bar.mark or "n/a" for bar in table.bars]
    return terminal.table(table, ["Cycles", *bars, *[""] * (len(table.rows) - len(bars))])


def _rank_tables(
    terminal: Terminal, summary: Summary, analysis: Analysis, sections: Sequence[Any]
) -> Iterator[str]:
    """Under --by rank or --by thread, a table for each section."""
    for section in sections if "rank" in analysis.places else []:
        yield from terminal.heading(f"Section {analysis.label(section.section)}, by {analysis.by}")
        yield from _table_lines(terminal, summary, summary.rank_table(analysis, section.section))


def _list_lines(
    terminal: Terminal, title: str, blocks: Blocks, most: int | None = None
) -> list[str]:
    if not blocks:
        return []
    left_out = len(blocks) - len(blocks[:most])
    more = [f"    and {left_out} more: see --detail"] if left_out else []
    return [*terminal.heading(title), *chain.from_iterable(blocks[:most]), *more]


def fit_blocks(
    terminal: Terminal, title: str, blocks: Blocks, room: int, most: int | None = None
) -> list[str]:
    """As many whole blocks as fit in `room` lines, but at least one."""
    lines = _list_lines(terminal, title, blocks, most)
    if len(lines) <= room:
        return lines
    room -= 3  # the heading, and the line that counts the rest
    fitting = sum(end <= room for end in accumulate(map(len, blocks[:most])))
    return _list_lines(terminal, title, blocks, max(fitting, 1))


def _values(terminal: Terminal, details: Details, sections: Sequence[Any]) -> Iterator[str]:
    spread_width = 12 if details.has_bounds else 8 if details.has_repeats else 0
    for section in sections:
        for title, entries in details.of(section):
            yield "\n".join([*terminal.heading(title), *_entries(terminal, entries, spread_width)])


def _caveats(terminal: Terminal, details: Details) -> Iterator[str]:
    caveats = [terminal.paragraph(text, "  * ") for text in details.caveats()]
    yield from _list_lines(terminal, "Caveats", caveats)
    gaps = [
        [*terminal.paragraph(gap.text, "  * "), *terminal.paragraph(gap.command, " " * 6)]
        for gap in details.gaps()
    ]
    yield from _list_lines(terminal, "Not available (n/a)", gaps)


def _entries(terminal: Terminal, entries: list[Entry], spread_width: int) -> list[str]:
    footnotes: dict[str, int] = {}
    lines, last_group = [], ""
    for (group, name, depth, unit, _), value, spread, note in entries:
        if group != last_group:
            lines.append(f"  {group}")
            last_group = group
        name = "  " * depth + name
        mark = f" [{footnotes.setdefault(note, len(footnotes) + 1)}]" if note else ""
        spread = (spread and f"{spread} ").ljust(spread_width)
        line = f"    {name} {value.rjust(40 - len(name))} {spread}{unit}{mark}".rstrip()
        # A large job has millions of these lines, and hardly any needs wrapping.
        fits = len(line) <= terminal.width and line.isascii()
        lines += [line] if fits else terminal.paragraph(line[4:], "    ")
    for note, number in footnotes.items():
        lines += terminal.paragraph(note, f"  [{number}] ")
    return lines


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

    def bar_legend(self, title: str, labelled: Iterable[tuple[Part, str]]) -> list[str]:
        lines, used = [title], len(title)
        for part, label in labelled:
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
        names = _row_names(table)
        columns = [
            [cell.rjust(width) for cell in (title, *table.columns[title])]
            for title, width in _column_widths(table).items()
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


def _row_names(table: Table) -> list[str]:
    """The first column: its title, and the labels indented by their depth."""
    names = ("  " * min(row.depth, _DEEPEST_INDENT) + printable(row.label) for row in table.rows)
    return [table.title, *names]


def _column_widths(table: Table) -> dict[str, int]:
    """By title, with the space before each column."""
    return {title: 1 + max(map(len, [title, *cells])) for title, cells in table.columns.items()}
