"""Reads the output of likwid-perfctr, as tables or with -O. Each group is one pass."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import notice
from perf_helper.model.record import NONE
from perf_helper.readers.identity import cpu_named_in
from perf_helper.readers.parts import RESAVED, WHOLE_PROGRAM, Parts, Row, grouped

TOOL = "likwid-perfctr"
_SIGNATURE = re.compile(r'Event[" ]*([|,;\t])[" ]*Counter[" ]*\1')
_BANNER = re.compile(r"CPU (name|type):(.*)")
_HEADING = re.compile(r"(?:TABLE,)?(?:Region (.+?), ?)?Group (\d+)(?:: .*| Raw,.*)")
_THREAD = re.compile(r"(?:HWThread|[Cc]ore) (\d{1,9})")
_NUMBER = re.compile(r"\d+(\.\d+)?(e[-+]\d+)?", re.IGNORECASE)
_NO_VALUE = ("", "-", "nil", "nan", "-nan", "inf")
_WRAPPED = 2.0**63  # a counter that went below 0
_UNNAMED = "unnamed region"
# Its names for the two events that have metrics on any CPU. Its Arm names are ours already.
_X86_EVENTS = {
    "INSTR_RETIRED_ANY": "instructions",
    "RETIRED_INSTRUCTIONS": "instructions",
    "CPU_CLK_UNHALTED_CORE": "cycles",
    "CPU_CLOCKS_UNHALTED": "cycles",
}

ByThread = dict[int, float]


@dataclass
class _Region:
    """One region in one group."""

    run: int
    group: str
    name: str
    seconds: ByThread = field(default_factory=dict)
    calls: ByThread = field(default_factory=dict)
    counts: dict[str, ByThread] = field(default_factory=dict)


def recognises(text: str) -> bool:
    return ("Counter" in text and bool(_SIGNATURE.search(text))) or "\nCPU clock:" in text


def read(path: Path, text: str, parts: Parts) -> None:
    regions = [each for each in _regions(path, text, parts) if each.counts]
    if not regions:
        raise PerfHelperError(
            f"{path} is from LIKWID, but has no table of events by hardware thread. Use the "
            "output of likwid-perfctr without -t. With -m, the program must call the markers."
        )
    cpu = cpu_named_in(" ".join(value for _, value in _BANNER.findall(text)))
    for own in grouped(regions, lambda each: (each.run, each.group)):
        block = parts.add_foreign_block(
            path, (text, own[0].run), f"group {own[0].group}", NONE, cpu
        )
        block.events += [{"event": event} for event in own[0].counts]
        parts.add_rows(
            [
                Row(
                    block,
                    region.name,
                    thread,
                    {event: each.get(thread, math.nan) for event, each in region.counts.items()},
                    {
                        "calls": region.calls.get(thread, 1.0),
                        "seconds": region.seconds.get(thread) or math.nan,
                    },
                    () if region.name == WHOLE_PROGRAM else None,
                )
                for region in own
                for thread in next(iter(region.counts.values()))
                if region.calls.get(thread) != 0
            ]
        )


def _regions(path: Path, text: str, parts: Parts) -> list[_Region]:
    is_marked = "call count" in text
    regions = [_Region(0, "1", _UNNAMED if is_marked else WHOLE_PROGRAM)]
    table, threads = "", list[int]()
    for cells in _cells(path, text):
        region, label = regions[-1], cells[0]
        if heading := _HEADING.fullmatch(",".join(cells)):
            name, group = heading[1] or WHOLE_PROGRAM, heading[2]
            # A region that comes again in its group is of another run.
            seen = {(e.group, e.name) for e in regions if e.run == region.run and e.counts}
            regions.append(_Region(region.run + ((group, name) in seen), group, name))
            table = ""
        elif label in ("Region Info", "Event", "Metric", "TABLE", "STRUCT"):
            threads = [int(found[1]) for found in map(_THREAD.fullmatch, cells) if found]
            table = label if threads else ""  # the tables of statistics have none
        elif label == "call count" and not threads:  # an excerpt that lost its heading
            region.calls = dict(enumerate(_value(path, cell, parts) for cell in cells[1:]))
        elif table and len(cells) == len(threads) + (2 if table == "Event" else 1):
            is_time = "Runtime" in label and "unhalted" not in label
            if table == "Metric" and not is_time:
                continue
            values = dict(zip(threads, (_value(path, c, parts) for c in cells[-len(threads) :])))
            if is_time:
                region.seconds = region.seconds or values  # the Metric table's is rounded
            elif label == "call count":
                region.calls = values
            elif table == "Event":
                event = _X86_EVENTS.get(label, label)
                region.counts[event] = values
                if "KERNEL" in cells[1].upper():
                    parts.with_kernel.add(event)
        elif table == "Event" and len(cells) > 1 and re.fullmatch(r"[A-Z0-9_]+", label):
            parts.notices.append(notice("damaged likwid", path))
    return regions


def _cells(path: Path, text: str) -> Iterator[list[str]]:
    """Of each line that has any, without the empty ones that pad it."""
    signature = _SIGNATURE.search(text)
    separator = signature[1] if signature else "|"
    for line in text.splitlines():
        if separator == "|":
            # The text after the last bar is empty, or a cell that was cut short.
            cells = line.split("|")[1:-1] or [line]
        else:
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise PerfHelperError(f"{path} is not valid CSV: {error}.") from None
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield cells


def _value(path: Path, cell: str, parts: Parts) -> float:
    if cell.lower() in _NO_VALUE:
        return math.nan
    if not _NUMBER.fullmatch(cell):
        raise PerfHelperError(f"{path} has {cell!r} where LIKWID writes a number. {RESAVED}")
    if float(cell) >= _WRAPPED:
        parts.notices.append(notice("damaged wrapped", path, cell))
        return math.nan
    return float(cell)
