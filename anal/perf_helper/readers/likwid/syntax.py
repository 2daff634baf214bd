"""The two forms that likwid-perfctr prints: tables, and CSV with -O."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import notice
from perf_helper.readers.parts import RESAVED, WHOLE_PROGRAM, Parts, whole_number

_SIGNATURE = re.compile(r'Event[" ]*([|,;\t])[" ]*Counter[" ]*\1')
_HEADING = re.compile(r"(?:TABLE,)?(?:Region (.+?), ?)?Group (\d+)(?:: .*| Raw,.*)")
_THREAD = re.compile(r"(?:HWThread|[Cc]ore) (\d{1,9})")
# A spreadsheet writes a capital E, and usually fewer than LIKWID's six decimals.
_NUMBER = re.compile(r"\d+(\.\d+)?(e[-+]\d+)?|\d\.\d{6,}E[-+]\d+")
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
class Region:
    """One region in one group."""

    run: int
    group: str
    name: str
    seconds: ByThread = field(default_factory=dict)
    calls: ByThread = field(default_factory=dict)
    counts: dict[str, ByThread] = field(default_factory=dict)


def recognises(text: str) -> bool:
    return ("Counter" in text and bool(_SIGNATURE.search(text))) or "\nCPU clock:" in text


def parse(path: Path, lines: list[str], parts: Parts) -> tuple[list[Region], bool]:
    """The regions that have counts, and whether the output is cut off."""
    signature = _SIGNATURE.search("".join(lines))
    if not signature:
        return [], False
    separator = signature[1]
    table = list(_cells(path, lines, separator))
    if separator == "|":
        is_cut = _ends_in_table(lines)
    elif _may_lack_digits(lines[-1], separator, table):
        is_cut, table = True, table[:-1]
    else:
        is_cut = _lacks_rows(table)
    return [each for each in _regions(path, table, parts) if each.counts], is_cut


def no_counts(path: Path, text: str) -> PerfHelperError:
    if _SIGNATURE.search(text):
        advice = (
            "It is cut off, is from likwid-mpirun, or has other text before each line than a "
            "launcher's rank."
        )
    else:
        advice = (
            "Use the output of likwid-perfctr without -t. With -m, the program must call the "
            "markers."
        )
    return PerfHelperError(
        f"{path} is from LIKWID, but has no table of events by hardware thread. {advice}"
    )


def _ends_in_table(lines: list[str]) -> bool:
    """A whole table ends with a row of values, and then a border."""
    *_, before, last = ["", *(line.strip() for line in lines if line.strip())]
    if last.startswith("+-"):
        follows_values = before.startswith("|") and not _THREAD.search(before)
        return not (follows_values and last.endswith("+"))
    return last.startswith(("|", "Region ", "Group "))


def _lacks_rows(table: list[list[str]]) -> bool:
    """With -O, the line that opens a table ends with its number of rows."""
    announced, due = 0, 0.0
    for cells in table:
        if cells[0] in ("STRUCT", "TABLE"):
            announced, due = whole_number(cells[-1]), math.inf
        elif len(cells) > 1:
            due = announced if cells[0] in ("Event", "Metric") else due - 1
    return due > 0


def _may_lack_digits(last_line: str, separator: str, table: list[list[str]]) -> bool:
    """Whether the file ends in the middle of a row that is used. A last metric is not."""
    headings = [cells for cells in table if cells[0] in ("Region Info", "Event", "Metric")]
    if not headings or separator not in last_line or last_line.endswith(("\n", "\r", separator)):
        return False
    is_of_counts = headings[-1][0] != "Metric" and "Sum" not in headings[-1]
    return is_of_counts or "Runtime" in last_line


def _regions(path: Path, lines: list[list[str]], parts: Parts) -> list[Region]:
    is_marked = any(cells[0] == "call count" for cells in lines)
    regions = [Region(0, "1", _UNNAMED if is_marked else WHOLE_PROGRAM)]
    table, threads = "", list[int]()
    for cells in lines:
        region, label = regions[-1], cells[0]
        if heading := _HEADING.fullmatch(",".join(cells)):
            name, group = heading[1] or WHOLE_PROGRAM, heading[2]
            # A region that comes again in its group is of another run.
            seen = {(e.group, e.name) for e in regions if e.run == region.run and e.counts}
            regions.append(Region(region.run + ((group, name) in seen), group, name))
            table = ""
        elif label in ("Region Info", "Event", "Metric", "TABLE", "STRUCT"):
            threads = [int(found[1]) for found in map(_THREAD.fullmatch, cells) if found]
            table = label if threads else ""  # the tables of statistics have none
            if table in ("Region Info", "Event") and region.counts:
                raise PerfHelperError(
                    f"{path} has a table without its `Group` heading. If several ranks wrote it "
                    "at once, label them with `mpirun --tag-output` or `srun --label`."
                )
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


def _cells(path: Path, lines: list[str], separator: str) -> Iterator[list[str]]:
    """Of each line that has any, without the empty ones that pad it."""
    for line in lines:
        if separator == "|":
            # The text after the last bar is empty, or a cell that was cut short.
            cells = line.split("|")[1:-1] if line.lstrip().startswith("|") else [line]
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
