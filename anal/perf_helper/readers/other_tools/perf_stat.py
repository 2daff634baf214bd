"""Reads the output of perf stat. Each result becomes one section, the whole program.

A "place" is what perf stat splits its counts by: a CPU, thread, core or socket, or "" for all.
"""

from __future__ import annotations

import math
import re
import shlex
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from perf_helper.model.notices import some_of
from perf_helper.readers.other_tools import perf_syntax
from perf_helper.readers.other_tools.common import MESSAGES, add_notice, cpu_named_in, lines_by_rank
from perf_helper.readers.other_tools.perf_events import PerfEvent, translate
from perf_helper.readers.other_tools.perf_syntax import CLOCKS, TIMERS, Reading, Result
from perf_helper.readers.raw_input import WHOLE_PROGRAM, Block, RawInput, Row, grouped

recognises = perf_syntax.recognises

_SAME_COUNT = 0.02  # two counts of one event that differ by less than this share count as equal
# A time derived from "CPUs utilized" has a rounding error. Above these: a notice, and no time.
_NOTICE_ERROR, _MAX_ERROR = 0.005, 0.05
# With these headings and options, perf stat counted for a fixed time and not for a whole program.
_FIXED_TIME_OPTIONS = {"system wide": "-a", "CPU(s)": "-C", "process id": "-p", "thread id": "-t"}
_KERNEL_ONLY = re.compile(r"(context-switches|cs|cpu-migrations|migrations):u")
_STATUSES = {"<not supported>": "not-supported", "<not counted>": "not-scheduled"}

Occurrence = tuple[str, int]  # an event's spelling, and 0 for its first line, 1 for its second...
Readings = dict[Occurrence, Reading]


def read(path: Path, text: str, raw: RawInput) -> None:
    blocks_before = len(raw.blocks)
    for rank, lines in lines_by_rank(text).items():
        if perf_syntax.ends_inside_row("".join(lines)):
            add_notice(raw, "cut-off", path)
        for number, result in enumerate(perf_syntax.parse(path, lines), 1):
            if result.command and not result.times and not text.endswith("\n"):
                del result.readings[-1:]  # the file is cut off, perhaps inside this line
            for reading in result.readings:
                if _KERNEL_ONLY.fullmatch(reading.event) and reading.value == 0:
                    reading.count = "<kernel-only>"
            if result.readings:
                reader = _ResultReader(result)
                reader.add_notices(path, raw)
                for index, group in enumerate(reader.event_groups(), 1):
                    content, label = (text, result.command), f"run {number}, group {index}"
                    keys = {**reader.block_keys(), "later_group": str(int(index > 1))}
                    block = raw.add_foreign_block(path, content, label, rank, keys)
                    raw.add_rows(reader.rows(block, group))
    if len(raw.blocks) == blocks_before:
        raise perf_syntax.why_no_counts(path, text)


class _ResultReader:
    def __init__(self, result: Result) -> None:
        self.result = result
        intervals = grouped(result.readings, lambda reading: str(reading.timestamp))
        self.is_cut_off = len(intervals) > 1 and len(intervals[-1]) < len(intervals[-2])
        if self.is_cut_off:
            intervals.pop()
        timestamps = [interval[0].timestamp for interval in intervals]
        self.seconds, self.time_error_share = _elapsed_seconds(result, timestamps)
        self.by_place = _add_up_intervals(intervals)
        readings = [each for of_place in self.by_place.values() for each in of_place.values()]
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
        if self.is_cut_off:
            add_notice(raw, "cut-off", path)
        if self.time_error_share > _NOTICE_ERROR:
            add_notice(raw, "no-elapsed rough", path, self.time_error_share)
        if not result.command and math.isnan(self.seconds):
            add_notice(raw, "no-elapsed", path)
        if len(self.core_pmus) > 1 and any(e.core_pmu and "/" in e.name for e in self.counted):
            add_notice(raw, "core-types", path)
        if self.is_system_wide:
            add_notice(raw, "system-wide", path)
        if controllers := sorted({event.controller for event in self.counted} - {""}):
            add_notice(raw, "some-controllers", path, some_of(controllers))

    def block_keys(self) -> dict[str, str]:
        result = self.result
        keys = {"wall_seconds": str(self.seconds), **cpu_named_in(" ".join(self.core_pmus))}
        keys.update(repeats=str(result.repeats), stderr_seconds=str(result.time_error))
        # Top-down shares that repeat are per place or interval, and not of the whole program.
        if len(dict(result.topdown)) == len(result.topdown):
            keys.update({f"tool_{name}": str(share) for name, share in result.topdown})
        if result.command:
            keys["command"] = result.command
            keys["target"] = f"-- {shlex.join(result.command.split())}"
        for heading, option in _FIXED_TIME_OPTIONS.items():
            if result.command.startswith(heading):
                ids = re.findall(r"\d[\d,-]*", result.command)
                keys["target"] = " ".join([option, *ids, "-- sleep 10"])
                keys["window"] = "1"
        return keys

    def event_groups(self) -> list[list[Occurrence]]:
        """The events of each pass. Usually there is one.

        With -M, an event recurs in several multiplexed groups. If its counts differ, the
        program had phases, and only ratios within a group hold. Each group is then a pass.
        """
        readings = {key: each for place in self.by_place.values() for key, each in place.items()}
        varying = {
            spelling
            for (spelling, _), reading in readings.items()
            if abs(reading.value - readings[spelling, 0].value) > _SAME_COUNT * reading.value
        }
        # A group's events are adjacent, and were counted for the same share of the time.
        groups: list[list[Occurrence]] = []
        for key, reading in readings.items():
            group = groups[-1] if groups else []
            is_new_event = all(spelling != reading.event for spelling, _ in group)
            if group and is_new_event and readings[group[-1]].coverage == reading.coverage:
                group.append(key)
            else:
                groups.append([key])
        groups = [g for g in groups if len(g) > 1 and any(name in varying for name, _ in g)]
        # The other events form one pass. If one recurs, keep the line that was counted longest.
        others = [key for key in readings if not any(key in group for group in groups)]
        by_coverage = sorted(others, key=lambda key: readings[key].coverage)
        longest = {key[0]: key for key in by_coverage}  # a later key replaces an earlier one
        ungrouped = [key for key in others if key in longest.values()]
        return [ungrouped, *groups] if ungrouped else groups

    def rows(self, block: Block, group: list[Occurrence]) -> list[Row]:
        """One row for each place. Also lists the group's events in the block."""
        rows = []
        by_name = defaultdict(list)
        for index, (place, of_place) in enumerate(self.by_place.items()):
            counts, coverage = {}, {}
            for reading in (of_place[key] for key in group if key in of_place):
                event = self.events[reading.event]
                by_name[event.name].append(reading)
                if reading.is_counted and not event.is_host_wide:
                    counts[event.name] = reading.value * (1e6 if reading.unit == "msec" else 1)
                    if reading.coverage < 1:
                        coverage[event.name] = reading.coverage
            is_total = not re.fullmatch(r"CPU\d+|.*-\d+", place)
            fields = {"calls": 1, "seconds": self.seconds, "common_time": True, "summed": is_total}
            fields["thread_seconds"] = self._cpu_seconds(place, of_place) if is_total else math.nan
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
        keys["status"] = _STATUSES.get(readings[0].count, "kernel-only")
        keys["reason"] = MESSAGES["refusals"][keys["status"]]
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
            events = series[reading.place]
            if not reading.event.startswith(TIMERS):
                events[reading.event, seen[reading.place, reading.event]].append(reading)
            seen[reading.place, reading.event] += 1
    totals = {
        place: {key: _total(readings) for key, readings in events.items()}
        for place, events in series.items()
    }
    # A thread that never ran has no counts, and must not make the sum over threads n/a.
    ran = [place for place in totals if any(each.is_counted for each in totals[place].values())]
    return {place: totals[place] for place in ran or totals}


def _total(readings: list[Reading]) -> Reading:
    """Adds up one event's intervals. `<not counted>` at 100% means that the program was idle."""
    active = [each for each in readings if each.count != "<not counted>" or each.coverage < 1]
    uncounted = [each for each in active if not each.is_counted]
    if uncounted or len(active) < 2:
        return (uncounted or active or readings)[0]
    return replace(
        active[0],
        count=f"{sum(each.value for each in active):.6f}",
        coverage=fmean(each.coverage for each in active),
        counted_seconds=sum(each.counted_seconds for each in active),
    )


def _elapsed_seconds(result: Result, timestamps: list[float]) -> tuple[float, float]:
    """The elapsed time or NaN, and its relative rounding error."""
    if timestamps[0] >= 0:
        interval = timestamps[1] - timestamps[0] if len(timestamps) > 2 else math.inf
        is_excerpt = timestamps[0] > 1.5 * interval
        return timestamps[-1] - (timestamps[0] - interval if is_excerpt else 0), 0
    timers = [each.value / 1e9 for each in result.readings if each.event.startswith(TIMERS[0])]
    for seconds in (result.times.get("time elapsed", 0), *timers):
        if seconds > 0:
            return seconds, 0
    for reading in result.readings:
        found = re.fullmatch(r"(\d+)[.,](\d+)", reading.cpus_utilized)
        if found and (digits := int(found[1] + found[2])) and 0.5 / digits <= _MAX_ERROR:
            seconds = reading.clock_seconds / float(f"{found[1]}.{found[2]}")
            return (seconds, 0.5 / digits) if seconds > 0 else (math.nan, 0)
    return math.nan, 0
