"""Reads what likwid-perfctr prints: boxed tables, or CSV with -O. Each group is one pass."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from perf_helper.model.cpus import is_memory_event
from perf_helper.model.fields import NONE
from perf_helper.readers.other_tools.common import add_notice, cpu_named_in, error, lines_by_rank
from perf_helper.readers.raw_input import WHOLE_PROGRAM, Block, RawInput, Row, grouped

_BANNER = re.compile(r"CPU (?:name|type):(.*)")
_EVENT_TABLE = re.compile(r'Event[" ]*(?P<separator>[|,;\t])[" ]*Counter[" ]*\1')
_HEADING = re.compile(
    r"(?:TABLE,)?(?:Region (?P<name>.+?), ?)?Group (?P<group>\d+)(?:: .*| Raw,.*)"
)
_THREAD = re.compile(r"(?:HWThread|[Cc]ore) (\d{1,9})")
_TABLES = ("Region Info", "Event", "Metric")  # by the first cell of their heading
# LIKWID writes 1.234567e+09. A spreadsheet writes E, and has rounded if it shows fewer decimals.
_NUMBER = re.compile(r"\d+(\.\d+)?(e[-+]\d+)?|\d\.\d{6,}E[-+]\d+")
_NO_VALUE = ("", "-", "nil", "nan", "-nan", "inf")
_WRAPPED = 2.0**63  # a count this large is a negative number, printed as unsigned
# Our names for LIKWID's events, where a formula needs them. Arm core events need no translation.
_EVENTS = {
    "INSTR_RETIRED_ANY": "instructions",
    "RETIRED_INSTRUCTIONS": "instructions",
    "CPU_CLK_UNHALTED_CORE": "cycles",
    "CPU_CLOCKS_UNHALTED": "cycles",
    "CMEM_RD_DATA": "nvidia_scf_pmu/cmem_rd_data/",
    "CMEM_WR_TOTAL_BYTES": "nvidia_scf_pmu/cmem_wr_total_bytes/",
}

ByThread = dict[int, float]
Cells = list[str]


@dataclass
class Region:
    """What one group of events measured in one region, as LIKWID calls a section."""

    execution: int  # a file may hold several executions of the program
    group: str
    name: str
    seconds: ByThread = field(default_factory=dict)
    calls: ByThread = field(default_factory=dict)
    counts: dict[str, ByThread] = field(default_factory=dict)


def recognises(text: str) -> bool:
    return ("Counter" in text and bool(_EVENT_TABLE.search(text))) or "\nCPU clock:" in text


def read(path: Path, text: str, raw: RawInput) -> None:
    keys = cpu_named_in(" ".join(_BANNER.findall(text)))
    # LIKWID calls every Neoverse V2 "Nvidia Grace". Only Grace has the CMEM events.
    if keys.get("cpu") == "grace" and "CMEM_" not in text:
        keys["cpu"] = "neoverse-v2"
    blocks_before = len(raw.blocks)
    for rank, lines in lines_by_rank(text).items():
        table, is_cut_off = _split_into_cells(path, lines)
        if is_cut_off:
            add_notice(raw, "cut-off", path)
        regions = [region for region in _parse_regions(path, table, raw) if region.counts]
        for execution in grouped(regions, lambda region: region.execution):
            for group in grouped(execution, lambda region: region.group):
                first = group[0]
                content, label = (text, first.execution), f"group {first.group}"
                keys["later_group"] = str(int(first is not execution[0]))
                block = raw.add_foreign_block(path, content, label, rank, keys)
                for event in first.counts:
                    scope = {"scope": "host"} if is_memory_event(event) else {}
                    block.events.append({"event": event, **scope})
                block.lost_rows = is_cut_off and rank != NONE
                raw.add_rows([row for each in group for row in _rows(block, each, execution)])
    if len(raw.blocks) == blocks_before:
        key = "likwid with other table" if _EVENT_TABLE.search(text) else "likwid without table"
        raise error(key, path)


def _rows(block: Block, region: Region, execution: list[Region]) -> Iterator[Row]:
    """LIKWID multiplexes its groups, and reports calls and time only while each was active.

    So a group's counts are scaled up to the time of all groups, as perf does.
    """
    all_groups = [each for each in execution if each.name == region.name]
    is_whole_program = region.name == WHOLE_PROGRAM and not region.calls
    first_event = next(iter(region.counts.values()))
    threads = [thread for thread in first_event if region.calls.get(thread) != 0]
    for thread in threads:
        active_seconds = region.seconds.get(thread, math.nan)
        if is_whole_program and active_seconds == 0:
            continue  # this group was never active
        seconds, share = math.nan, 1.0
        if active_seconds > 0:
            times = (each.seconds.get(thread, 0) for each in all_groups)
            seconds = sum(time for time in times if time > 0)
            share = active_seconds / seconds
        counts = {name: row.get(thread, math.nan) / share for name, row in region.counts.items()}
        calls = sum(each.calls.get(thread, 0) for each in all_groups) or 1.0
        fields = {"calls": calls, "seconds": seconds, "common_time": is_whole_program}
        # One thread of each socket reads its memory controllers, and the others show 0. As in our
        # logs, the first row gets their sum.
        for event in filter(is_memory_event, region.counts):
            del counts[event]
            if thread == threads[0]:
                counts[event] = sum(region.counts[event].values()) / share
                fields["host_seconds"] = seconds
        coverage = dict.fromkeys(counts, share) if share < 1 else {}
        callers = () if region.name == WHOLE_PROGRAM else None
        yield Row(block, region.name, thread, counts, fields, callers, coverage)


def _split_into_cells(path: Path, lines: list[str]) -> tuple[list[Cells], bool]:
    """The cells of each line that has any, and whether the output is cut off."""
    heading = _EVENT_TABLE.search("".join(lines))
    if not heading:
        return [], False
    separator = heading["separator"]
    table = [cells for line in lines if (cells := _cells(path, line, separator))]
    if separator == "|":
        return table, _ends_inside_box(lines)
    if _ends_inside_csv_row(lines[-1], separator, table):
        return table[:-1], True
    return table, _lacks_csv_rows(table)


def _cells(path: Path, line: str, separator: str) -> Cells:
    if separator == "|":
        # The text after the last bar is empty, or a cell that was cut short.
        cells = line.split("|")[1:-1] if line.lstrip().startswith("|") else [line]
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as fault:
            raise error("csv", path, fault) from None
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _ends_inside_box(lines: list[str]) -> bool:
    """Whether a boxed table is cut off. A complete one ends with values, and then a border."""
    *_, before, last = ["", *(line.strip() for line in lines if line.strip())]
    if last.startswith("+-"):
        follows_values = before.startswith("|") and not _THREAD.search(before)
        return not (follows_values and last.endswith("+"))
    return last.startswith(("|", "Region ", "Group "))


def _ends_inside_csv_row(last_line: str, separator: str, table: list[Cells]) -> bool:
    """Whether the file is cut off inside a count or a time. We ignore LIKWID's other numbers."""
    headings = [cells for cells in table if cells[0] in _TABLES]
    if not headings or separator not in last_line or last_line.endswith(("\n", "\r", separator)):
        return False
    is_of_counts = headings[-1][0] != "Metric" and "Sum" not in headings[-1]
    return is_of_counts or "Runtime" in last_line


def _lacks_csv_rows(table: list[Cells]) -> bool:
    """Whether the last table has fewer rows than its TABLE or STRUCT line announces."""
    announced = rows_left = 0.0
    for cells in table:
        if cells[0] in ("STRUCT", "TABLE"):
            announced, rows_left = float(cells[-1]) if cells[-1].isdecimal() else 0, math.inf
        elif len(cells) > 1:
            rows_left = announced if cells[0] in ("Event", "Metric") else rows_left - 1
    return rows_left > 0


def _parse_regions(path: Path, lines: list[Cells], raw: RawInput) -> list[Region]:
    has_markers = any(cells[0] == "call count" for cells in lines)
    regions = [Region(0, "1", "unnamed region" if has_markers else WHOLE_PROGRAM)]
    table, threads = "", list[int]()
    for cells in lines:
        region, label = regions[-1], cells[0]
        if heading := _HEADING.fullmatch(",".join(cells)):
            regions.append(_next_region(regions, heading["group"], heading["name"]))
            table = ""
        elif label in (*_TABLES, "TABLE", "STRUCT"):
            threads = [int(found[1]) for found in map(_THREAD.fullmatch, cells) if found]
            table = label if threads else ""  # the tables of statistics have no threads
            if table in ("Region Info", "Event") and region.counts:
                raise error("likwid without heading", path)
        elif label == "call count" and not threads:  # an excerpt that lost its heading
            region.calls = dict(enumerate(_value(path, cell, raw) for cell in cells[1:]))
        elif table and len(cells) == len(threads) + (2 if table == "Event" else 1):
            is_time = "Runtime" in label and "unhalted" not in label
            if table == "Metric" and not is_time:
                continue
            values = dict(zip(threads, [_value(path, c, raw) for c in cells[-len(threads) :]]))
            if is_time:
                region.seconds = region.seconds or values  # prefer Region Info's, which is exact
            elif label == "call count":
                region.calls = values
            elif table == "Event":
                event = _EVENTS.get(label, label)
                region.counts[event] = values
                if "KERNEL" in cells[1].upper():
                    raw.with_kernel.add(event)
        elif table == "Event" and len(cells) > 1 and re.fullmatch(r"[A-Z0-9_]+", label):
            add_notice(raw, "damaged likwid", path)
    return regions


def _next_region(earlier: list[Region], group: str, name: str | None) -> Region:
    """A region that comes again in the same group starts another execution of the program."""
    region = Region(earlier[-1].execution, group, name or WHOLE_PROGRAM)
    seen = {(each.execution, each.group, each.name) for each in earlier if each.counts}
    if (region.execution, region.group, region.name) in seen:
        region.execution += 1
    return region


def _value(path: Path, cell: str, raw: RawInput) -> float:
    if cell.lower() in _NO_VALUE:
        return math.nan
    if not _NUMBER.fullmatch(cell):
        raise error("reformatted", path, cell, "LIKWID writes a number")
    if float(cell) >= _WRAPPED:
        add_notice(raw, "damaged wrapped", path, cell)
        return math.nan
    return float(cell)
