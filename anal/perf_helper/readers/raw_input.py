"""What the readers gather from files, before it is grouped into passes and added up."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Ints
from perf_helper.model.fields import COUNT, COVERAGE, KINDS, NONE, concat
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.profile import OWN_TOOL, Message, section_ids
from perf_helper.samples.tally import Tally

Item = TypeVar("Item")

_PATH = re.compile(r"1?[0-9]{1,9}(/1?[0-9]{1,9})*")  # of ids that fit in 32 bits
WHOLE_PROGRAM = "all"  # fapp's name for that section, which the other tools' readers share


class Section(NamedTuple):
    id: int
    kind: str
    name: str


@dataclass(eq=False)
class Block:
    """One process's part of a log, from perf_initialize to perf_finalize (a phase)."""

    path: Path
    rank: int = NONE
    keys: dict[str, str] = field(default_factory=dict)  # as on a log's `begin` line
    events: list[dict[str, str]] = field(default_factory=list)  # as on its `event` lines
    partners: list[dict[str, str]] = field(default_factory=list)  # and its `partners` lines
    samples: list[dict[str, str]] = field(default_factory=list)  # until they are added up
    messages: list[Message] = field(default_factory=list)
    label: str = ""  # what another tool calls its pass
    position: int = 0  # where it begins in its file
    lost_rows: bool = False
    bare: bool = False  # it has only count lines
    number: int = NONE  # its index in `RawInput.blocks`

    # A summary of its lines. It is enough to group blocks into passes once the lines are gone.
    counted: frozenset[str] = frozenset()  # events, as the input spells them
    sections: frozenset[Section] = frozenset()
    threads: int = 0
    has_open_call: bool = False
    checksum: float = 0  # the same for copies of a block

    @property
    def location(self) -> Hashable:
        """A key that identifies the block when its file is read a second time."""
        return str(self.path), self.position, self.keys.get("block"), self.bare

    @property
    def pass_label(self) -> str:
        """What the input calls its pass, if anything. `run` writes PASS.REPEAT.ATTEMPT."""
        if self.label or "pass" not in self.keys:
            return self.label
        number, repeat, *_ = f"{self.keys['pass']}.1".split(".")
        return f"pass {number}" if repeat == "1" else f"pass {number}, repeat {repeat}"

    def value(self, key: str, default: float = math.nan) -> float:
        """The value of one of `keys`, as a number."""
        try:
            return float(self.keys[key])
        except (KeyError, ValueError):
            return default


@dataclass(frozen=True)
class Row:
    """One section on one thread, as another tool gives it."""

    block: Block
    name: str
    thread: int
    counts: dict[str, float]
    keys: dict[str, float]  # any of ROW_FIELDS
    inside: tuple[str, ...] | None = None  # the sections around it, if they are known
    coverage: Mapping[str, float] = field(default_factory=dict)


class RawInput:
    """A frame of lines has the columns block, thread, section, name and path (as text).

    It may have any of ROW_FIELDS and of the columns of events, with NaN where a line lacks one.
    A line whose section is NONE describes a call path alone.
    """

    def __init__(self, notices: list[Notice]) -> None:
        self.blocks: list[Block] = []
        self.lines: list[pd.DataFrame] = []
        self.threads: list[pd.DataFrame] = []  # with the column block and any of THREAD_FIELDS
        self.descriptions: set[tuple[tuple[str, str], ...]] = set()  # see Profile
        self.samples = Tally()
        self.notices = list(notices)
        self.faults: dict[str, list[Path]] = defaultdict(list)  # files, by the key of a notice
        self.with_kernel: set[str] = set()
        self.tool = OWN_TOOL
        self._foreign_lines: list[dict[str, Any]] = []

    def add_block(self, block: Block) -> Block:
        block.number = len(self.blocks)
        self.blocks.append(block)
        return block

    def extend(self, other: RawInput) -> None:
        """Takes over all but the lines of what was gathered from later files."""
        for block in other.blocks:
            self.add_block(block)
        self.descriptions |= other.descriptions
        self.samples.extend(other.samples)
        self.notices += other.notices
        for key, paths in other.faults.items():
            self.faults[key] += paths

    def fault_notices(self) -> list[Notice]:
        """A notice for each kind of fault. If a file has one faulty rank, it names that rank."""
        labels = {}
        faulty = (block for block in self.blocks if block.lost_rows)
        for block, *others in grouped(faulty, lambda block: block.path):
            if not others and block.rank != NONE and block.pass_label:
                labels[block.path] = f"{block.path} (rank {block.rank} in {block.pass_label})"
        return [
            notice(key, some_of(labels.get(path, path) for path in paths))
            for key, paths in sorted(self.faults.items())
        ]

    def add_foreign_block(
        self, path: Path, content: Hashable, label: str, rank: int, keys: Mapping[str, str]
    ) -> Block:
        """For another tool's file. The run id is a hash of `content`, so a copy counts once."""
        run = f"{hash(content) % 2**64:016x}"
        identity = {"run": run, "pass": label, "process": f"{run}.{label}.{rank}"}
        return self.add_block(Block(path, rank, {**identity, **keys}, label=label or path.name))

    def add_rows(self, rows: list[Row]) -> None:
        numbered = section_ids((row.name, "section") for row in rows)
        ids = {name: number for (name, _), number in numbered.items()}
        for row in rows:
            names = () if row.inside is None else (*row.inside, row.name)
            line = {
                "block": row.block.number,
                "thread": row.thread,
                "section": ids[row.name],
                "kind": "program" if row.name == WHOLE_PROGRAM else "section",
                "name": row.name,
                "path": "/".join(str(ids[name]) for name in names) or None,
                **{key: float(value) for key, value in row.keys.items()},
                **{COUNT + event: float(value) for event, value in row.counts.items()},
                **{COVERAGE + event: share for event, share in row.coverage.items()},
            }
            self._foreign_lines.append(line)

    @property
    def has_lines(self) -> bool:
        return bool(self._foreign_lines) or any(map(len, self.lines))

    def take_lines(self) -> pd.DataFrame:
        """All lines in one frame. They leave this object, so that their memory can be freed."""
        frames, self.lines = self.lines, []
        if self._foreign_lines:
            frames.append(pd.DataFrame(self._foreign_lines).dropna(axis=1, how="all"))
        lines = concat(frames)
        for name in ("kind", "name", "path"):
            lines[name] = pd.Categorical(lines[name] if name in lines else [None] * len(lines))
        damaged = [each for each in lines["path"].cat.categories if not _PATH.fullmatch(each)]
        lines["path"] = lines["path"].cat.remove_categories(damaged)
        return lines


def sections_of(lines: pd.DataFrame) -> tuple[list[Section], Ints]:
    """The distinct sections, and each line's index among them."""
    kinds, names = (cast(pd.Categorical, lines[key].array) for key in ("kind", "name"))
    kind_texts = [*(each if each in KINDS else "section" for each in kinds.categories), "section"]
    name_texts = [*names.categories, ""]  # the last entries serve missing values
    ids = lines["section"].to_numpy(np.int64)
    codes = pd.factorize((ids * len(name_texts) + names.codes) * len(kind_texts) + kinds.codes)[0]
    examples = np.zeros(codes.max(initial=-1) + 1, int)
    examples[codes] = np.arange(len(codes))
    found = zip(*(each[examples].tolist() for each in (ids, kinds.codes, names.codes)))
    return [Section(key, kind_texts[kind], name_texts[name]) for key, kind, name in found], codes


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def whole_number(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else NONE
