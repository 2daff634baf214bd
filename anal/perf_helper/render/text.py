"""The terminal report: one screen of summary and findings, and on request every value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, TextIO

from rich.cells import cell_len, set_cell_size

from perf_helper.advice.unavailable import brief_gaps
from perf_helper.analysis import Analysis
from perf_helper.model.notices import Notice
from perf_helper.render import account
from perf_helper.render.details import Details, Entry
from perf_helper.render.formatting import Table, fit_list, printable
from perf_helper.render.summary import (
    TITLES,
    Advice,
    Options,
    Summary,
    default_row_count,
    describe_run,
)
from perf_helper.render.terminal import SCREEN_LINES, Terminal, column_widths, row_names
from perf_helper.samples import hot

MOST_FINDINGS = 5
_SCREEN_HOT_LINES, _SHORTEST_SOURCE = 4, 16
_LIST_LINES = 26  # the table gives way until findings and notes have this many lines
_LIST_WIDTH = 55  # of a list of names
_MORE = "More: --detail, --section NAME, --top N, --sort METRIC, --by thread, -o X.html"
_SHORTEST_BAR, _LONGEST_BAR = 8, 16
# Columns are dropped in this order, while names have less than the given share of the width.
_DROP_ORDER = (
    *((titles, 0.5) for titles in (["Shortest", "Longest"], ["Ovhd%"])),
    *(([title], 0.25) for title in ("Calls", "Sent", "IPC")),
    *(([title], 0.15) for title in ("GFLOP/s", "GB/s", "L2 GB/s", "Wait%", "MPI%")),
)
# Notices about the whole run that do not bear on the values of a section.
_GENERAL_NOTICES = ("cpu-limits", "unmarked-estimate")

Blocks = list[list[str]]  # the lines of each item of a list


def write(analysis: Analysis, out: TextIO, options: Options) -> None:
    terminal, summary = Terminal(out), Summary(analysis, options)
    opening = terminal.paragraph(f"perf-helper: {describe_run(analysis)}", style="bold")
    stuck = [str(notice) for notice in analysis.notices if notice.code == "stuck"]
    opening += terminal.paragraph(" ".join(stuck), "  ! ", style="bold")
    if not (options.sections or options.metrics):
        opening += _account(terminal, summary.analysis)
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
        terminal.write(list_lines(terminal, "Findings", findings))
        terminal.write(_rank_tables(terminal, summary, analysis, sections))
        terminal.write(_hot_by_section(terminal, summary.analysis, sections))
        terminal.write(_values(terminal, details, sections))
        terminal.write([*list_lines(terminal, "Notes", notes), *_caveats(terminal, details)])
        return

    subjects = Details(summary, summary.analysis, options).subjects()
    closing = ["", *terminal.paragraph(fit_list(subjects, _LIST_WIDTH), "--detail has: ")]
    closing += terminal.paragraph(_MORE)
    caption, hottest, _ = hot.listing(summary.analysis, with_functions=False)
    hot_lines = ["", *terminal.paragraph(caption, "Hot lines: ")] if caption else []
    hot_lines += _hot_lines(terminal, hottest[:_SCREEN_HOT_LINES])
    room = SCREEN_LINES - len(opening) - len(closing) - len(hot_lines)
    finding_lines = len(list_lines(terminal, "Findings", findings, MOST_FINDINGS))
    wanted = min(finding_lines + len(list_lines(terminal, "Notes", notes)), _LIST_LINES)
    table, lines = _fitted_summary(terminal, summary, options, room - wanted)
    room = max(room - len(lines), wanted)  # Rows that --top asked for may exceed the screen.
    lines += hot_lines
    shown_notes = fit_blocks(terminal, "Notes", notes, max(room - finding_lines, room * 2 // 5))
    lines += fit_blocks(terminal, "Findings", findings, room - len(shown_notes), MOST_FINDINGS)
    by_rank = _rank_tables(terminal, summary, analysis, summary.sections_in(table))
    terminal.write(chain(opening, lines, shown_notes, by_rank, closing))


def _account(terminal: Terminal, analysis: Analysis) -> list[str]:
    lines = []
    if time_parts := account.time_parts(analysis):
        parts, percents = zip(*time_parts)
        title = "All threads' time: "
        lines = ["", title + terminal.bar(parts, percents, min(terminal.width, 100) - len(title))]
        present = [(part, percent) for part, percent in time_parts if percent != 0]
        labels = [account.part_label(*each) for each in present]
        lines += terminal.bar_legend("", [part for part, _ in present], labels)
    return lines + [
        line for text in account.sentences(analysis) for line in terminal.paragraph(text)
    ]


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
    count = options.top or min(default_row_count(summary.analysis), len(summary.analysis.tree))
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
        labels = (part.label for part in breakdown.parts)
        lines += terminal.bar_legend(f"{breakdown.title}:", breakdown.parts, labels)
    lines += terminal.paragraph(summary.legend(table))
    if not options.in_full:  # which ends with a list of the gaps
        lines += terminal.paragraph(brief_gaps(summary.analysis, summary.absent), "n/a: ")
    return lines


def _table_lines(terminal: Terminal, summary: Summary, table: Table) -> list[str]:
    """Removes from `table` the columns that do not fit."""
    longest = max(map(cell_len, row_names(table)))
    margin = 1 + any(bar.mark for bar in table.bars)
    least_bar = _SHORTEST_BAR + margin if table.bars else 0

    def room_for_names() -> int:
        return terminal.width - sum(column_widths(table).values()) - least_bar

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


def list_lines(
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
    lines = list_lines(terminal, title, blocks, most)
    if len(lines) <= room:
        return lines
    room -= 3  # the heading, and the line that counts the rest
    fitting = sum(end <= room for end in accumulate(map(len, blocks[:most])))
    return list_lines(terminal, title, blocks, max(fitting, 1))


def _values(terminal: Terminal, details: Details, sections: Sequence[Any]) -> Iterator[str]:
    spread_width = 12 if details.has_bounds else 8 if details.has_repeats else 0
    for section in sections:
        for title, entries in details.of(section):
            yield "\n".join([*terminal.heading(title), *_entries(terminal, entries, spread_width)])


def _caveats(terminal: Terminal, details: Details) -> Iterator[str]:
    caveats = [terminal.paragraph(text, "  * ") for text in details.caveats()]
    yield from list_lines(terminal, "Caveats", caveats)
    gaps = [
        [*terminal.paragraph(gap.text, "  * "), *terminal.paragraph(gap.command, " " * 6)]
        for gap in details.gaps()
    ]
    yield from list_lines(terminal, "Not available (n/a)", gaps)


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
