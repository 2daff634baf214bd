"""What opens a report, for the terminal and the page alike."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from perf_helper.advice.findings import Finding, find_findings
from perf_helper.advice.unavailable import Gap, absent_metrics, find_gaps
from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import Part, choose_breakdown
from perf_helper.analysis.peaks import find_roofs
from perf_helper.analysis.trust import OVERHEAD_LIMIT
from perf_helper.render.figures import MARKS, explain_marks, short
from perf_helper.render.rows import printable

_COLUMNS = {
    "seconds": "Seconds",
    "calls": "Calls",
    "imbalance": "Imbal",
    "ipc": "IPC",
    "gflops": "GFLOP/s",
    "mem_gbs": "GB/s",
    "l2_refill_gbs": "L2 GB/s",
    "overhead_percentage": "Ovhd%",
}


@dataclass(frozen=True)
class Line:
    """One section, rank or thread in the summary."""

    cells: list[str]
    bar: list[tuple[Part, float]]  # percentages; empty if there are none
    bar_mark: str


class Overview:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis = analysis.by_section
        self.sections = ranked_tree(analysis)
        self.breakdown = choose_breakdown(analysis)
        self.roofs = find_roofs(analysis)
        self.findings: dict[int, list[Finding]] = defaultdict(list)
        for finding in find_findings(analysis, self.roofs):
            self.findings[finding.section].append(finding)

        # Where memory traffic was not measured, its proxy stands in under its own name.
        has = analysis.wide(["mem_gbs", "l2_refill_gbs"])[0].notna().any()
        dropped = "mem_gbs" if has["l2_refill_gbs"] and not has["mem_gbs"] else "l2_refill_gbs"
        self.columns = {name: title for name, title in _COLUMNS.items() if name != dropped}
        self.section_lines = {place[0]: line for place, line in self.lines(analysis)}

    def lines(self, analysis: Analysis) -> Iterator[tuple[tuple[int, ...], Line]]:
        values, statuses = analysis.wide(list(self.columns))
        if self.breakdown:
            shares, share_statuses = (t.to_numpy() for t in self.breakdown.shares(analysis))
        rows = zip(values.index, values.to_numpy(), statuses.to_numpy())
        for number, (place, own_values, own_statuses) in enumerate(rows):
            cells = list(map(_cell, self.columns, own_values, own_statuses))
            if self.breakdown and not math.isnan(shares[number][0]):
                bar = list(zip(self.breakdown.parts, shares[number]))
                yield place, Line(cells, bar, MARKS.get(share_statuses[number], ""))
            else:
                yield place, Line(cells, [], "")

    @property
    def marks(self) -> str:
        """Explains the marks that the summary uses."""
        text = "".join("".join(line.cells) + line.bar_mark for line in self.section_lines.values())
        return explain_marks(text)

    def gaps(self, analysis: Analysis) -> list[Gap]:
        """What is n/a throughout `analysis`, which may be by rank or thread."""
        gaps = find_gaps(
            analysis,
            [
                *absent_metrics(analysis, analysis.catalog.metrics),
                *({"mem_gbs", *self.columns} - {*analysis.catalog.metrics}),
            ],
        )
        if not all(line.bar for line in self.section_lines.values()):
            gaps.insert(0, Gap("Cycles: its parts were not all measured, or do not add up"))
        return gaps

    def heading(self, section: Any) -> str:
        """For a section's findings."""
        total = self.analysis.marked_seconds
        share = f"{section.seconds / total:.0%} of the marked time" if total else "time n/a"
        nests = any(row.depth and row.parent == section.section for row in self.sections.values())
        return f"Section {label(section)}: {share}{', with nested sections' if nests else ''}"


def ranked_tree(analysis: Analysis) -> dict[int, Any]:
    """The rows of `sections`, depth first, with the longest of any siblings first."""
    paths: dict[int, tuple[tuple[float, int], ...]] = {}
    rows: list[Any] = list(analysis.sections.itertuples())
    for row in rows:
        order = (math.inf if math.isnan(row.seconds) else -row.seconds, row.section)
        paths[row.section] = (*(paths[row.parent] if row.depth else ()), order)
    return {row.section: row for row in sorted(rows, key=lambda row: paths[row.section])}


def label(section: Any) -> str:
    return f"{section.section} {printable(section.name)}".rstrip()


def describe_run(analysis: Analysis) -> str:
    sections = analysis.sections
    sizes = [
        *([(sections["ranks"].max(), "rank", "ranks")] if analysis.has_ranks else []),
        (sections["threads"].max(), "thread", "threads"),
        (len(analysis.log.passes), "pass", "passes"),
    ]
    words = (f"{count:,} {one if count == 1 else many}" for count, one, many in sizes)
    return ", ".join([analysis.cpu.name, *words])


def _cell(metric: str, value: float, status: int) -> str:
    text = short(value)
    if metric == "calls" and value < 1e5:
        text = f"{value:.0f}"
    if metric == "overhead_percentage" and value >= 0:
        text = "<0.1" if value < 0.1 else f"{value:.1f}" if value < 100 else text
        text += "!" if value > 100 * OVERHEAD_LIMIT else ""
    return MARKS.get(status, "") + text
