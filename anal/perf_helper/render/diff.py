"""A comparison of two runs, for the terminal or as a page."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TextIO

from rich.text import Text

from perf_helper.analysis.compare import LEAST_CHANGE_UNREPEATED, Comparison, SectionChange
from perf_helper.render.figures import explain_marks, in_unit, marked, short, spread
from perf_helper.render.overview import describe_run, label, ranked_tree
from perf_helper.render.rows import printable
from perf_helper.render.terminal import Terminal, in_tree, table

_STYLES = {"faster": "bold green", "slower": "bold magenta"}


@dataclass(frozen=True)
class _Line:
    change: SectionChange
    label: str
    depth: int
    cells: list[str]
    moved: list[list[str]]


def write_text(comparison: Comparison, out: TextIO) -> None:
    terminal, lines = Terminal(out), _lines(comparison)
    terminal.paragraph(describe_run(comparison.before), "Before: ")
    terminal.paragraph(describe_run(comparison.after), "After:  ")
    out.write("\n")
    summary = table("Section", "Before, s", "After, s", "Speed-up")
    summary.add_column("Verdict", no_wrap=True)
    for line in lines:
        name, verdict = in_tree(line.label, line.depth), line.change.verdict
        summary.add_row(
            Text(name, no_wrap=True), *line.cells, Text(verdict, _STYLES.get(verdict, ""))
        )
    terminal.show(summary)
    terminal.paragraph(_key(lines))
    if comparison.warnings:
        terminal.heading("Warnings")
    for warning in comparison.warnings:
        terminal.paragraph(str(warning), "  ! ")
    for line in lines:
        if line.moved:
            terminal.heading(f"Section {line.label}: what moved most")
            moved = table("  Metric", "Before", "After")
            moved.add_column("Unit")
            for name, *cells in line.moved:
                moved.add_row(f"  {name}", *cells)
            terminal.show(moved)


def write_html(comparison: Comparison, out: TextIO) -> None:
    from perf_helper.render import charts  # matplotlib is slow to import
    from perf_helper.render.page import write_page

    lines = _lines(comparison)
    timed = [line.change for line in lines if not math.isnan(line.change.speedup)]
    speedups = {change.section: change.speedup for change in timed}
    url = charts.speedup_bars(speedups, [change.verdict for change in timed]) if timed else ""
    write_page(
        "diff.html",
        out,
        before=describe_run(comparison.before),
        after=describe_run(comparison.after),
        lines=lines,
        key=_key(lines),
        chart=charts.Chart("Speed-up", url, "On a logarithmic scale. Grey: no clear change."),
        notices=comparison.warnings,
    )


def _lines(comparison: Comparison) -> list[_Line]:
    lines = []
    for number, section in ranked_tree(comparison.before).items():
        if number in comparison.sections:
            change = comparison.sections[number]
            speedup = "n/a" if math.isnan(change.speedup) else f"{short(change.speedup)}x"
            cells = [_figure(change.time.before), _figure(change.time.after), speedup]
            moved = [
                [printable(old.metric), _figure(old), _figure(new), printable(old.unit)]
                for old, new in ((each.before, each.after) for each in change.moved)
            ]
            lines.append(_Line(change, label(section), section.depth, cells, moved))
    return lines


def _figure(row: Any) -> str:
    number = in_unit(row.value, row.unit) if abs(row.value) < 1e6 else short(row.value)
    return f"{marked(number, row.status)} {spread(row.value, row.stdev)}".rstrip()


def _key(lines: list[_Line]) -> str:
    figures = [cell for line in lines for cell in line.cells]
    figures += [old + new for line in lines for _, old, new, _ in line.moved]
    key = explain_marks("".join(figures))
    if not any(line.change.time.has_spread for line in lines):
        key += f" No repeats, so up to {LEAST_CHANGE_UNREPEATED:.0%} counts as the same."
    return key.strip()
