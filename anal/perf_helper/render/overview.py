"""What opens a report, for the terminal and the page alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perf_helper.advice.findings import Finding, by_rule, find_findings
from perf_helper.advice.unavailable import Gap
from perf_helper.analysis import Analysis
from perf_helper.analysis.breakdowns import choose_breakdown
from perf_helper.analysis.matching import find_sections
from perf_helper.analysis.overlap import Overlap
from perf_helper.analysis.peaks import find_roofs
from perf_helper.model.arrays import Ints
from perf_helper.model.notices import some_of
from perf_helper.model.record import OWN_TOOL
from perf_helper.model.regions import SERIAL
from perf_helper.render import outline
from perf_helper.render.figures import explain_marks, short
from perf_helper.render.options import Options
from perf_helper.render.outline import Row
from perf_helper.render.summary import SHARE, cells, choose_columns, self_times, shares

_COLUMN_KEYS = {
    "self_seconds": "Self: outside nested sections.",
    "rank_imbalance": "R.imb: slowest rank over the mean.",
    "thread_imbalance": "T.imb: slowest thread over its rank's mean.",
}
NO_BREAKDOWN = Gap("Cycles: its parts were not all measured, or do not add up")


@dataclass(frozen=True)
class Table:
    """Rows for paths or sections, and then rows for the time that they leave out."""

    rows: list[Row]
    groups: Ints  # of `rows`, in the analysis of the overview's `level`
    rest: list[str]  # the labels of the closing rows
    cells: dict[str, list[str]]  # by column, for all rows


@dataclass(frozen=True)
class Advice:
    """One rule's findings, said once."""

    heading: str
    finding: Finding  # where it could win most
    text: str
    others: str


class Overview:
    def __init__(self, analysis: Analysis, options: Options) -> None:
        self.analysis = analysis = analysis.by_section
        self.breakdown = choose_breakdown(analysis)
        self.roofs = find_roofs(analysis)
        self.chosen = find_sections(analysis, options.sections)
        self._tree = outline.under(analysis.tree, self.chosen) if self.chosen else analysis.tree
        self._sort = options.sort and outline.sort_metric(analysis, options.sort)
        self.level = analysis if self._sort else analysis.regroup("path")
        sorted_by = [self._sort] if self._sort and self._sort != "name" else []
        self.titles, self.absent = choose_columns(analysis, sorted_by)
        self.needed = {SHARE, "seconds", *sorted_by}
        rows: list[Any] = list(analysis.sections.itertuples())
        self.sections = {row.section: row for row in rows}

    def table(self, limit: int | None) -> Table:
        """At most `limit` rows, beside the closing ones."""
        analysis, tree = self.analysis, self._tree
        if self._sort:
            rows = outline.sorted_rows(analysis, tree["section"].unique().tolist(), self._sort)
            rows = rows[:limit]
            hidden = tree[~tree["section"].isin([row.section for row in rows])]
        else:
            rows = outline.tree_rows(analysis, outline.hottest(analysis, tree, limit))
            hidden = tree.drop([row.key for row in rows])
        keys = self.level.places["section" if self._sort else "path"].tolist()
        positions = dict(zip(keys, range(len(keys))))
        groups = np.array([positions[row.key] for row in rows])
        columns = {name: cells(self.level, name, groups) for name in self.titles}

        rest = {}
        if len(hidden):
            own_seconds = dict(hidden["self_seconds"].dropna())
            seconds = Overlap(analysis.regroup("path")).slowest_sum(own_seconds)
            count = hidden["section"].nunique()
            rest[f"({count:,} more section{'s' * (count > 1)})"] = (
                seconds if own_seconds else math.nan
            )
        has_own_row = SERIAL in tree["name"].to_numpy()
        if analysis.unmarked_seconds > 0 and not (self.chosen or has_own_row):
            rest["(unmarked)"] = analysis.unmarked_seconds
        for seconds in rest.values():
            share = shares(np.array([seconds]), analysis.total_seconds)[0]
            own = {SHARE: share, "seconds": short(seconds)}
            own["self_seconds"] = self_times(np.array([seconds]), analysis.total_seconds)[0]
            for name, column in columns.items():
                column.append(own.get(name, ""))
        return Table(rows, groups, list(rest), columns)

    def detailed(self, table: Table) -> list[Any]:
        """The sections whose values follow `table`."""
        shown = dict.fromkeys(row.section for row in table.rows)
        return [self.sections[n] for n in shown if n in self.chosen or not self.chosen]

    def key(self, table: Table, columns: Sequence[str], bar_marks: str) -> str:
        """Explains the titles and marks that these columns use."""
        figures = "".join(cell for name in columns for cell in table.cells[name]) + bar_marks
        words = [_COLUMN_KEYS[name] for name in columns if name in _COLUMN_KEYS]
        return " ".join([*words, explain_marks(figures)]).strip()

    def advice(self) -> list[Advice]:
        """By the time that they could win."""
        findings = find_findings(self.analysis, self.roofs, self.chosen or None)
        return [self._advice(gain, own) for gain, own in by_rule(self.analysis, findings)]

    def _advice(self, gain: float, findings: list[Finding]) -> Advice:
        analysis = self.analysis
        first, *others = findings
        heading, text = f"Section {analysis.label(first.section)}", first.text
        if others:
            heading, text = f"{first.title}, in {len(findings):,} sections", f"{heading}: {text}"
        if gain:
            share = shares(np.array([gain]), analysis.total_seconds)[0]
            heading += f": could win up to {short(gain)} s ({share}%)"
        also = some_of(analysis.label(finding.section) for finding in others)
        return Advice(heading, first, text, also)


def describe_run(analysis: Analysis) -> str:
    log = analysis.log
    threads = log.rows[["pass", "rank", "thread"]].drop_duplicates()["pass"].value_counts().max()
    ranks = max(len(each.ranks) for each in log.passes)
    sizes = [
        *([(ranks, "rank", "ranks")] if analysis.has_ranks else []),
        *([] if (log.rows["summed"] == 1).any() else [(threads, "thread", "threads")]),
        (len(log.passes), "pass", "passes"),
    ]
    words = [f"{count:,} {one if count == 1 else many}" for count, one, many in sizes]
    if not math.isnan(analysis.wall_seconds):
        words.append(f"{short(analysis.wall_seconds)} s")
    if log.tool != OWN_TOOL:
        words.append(f"measured by {log.tool}")
    return ", ".join([analysis.cpu.name, *words])
