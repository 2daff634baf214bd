"""Every value of each section, rank or thread, by group, with its notes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

import pandas as pd

from perf_helper.advice.unavailable import absent_metrics
from perf_helper.analysis import Analysis
from perf_helper.model.notices import some_of
from perf_helper.render.figures import in_unit, marked, spread
from perf_helper.render.overview import label
from perf_helper.render.rows import RAW_GROUP, printable, report_rows

_SPREAD_KEY = "+- is one standard deviation, over the passes and repeats that give a value."


@dataclass(frozen=True)
class Entry:
    group: str
    name: str
    depth: int  # in its tree of metrics
    value: str
    spread: str
    unit: str
    note: str
    meaning: str


class Details:
    """Leaves out the metrics that no section has, which `unavailable` sums up."""

    def __init__(self, analysis: Analysis, debug: bool) -> None:
        self.analysis = analysis
        self.has_repeats = any(each.repeat for each in analysis.log.passes)
        rows = report_rows(analysis, debug)
        absent = rows["metric"].isin(absent_metrics(analysis)) & (rows["group"] != RAW_GROUP)
        reasons = [refusal.text for refusal in analysis.log.refusals.values()]
        refused = (rows["group"] == RAW_GROUP) & rows["note"].isin(reasons)
        self._rows: pd.DataFrame = rows[~absent & ~refused]
        self._depth = cache(self._find_depth)

    def of(self, section: Any) -> Iterator[tuple[str, list[Entry]]]:
        """A title and the entries, for the section or for each of its ranks or threads."""
        keys = self.analysis.key_columns[2:]
        rows = self._rows[self._rows["section"] == section.section].itertuples()
        for _, own in groupby(rows, attrgetter("section", *keys)):
            group: list[Any] = list(own)
            place = [getattr(group[0], key) for key in keys]
            yield self._title(section, place), [self._entry(row) for row in group]

    def caveats(self) -> list[str]:
        names = defaultdict(list)
        for name in self._rows.loc[self._rows["group"] != RAW_GROUP, "metric"].unique():
            names[self.analysis.catalog.metrics[name].caveat].append(name)
        caveats = [printable(f"{some_of(own)}: {text}") for text, own in names.items() if text]
        return [_SPREAD_KEY, *caveats] if self.has_repeats else caveats

    def _title(self, section: Any, place: list[int]) -> str:
        parts = [f"Section {label(section)}"]
        if section.depth:
            parts.append(f"inside section {section.parent}")
        if place:
            parts.append(self.analysis.place(*place))
        elif section.threads > 1 and pd.notna(section.slowest_thread):
            slowest = self.analysis.place(section.slowest_rank, section.slowest_thread)
            parts.append(f"{section.threads} threads, slowest: {slowest}")
        return ", ".join(parts)

    def _entry(self, row: Any) -> Entry:
        metric = None if row.group == RAW_GROUP else self.analysis.catalog.metrics[row.metric]
        return Entry(
            group=printable(row.group),
            name=printable(row.metric),
            depth=self._depth(row.metric),
            value=marked(in_unit(row.value, row.unit), row.status),
            spread=spread(row.value, row.stdev) if self.has_repeats else "",
            unit=printable(row.unit),
            note=printable(row.note),
            meaning=printable(metric.meaning) if metric else "",
        )

    def _find_depth(self, name: str) -> int:
        metrics = self.analysis.catalog.metrics
        ancestors = []
        while name in metrics and name not in ancestors:
            ancestors.append(name)
            name = metrics[name].parent
        return max(len(ancestors) - 1, 0)
