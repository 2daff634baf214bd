"""A comparison of two runs, for the terminal or as a page."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

import numpy as np

from perf_helper.advice.findings import FindingChanges
from perf_helper.analysis import compare
from perf_helper.analysis.compare import Comparison, SectionChange, TimeChange
from perf_helper.model.notices import printable
from perf_helper.render import summary
from perf_helper.render.formatting import Row, Table, explain_marks, figure, marked, short
from perf_helper.render.html import MOST_PAGE_ROWS, write_page
from perf_helper.render.summary import MOST_ROWS, describe_run, efficiency_table, tree_rows
from perf_helper.render.text import Terminal, brief_notice
from perf_helper.samples import hot

DEFAULT_DETAILS, _MOST_PAGE_DETAILS = 3, 60
_MOST_FUNCTIONS = 5
_LARGE_SHARE = 0.01  # of the run: a change that deserves a row even within the spread
_STYLES = {"faster": "bold green", "slower": "bold magenta"}
_ONE_SAMPLE = (
    "One sample: without repeats, noise is unknown, and a busy machine alone can cause a change. "
    f"Up to {compare.LEAST_CHANGE_UNREPEATED:.0%} counts as the same. "
    "Use `perf-helper run --repeat 3`."
)
_WITHIN_NOISE = "Within spread: the change is within noise, as the samples of a run vary as much."


class SectionDetail(NamedTuple):
    """What changed in one section, beside its time."""

    heading: str
    findings: list[str]
    moved: Table  # the metrics, with the columns Before and After
    units: list[str]


class Verdict(NamedTuple):
    word: str
    text: str
    doublings: float = 0  # the speed-up on a logarithmic scale


def write_text(comparison: Comparison, out: TextIO, detail: bool = False) -> None:
    terminal, findings = Terminal(out), FindingChanges(comparison.before, comparison.after)
    all_details = _details(comparison, findings, detail)
    details = list(islice(all_details, None if detail else DEFAULT_DETAILS))
    every = comparison.paths
    shown = every if detail else _greatest(comparison, every, MOST_ROWS)
    table, verdicts = _table(comparison, shown, None if detail else DEFAULT_DETAILS)
    lines = terminal.paragraph(describe_run(comparison.before), "Before: ")
    lines += terminal.paragraph(describe_run(comparison.after), "After:  ")
    lines += terminal.paragraph(_whole_run(comparison), style="bold")
    for text in findings.of_job():
        lines += terminal.paragraph(text, "  * ")
    if efficiencies := efficiency_table({"Before": comparison.before, "After": comparison.after}):
        lines += ["", *terminal.table(efficiencies)]
    styled = (terminal.styled(each.text, _STYLES.get(each.word, "")) for each in verdicts)
    lines += ["", *terminal.table(table, ["Verdict", *styled])]
    lines += terminal.paragraph(_legend(table, shown, details))
    functions = list(hot.changes(comparison.before, comparison.after))
    lines += terminal.heading("Functions whose CPU time changed, by samples") if functions else []
    for text in functions[: None if detail else _MOST_FUNCTIONS]:
        lines += terminal.paragraph(text, "  * ")
    if comparison.warnings:
        lines += terminal.heading("Warnings")
    for warning in comparison.warnings:
        lines += terminal.paragraph(str(warning) if detail else brief_notice(warning), "  ! ")
    for each in details:
        lines += terminal.heading(f"{each.heading}: what moved most")
        for finding in each.findings:
            lines += terminal.paragraph(finding, "  * ")
        if each.units:
            lines += terminal.table(each.moved, ["Unit", *each.units])
    if len(shown) < len(every) or next(all_details, None):
        lines += ["", "Sections that changed less are left out: see --detail."]
    terminal.write(lines)


def write_html(comparison: Comparison, out: TextIO) -> None:
    findings, every = FindingChanges(comparison.before, comparison.after), comparison.paths
    details = list(islice(_details(comparison, findings), _MOST_PAGE_DETAILS))
    listed = _greatest(comparison, every, MOST_PAGE_ROWS, fill=True)
    whole, verdicts = _table(comparison, listed, MOST_ROWS)
    write_page(
        "diff.html",
        out,
        before=describe_run(comparison.before),
        after=describe_run(comparison.after),
        whole_run=_whole_run(comparison),
        placement=findings.of_job(),
        efficiencies=efficiency_table({"Before": comparison.before, "After": comparison.after}),
        brief=_table(comparison, _greatest(comparison, every, MOST_ROWS), DEFAULT_DETAILS),
        whole=(whole, verdicts),
        longest_bar=max(1, *(abs(each.doublings) for each in verdicts)),
        legend=_legend(whole, listed, details),
        details=details,
        functions=list(hot.changes(comparison.before, comparison.after)),
        notices=comparison.warnings,
    )


def _whole_run(comparison: Comparison) -> str:
    time = comparison.whole_run
    if time.verdict != "n/a":
        times = f"from {figure(time.before)} to {figure(time.after)} s"
        return f"Whole run: {_verdict(time).text}, {times}, a speed-up of {_speedup(time)}."
    if "missing" in (time.before.status, time.after.status):
        return "Whole run: n/a, as a log has no wall time."
    return "Whole run: n/a, as the two runs may have done different amounts of work."


Changes = dict[int, SectionChange]  # by the earlier run's path numbers, in the order of its tree


def _greatest(comparison: Comparison, changes: Changes, most: int, fill: bool = False) -> Changes:
    """The notable changes, and then the longest sections: a few, or with `fill` up to `most`."""
    large = _LARGE_SHARE * comparison.before.total_seconds
    weights = {number: _weight(change.time, large) for number, change in changes.items()}
    notable = sum(is_notable for is_notable, _ in weights.values())
    limit = most if fill else min(notable + summary.default_row_count(comparison.before), most)
    kept = set(sorted(weights, key=lambda number: weights[number], reverse=True)[:limit])
    return {number: change for number, change in changes.items() if number in kept}


def _weight(time: TimeChange, large: float) -> tuple[bool, float]:
    """Sorts clear or large changes by their seconds, above the other sections by their length."""
    difference = abs(time.difference)
    is_notable = time.verdict in _STYLES or (
        time.verdict == "within spread" and difference >= large
    )
    seconds = difference if is_notable else time.before.value
    return is_notable, 0 if math.isnan(seconds) else seconds


def _table(
    comparison: Comparison, changes: Changes, most_unpaired: int | None
) -> tuple[Table, list[Verdict]]:
    """These changes, and then the longest of the sections that only one run has."""
    before = comparison.before
    rows = [
        row._replace(label=f"{row.label}, all callers")
        if row.section in comparison.new_callers
        else row
        for row in tree_rows(before, before.tree.loc[list(changes)])
    ]
    columns = {
        "Before, s": [figure(each.time.before) for each in changes.values()],
        "After, s": [figure(each.time.after) for each in changes.values()],
        "Instructions": list(map(_instructions, changes.values())),
        "Speed-up": [_speedup(each.time) for each in changes.values()],
    }
    if set(columns["Instructions"]) == {"n/a"}:
        del columns["Instructions"]
    verdicts = [_verdict(each.time) for each in changes.values()]
    for run, sections, side in (
        (before, comparison.removed, "Before"),
        (comparison.after, comparison.added, "After"),
    ):
        own = run.sections[run.sections["section"].isin(sections)]
        own = own.sort_values("seconds", ascending=False)[:most_unpaired]
        for section, seconds in zip(own["section"], own["seconds"]):
            rows.append(Row(run.label(section)))
            verdicts.append(Verdict("unpaired", f"only {side.lower()}"))
            for title, cells in columns.items():
                cells.append(short(seconds) if title.startswith(side) else "")
    return Table("Section", rows, columns), verdicts


def _details(
    comparison: Comparison, finding_changes: FindingChanges, in_full: bool = False
) -> Iterator[SectionDetail]:
    """For the sections in which a metric or finding changed, by the seconds that they moved."""
    least = 0 if in_full else _LARGE_SHARE * comparison.before.total_seconds
    changes = [
        each
        for each in comparison.sections.values()
        if not (each.time.before.value < least and each.time.after.value < least)
    ]
    for change in sorted(changes, key=lambda each: -np.nan_to_num(abs(each.own_difference))):
        findings = finding_changes.of(change.section, comparison.pairs[change.section])
        if change.moved or any(each.state in ("gone", "new") for each in findings):
            columns = {
                "Before": [figure(each.before) for each in change.moved],
                "After": [figure(each.after) for each in change.moved],
            }
            yield SectionDetail(
                f"Section {comparison.before.label(change.section)}",
                [each.text for each in findings],
                Table("  Metric", [Row(each.before.metric, 1) for each in change.moved], columns),
                [printable(each.before.unit) for each in change.moved],
            )


def _speedup(time: TimeChange) -> str:
    return "n/a" if math.isnan(time.speedup) else f"{short(time.speedup)}x"


def _verdict(time: TimeChange) -> Verdict:
    is_unrepeated = time.verdict in _STYLES and time.samples == 1
    text = f"{time.verdict} (one sample)" if is_unrepeated else time.verdict
    return Verdict(time.verdict, text, 0 if math.isnan(time.speedup) else math.log2(time.speedup))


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
    if any(change.time.verdict == "within spread" for change in changes.values()):
        sentences.append(_WITHIN_NOISE)
    if any(change.time.samples == 1 and change.time.is_same_work for change in changes.values()):
        sentences.append(_ONE_SAMPLE)
    return " ".join(sentences).strip()
