"""Every value of each section, path, rank or thread, by group, with its notes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd

from perf_helper.advice.unavailable import Gap, absent_metrics, find_gaps
from perf_helper.analysis import Analysis
from perf_helper.analysis.columns import Column
from perf_helper.model.notices import some_of
from perf_helper.render.figures import bounds, in_unit, mark_of, spread
from perf_helper.render.options import Options
from perf_helper.render.rows import RAW_GROUP, count_columns, printable

_SPREAD_KEY = "+- is one standard deviation, over the passes and repeats that give a value."
_BOUNDS_KEY = "A..B are the bounds of a value that is estimated from some of the threads."
_ON_REQUEST = "papi"  # its presets repeat the counts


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
    """Leaves out the metrics that no section has, which `gaps` sums up."""

    def __init__(self, analysis: Analysis, options: Options) -> None:
        self.analysis = analysis
        self.has_repeats = any(each.repeat for each in analysis.log.passes)
        estimates = analysis.doubts.totals.estimates
        self.has_bounds = bool(estimates and estimates.carried)
        wanted = [
            metric.name
            for metric in analysis.catalog.select(options.metrics or "all")
            if options.metrics or metric.group != _ON_REQUEST
        ]
        self._absent = absent_metrics(analysis, wanted)
        self._shown = [name for name in wanted if name not in self._absent]
        self._columns = [analysis.column(name) for name in self._shown]
        if options.debug or not options.metrics:
            counts = count_columns(analysis, options.debug, self._shown)
            self._columns += [column for column in counts if not _is_refused(column)]
        self._texts = cache(self._find_texts)

    def __len__(self) -> int:
        """About how many entries there are."""
        return len(self._columns) * len(self.analysis.keys)

    def of(self, section: Any) -> Iterator[tuple[str, list[Entry]]]:
        """A title and the entries, for the section or for each of its paths, ranks or threads."""
        groups = self.analysis.groups_of(section.section)
        places = self.analysis.keys.iloc[groups, 2:].to_numpy()
        for group, place in zip(groups, places):
            entries = [
                self._entry(number, group)
                for number, column in enumerate(self._columns)
                if column.only is None or column.only[group]
            ]
            yield printable(self._title(section, list(place))), entries

    def subjects(self) -> list[str]:
        """The groups that have values, and the events that only their raw counts show."""
        labels = (column.labels for column in self._columns if column.only is None)
        names = (each["metric" if each["group"] == RAW_GROUP else "group"] for each in labels)
        return [name for name in dict.fromkeys(names) if name != "basics"]

    def caveats(self) -> list[str]:
        names = defaultdict(list)
        for name in self._shown:
            names[self.analysis.catalog.metrics[name].caveat].append(name)
        caveats = [printable(f"{some_of(own)}: {text}") for text, own in names.items() if text]
        keys = {_SPREAD_KEY: self.has_repeats, _BOUNDS_KEY: self.has_bounds}
        return [*(key for key, is_used in keys.items() if is_used), *caveats]

    def gaps(self, others: list[str]) -> list[Gap]:
        """Why the metrics that are left out, and `others`, have no value."""
        return find_gaps(self.analysis, [*self._absent, *others])

    def _title(self, section: Any, place: list[Any]) -> str:
        analysis = self.analysis
        if analysis.by == "path":
            return f"Section {place[0]}"
        parts = [f"Section {analysis.label(section.section)}"]
        if section.many_parents:
            parts.append("all callers")
        elif section.depth:
            parts.append(f"inside section {analysis.label(section.parent)}")
        if place:
            parts.append(analysis.place(*place))
        elif section.threads > 1 and pd.notna(section.slowest_thread):
            slowest = analysis.place(section.slowest_rank, section.slowest_thread)
            parts.append(f"{section.threads} threads, slowest: {slowest}")
        return ", ".join(parts)

    def _entry(self, number: int, group: int) -> Entry:
        column, texts = self._columns[number], self._texts(number)
        value, note = column.values.item(group), column.notes[column.codes[group]]
        over_repeats = spread(value, column.numbers["stdev"][group]) if self.has_repeats else ""
        return Entry(
            value=mark_of(note) + in_unit(value, texts["unit"]),
            spread=bounds(*column.bounds(group)) or over_repeats,
            note=printable(note.text),
            **texts,
        )

    def _find_texts(self, number: int) -> dict[str, Any]:
        """What a column's entries have in common."""
        labels, metrics = self._columns[number].labels, self.analysis.catalog.metrics
        name, ancestors = labels["metric"], []
        while labels["group"] != RAW_GROUP and name in metrics and name not in ancestors:
            ancestors.append(name)
            name = metrics[name].parent
        return {
            "group": printable(labels["group"]),
            "name": printable(labels["metric"]),
            "unit": printable(labels["unit"]),
            "depth": max(len(ancestors) - 1, 0),
            "meaning": printable(metrics[ancestors[0]].meaning) if ancestors else "",
        }


def _is_refused(column: Column) -> bool:
    return all([reason.code for reason in note.reasons] == ["refused"] for note in column.notes)
