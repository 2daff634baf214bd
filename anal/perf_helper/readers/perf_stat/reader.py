"""Makes each run that perf stat reports one section, for the whole program."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from perf_helper.model.notices import notice, some_of
from perf_helper.readers.identity import cpu_named_in
from perf_helper.readers.launchers import lines_by_rank
from perf_helper.readers.parts import WHOLE_PROGRAM, Block, Parts, Row, grouped
from perf_helper.readers.perf_stat.events import Meaning, interpret
from perf_helper.readers.perf_stat.runs import CLOCKS, TIMERS, separate_runs
from perf_helper.readers.perf_stat.syntax import Reading, Run, no_counts, parse, recognises

__all__ = ["TOOL", "read", "recognises"]

TOOL = "perf stat"
_LEAST_UTILISATION = 0.1  # below it, three decimals are too few to give the elapsed time
_REFUSALS = {
    "<not supported>": ("not-supported", "perf stat found that this machine does not support it."),
    "<not counted>": ("not-scheduled", "perf stat never got it a counter. Ask for fewer events."),
}

Slot = tuple[str, int]  # an event's spelling, and how often it came before


def read(path: Path, text: str, parts: Parts) -> None:
    first = len(parts.blocks)
    for rank, lines in lines_by_rank(text).items():
        runs = (run for found in parse(path, lines) for run in separate_runs(path, found))
        for number, run in enumerate(runs):
            if run.command and not run.times and not text.endswith("\n"):
                del run.readings[-1:]  # its name or share may have lost its end
            if run.readings:
                _RunReader(path, run, parts).add(text, number, rank)
    if len(parts.blocks) == first:
        raise no_counts(path, text)


class _RunReader:
    def __init__(self, path: Path, run: Run, parts: Parts) -> None:
        self._path, self._run, self._parts = path, run, parts
        self._places, self._seconds = _totals(run)
        readings = [each for own in self._places.values() for each in own.values()]
        counted = {each.event for each in readings if each.value >= 0}
        self._meanings = interpret({each.event for each in readings}, counted)
        meanings = [self._meanings[event] for event in counted]
        parts.with_kernel.update(each.name for each in meanings if each.with_kernel)
        self._cpu = cpu_named_in(" ".join({each.core_pmu for each in meanings}))
        faults = {
            "damaged perf": run.skipped,
            "cut-off perf": run.command and not run.times,
            "no-elapsed": not run.command and math.isnan(self._seconds),
            "core-types": any(each.core_pmu and "/" in each.name for each in meanings)
            and len({each.core_pmu for each in meanings} - {""}) > 1,
            "system-wide": run.command.startswith(("system wide", "CPU(s)")),
        }
        for key in filter(faults.get, faults):
            parts.notices.append(notice(key, path))
        if controllers := sorted({each.controller for each in meanings} - {""}):
            parts.notices.append(notice("some-controllers", path, some_of(controllers)))

    def add(self, text: str, number: int, rank: int) -> None:
        keys = {"wall_seconds": str(self._seconds), **self._cpu}
        if self._run.command:
            keys["command"] = self._run.command
        slots = {slot: each for own in self._places.values() for slot, each in own.items()}
        for index, group in enumerate(_groups(slots)):
            run, name = (text, self._run.command), f"run {number + 1}, group {index + 1}"
            block = self._parts.add_foreign_block(self._path, run, name, rank, keys)
            self._parts.add_rows(self._rows(block, group))

    def _rows(self, block: Block, group: list[Slot]) -> list[Row]:
        rows: list[Row] = []
        readings = defaultdict(list)
        shared, shared_coverage = {}, {}
        for index, (place, own) in enumerate(self._places.items()):
            counts, coverage = {}, {}
            for reading in (own[slot] for slot in group if slot in own):
                meaning = self._meanings[reading.event]
                readings[meaning.name].append(reading)
                if reading.value >= 0 and not meaning.is_shared:
                    value = reading.value * (1e6 if reading.unit == "msec" else 1)
                    counts[meaning.name] = value
                    if reading.share < 1:
                        coverage[meaning.name] = reading.share
            is_one = bool(re.fullmatch(r"CPU\d+|.*-\d+", place))
            keys = {"calls": 1.0, "seconds": self._seconds, "common_time": 1}
            keys["summed"] = int(not is_one)
            keys["thread_seconds"] = math.nan if is_one else self._busy_seconds(place, own)
            thread = int(place[3:]) if re.fullmatch(r"CPU\d{1,9}", place) else index
            rows.append(Row(block, WHOLE_PROGRAM, thread, counts, keys, (), coverage))

        for name, own_readings in readings.items():
            meaning = self._meanings[own_readings[0].event]
            block.events.append(_event_line(meaning, own_readings))
            if meaning.is_shared:
                # Each socket's part is on a row of its own, where ours have the host's on one.
                shared[name] = sum(each.value for each in own_readings)
                if (share := min(each.share for each in own_readings)) < 1:
                    shared_coverage[name] = share
        if shared:
            rows[0].counts.update(shared)
            rows[0] = replace(rows[0], coverage={**rows[0].coverage, **shared_coverage})
            rows[0].keys["host_seconds"] = self._seconds
        return rows

    def _busy_seconds(self, place: str, own: dict[Slot, Reading]) -> float:
        """The time that the counted threads ran, added up."""
        for reading in own.values():
            if self._meanings[reading.event].name in CLOCKS and reading.value >= 0:
                return reading.clock_seconds
        for reading in own.values():
            if reading.ran_seconds > 0 and reading.share > 0:
                is_of_cores = not self._meanings[reading.event].is_shared
                if is_of_cores:
                    return reading.ran_seconds / reading.share
        if place or self._run.command.startswith(("system wide", "CPU(s)")):
            return math.nan
        return sum(self._run.times.get(key, math.nan) for key in ("user", "sys"))


def _event_line(meaning: Meaning, readings: list[Reading]) -> dict[str, str]:
    keys = {"event": meaning.name}
    if not any(each.value >= 0 for each in readings):
        keys["status"], keys["reason"] = _REFUSALS[readings[0].count]
    if meaning.is_shared:
        keys["scope"] = "host"
    if readings[0].unit and meaning.name not in CLOCKS:
        keys.update(scale="1", unit=readings[0].unit)
    return keys


def _totals(run: Run) -> tuple[dict[str, dict[Slot, Reading]], float]:
    """Each place's readings, added up over the intervals, and the time that they cover."""
    intervals = grouped(run.readings, lambda each: str(each.stamp))
    if len(intervals) > 1 and len(intervals[-1]) < len(intervals[-2]):
        intervals.pop()  # cut off
    series: dict[str, dict[Slot, list[Reading]]] = defaultdict(lambda: defaultdict(list))
    for interval in intervals:
        seen: Counter[tuple[str, str]] = Counter()
        for each in interval:
            series[each.place][each.event, seen[each.place, each.event]].append(each)
            seen[each.place, each.event] += 1
    places = {
        place: {slot: _sum(own) for slot, own in slots.items() if not slot[0].startswith(TIMERS)}
        for place, slots in series.items()
    }
    # A thread that never ran has no counts, and must not make the others' sum a gap.
    working = {key: own for key, own in places.items() if any(r.value >= 0 for r in own.values())}
    stamps = [interval[0].stamp for interval in intervals]
    return working or places, _elapsed(run, stamps)


def _sum(readings: list[Reading]) -> Reading:
    """Of one event's intervals. In one that had all its time and no count, nothing ran."""
    active = [each for each in readings if each.count != "<not counted>" or each.share < 1]
    gaps = [each for each in active if math.isnan(each.value)]
    if gaps or len(active) < 2:
        return (gaps or active or readings)[0]
    return replace(
        active[0],
        count=f"{sum(each.value for each in active):.6f}",
        share=fmean(each.share for each in active),
        ran_seconds=sum(each.ran_seconds for each in active),
    )


def _elapsed(run: Run, stamps: list[float]) -> float:
    if stamps[0] >= 0:
        is_excerpt = len(stamps) > 2 and stamps[0] > 1.5 * (stamps[1] - stamps[0])
        return stamps[-1] - (2 * stamps[0] - stamps[1] if is_excerpt else 0)
    durations = [each.value / 1e9 for each in run.readings if each.event.startswith(TIMERS[0])]
    from_utilisation = [
        each.clock_seconds / each.cpus_utilized
        for each in run.readings
        if each.cpus_utilized >= _LEAST_UTILISATION
    ]
    known = [run.times.get("time elapsed", math.nan), *durations, *from_utilisation]
    return next((seconds for seconds in known if seconds > 0), math.nan)


def _groups(slots: dict[Slot, Reading]) -> list[list[Slot]]:
    """An event that recurs was counted once in each group, and perf divides within a group.

    So each group becomes a pass. Its events follow each other, and have the same share.
    """
    if not any(earlier for _, earlier in slots):
        return [list(slots)]
    groups: list[list[Slot]] = []
    for slot, reading in slots.items():
        last = groups[-1] if groups else []
        if last and slots[last[-1]].share == reading.share and slot[0] not in dict(last):
            last.append(slot)
        else:
            groups.append([slot])
    return groups
