"""What the readers gather from files, before it is grouped into passes and added up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import TypeVar

import numpy as np

from perf_helper.model.arrays import Floats, Ints, known
from perf_helper.model.notices import Notice
from perf_helper.model.record import NONE, ROW_COLUMNS, Message, section_ids

# A table. Integers that a row lacks are NONE, floats are NaN, and texts are codes.
Columns = dict[str, Floats]
Item = TypeVar("Item")

WHOLE_PROGRAM = "all"  # fapp's name for that section, which the other tools' readers share


@dataclass(eq=False)
class Block:
    """One phase of one process."""

    path: Path
    rank: int = NONE
    keys: dict[str, str] = field(default_factory=dict)  # as on a log's `begin` line
    events: list[dict[str, str]] = field(default_factory=list)  # as on its `event` lines
    notes: list[Message] = field(default_factory=list)
    label: str = ""  # what another tool calls its pass
    position: int = 0  # where it begins in its file
    lost_rows: bool = False
    bare: bool = False
    is_in_section: bool = False  # it was written while a section was open
    number: int = NONE  # its place in `Parts.blocks`

    def value(self, key: str, default: float = np.nan) -> float:
        """A key's number."""
        try:
            return float(self.keys[key])
        except (KeyError, ValueError):
            return default


class Vocabulary:
    """Gives each distinct text a code, so that columns hold only numbers."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._lock = Lock()

    def encode(self, texts: Iterable[str]) -> Ints:
        with self._lock:
            codes = [self._codes.setdefault(each, len(self._codes)) for each in texts]
        return np.array(codes, np.int32)

    def decoded(self) -> list[str]:
        return list(self._codes)


@dataclass
class Tables:
    """`lines` has a block, a thread and the keys of a log's section and path lines.

    A line without a section is a path alone. The others have the columns line, event and value.
    """

    lines: Columns = field(default_factory=dict)
    counts: Columns = field(default_factory=dict)
    self_counts: Columns = field(default_factory=dict)
    coverage: Columns = field(default_factory=dict)

    @property
    def readings(self) -> list[Columns]:
        return [self.counts, self.self_counts, self.coverage]

    def keep(self, wanted: Ints) -> None:
        """Drop the lines outside a mask, and their counts."""
        if wanted.all():
            return
        numbers = (np.cumsum(wanted) - 1).astype(np.int32)
        self.lines = select(self.lines, wanted)
        for table in filter(None, self.readings):
            table.update(select(table, wanted[table["line"]]))
            table["line"] = numbers[table["line"]]


@dataclass(frozen=True)
class Row:
    """One region on one thread, as another tool gives it."""

    block: Block
    name: str
    thread: int
    counts: dict[str, float]
    keys: dict[str, float]  # columns of the record's rows
    inside: tuple[str, ...] | None = None  # the regions around it, if they are known
    coverage: Mapping[str, float] = field(default_factory=dict)


class Parts:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.tables: list[Tables] = []
        self.spellings, self.texts = Vocabulary(), Vocabulary()
        self.notices: list[Notice] = []
        self.with_kernel: set[str] = set()

    def add_block(self, block: Block) -> Block:
        block.number = len(self.blocks)
        self.blocks.append(block)
        return block

    def add_foreign_block(
        self, path: Path, content: Hashable, label: str, rank: int, keys: Mapping[str, str]
    ) -> Block:
        """For another tool's file. Its content names its run, so that a copy counts once."""
        run = f"{hash(content) % 2**64:016x}"
        identity = {"run": run, "pass": label, "process": f"{run}.{label}.{rank}"}
        return self.add_block(Block(path, rank, {**identity, **keys}, label=label or path.name))

    def add_rows(self, rows: list[Row]) -> None:
        if not rows:
            return
        ids = section_ids(row.name for row in rows)
        paths = [
            "/".join(str(ids[name]) for name in (*row.inside, row.name))
            if row.inside is not None
            else ""
            for row in rows
        ]
        lines: Columns = {
            "block": np.array([row.block.number for row in rows], np.int32),
            "section": np.array([ids[row.name] for row in rows], np.int32),
            "thread": np.array([row.thread for row in rows], np.int32),
            "name": self.texts.encode(row.name for row in rows),
            "path": np.where([bool(path) for path in paths], self.texts.encode(paths), NONE),
        }
        for key in rows[0].keys:
            blank, kind = (np.nan, float) if ROW_COLUMNS[key] is float else (NONE, int)
            lines[key] = np.array([row.keys.get(key, blank) for row in rows], kind)
        counts = self._readings([row.counts for row in rows])
        self.tables.append(Tables(lines, counts, {}, self._readings([r.coverage for r in rows])))

    def _readings(self, by_line: list[Mapping[str, float]]) -> Columns:
        table = {
            "line": np.repeat(np.arange(len(by_line)), [len(each) for each in by_line]),
            "event": self.spellings.encode(event for each in by_line for event in each),
            "value": np.array([value for each in by_line for value in each.values()], float),
        }
        return select(table, known(table["value"]))


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def select(table: Columns, rows: Ints) -> Columns:
    return {key: column[rows] for key, column in table.items()}


def size_of(table: Columns) -> int:
    return len(next(iter(table.values()), ()))


def column_of(table: Columns, key: str, kind: type = float) -> Floats:
    """A column, which says nothing if the table lacks it."""
    if key in table:
        return table[key]
    return np.full(size_of(table), np.nan) if kind is float else np.full(size_of(table), NONE, "i4")


def concatenate(tables: list[Columns]) -> Columns:
    """Empties the tables as it goes, to hold only one column twice."""
    kinds = {key: column.dtype.kind for table in tables for key, column in table.items()}
    pieces = defaultdict(list)
    for table in tables:
        for key, kind in kinds.items():
            pieces[key].append(column_of(table, key, float if kind == "f" else int))
        table.clear()
    return {key: np.concatenate(pieces.pop(key)) for key in kinds}


def join(several: list[Tables]) -> Tables:
    """One set of tables from several, which it empties."""
    first = 0
    for tables in several:
        for table in filter(None, tables.readings):
            table["line"] = (table["line"] + first).astype(np.int32)
        first += size_of(tables.lines)
    readings = zip(*(tables.readings for tables in several))
    lines = concatenate([tables.lines for tables in several])
    return Tables(lines, *(concatenate(list(tables)) for tables in readings))


def whole_number(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else NONE
