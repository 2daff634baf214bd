"""Reads the output of perf stat. Each result becomes one section, the whole program."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import some_of
from perf_helper.readers.other_tools import perf_syntax
from perf_helper.readers.other_tools.common import (
    WHOLE_PROGRAM,
    Block,
    RawInput,
    Row,
    add_notice,
    cpu_named_in,
    grouped,
    lines_by_rank,
)
from perf_helper.readers.other_tools.perf_events import PerfEvent, translate
from perf_helper.readers.other_tools.perf_syntax import CLOCKS, TIMERS, Reading, Result

recognises = perf_syntax.recognises

_LEAST_CPUS_UTILIZED = 0.1  # below it, three decimals are too few to give the elapsed time
_REFUSALS = {
    "<not supported>": ("not-supported", "perf stat found that this machine does not support it."),
    "<not counted>": ("not-scheduled", "perf stat never got it a counter. Ask for fewer events."),
}

Occurrence = tuple[str, int]  # an event's spelling, and how often it came before
Readings = dict[Occurrence, Reading]


def read(path: Path, text: str, raw: RawInput) -> None:
    blocks_before = len(raw.blocks)
    for rank, lines in lines_by_rank(text).items():
        for number, result in enumerate(perf_syntax.parse(path, lines), 1):
            if result.command and not result.times and not text.endswith("\n"):
                del result.readings[-1:]  # its name or coverage may have lost its end
            if result.readings:
                reader = _ResultReader(result)
                reader.add_notices(path, raw)
                for index, group in enumerate(reader.event_groups(), 1):
                    content, label = (text, result.command), f"run {number}, group {index}"
                    block = raw.add_foreign_block(path, content, label, rank, reader.block_keys())
                    raw.add_rows(reader.rows(block, group))
    if len(raw.blocks) == blocks_before:
        cause = perf_syntax.why_no_counts(text)
        raise PerfHelperError(f"{path} is from perf stat, but has no counts to read. {cause}")


class _ResultReader:
    def __init__(self, result: Result) -> None:
        self.result = result
        intervals = grouped(result.readings, lambda reading: str(reading.stamp))
        if len(intervals) > 1 and len(intervals[-1]) < len(intervals[-2]):
            intervals.pop()  # it was cut off
        self.seconds = _elapsed_seconds(result, [interval[0].stamp for interval in intervals])
        self.by_place = _add_up_intervals(intervals)
        readings = [each for own in self.by_place.values() for each in own.values()]
        counted = {each.event for each in readings if each.is_counted}
        self.events = translate({each.event for each in readings}, counted)
        self.counted = [self.events[spelling] for spelling in counted]
        self.core_pmus = {event.core_pmu for event in self.counted} - {""}
        self.is_system_wide = result.command.startswith(("system wide", "CPU(s)"))

    def add_notices(self, path: Path, raw: RawInput) -> None:
        result = self.result
        raw.with_kernel.update(event.name for event in self.counted if event.with_kernel)
        if result.has_damaged_lines:
            add_notice(raw, "damaged perf", path)
        if result.command and not result.times:
            add_notice(raw, "cut-off perf", path)
        if not result.command and math.isnan(self.seconds):
            add_notice(raw, "no-elapsed", path)
        if len(self.core_pmus) > 1 and any(e.core_pmu and "/" in e.name for e in self.counted):
            add_notice(raw, "core-types", path)
        if self.is_system_wide:
            add_notice(raw, "system-wide", path)
        if controllers := sorted({event.controller for event in self.counted} - {""}):
            add_notice(raw, "some-controllers", path, some_of(controllers))

    def block_keys(self) -> dict[str, str]:
        keys = {"wall_seconds": str(self.seconds), **cpu_named_in(" ".join(self.core_pmus))}
        if self.result.command:
            keys["command"] = self.result.command
        return keys

    def event_groups(self) -> list[list[Occurrence]]:
        """An event that recurs was counted once in each group, and perf divides within a group.

        So each group becomes a pass. Its events follow each other, and have the same coverage.
        """
        readings = {key: each for own in self.by_place.values() for key, each in own.items()}
        if not any(times_before for _, times_before in readings):
            return [list(readings)]
        groups: list[list[Occurrence]] = []
        for key, reading in readings.items():
            group = groups[-1] if groups else []
            is_new_event = all(spelling != reading.event for spelling, _ in group)
            if group and is_new_event and readings[group[-1]].coverage == reading.coverage:
                group.append(key)
            else:
                groups.append([key])
        return groups

    def rows(self, block: Block, group: list[Occurrence]) -> list[Row]:
        """One row for each place. Also lists the group's events in the block."""
        rows = []
        by_name = defaultdict(list)
        for index, (place, own) in enumerate(self.by_place.items()):
            counts, coverage = {}, {}
            for reading in (own[key] for key in group if key in own):
                event = self.events[reading.event]
                by_name[event.name].append(reading)
                if reading.is_counted and not event.is_host_wide:
                    counts[event.name] = reading.value * (1e6 if reading.unit == "msec" else 1)
                    if reading.coverage < 1:
                        coverage[event.name] = reading.coverage
            is_total = not re.fullmatch(r"CPU\d+|.*-\d+", place)
            fields = {"calls": 1, "seconds": self.seconds, "common_time": True, "summed": is_total}
            fields["thread_seconds"] = self._cpu_seconds(place, own) if is_total else math.nan
            thread = int(place[3:]) if re.fullmatch(r"CPU\d{1,9}", place) else index
            rows.append(Row(block, WHOLE_PROGRAM, thread, counts, fields, (), coverage))

        for name, readings in by_name.items():
            event = self.events[readings[0].event]
            block.events.append(_event_keys(event, readings))
            if event.is_host_wide:
                # Perf gives each socket's part. As in our logs, the first row gets their sum.
                rows[0].counts[name] = sum(each.value for each in readings)
                rows[0].keys["host_seconds"] = self.seconds
                if (least := min(each.coverage for each in readings)) < 1:
                    rows[0] = replace(rows[0], coverage={**rows[0].coverage, name: least})
        return rows

    def _cpu_seconds(self, place: str, readings: Readings) -> float:
        """The time that the counted threads ran, added up."""
        for reading in readings.values():
            if self.events[reading.event].name in CLOCKS and reading.is_counted:
                return reading.clock_seconds
        for reading in readings.values():
            is_per_thread = not self.events[reading.event].is_host_wide
            if is_per_thread and reading.counted_seconds > 0 and reading.coverage > 0:
                return reading.counted_seconds / reading.coverage
        if place or self.is_system_wide:
            return math.nan
        return sum(self.result.times.get(key, math.nan) for key in ("user", "sys"))


def _event_keys(event: PerfEvent, readings: list[Reading]) -> dict[str, str]:
    """What the `event` line of one of our logs would say."""
    keys = {"event": event.name}
    if not any(each.is_counted for each in readings):
        keys["status"], keys["reason"] = _REFUSALS[readings[0].count]
    if event.is_host_wide:
        keys["scope"] = "host"
    if readings[0].unit and event.name not in CLOCKS:
        keys.update(scale="1", unit=readings[0].unit)
    return keys


def _add_up_intervals(intervals: list[list[Reading]]) -> dict[str, Readings]:
    """Each place's readings over the whole time."""
    series: dict[str, dict[Occurrence, list[Reading]]] = defaultdict(lambda: defaultdict(list))
    for interval in intervals:
        seen: Counter[tuple[str, str]] = Counter()
        for reading in interval:
            own = series[reading.place]
            if not reading.event.startswith(TIMERS):
                own[reading.event, seen[reading.place, reading.event]].append(reading)
            seen[reading.place, reading.event] += 1
    totals = {
        place: {key: _total(readings) for key, readings in own.items()}
        for place, own in series.items()
    }
    # A thread that never ran has no counts, and must not turn the others' sum into a gap.
    ran = {place: own for place, own in totals.items() if any(r.is_counted for r in own.values())}
    return ran or totals


def _total(readings: list[Reading]) -> Reading:
    """Of one event's intervals. `<not counted>` with full coverage means that nothing ran."""
    active = [each for each in readings if each.count != "<not counted>" or each.coverage < 1]
    gaps = [each for each in active if not each.is_counted]
    if gaps or len(active) < 2:
        return (gaps or active or readings)[0]
    return replace(
        active[0],
        count=f"{sum(each.value for each in active):.6f}",
        coverage=fmean(each.coverage for each in active),
        counted_seconds=sum(each.counted_seconds for each in active),
    )


def _elapsed_seconds(result: Result, stamps: list[float]) -> float:
    if stamps[0] >= 0:
        interval = stamps[1] - stamps[0] if len(stamps) > 2 else math.inf
        is_excerpt = stamps[0] > 1.5 * interval
        return stamps[-1] - (stamps[0] - interval if is_excerpt else 0)
    candidates = [result.times.get("time elapsed", math.nan)]
    candidates += [each.value / 1e9 for each in result.readings if each.event.startswith(TIMERS[0])]
    candidates += [
        each.clock_seconds / each.cpus_utilized
        for each in result.readings
        if each.cpus_utilized >= _LEAST_CPUS_UTILIZED
    ]
    return next((seconds for seconds in candidates if seconds > 0), math.nan)
