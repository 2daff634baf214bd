"""Makes each run that perf stat reports one section, for the whole program."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import notice
from perf_helper.model.record import NONE
from perf_helper.readers.identity import cpu_named_in
from perf_helper.readers.parts import WHOLE_PROGRAM, Block, Parts, Row, grouped
from perf_helper.readers.perf_stat.events import Meaning, interpret
from perf_helper.readers.perf_stat.syntax import Reading, Run, parse, recognises

__all__ = ["TOOL", "read", "recognises"]

TOOL = "perf stat"
# As Open MPI, Slurm and MPICH label a rank's lines.
_RANK_PREFIX = re.compile(r"(?:\[\d+,(\d{1,9})\]<std...>:| *(\d{1,9}): |\[(\d{1,9})\] )?")
_TIMERS = ("duration_time", "user_time", "system_time")  # perf's own, and not events
_CLOCKS = ("task-clock", "cpu-clock")
_LEAST_UTILISATION = 0.1  # below it, three decimals are too few to give the elapsed time
_REFUSALS = {
    "<not supported>": ("not-supported", "perf stat found that this machine does not support it."),
    "<not counted>": ("not-scheduled", "perf stat never got it a counter. Ask for fewer events."),
}

Slot = tuple[str, int]  # an event's spelling, and how often it came before


def read(path: Path, text: str, parts: Parts) -> None:
    lines_by_rank = defaultdict(list)
    for line in text.splitlines():
        prefix = _RANK_PREFIX.match(line)
        if prefix and prefix.lastindex:
            lines_by_rank[int(prefix[prefix.lastindex])].append(line[prefix.end() :])
        else:
            lines_by_rank[NONE].append(line)
    first = len(parts.blocks)
    for rank, lines in lines_by_rank.items():
        for number, run in enumerate(parse(path, lines)):
            if run.command and not run.times and not text.endswith("\n"):
                del run.readings[-1:]  # its name or share may have lost its end
            if run.readings:
                _RunReader(path, run, parts).add(text, number, rank)

    blocks = parts.blocks[first:]
    if not blocks:
        raise PerfHelperError(
            f"{path} is from perf stat, but has no counts. They cannot be read with "
            "--metric-only or --cgroup, or once a spreadsheet has reformatted the numbers."
        )
    if len({(block.rank, str(block.events)) for block in blocks}) < len(blocks):
        parts.notices.append(notice("repeats-or-ranks", path))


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
            "core-types": any(each.core_pmu and "/" in each.name for each in meanings)
            and len({each.core_pmu for each in meanings} - {""}) > 1,
            "system-wide": run.command.startswith(("system wide", "CPU(s)")),
        }
        for key in filter(faults.get, faults):
            parts.notices.append(notice(key, path))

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
        shared: Counter[str] = Counter()
        for index, (place, own) in enumerate(self._places.items()):
            counts, coverage = {}, {}
            for reading in (own[slot] for slot in group if slot in own):
                meaning = self._meanings[reading.event]
                readings[meaning.name].append(reading)
                if reading.value >= 0:
                    value = reading.value * (1e6 if reading.unit == "msec" else 1)
                    counts[meaning.name] = value
                    if reading.share < 1:
                        coverage[meaning.name] = reading.share
            is_one = bool(re.fullmatch(r"CPU\d+|.*-\d+", place))
            keys = {"calls": 1.0, "seconds": self._seconds, "summed": int(not is_one)}
            keys["thread_seconds"] = math.nan if is_one else self._busy_seconds(place, own)
            thread = int(place[3:]) if re.fullmatch(r"CPU\d{1,9}", place) else index
            rows.append(Row(block, WHOLE_PROGRAM, thread, counts, keys, (), coverage))

        for name, own_readings in readings.items():
            meaning = self._meanings[own_readings[0].event]
            block.events.append(_event_line(meaning, own_readings))
            if meaning.is_shared:
                # Each socket's part is on a row of its own, where ours have the host's on one.
                parts = [row.counts.pop(name) for row in rows if name in row.counts]
                shared.update({name: sum(parts)} if len(parts) == len(own_readings) else {})
        if shared:
            rows[0].counts.update(shared)
            rows[0].keys["host_seconds"] = self._seconds
        return rows

    def _busy_seconds(self, place: str, own: dict[Slot, Reading]) -> float:
        """The time that the counted threads ran, added up."""
        for reading in own.values():
            if self._meanings[reading.event].name in _CLOCKS and reading.value >= 0:
                return reading.value / (1e3 if reading.unit == "msec" else 1e9)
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
    if readings[0].unit and meaning.name not in _CLOCKS:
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
        place: {slot: _sum(own) for slot, own in slots.items() if not slot[0].startswith(_TIMERS)}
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
    durations = [each.value / 1e9 for each in run.readings if each.event.startswith(_TIMERS[0])]
    from_utilisation = [
        each.value / 1e3 / each.cpus_utilized
        for each in run.readings
        if each.unit == "msec" and each.cpus_utilized >= _LEAST_UTILISATION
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
