"""Splits a large input into batches of files, and merges the batches' reduced rows.

A batch is read without knowing the others, so its pass numbers are provisional. Once the job's
passes are known, each unit (one rank in one pass) is kept, dropped or read again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Ints
from perf_helper.model.cpus import Cpu
from perf_helper.model.fields import NONE, find_rows
from perf_helper.model.notices import Notice
from perf_helper.model.profile import CallPath, CallTree, Profile, Tables
from perf_helper.readers.passes import Execution
from perf_helper.readers.raw_input import Block, RawInput, grouped

BATCH_BYTES = 48 << 20  # Smaller ones spend a fifth of the time on pandas' fixed costs.
_BYTES_PER_FILE = 4096  # what opening a file costs, as the bytes that could be read meanwhile

Reducer = Callable[[Profile], Tables]


class Unit(NamedTuple):
    """One rank in one pass."""

    pass_number: int
    rank: int
    blocks: list[Block]


@dataclass
class Batch:
    files: list[Path]
    # Once the job's passes are known: its CPU, and the passes with only the blocks to be read.
    cpu: Cpu | None = None
    passes: Mapping[int, Execution] | None = None


@dataclass
class Part:
    """The result of reading a batch. `profile` has only reduced rows, or is None if it is empty."""

    raw: RawInput
    executions: list[Execution]
    profile: Profile | None = None


def weight(file: Path) -> int:
    size = file.stat().st_size
    return _BYTES_PER_FILE + (8 * size if file.suffix == ".gz" else size)


def split(groups: Iterable[Iterable[Path]], weights: Mapping[Path, int]) -> Iterator[list[int]]:
    """Yields the indexes of the groups in each batch. The split does not depend on --jobs."""
    numbers: list[int] = []
    files: set[Path] = set()
    size = 0
    for number, group in enumerate(groups):
        if size >= BATCH_BYTES and files.isdisjoint(group):
            yield numbers
            numbers, files, size = [], set(), 0
        size += sum(weights[file] for file in set(group) - files)
        files.update(group)
        numbers.append(number)
    if numbers:
        yield numbers


def units_of(executions: Iterable[Execution]) -> list[Unit]:
    """The units that measured at least one section."""
    return [
        Unit(number, max(blocks[0].rank, 0), blocks)
        for number, execution in enumerate(executions)
        for blocks in grouped(execution.blocks, lambda block: max(block.rank, 0))
        if any(block.sections for block in blocks)
    ]


def batches_for(
    units: list[Unit], executions: list[Execution], cpu: Cpu, weights: Mapping[Path, int]
) -> list[Batch]:
    """Batches that read exactly these units. Each has whole ranks, and they are in rank order."""
    by_rank = grouped(sorted(units, key=lambda unit: unit.rank), lambda unit: unit.rank)
    files = [{block.path for unit in rank_units for block in unit.blocks} for rank_units in by_rank]
    batches = []
    for numbers in split(files, weights):
        blocks: dict[int, list[Block]] = defaultdict(list)
        for unit in (unit for number in numbers for unit in by_rank[number]):
            blocks[unit.pass_number] += unit.blocks
        passes = {key: replace(executions[key], blocks=blocks[key]) for key in sorted(blocks)}
        batches.append(Batch(sorted(set().union(*(files[each] for each in numbers))), cpu, passes))
    return batches


class Collector:
    """Merges the batches' results into one profile. Call `add` for each, and then `finish`."""

    def __init__(self) -> None:
        self._units: dict[Hashable, int] = {}  # each one's provisional pass number, by _identity
        self._unit_count = 0
        self._paths: dict[CallPath, int] = {}  # provisional numbers too
        self._tables: dict[str, _GrowingFrame] = defaultdict(_GrowingFrame)
        self._threads = _GrowingFrame()
        self._names: dict[int, tuple[str, ...]] = {}
        self._kinds: dict[int, str] = {}
        self._notices: dict[tuple[str, str], dict[int, None]] = defaultdict(dict)

    def add(self, part: Part) -> None:
        profile = part.profile
        if profile is None:
            return
        units = units_of(part.executions)
        first, self._unit_count = self._unit_count, self._unit_count + len(units)
        for number, unit in enumerate(units, first):
            self._units[_identity(unit, part.executions, profile.cpu)] = number
        keys = pd.DataFrame([unit[:2] for unit in units], columns=["pass", "rank"])
        paths = [self._paths.setdefault(path, len(self._paths)) for path in profile.tree.paths]

        def append(target: _GrowingFrame, table: pd.DataFrame) -> None:
            found = find_rows(keys, table, ["pass", "rank"])
            new = {"pass": np.where(found == NONE, NONE, found + first).astype(np.int32)}
            if "path" in table:
                new["path"] = np.array([*paths, NONE], np.int32)[table["path"]]
            target.append({**{str(name): table[name].array for name in table}, **new})

        for name, table in (profile.reduced or {}).items():
            append(self._tables[name], table)
        append(self._threads, profile.threads)
        for section, names in profile.names.items():
            self._names[section] = tuple(dict.fromkeys((*self._names.get(section, ()), *names)))
        self._kinds.update(profile.kinds)
        for notice in profile.notices:
            self._notices[notice.code, notice.text].update(dict.fromkeys(notice.sections))

    def units_to_reread(self, executions: list[Execution], cpu: Cpu) -> list[Unit]:
        """The units to read again: split across batches, or read with the wrong CPU or kinds."""
        units = units_of(executions)
        return [unit for unit in units if _identity(unit, executions, cpu) not in self._units]

    def finish(self, job: Profile, executions: list[Execution]) -> Profile:
        """Adds the reduced rows to `job`, a profile that has everything but rows."""
        passes = np.full(self._unit_count + 1, NONE, np.int32)
        for unit in units_of(executions):
            passes[self._units[_identity(unit, executions, job.cpu)]] = unit.pass_number
        tables = {}
        for name, table in sorted(self._tables.items()):
            columns = table.take(passes)
            if len(columns["pass"]) or not table.size:  # not if only rejected passes had rows
                tables[name] = columns
        with_paths = [columns for columns in tables.values() if "path" in columns]
        used = set().union(*(pd.unique(columns["path"]).tolist() for columns in with_paths))
        tree = CallTree(path for path, number in self._paths.items() if number in used)
        numbers = np.append(tree.numbers(self._paths), np.int32(NONE))
        for columns in with_paths:
            columns["path"] = numbers[columns["path"]]
        frames = {name: pd.DataFrame(columns, copy=False) for name, columns in tables.items()}
        sections = sorted(set(tree.section.tolist()))
        return replace(
            job,
            tree=tree,
            reduced=frames,
            threads=pd.DataFrame(self._threads.take(passes)),
            names={key: self._names[key] for key in sections if key in self._names},
            kinds={key: self._kinds[key] for key in sections},
            notices=[Notice(*key, tuple(ids)) for key, ids in self._notices.items()],
        )


def _identity(unit: Unit, executions: list[Execution], cpu: Cpu) -> Hashable:
    """A key of everything that a unit's rows depend on. If it changes, they are out of date."""
    blocks = frozenset(block.location for block in unit.blocks)
    return blocks, unit.rank, executions[unit.pass_number].kinds, cpu.name, cpu.midr


class _GrowingFrame:
    """Appends frames in place. `pandas.concat` at the end would need twice the memory."""

    def __init__(self) -> None:
        self.size = 0
        self._data: dict[str, bytearray] = defaultdict(bytearray)
        self._types: dict[str, Any] = {}
        self._texts: dict[str, dict[str, int]] = defaultdict(dict)  # the codes of text columns

    def append(self, columns: Mapping[str, Any]) -> None:
        self.size += len(columns["pass"])
        for name, column in columns.items():
            if isinstance(column, pd.Categorical):
                texts = self._texts[name]
                codes = [texts.setdefault(text, len(texts)) for text in column.categories]
                column = np.array([*codes, -1], np.int32)[column.codes]
            values = np.asarray(column)
            dtype = self._types.setdefault(name, values.dtype)
            if not np.can_cast(values.dtype, dtype):  # such as floats after integers
                self._types[name] = np.promote_types(values.dtype, dtype)
                earlier = np.frombuffer(self._data[name], dtype).astype(self._types[name])
                self._data[name] = bytearray(earlier.tobytes())
            self._data[name] += values.astype(self._types[name], copy=False).tobytes()

    def take(self, passes: Ints) -> dict[str, Any]:
        """The columns with their final passes, sorted by pass and rank. Empties the frame."""
        columns = {name: np.frombuffer(self._data.pop(name), t) for name, t in self._types.items()}
        columns["pass"] = passes[columns["pass"]]
        order = np.lexsort((columns["rank"], columns["pass"]))
        order = order[columns["pass"][order] != NONE]
        result: dict[str, Any] = {}
        for name in self._types:
            values = columns.pop(name)
            values[: len(order)] = values[order]
            result[name] = values[: len(order)]
        for name, texts in self._texts.items():
            column = pd.Categorical.from_codes(result[name], pd.Index(list(texts), dtype=object))
            result[name] = column.reorder_categories(sorted(texts))
        return result
