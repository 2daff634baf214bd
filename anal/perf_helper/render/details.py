"""Every value of each section, path, rank or thread, by group, with its notes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any, NamedTuple

import pandas as pd

from perf_helper.advice.unavailable import Gap, absent_metrics, find_gaps
from perf_helper.analysis import Analysis
from perf_helper.analysis.columns import Column
from perf_helper.model.arrays import Ints
from perf_helper.model.notices import some_of
from perf_helper.render.figures import bounds, in_unit, mark_of, spread
from perf_helper.render.options import Options
from perf_helper.render.rows import RAW_GROUP, count_columns, printable

_SPREAD_KEY = "+- is one standard deviation, over the passes and repeats that give a value."
_BOUNDS_KEY = "A..B are the bounds of a value that is estimated from some of the threads."
_ON_REQUEST = "papi"  # its presets repeat the counts


class Subject(NamedTuple):
    """A metric or raw count."""

    group: str
    name: str
    depth: int  # in its tree of metrics
    unit: str
    meaning: str


Entry = tuple[Subject, str, str, str]  # with its value, spread and note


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

    def __len__(self) -> int:
        """About how many entries there are."""
        return len(self._columns) * len(self.analysis.keys)

    def of(self, section: Any) -> Iterator[tuple[str, list[Entry]]]:
        """A title and the entries, for the section or for each of its paths, ranks or threads."""
        groups = self.analysis.groups_of(section.section)
        places = self.analysis.keys.iloc[groups, 2:].to_numpy()
        by_column = (self._entries(column, groups) for column in self._columns)
        for place, *entries in zip(places.tolist(), *by_column):
            yield printable(self._title(section, place)), list(filter(None, entries))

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

    def _entries(self, column: Column, groups: Ints) -> list[Entry | None]:
        """None where the column is not listed."""
        subject, values = self._subject(column.labels), column.values[groups].tolist()
        spreads = [""] * len(values)
        if self.has_repeats:
            spreads = list(map(spread, values, column.numbers["stdev"][groups].tolist()))
        if self.has_bounds:
            spreads = [bounds(*column.bounds(n)) or text for n, text in zip(groups, spreads)]
        codes = column.codes[groups].tolist()
        marks = {code: mark_of(column.notes[code]) for code in set(codes)}
        notes = {code: printable(column.notes[code].text) for code in marks}
        listed = repeat(True) if column.only is None else column.only[groups]
        return [
            (subject, marks[code] + in_unit(value, subject.unit), text, notes[code])
            if shown
            else None
            for value, text, code, shown in zip(values, spreads, codes, listed)
        ]

    def _subject(self, labels: Mapping[str, str]) -> Subject:
        metrics = self.analysis.catalog.metrics
        name, ancestors = labels["metric"], []
        while labels["group"] != RAW_GROUP and name in metrics and name not in ancestors:
            ancestors.append(name)
            name = metrics[name].parent
        return Subject(
            group=printable(labels["group"]),
            name=printable(labels["metric"]),
            depth=max(len(ancestors) - 1, 0),
            unit=printable(labels["unit"]),
            meaning=printable(metrics[ancestors[0]].meaning) if ancestors else "",
        )


def _is_refused(column: Column) -> bool:
    return all([reason.code for reason in note.reasons] == ["refused"] for note in column.notes)
