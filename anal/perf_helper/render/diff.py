"""A comparison of two runs, for the terminal or as a page."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import TextIO

from perf_helper.advice.changes import finding_changes
from perf_helper.analysis.compare import LEAST_CHANGE_UNREPEATED, Comparison, SectionChange, Value
from perf_helper.render.figures import bounds, explain_marks, in_unit, marked, short, spread
from perf_helper.render.outline import MOST_ROWS, rows_at_a_glance, tree_rows
from perf_helper.render.overview import describe_run
from perf_helper.render.rows import printable
from perf_helper.render.terminal import Terminal, in_tree

DEFAULT_STORIES = 3
_LARGE_SHARE = 0.01  # of the run: a change that deserves a row even within the spread
_STYLES = {"faster": "bold green", "slower": "bold magenta"}
_ONE_SAMPLE = (
    "One sample: without repeats, noise is unknown, and a busy machine alone can cause a change. "
    f"Up to {LEAST_CHANGE_UNREPEATED:.0%} counts as the same. Use `perf-helper run --repeat 3`."
)
_WITHIN_NOISE = "Within spread: the change is within noise, as the samples of a run vary as much."


@dataclass(frozen=True)
class _Line:
    label: str
    depth: int
    change: SectionChange
    cells: dict[str, str]  # by title

    @property
    def doublings(self) -> float:
        """The speed-up on a logarithmic scale, or 0 if there is none."""
        return 0 if math.isnan(self.change.speedup) else math.log2(self.change.speedup)

    @property
    def verdict(self) -> str:
        verdict = self.change.verdict
        alone = verdict in _STYLES and _has_one_sample(self.change)
        return f"{verdict} (one sample)" if alone else verdict


@dataclass(frozen=True)
class _Story:
    """What changed in one section, beside its time."""

    label: str
    findings: list[str]
    moved: list[list[str]]  # metric, before, after and unit


def write_text(comparison: Comparison, out: TextIO, detail: bool = False) -> None:
    terminal, stories = Terminal(out), _stories(comparison)
    lines, folded = _lines(comparison, detail)
    shown = stories if detail else stories[:DEFAULT_STORIES]
    text = terminal.paragraph(describe_run(comparison.before), "Before: ")
    text += [*terminal.paragraph(describe_run(comparison.after), "After:  "), ""]
    text += terminal.table(
        ["Section", *(in_tree(line.label, line.depth) for line in lines)],
        ([title, *(line.cells[title] for line in lines)] for title in lines[0].cells),
        [
            "Verdict",
            *(terminal.styled(n.verdict, _STYLES.get(n.change.verdict, "")) for n in lines),
        ],
        max(len("Verdict"), *(len(line.verdict) for line in lines)),
    )
    text += terminal.paragraph(_key(lines, shown))
    if comparison.warnings:
        text += terminal.heading("Warnings")
    for warning in comparison.warnings:
        text += terminal.paragraph(str(warning), "  ! ")
    for story in shown:
        text += terminal.heading(f"Section {story.label}: what moved most")
        for finding in story.findings:
            text += terminal.paragraph(finding, "  * ")
        if story.moved:
            names, before, after, units = zip(["Metric", "Before", "After", "Unit"], *story.moved)
            text += terminal.table([f"  {name}" for name in names], [before, after], units)
    if folded or len(shown) < len(stories):
        text += ["", "Sections that changed less are left out: see --detail."]
    terminal.write(text)


def write_html(comparison: Comparison, out: TextIO) -> None:
    from perf_helper.render.page import write_page

    whole, stories = _lines(comparison, True)[0], _stories(comparison)
    reach = max(1, *(abs(line.doublings) for line in whole))
    write_page(
        "diff.html",
        out,
        before=describe_run(comparison.before),
        after=describe_run(comparison.after),
        lines=_lines(comparison, False)[0],
        whole=whole,
        reach=reach,
        key=_key(whole, stories),
        stories=stories,
        notices=comparison.warnings,
    )


def _lines(comparison: Comparison, detail: bool) -> tuple[list[_Line], bool]:
    """The earlier run's tree, and whether it was cut down to what changed most."""
    before, changes, seen = comparison.before, {}, set()
    for number, section in zip(before.tree.index, before.tree["section"]):
        if number in comparison.paths:
            changes[number] = comparison.paths[number]
        elif section in comparison.sections and section not in seen:
            changes[number] = comparison.sections[section]
            seen.add(section)
    weights = {number: _weight(comparison, change) for number, change in changes.items()}
    notable = sum(is_notable for is_notable, _ in weights.values())
    limit = None if detail else min(notable + rows_at_a_glance(before), MOST_ROWS)
    kept = sorted(weights, key=weights.__getitem__, reverse=True)[:limit]
    counted = any(
        change.instructions and change.instructions.is_usable for change in changes.values()
    )
    lines = []
    for row in tree_rows(before, before.tree[before.tree.index.isin(kept)]):
        change = changes[row.key]
        cells = {"Before, s": _figure(change.time.before), "After, s": _figure(change.time.after)}
        if counted:
            cells["Instructions"] = _instructions(change)
        cells["Speed-up"] = "n/a" if math.isnan(change.speedup) else f"{short(change.speedup)}x"
        label = row.label if row.key in comparison.paths else f"{row.label}, all callers"
        lines.append(_Line(label, row.depth, change, cells))
    return lines, len(kept) < len(changes)


def _stories(comparison: Comparison) -> list[_Story]:
    """Of the sections that have one, the greatest change of time first."""
    findings = defaultdict(list)
    for each in finding_changes(comparison.before, comparison.after, comparison.pairs):
        findings[each.section].append(each)
    stories = []
    for change in sorted(
        comparison.sections.values(), key=partial(_weight, comparison), reverse=True
    ):
        own = findings[change.section]
        moved = [
            [printable(old.metric), _figure(old), _figure(new), printable(old.unit)]
            for old, new in ((each.before, each.after) for each in change.moved)
        ]
        if moved or any(each.state in ("gone", "new") for each in own):
            label = printable(comparison.before.label(change.section))
            stories.append(_Story(label, [each.text for each in own], moved))
    return stories


def _weight(comparison: Comparison, change: SectionChange) -> tuple[bool, float]:
    """Clear or large changes by their seconds, and then the other sections by their length."""
    difference = abs(change.time.difference)
    is_large = difference >= _LARGE_SHARE * comparison.before.total_seconds
    is_notable = change.verdict in _STYLES or (change.verdict == "within spread" and is_large)
    seconds = difference if is_notable else change.time.before.value
    return is_notable, 0 if math.isnan(seconds) else seconds


def _has_one_sample(change: SectionChange) -> bool:
    return min(change.time.before.samples, change.time.after.samples) == 1


def _figure(value: Value) -> str:
    number = in_unit(value.value, value.unit) if abs(value.value) < 1e6 else short(value.value)
    between = bounds(value.low, value.high)
    doubt = f"({between})" if between else spread(value.value, value.stdev)
    return f"{marked(number, value.status)} {doubt}".rstrip()


def _instructions(change: SectionChange) -> str:
    counts = change.instructions
    if not (counts and counts.is_usable and counts.before.value):
        return "n/a"
    percent = 100 * counts.difference / counts.before.value
    count = marked(short(counts.after.value), counts.after.status)
    return f"{count} {percent:+.{int(abs(percent) < 10)}f}%"


def _key(lines: list[_Line], stories: list[_Story]) -> str:
    figures = [cell for line in lines for cell in line.cells.values()]
    figures += [old + new for story in stories for _, old, new, _ in story.moved]
    sentences = [explain_marks("".join(figures))]
    if "Instructions" in lines[0].cells:
        sentences.append("Instructions: the count after, and its change.")
    if any(line.change.verdict == "within spread" for line in lines):
        sentences.append(_WITHIN_NOISE)
    if any(_has_one_sample(line.change) for line in lines):
        sentences.append(_ONE_SAMPLE)
    return " ".join(sentences).strip()
