"""The terminal report: one screen of summary and findings, and on request every value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, TextIO

from perf_helper.advice.unavailable import brief_gaps
from perf_helper.analysis import Analysis
from perf_helper.model.notices import Notice, some_of
from perf_helper.render.details import Details, Entry
from perf_helper.render.options import Options
from perf_helper.render.outline import MOST_ROWS, rows_at_a_glance
from perf_helper.render.overview import NO_BREAKDOWN, Advice, Overview, describe_run
from perf_helper.render.terminal import Terminal, shorten
from perf_helper.render.text_summary import member_lines, summary_lines

SCREEN_LINES, MOST_FINDINGS = 60, 5
_GAP_LINES, _LABEL_WIDTH = 4, 40
_MORE = "More: --detail, --section NAME, --top N, --sort METRIC, --by thread, -o X.html"

Blocks = list[list[str]]


def write(analysis: Analysis, out: TextIO, options: Options) -> None:
    terminal, overview = Terminal(out), Overview(analysis, options)
    table = overview.table(options.top or (None if options.in_full else rows_at_a_glance(analysis)))
    sections = overview.detailed(table)
    lines = terminal.paragraph(f"perf-helper: {describe_run(analysis)}", style="bold")
    lines += ["", *summary_lines(terminal, overview, table)]
    lines += terminal.paragraph(brief_gaps(overview.analysis, overview.absent), "n/a: ")[
        :_GAP_LINES
    ]
    findings = [_advice(terminal, number, each) for number, each in enumerate(overview.advice(), 1)]
    notes = [
        terminal.paragraph(str(notice if options.in_full else _brief(notice)), "  ! ")
        for notice in analysis.notices
        if not (
            overview.chosen and notice.sections and {*overview.chosen}.isdisjoint(notice.sections)
        )
    ]
    members = member_lines(
        terminal, overview, analysis, sections if "rank" in analysis.places else []
    )
    if options.in_full:
        lines += [*_listed(terminal, "Findings", findings), *_listed(terminal, "Notes", notes)]
        details = _details(terminal, overview, Details(analysis, options), sections)
        terminal.write(chain(lines, members, details))
        return

    subjects = shorten(some_of(Details(overview.analysis, options).subjects()), 2 * _LABEL_WIDTH)
    closing = ["", *terminal.paragraph(subjects, "--detail has: "), *terminal.paragraph(_MORE)]
    # Rows that the user asked for come on top of the screen.
    room = SCREEN_LINES - len(lines) - len(closing) + max(len(table.rows) - MOST_ROWS, 0)
    wanted = len(_listed(terminal, "Findings", findings, MOST_FINDINGS))
    shown_notes = _within(terminal, "Notes", notes, max(room - wanted, room * 2 // 5))
    lines += _within(terminal, "Findings", findings, room - len(shown_notes), MOST_FINDINGS)
    lines += shown_notes
    terminal.write(chain(lines, members, closing))


def _advice(terminal: Terminal, number: int, advice: Advice) -> list[str]:
    return [
        *terminal.paragraph(advice.heading, f"{number:>2}. ", style="bold"),
        *terminal.paragraph(advice.text, "    "),
        *terminal.paragraph(advice.finding.next_step, "    Next: "),
        *terminal.paragraph(shorten(advice.others, 2 * terminal.width - 40), "    Also in: "),
    ]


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


def _details(
    terminal: Terminal, overview: Overview, details: Details, sections: Sequence[Any]
) -> Iterator[str]:
    spread_width = 12 if details.has_bounds else 8 if details.has_repeats else 0
    for section in sections:
        for title, entries in details.of(section):
            yield "\n".join([*terminal.heading(title), *_entries(terminal, entries, spread_width)])
    yield from _listed(
        terminal, "Caveats", [terminal.paragraph(c, "  * ") for c in details.caveats()]
    )
    gaps = [*([] if overview.breakdown else [NO_BREAKDOWN]), *details.gaps(overview.absent)]
    blocks = [
        [*terminal.paragraph(g.text, "  * "), *terminal.paragraph(g.command, " " * 6)] for g in gaps
    ]
    yield from _listed(terminal, "Not available (n/a)", blocks)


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
