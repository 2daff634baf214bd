"""A comparison of two runs, for the terminal or as a page."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from perf_helper.advice.changes import FindingChanges
from perf_helper.analysis.compare import LEAST_CHANGE_UNREPEATED, Comparison, SectionChange
from perf_helper.model.values import Value
from perf_helper.render.formatting import (
    Row,
    Table,
    bounds,
    explain_marks,
    in_unit,
    marked,
    printable,
    short,
    spread,
)
from perf_helper.render.html import write_page
from perf_helper.render.summary import MOST_ROWS, default_row_count, describe_run, tree_rows
from perf_helper.render.terminal import Terminal

DEFAULT_DETAILS = 3
_LARGE_SHARE = 0.01  # of the run: a change that deserves a row even within the spread
_STYLES = {"faster": "bold green", "slower": "bold magenta"}
_ONE_SAMPLE = (
    "One sample: without repeats, noise is unknown, and a busy machine alone can cause a change. "
    f"Up to {LEAST_CHANGE_UNREPEATED:.0%} counts as the same. Use `perf-helper run --repeat 3`."
)
_WITHIN_NOISE = "Within spread: the change is within noise, as the samples of a run vary as much."


class SectionDetail(NamedTuple):
    """What changed in one section, beside its time."""

    label: str
    findings: list[str]
    moved: Table  # the metrics, with the columns Before and After
    units: list[str]


def write_text(comparison: Comparison, out: TextIO, detail: bool = False) -> None:
    terminal, all_details = Terminal(out), _details(comparison)
    details = list(islice(all_details, None if detail else DEFAULT_DETAILS))
    every = _changes_by_path(comparison)
    shown = every if detail else _greatest(comparison, every)
    table = _table(comparison, shown)
    verdicts = [
        terminal.styled(_verdict(change), _STYLES.get(change.verdict, ""))
        for change in shown.values()
    ]
    lines = terminal.paragraph(describe_run(comparison.before), "Before: ")
    lines += [*terminal.paragraph(describe_run(comparison.after), "After:  "), ""]
    lines += terminal.table(table, ["Verdict", *verdicts])
    lines += terminal.paragraph(_legend(table, shown, details))
    if comparison.warnings:
        lines += terminal.heading("Warnings")
    for warning in comparison.warnings:
        lines += terminal.paragraph(str(warning), "  ! ")
    for each in details:
        lines += terminal.heading(f"Section {each.label}: what moved most")
        for finding in each.findings:
            lines += terminal.paragraph(finding, "  * ")
        if each.units:
            lines += terminal.table(each.moved, ["Unit", *each.units])
    if len(shown) < len(every) or next(all_details, None):
        lines += ["", "Sections that changed less are left out: see --detail."]
    terminal.write(lines)


def write_html(comparison: Comparison, out: TextIO) -> None:
    every, details = _changes_by_path(comparison), list(_details(comparison))
    shown, whole = _greatest(comparison, every), _table(comparison, every)
    longest_bar = max(1, *map(abs, map(_doublings, every.values())))
    write_page(
        "diff.html",
        out,
        before=describe_run(comparison.before),
        after=describe_run(comparison.after),
        brief=(_table(comparison, shown), list(shown.values())),
        whole=(whole, list(every.values())),
        verdict=_verdict,
        bar_length=lambda change: _doublings(change) / longest_bar,
        legend=_legend(whole, every, details),
        details=details,
        notices=comparison.warnings,
    )


Changes = dict[int, SectionChange]  # by the earlier run's path numbers, in the order of its tree


def _changes_by_path(comparison: Comparison) -> Changes:
    """A section whose callers changed is compared as a whole, at its first path."""
    tree, changes, seen = comparison.before.tree, {}, set()
    for number, section in zip(tree.index, tree["section"]):
        if number in comparison.paths:
            changes[number] = comparison.paths[number]
        elif section in comparison.sections and section not in seen:
            changes[number] = comparison.sections[section]
            seen.add(section)
    return changes


def _greatest(comparison: Comparison, changes: Changes) -> Changes:
    """As many as fit on a screen."""
    weights = {number: _weight(comparison, change) for number, change in changes.items()}
    notable = sum(is_notable for is_notable, _ in weights.values())
    limit = min(notable + default_row_count(comparison.before), MOST_ROWS)
    kept = set(sorted(weights, key=lambda number: weights[number], reverse=True)[:limit])
    return {number: change for number, change in changes.items() if number in kept}


def _weight(comparison: Comparison, change: SectionChange) -> tuple[bool, float]:
    """Sorts clear or large changes by their seconds, above the other sections by their length."""
    difference = abs(change.time.difference)
    is_large = difference >= _LARGE_SHARE * comparison.before.total_seconds
    is_notable = change.verdict in _STYLES or (change.verdict == "within spread" and is_large)
    seconds = difference if is_notable else change.time.before.value
    return is_notable, 0 if math.isnan(seconds) else seconds


def _table(comparison: Comparison, changes: Changes) -> Table:
    before = comparison.before
    rows = [
        row if number in comparison.paths else row._replace(label=f"{row.label}, all callers")
        for number, row in zip(changes, tree_rows(before, before.tree.loc[list(changes)]))
    ]
    columns = {
        "Before, s": [_figure(each.time.before) for each in changes.values()],
        "After, s": [_figure(each.time.after) for each in changes.values()],
        "Instructions": list(map(_instructions, changes.values())),
        "Speed-up": [
            "n/a" if math.isnan(each.speedup) else f"{short(each.speedup)}x"
            for each in changes.values()
        ],
    }
    if set(columns["Instructions"]) == {"n/a"}:
        del columns["Instructions"]
    return Table("Section", rows, columns)


def _details(comparison: Comparison) -> Iterator[SectionDetail]:
    """For the sections in which a metric or finding changed, the greatest change of time first."""
    finding_changes = FindingChanges(comparison.before, comparison.after)
    changes = comparison.sections.values()
    for change in sorted(changes, key=lambda each: _weight(comparison, each), reverse=True):
        findings = finding_changes.of(change.section, comparison.pairs[change.section])
        if change.moved or any(each.state in ("gone", "new") for each in findings):
            columns = {
                "Before": [_figure(each.before) for each in change.moved],
                "After": [_figure(each.after) for each in change.moved],
            }
            yield SectionDetail(
                comparison.before.label(change.section),
                [each.text for each in findings],
                Table("  Metric", [Row(each.before.metric, 1) for each in change.moved], columns),
                [printable(each.before.unit) for each in change.moved],
            )


def _doublings(change: SectionChange) -> float:
    return 0 if math.isnan(change.speedup) else math.log2(change.speedup)


def _verdict(change: SectionChange) -> str:
    is_unrepeated = change.verdict in _STYLES and change.time.samples == 1
    return f"{change.verdict} (one sample)" if is_unrepeated else change.verdict


def _figure(value: Value) -> str:
    number = in_unit(value.value, value.unit) if abs(value.value) < 1e6 else short(value.value)
    between = bounds(value.low, value.high)
    doubt = f"({between})" if between else spread(value.value, value.stdev)
    return f"{marked(number, value.status)} {doubt}".rstrip()


def _instructions(change: SectionChange) -> str:
    counts = change.instructions
    if not (counts and counts.before.value):
        return "n/a"
    percent = 100 * counts.difference / counts.before.value
    count = marked(short(counts.after.value), counts.after.status)
    return f"{count} {percent:+.{int(abs(percent) < 10)}f}%"


def _legend(table: Table, changes: Changes, details: list[SectionDetail]) -> str:
    sentences = [explain_marks(table.marks() + "".join(each.moved.marks() for each in details))]
    if "Instructions" in table.columns:
        sentences.append("Instructions: the count after, and its change.")
    if any(change.verdict == "within spread" for change in changes.values()):
        sentences.append(_WITHIN_NOISE)
    if any(change.time.samples == 1 and not change.is_window for change in changes.values()):
        sentences.append(_ONE_SAMPLE)
    return " ".join(sentences).strip()
