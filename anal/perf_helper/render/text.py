"""The terminal report: one screen of summary, then findings, details and what is missing."""

from __future__ import annotations

from itertools import accumulate, groupby
from typing import TextIO

from rich.text import Text

from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import Part
from perf_helper.render.details import Details, Entry
from perf_helper.render.options import Options
from perf_helper.render.overview import Line, Overview, describe_run, label
from perf_helper.render.terminal import WIDTH, Terminal, in_tree, table

_SHORTEST_BAR, _LONGEST_BAR, _NAME_ROOM = 8, 16, 20


def write(analysis: Analysis, out: TextIO, options: Options) -> None:
    terminal, overview, details = Terminal(out), Overview(analysis), Details(analysis, options)
    terminal.paragraph(f"perf-helper: {describe_run(analysis)}", style="bold")
    out.write("\n")
    lines = [
        (in_tree(label(section), section.depth), overview.section_lines[key])
        for key, section in overview.sections.items()
    ]
    _summary(terminal, overview, "Section", lines)
    _key(terminal, overview)
    _findings(terminal, overview)
    if analysis.notices:
        terminal.heading("Notes")
    for notice in analysis.notices:
        terminal.paragraph(str(notice), "  ! ")
    if analysis.by != "section":
        _members(terminal, overview, analysis)
    for section in overview.sections.values():
        for title, entries in details.of(section):
            terminal.heading(title)
            _entries(terminal, entries, 8 if details.has_repeats else 0)
    _closing(terminal, overview, details)


def _summary(
    terminal: Terminal, overview: Overview, kind: str, lines: list[tuple[str, Line]]
) -> None:
    columns = zip(overview.columns.values(), *(line.cells for _, line in lines))
    figures = sum(1 + max(map(len, column)) for column in columns)
    names = min(_NAME_ROOM, max(len(kind), *(len(name) for name, _ in lines)))
    bar_width = min(_LONGEST_BAR, max(_SHORTEST_BAR, WIDTH - 2 - figures - names))
    summary = table(kind, *overview.columns.values())
    summary.add_column("Cycles", no_wrap=True)
    for name, line in lines:
        summary.add_row(Text(name, no_wrap=True), *line.cells, _bar(line, bar_width))
    terminal.show(summary)


def _bar(line: Line, width: int) -> Text:
    if not line.bar:
        return Text("n/a")
    # Rounding the running total keeps every bar the same length.
    totals = list(accumulate(max(share, 0) for _, share in line.bar))
    ends = [round(width * total / totals[-1]) for total in totals]
    parts = zip(line.bar, [0, *ends], ends)
    return Text.assemble(
        *(_swatch(part, end - start) for (part, _), start, end in parts), line.bar_mark
    )


def _swatch(part: Part, length: int) -> Text:
    is_dark = sum(bytes.fromhex(part.colour[1:])) < 384
    return Text(part.symbol * length, f"{'white' if is_dark else 'black'} on {part.colour}")


def _key(terminal: Terminal, overview: Overview) -> None:
    if overview.breakdown:
        line = Text(f"{overview.breakdown.title}:")
        for part in overview.breakdown.parts:
            item = Text.assemble("  ", _swatch(part, 1), f" {part.label}")
            if len(line) + len(item) > WIDTH:
                terminal.show(line)
                line = Text()
            line += item
        terminal.show(line)
    if overview.marks:
        terminal.paragraph(overview.marks)


def _findings(terminal: Terminal, overview: Overview) -> None:
    for number, findings in overview.findings.items():
        terminal.heading(overview.heading(overview.sections[number]))
        for finding in findings:
            terminal.paragraph(finding.text, "  * ")
            terminal.paragraph(finding.next_step, "    Next: ")


def _members(terminal: Terminal, overview: Overview, analysis: Analysis) -> None:
    """The summary again, for each section's ranks or threads."""
    by_section = {
        number: [(analysis.place(*place[1:]), line) for place, line in own]
        for number, own in groupby(overview.lines(analysis), lambda item: item[0][0])
    }
    for number, section in overview.sections.items():
        terminal.heading(f"Section {label(section)}, by {analysis.by}")
        _summary(terminal, overview, "", by_section[number])


def _entries(terminal: Terminal, entries: list[Entry], spread_width: int) -> None:
    footnotes: dict[str, int] = {}
    for group, own in groupby(entries, lambda entry: entry.group):
        terminal.out.write(f"  {group}\n")
        for entry in own:
            name = "  " * entry.depth + entry.name
            mark = f"[{footnotes.setdefault(entry.note, len(footnotes) + 1)}]" if entry.note else ""
            figure = f"{entry.value:>{max(0, 40 - len(name))}} {entry.spread:<{spread_width}}"
            line = f"{name} {figure}{entry.unit} {mark}".rstrip()
            if len(line) + 4 > WIDTH:
                terminal.paragraph(line, "    ")
            else:  # rich is slow for the millions of lines of a large job
                terminal.out.write(f"    {line}\n")
    for note, number in footnotes.items():
        terminal.paragraph(note, f"  [{number}] ")


def _closing(terminal: Terminal, overview: Overview, details: Details) -> None:
    caveats, gaps = details.caveats(), overview.gaps(details.analysis)
    if caveats:
        terminal.heading("Caveats")
    for caveat in caveats:
        terminal.paragraph(caveat, "  * ")
    if gaps:
        terminal.heading("Not available (n/a)")
    for gap in gaps:
        terminal.paragraph(gap.text, "  * ")
        if gap.command:
            terminal.paragraph(gap.command, "      ")
