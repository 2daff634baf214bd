"""Reads the CSV files of Fujitsu's `fapp -A -Icpupa -tcsv`. Each file is one pass."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import notice
from perf_helper.model.record import NONE
from perf_helper.readers.parts import RESAVED, WHOLE_PROGRAM, Block, Parts, Row, whole_number

TOOL = "fapp"
_LABEL = re.compile(r'LABEL-FAPP-[a-z-]+"? *([,;\t|])')
_EVENT = re.compile(r"0x[0-9a-f]+", re.IGNORECASE)
_NEEDED = ("Level", "Process", "Thread", "Region_name", "Region_number", "Call", "CNTVCT")

Table = list[dict[str, str]]


def recognises(text: str) -> bool:
    return bool(_LABEL.search(text))


def read(path: Path, text: str, parts: Parts) -> None:
    # Files that were joined end to end each start with this label.
    first, *others = re.split(r"(?m)^(?=[^\w\n]*LABEL-FAPP-info)", text)
    for piece in others or [first]:
        _read_pass(path, piece, parts)


def _read_pass(path: Path, text: str, parts: Parts) -> None:
    tables, is_whole = _tables(path, text)
    threads = [each for each in tables["FAPP-cpupa"] if each.get("Level") == "Thread"]
    if not threads or not all(label in threads[0] for label in _NEEDED):
        raise PerfHelperError(
            f"{path} is from fapp, but has no counts by thread. Measure with -Hevent=pa1 or "
            "-Hevent_raw, and convert with `fapp -A -Icpupa -tcsv`."
        )
    info = {each.get("Name"): each.get("Value", "") for each in tables["FAPP-info"]}
    frequency = _number(path, info.get("Timer clock frequency", "-"))
    if not frequency > 0:
        raise PerfHelperError(f"{path} lacks fapp's `Timer clock frequency`, so it has no times.")
    if any(_index(path, each.get("Spawn", "0")) for each in threads):
        raise PerfHelperError(f"{path} has spawned MPI processes, which are not supported.")

    places = {(each.get("Process"), each.get("Thread")): each for each in tables["FAPP-core"]}
    has_ranks = "MPI" in info.get("Type of program", "")
    keys = {"cpu": "a64fx", "sve_bits": info.get("Vector length", "")}
    events = {label: label for label in threads[0] if _EVENT.fullmatch(label)}
    if "0x0011" not in events:
        events["PMCCNTR"] = "0x0011"
    blocks: dict[str, Block] = {}
    rows = []
    for line in threads:
        process, place = line["Process"], places.get((line["Process"], line["Thread"]), {})
        if process not in blocks:
            rank = _index(path, process) if has_ranks or process != "0" else NONE
            own = {**keys, "host": place.get("Node", "")}
            blocks[process] = parts.add_foreign_block(path, text, "", rank, own)
        counts = {event: _number(path, line.get(label, "-")) for label, event in events.items()}
        values = {
            "calls": _number(path, line["Call"]),
            "seconds": _number(path, line["CNTVCT"]) / frequency,
            "node": whole_number(place.get("CMG", "")),
        }
        name = _section_name(line["Region_name"], line["Region_number"])
        rows.append(Row(blocks[process], name, _index(path, line["Thread"]), counts, values))

    if not is_whole or _lacks_threads(tables):
        parts.notices.append(notice("cut-off tool", path))
        for block in blocks.values():
            block.lost_rows = True
    parts.add_rows(_nested(rows))


def _section_name(name: str, number: str) -> str:
    """As our own fapp_start names it, so that `diff` matches the two."""
    return name if (name, number) == (WHOLE_PROGRAM, "0") else f"{name} {number}"


def _tables(path: Path, text: str) -> tuple[dict[str, Table], bool]:
    """The rows of each type, by their labels. Also gives whether none of them is cut short."""
    label = _LABEL.search(text)
    lines = [line for line in text.splitlines() if "FAPP-" in line]
    whole = [line for line in lines if line.count('"') % 2 == 0]
    is_whole = len(whole) == len(lines)
    labels: dict[str, list[str]] = {}
    tables: dict[str, Table] = defaultdict(list)
    try:
        for cells in csv.reader(whole, delimiter=label[1] if label else ",", skipinitialspace=True):
            kind, *values = "\n".join(cell.strip() for cell in cells).strip().split("\n")
            if kind.startswith("LABEL-"):
                labels[kind.removeprefix("LABEL-")] = values
            elif len(values) < len(labels.get(kind, ())) and kind == "FAPP-cpupa":
                is_whole = False
            elif kind in labels:
                tables[kind].append(dict(zip(labels[kind], values)))
    except csv.Error as error:
        raise PerfHelperError(f"{path} is not valid CSV: {error}.") from None
    return tables, is_whole


def _lacks_threads(tables: dict[str, Table]) -> bool:
    """Each region of a process is timed, and its Process row sums the calls of its threads."""
    unexplained: dict[tuple[str, ...], int] = defaultdict(int)
    for line in tables["FAPP-cpupa"]:
        sign = {"Process": 1, "Thread": -1}.get(line["Level"], 0)
        region = (line["Process"], line["Region_name"], line["Region_number"])
        unexplained[region] += sign * whole_number(line["Call"])
    timed = {
        tuple(each.get(label, "") for label in ("Process", "Name", "Number"))
        for each in tables["FAPP-time-stat"]
    }
    return max(unexplained.values()) > 0 or not timed <= set(unexplained)


def _number(path: Path, text: str) -> float:
    if text in ("-", ""):
        return float("nan")
    if not re.fullmatch(r"[0-9]{1,20}", text):
        raise PerfHelperError(f"{path} has {text!r} where fapp writes a whole number. {RESAVED}")
    return float(text)


def _index(path: Path, text: str) -> int:
    if whole_number(text) == NONE:
        raise PerfHelperError(
            f"{path} has {text!r} where fapp numbers a process or thread. {RESAVED}"
        )
    return int(text)


def _nested(rows: list[Row]) -> list[Row]:
    """fapp records no nesting, but its region `all` is around the others.

    They are placed side by side in it, unless their times show that they enclose each other.
    """
    left: dict[tuple[Block, int], float] = defaultdict(float)
    for row in rows:
        is_outermost = row.name == WHOLE_PROGRAM
        left[row.block, row.thread] += row.keys["seconds"] * (1 if is_outermost else -1)
        if is_outermost and row.keys["seconds"] > row.block.value("wall_seconds", 0):
            row.block.keys["wall_seconds"] = str(row.keys["seconds"])
    inside = (WHOLE_PROGRAM,) if min(left.values()) >= 0 else None
    return [replace(row, inside=() if row.name == WHOLE_PROGRAM else inside) for row in rows]
