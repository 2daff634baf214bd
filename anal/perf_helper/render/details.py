"""Every value of each section, path, rank or thread, with its spread and note."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import pandas as pd

from perf_helper.advice.next_steps import Gap, absent_metrics, find_gaps
from perf_helper.analysis import Analysis
from perf_helper.model.arrays import Ints, Mask, known
from perf_helper.model.notices import printable, some_of
from perf_helper.model.values import Flag, Values
from perf_helper.render.formatting import bounds, in_unit, mark_of, spread
from perf_helper.render.summary import Options, Summary

RAW_GROUP = "raw counts"
_SPREAD_KEY = "+- is one standard deviation, over the passes and repeats that give a value."
_BOUNDS_KEY = "A..B are the bounds of a value that is estimated from some of the threads."
_NO_BREAKDOWN = Gap("Cycles: its parts were not all measured, or do not add up")


class Listed(NamedTuple):
    """A metric or count that a report lists."""

    values: Values
    only: Mask | None = None  # the groups in which it is listed, if not all


class Subject(NamedTuple):
    """What is printed about a metric or count, beside its value."""

    group: str
    name: str
    depth: int  # in its tree of metrics
    unit: str
    meaning: str


Entry = tuple[Subject, str, str, str]  # with the value, its spread and its note


def raw_counts(analysis: Analysis, debug: bool, metrics: Iterable[str] = ()) -> list[Listed]:
    """The counts that none of `metrics` uses. With `debug`, all counts and their parts."""
    unused = analysis.events_unused_by(metrics)
    totals, selves = [], []
    for count in analysis.event_counts.values():
        count = replace(count, group=RAW_GROUP)
        if debug or count.name in unused:
            totals.append(Listed(count))
        if debug and "raw_value" in count.numbers:
            raw = count.numbers["raw_value"]
            flagged = [(known(raw), Flag("some-threads"))]
            part = Values(f"raw:{count.name}", {"value": raw}, RAW_GROUP, flagged=flagged)
            totals.append(Listed(part, known(raw) & (raw != count.values)))
        if debug:
            own = count.numbers["self_value"]
            part = replace(count, name=f"self:{count.name}", numbers={"value": own})
            selves.append(Listed(part, known(own) & (own != count.values)))
    return totals + selves


class Details:
    """Metrics without any value are not listed; `gaps` says why they have none."""

    def __init__(self, summary: Summary, analysis: Analysis, options: Options) -> None:
        self.summary, self.analysis, self.options = summary, analysis, options
        self.has_repeats = any(each.repeat for each in analysis.profile.passes)
        self.has_bounds = analysis.has_bounds
        wanted = [
            metric.name
            for metric in analysis.catalog.select(options.metrics or "all")
            if options.metrics or metric.group != "papi"  # the presets only repeat the counts
        ]
        self._absent = absent_metrics(analysis, wanted)
        self._shown = [name for name in wanted if name not in self._absent]
        self.listed = [Listed(analysis.metric(name)) for name in self._shown]
        if options.debug or not options.metrics:
            counts = raw_counts(analysis, options.debug, self._shown)
            self.listed += [each for each in counts if not each.values.has_flag("refused").all()]

    def of(self, section: Any) -> Iterator[tuple[str, list[Entry]]]:
        """A title and the entries, for the section or for each of its paths, ranks or threads."""
        groups = self.analysis.groups_of(section.section)
        places = self.analysis.keys.iloc[groups, 2:].to_numpy()
        by_metric = (self._entries(*each, groups) for each in self.listed)
        for place, *entries in zip(places.tolist(), *by_metric):
            yield printable(self._title(section, place)), list(filter(None, entries))

    def subjects(self) -> list[str]:
        """The groups of metrics that have values, and the events that no metric uses."""
        names = (each.name if each.group == RAW_GROUP else each.group for each, _ in self.listed)
        return [name for name in dict.fromkeys(names) if name != "basics"]

    def caveats(self) -> list[str]:
        """Of the metrics that have a value in the chosen sections."""
        chosen = self.analysis.places["section"].isin(self.summary.chosen or self.summary.sections)
        names = defaultdict(list)
        for name in self._shown:
            if known(self.analysis.metric(name).values[chosen]).any():
                names[self.analysis.catalog.metrics[name].caveat].append(name)
        caveats = [printable(f"{some_of(own)}: {text}") for text, own in names.items() if text]
        return [*[_SPREAD_KEY] * self.has_repeats, *[_BOUNDS_KEY] * self.has_bounds, *caveats]

    def gaps(self) -> list[Gap]:
        if self.options.metrics:
            return find_gaps(self.analysis, self._absent)
        gaps = find_gaps(self.analysis, [*self._absent, *self.summary.absent])
        return gaps if self.summary.breakdown else [_NO_BREAKDOWN, *gaps]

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

    def _entries(self, values: Values, only: Mask | None, groups: Ints) -> list[Entry | None]:
        """One for each group, or None where it is not listed."""
        subject, numbers = self._subject(values), values.values[groups].tolist()
        spreads = [""] * len(groups)
        if self.has_repeats and "stdev" in values.numbers:
            spreads = list(map(spread, numbers, values.numbers["stdev"][groups].tolist()))
        if "low" in values.numbers:
            lows, highs = (values.numbers[end][groups].tolist() for end in ("low", "high"))
            spreads = [bounds(low, high) or text for low, high, text in zip(lows, highs, spreads)]
        codes = values.note_codes[groups].tolist()
        marks = {code: mark_of(values.notes[code]) for code in set(codes)}
        notes = {code: printable(values.notes[code].text) for code in marks}
        shown = repeat(True) if only is None else only[groups]
        return [
            (subject, marks[code] + in_unit(number, subject.unit), text, notes[code])
            if is_shown
            else None
            for number, text, code, is_shown in zip(numbers, spreads, codes, shown)
        ]

    def _subject(self, values: Values) -> Subject:
        metrics = self.analysis.catalog.metrics
        name, chain = values.name, []  # the metric, its parent, and so on
        while values.group != RAW_GROUP and name in metrics and name not in chain:
            chain.append(name)
            name = metrics[name].parent
        return Subject(
            group=printable(values.group),
            name=printable(values.name),
            depth=max(len(chain) - 1, 0),
            unit=printable(values.unit),
            meaning=printable(metrics[values.name].meaning) if chain else "",
        )
