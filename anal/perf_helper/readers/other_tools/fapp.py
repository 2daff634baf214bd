"""Reads the CSV files of Fujitsu's `fapp -A -Icpupa -tcsv`. Each file is one pass.

A file holds several tables. Each line starts with its table's name, and the line
`LABEL-<name>` gives that table's columns.
"""

from __future__ import annotations

import csv
import math
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from perf_helper.model.fields import NONE
from perf_helper.readers.other_tools.common import add_notice, error
from perf_helper.readers.raw_input import WHOLE_PROGRAM, Block, RawInput, Row, whole_number

_LABEL = re.compile(r'LABEL-FAPP-[a-z-]+"? *(?P<separator>[,;\t|])')
_EVENT = re.compile(r"0x[0-9a-f]+", re.IGNORECASE)
_CYCLES = "0x0011"
_COUNTS = "FAPP-cpupa"
_NEEDED = ("Level", "Process", "Thread", "Region_name", "Region_number", "Call", "CNTVCT")

Table = list[dict[str, str]]


def recognises(text: str) -> bool:
    return bool(_LABEL.search(text))


def read(path: Path, text: str, raw: RawInput) -> None:
    # Files that were joined end to end each start with this label.
    preamble, *files = re.split(r"(?m)^(?=[^\w\n]*LABEL-FAPP-info)", text)
    for file in files or [preamble]:
        _read_pass(path, file, raw)


def _read_pass(path: Path, text: str, raw: RawInput) -> None:
    tables, has_short_lines = _parse_tables(path, text)
    lines = [line for line in tables[_COUNTS] if line.get("Level") == "Thread"]
    if not lines or not all(label in lines[0] for label in _NEEDED):
        raise error("fapp without threads", path)
    info = {line.get("Name"): line.get("Value", "") for line in tables["FAPP-info"]}
    timer_hz = _number(path, info.get("Timer clock frequency", "-"))
    if not timer_hz > 0:
        raise error("fapp without timer", path)
    if any(_index(path, line.get("Spawn", "0")) for line in lines):
        raise error("fapp with spawn", path)

    cores = {(line.get("Process"), line.get("Thread")): line for line in tables["FAPP-core"]}
    has_ranks = "MPI" in info.get("Type of program", "")
    machine = {"cpu": "a64fx", "sve_bits": info.get("Vector length", "")}
    columns = {label: label for label in lines[0] if _EVENT.fullmatch(label)}
    columns.setdefault(_CYCLES, "PMCCNTR")
    blocks: dict[str, Block] = {}
    rows = []
    for line in lines:
        process, core = line["Process"], cores.get((line["Process"], line["Thread"]), {})
        if process not in blocks:
            rank = _index(path, process) if has_ranks or process != "0" else NONE
            keys = {**machine, "host": core.get("Node", "")}
            blocks[process] = raw.add_foreign_block(path, text, "", rank, keys)
        counts = {event: _number(path, line.get(label, "-")) for event, label in columns.items()}
        fields = {
            "calls": _number(path, line["Call"]),
            "seconds": _number(path, line["CNTVCT"]) / timer_hz,
            "node": whole_number(core.get("CMG", "")),
        }
        name = _section_name(line["Region_name"], line["Region_number"])
        rows.append(Row(blocks[process], name, _index(path, line["Thread"]), counts, fields))

    if has_short_lines or _lacks_lines(tables):
        add_notice(raw, "cut-off", path)
        for block in blocks.values():
            block.lost_rows = True
    raw.add_rows(_nest_in_whole_program(rows))


def _section_name(name: str, number: str) -> str:
    """The name that our own fapp_start gives, so that `diff` matches the two."""
    return name if (name, number) == (WHOLE_PROGRAM, "0") else f"{name} {number}"


def _parse_tables(path: Path, text: str) -> tuple[dict[str, Table], bool]:
    """The tables by name, and whether some line was cut short."""
    first_label = _LABEL.search(text)
    separator = first_label["separator"] if first_label else ","
    lines = [line for line in text.splitlines() if "FAPP-" in line]
    whole_lines = [line for line in lines if line.count('"') % 2 == 0]
    has_short_lines = len(whole_lines) < len(lines)
    labels: dict[str, list[str]] = {}
    tables: dict[str, Table] = defaultdict(list)
    try:
        for cells in csv.reader(whole_lines, delimiter=separator, skipinitialspace=True):
            # A spreadsheet pads rows with empty cells, which the outer strip removes.
            name, *values = "\n".join(cell.strip() for cell in cells).strip().split("\n")
            if name.startswith("LABEL-"):
                labels[name.removeprefix("LABEL-")] = values
            elif name == _COUNTS and len(values) < len(labels.get(name, ())):
                has_short_lines = True
            elif name in labels:
                tables[name].append(dict(zip(labels[name], values)))
    except csv.Error as fault:
        raise error("csv", path, fault) from None
    return tables, has_short_lines


def _lacks_lines(tables: dict[str, Table]) -> bool:
    """In a whole file every timed region has counts, and its threads' calls add up to its own."""
    missing_calls: dict[tuple[str, ...], int] = defaultdict(int)
    for line in tables[_COUNTS]:
        sign = {"Process": 1, "Thread": -1}.get(line["Level"], 0)
        region = (line["Process"], line["Region_name"], line["Region_number"])
        missing_calls[region] += sign * whole_number(line["Call"])
    timed = {
        tuple(line.get(label, "") for label in ("Process", "Name", "Number"))
        for line in tables["FAPP-time-stat"]
    }
    return max(missing_calls.values()) > 0 or not timed <= set(missing_calls)


def _number(path: Path, text: str) -> float:
    if text in ("-", ""):
        return math.nan
    if not re.fullmatch(r"[0-9]{1,20}", text):
        raise error("reformatted", path, text, "fapp writes a whole number")
    return float(text)


def _index(path: Path, text: str) -> int:
    if whole_number(text) == NONE:
        raise error("reformatted", path, text, "fapp numbers a process or thread")
    return int(text)


def _nest_in_whole_program(rows: list[Row]) -> list[Row]:
    """fapp records no nesting, but its region `all` encloses the others.

    They become its children if their times fit in it side by side. If not, some enclose
    others, and their callers stay unknown.
    """
    time_left: dict[tuple[Block, int], float] = defaultdict(float)
    for row in rows:
        seconds = row.keys["seconds"]
        is_whole_program = row.name == WHOLE_PROGRAM
        time_left[row.block, row.thread] += seconds if is_whole_program else -seconds
        if is_whole_program and seconds > row.block.value("wall_seconds", 0):
            row.block.keys["wall_seconds"] = str(seconds)
    callers = (WHOLE_PROGRAM,) if min(time_left.values()) >= 0 else None
    return [replace(row, inside=() if row.name == WHOLE_PROGRAM else callers) for row in rows]
