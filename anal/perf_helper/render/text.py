"""The terminal report: one screen of summary and findings, and on request every value."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, TextIO

from rich.cells import cell_len

from perf_helper.advice.unavailable import brief_gaps
from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import Breakdown, Part
from perf_helper.model.notices import Notice, some_of
from perf_helper.render.details import Details, Entry
from perf_helper.render.formatting import Bar, Table, printable
from perf_helper.render.summary import (
    MOST_ROWS,
    TITLES,
    Advice,
    Options,
    Summary,
    default_row_count,
    describe_run,
    legend,
)
from perf_helper.render.terminal import SCREEN_LINES, Terminal, column_widths, row_names, shorten

MOST_FINDINGS = 5
_GAP_LINES, _LABEL_WIDTH = 4, 40
_MORE = "More: --detail, --section NAME, --top N, --sort METRIC, --by thread, -o X.html"
_SHORTEST_BAR, _LONGEST_BAR = 8, 16
_NAME_SHARE = 0.35  # of the width: columns are dropped to give names this much
_DROP_ORDER = (
    ["Shortest", "Longest"],
    *([title] for title in ("Ovhd%", "Calls", "IPC", "GFLOP/s", "GB/s", "L2 GB/s")),
    *([title] for title in ("Wait%", "MPI%")),
)

Blocks = list[list[str]]  # the lines of each item of a list


def write(analysis: Analysis, out: TextIO, options: Options) -> None:
    terminal, summary = Terminal(out), Summary(analysis, options)
    table = summary.table(options.top or (None if options.in_full else default_row_count(analysis)))
    sections = summary.sections_in(table)
    lines = [*terminal.paragraph(f"perf-helper: {describe_run(analysis)}", style="bold"), ""]
    lines += _table_lines(terminal, summary, table)
    lines += _bar_legend(terminal, summary.breakdown) if summary.breakdown else []
    lines += terminal.paragraph(legend(table))
    lines += terminal.paragraph(brief_gaps(summary.analysis, summary.absent), "n/a: ")[:_GAP_LINES]

    findings = [advice_lines(terminal, a, f"{n:>2}. ") for n, a in enumerate(summary.advice(), 1)]
    notes = [
        terminal.paragraph(str(notice if options.in_full else _brief(notice)), "  ! ")
        for notice in analysis.notices
        if not (summary.chosen and notice.sections) or {*summary.chosen} & {*notice.sections}
    ]
    by_rank = _rank_tables(terminal, summary, analysis, sections)
    if options.in_full:
        lines += [*_listed(terminal, "Findings", findings), *_listed(terminal, "Notes", notes)]
        details = _details(terminal, Details(summary, analysis, options), sections)
        terminal.write(chain(lines, by_rank, details))
        return

    subjects = some_of(Details(summary, summary.analysis, options).subjects())
    closing = ["", *terminal.paragraph(shorten(subjects, 2 * _LABEL_WIDTH), "--detail has: ")]
    closing += terminal.paragraph(_MORE)
    # Extra rows that the user asked for do not count against the screen.
    shown = sum(row.section is not None for row in table.rows)
    room = SCREEN_LINES - len(lines) - len(closing) + max(shown - MOST_ROWS, 0)
    wanted = len(_listed(terminal, "Findings", findings, MOST_FINDINGS))
    shown_notes = _within(terminal, "Notes", notes, max(room - wanted, room * 2 // 5))
    lines += _within(terminal, "Findings", findings, room - len(shown_notes), MOST_FINDINGS)
    terminal.write(chain(lines, shown_notes, by_rank, closing))


def advice_lines(terminal: Terminal, advice: Advice, bullet: str) -> list[str]:
    # A long command is not wrapped, so that it can be pasted.
    found = re.fullmatch(r"(.*) `([^`]{70,})`\.", advice.next_step)
    step, command = (f"{found[1]}:", found[2]) if found else (advice.next_step, "")
    return [
        *terminal.paragraph(advice.heading, bullet, style="bold"),
        *terminal.paragraph(advice.text, "    "),
        *terminal.paragraph(step, "    Next: "),
        *([f"      {printable(command)}"] if command else []),
        *terminal.paragraph(shorten(advice.others, 2 * terminal.width - 40), "    Also in: "),
    ]


def _table_lines(terminal: Terminal, summary: Summary, table: Table) -> list[str]:
    """Removes from `table` the columns that do not fit."""
    names = min(max(map(cell_len, row_names(table))), int(_NAME_SHARE * terminal.width))
    margin = 1 + any(bar.mark for bar in table.bars)
    sorted_by = TITLES.get(summary.sort or "")

    def room_for_bars() -> int:
        return terminal.width - names - sum(column_widths(table).values())

    for titles in _DROP_ORDER:
        if room_for_bars() < (_SHORTEST_BAR + margin if table.bars else 0):
            for title in {*titles} - {sorted_by}:
                table.columns.pop(title, None)
    if not summary.breakdown:
        return terminal.table(table)
    length = max(_SHORTEST_BAR, min(_LONGEST_BAR, room_for_bars() - margin))
    bars = [_bar(terminal, summary.breakdown.parts, bar, length) for bar in table.bars]
    return terminal.table(table, ["Cycles", *bars, *[""] * (len(table.rows) - len(bars))])


def _bar(terminal: Terminal, parts: Sequence[Part], bar: Bar, length: int) -> str:
    # Rounding the running total keeps every bar the same length.
    totals = list(accumulate(max(percent, 0) for percent in bar.percents))
    ends = [round(length * total / totals[-1]) for total in totals]
    pieces = zip(parts, [0, *ends], ends)
    text = "".join(_swatch(terminal, part, end - start) for part, start, end in pieces)
    return text + bar.mark or "n/a"


def _swatch(terminal: Terminal, part: Part, length: int) -> str:
    is_dark = sum(bytes.fromhex(part.colour[1:])) < 384
    style = f"{'white' if is_dark else 'black'} on {part.colour}"
    return terminal.styled(part.symbol * length, style)


def _bar_legend(terminal: Terminal, breakdown: Breakdown) -> list[str]:
    lines, used = [f"{breakdown.title}:"], len(breakdown.title) + 1
    for part in breakdown.parts:
        size = 4 + len(part.label)
        if used + size > terminal.width:
            lines, used = [*lines, ""], 0
        lines[-1] += f"  {_swatch(terminal, part, 1)} {part.label}"
        used += size
    return lines


def _rank_tables(
    terminal: Terminal, summary: Summary, analysis: Analysis, sections: Sequence[Any]
) -> Iterator[str]:
    """Under --by rank or --by thread, a table for each section."""
    for section in sections if "rank" in analysis.places else []:
        yield from terminal.heading(f"Section {analysis.label(section.section)}, by {analysis.by}")
        yield from _table_lines(terminal, summary, summary.rank_table(analysis, section.section))


def _brief(notice: Notice) -> Notice:
    return replace(notice, labels=tuple(shorten(label, _LABEL_WIDTH) for label in notice.labels))


def _listed(terminal: Terminal, title: str, blocks: Blocks, most: int | None = None) -> list[str]:
    if not blocks:
        return []
    left_out = len(blocks) - len(blocks[:most])
    more = [f"    and {left_out} more: see --detail"] if left_out else []
    return [*terminal.heading(title), *chain.from_iterable(blocks[:most]), *more]


def _within(
    terminal: Terminal, title: str, blocks: Blocks, room: int, most: int | None = None
) -> list[str]:
    """As many blocks as fit in `room` lines. The first is cut short if need be."""
    lines = _listed(terminal, title, blocks, most)
    if len(lines) <= room:
        return lines
    room -= 3  # the heading, and the line that counts the rest
    fitting = sum(end <= room for end in accumulate(map(len, blocks[:most])))
    return _listed(terminal, title, [blocks[0][:room], *blocks[1:]], max(fitting, 1))


def _details(terminal: Terminal, details: Details, sections: Sequence[Any]) -> Iterator[str]:
    spread_width = 12 if details.has_bounds else 8 if details.has_repeats else 0
    for section in sections:
        for title, entries in details.of(section):
            yield "\n".join([*terminal.heading(title), *_entries(terminal, entries, spread_width)])
    caveats = [terminal.paragraph(text, "  * ") for text in details.caveats()]
    yield from _listed(terminal, "Caveats", caveats)
    gaps = [
        [*terminal.paragraph(gap.text, "  * "), *terminal.paragraph(gap.command, " " * 6)]
        for gap in details.gaps()
    ]
    yield from _listed(terminal, "Not available (n/a)", gaps)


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
