"""The record: what was measured, in the one form that every reader gives and analysis takes.

In every frame, an integer that the input does not give is NONE, a float is NaN and a text is
empty. Text columns are categorical. `pass` indexes `Record.passes`, and `rank` is 0 without MPI.
Flags are 1 where set. docs/log-format.md explains the columns that are named after a log's keys.

`rows` has one row for each pass, section, rank and thread, sorted in that order. The phases and
processes of one rank are already added up. Its columns are ROW_COLUMNS. A row with `summed` set is
another tool's total over an unknown number of threads: `seconds` is the time that passed, and
`thread_seconds` the time that those threads ran, if it is known. With `common_time` set, the tool
timed the run and not the thread, so `seconds` serves for rates and says nothing of balance.

`paths` has one row for each pass, call path, rank and thread, sorted in that order. Its columns are
PATH_COLUMNS. `path` indexes `Record.call_paths`, and `section` is that path's last id. A thread's
paths add up to its row, except that a section whose callers are unknown has no paths. A prefix of
a path may have no row. `first` and `last` count from the earliest `began` of the rank in the pass.

`processes` has one row for each pass and process, whether or not it measured a section. Its columns
are PROCESS_COLUMNS. Over a process's phases, `began` is the first, and the times are sums.

`absent` has a row (pass, section, rank) wherever a sum over ranks lacks a part: the rank has the
section in another pass only, or the rank is part of the job and left no results. Of the
latter, the first SILENT_RANKS_LISTED are listed.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints
from perf_helper.model.cpus import Cpu
from perf_helper.model.events import Event, event_table
from perf_helper.model.notices import Notice

NONE = -1
TIME_ONLY = "time-only"  # the `gap` of a row that was timed without reading counters
OWN_TOOL = "perf_helper"
SILENT_RANKS_LISTED = 100
FIRST_NAMED_ID = 100
_NAMED_IDS = 999_999_900

Columns = Mapping[str, type]

# Under --auto: the time at OpenMP barriers and in MPI, with that of nested sections.
# The rank's own totals are on one of its threads, and are 0 on the others.
RANK_MPI_COLUMNS = ("rank_mpi_seconds", "rank_mpi_calls")
WAIT_COLUMNS = ("wait_seconds", "mpi_seconds", "mpi_calls", *RANK_MPI_COLUMNS)
ROW_COLUMNS: Columns = {
    **dict.fromkeys(["pass", "section", "rank", "thread", "node", "set", "parent"], int),
    **dict.fromkeys(["open", "team", "dropped", "summed", "common_time"], int),
    **dict.fromkeys(["calls", "missed", "seconds", "self_seconds", "host_seconds"], float),
    **dict.fromkeys(["pair_ns", "thread_seconds", *WAIT_COLUMNS], float),
    **dict.fromkeys(["name", "self", "gap", "parents", "host"], str),
}
PATH_COLUMNS: Columns = {
    **dict.fromkeys(["pass", "path", "section", "rank", "thread", "serial"], int),
    **dict.fromkeys(["calls", "reentries", "seconds", "open_seconds"], float),
    **dict.fromkeys(["shortest", "longest", "first", "last"], float),
    **dict.fromkeys(["team_seconds", "other_cpu_seconds", "probed_seconds", *WAIT_COLUMNS], float),
}
PROCESS_COLUMNS: Columns = {
    **dict.fromkeys(["pass", "rank", "ranks", "team_size", "signal", "snapshot"], int),
    **dict.fromkeys(["began", "wall_seconds", "cpu_seconds", "pair_ns"], float),
    **dict.fromkeys(["run", "process", "host", "wait"], str),
}
ABSENT_COLUMNS: Columns = dict.fromkeys(["pass", "section", "rank"], int)


def frame(columns: Columns, given: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A frame with exactly these columns. Those that are not given say nothing."""
    given = given or {}
    size = len(next(iter(given.values()), ()))
    blanks: dict[type, Any] = {
        int: lambda: np.full(size, NONE, np.int32),
        float: lambda: np.full(size, np.nan),
        str: lambda: pd.Categorical.from_codes(np.zeros(size, np.int8), pd.Index([""])),
    }
    converters: dict[type, Any] = {
        int: lambda values: np.asarray(values, np.int32),
        float: lambda values: np.asarray(values, float),
        str: pd.Categorical,
    }
    data = {
        key: converters[kind](given[key]) if key in given else blanks[kind]()
        for key, kind in columns.items()
    }
    return pd.DataFrame(data, copy=False)


@dataclass(frozen=True)
class Readings:
    """One event's values, for the rows of a frame that have it, in rising order of row."""

    rows: Ints
    values: Floats


@dataclass(frozen=True)
class Pass:
    """One execution of the whole job."""

    events: frozenset[str]  # asked for, whether counted or not
    repeat: int  # how many earlier passes have the same events
    ranks: tuple[int, ...]  # those that left results, with or without sections; NONE without MPI
    lost_rows: bool = False  # its input is cut off or damaged, so any sum may lack threads
    bare: bool = False  # its input has counts alone, so its extent is a guess
    # Why it covers only the start of the job: signal, snapshot or unfinished. Such a pass is
    # in the record only if no whole one has its events.
    ended_early: str = ""
    label: str = ""  # as the user would look it up: `pass 2, repeat 3` or `pa16.csv`


@dataclass(frozen=True, order=True)
class Message:
    code: str  # for the library's, see docs/messages.md
    text: str


@dataclass(frozen=True)
class Record:
    cpu: Cpu
    passes: list[Pass]
    rows: pd.DataFrame
    processes: pd.DataFrame
    counts: dict[str, Readings]  # over `rows`, inclusive
    # Over `rows`, where `self` is `part`. Where it is `all`, they equal `counts`.
    self_counts: dict[str, Readings] = field(default_factory=dict)
    paths: pd.DataFrame = field(default_factory=lambda: frame(PATH_COLUMNS))
    call_paths: list[tuple[int, ...]] = field(default_factory=list)  # sorted; outermost id first
    path_counts: dict[str, Readings] = field(default_factory=dict)  # over `paths`, inclusive
    absent: pd.DataFrame = field(default_factory=lambda: frame(ABSENT_COLUMNS))
    names: dict[int, tuple[str, ...]] = field(default_factory=dict)  # the commonest first
    # What the input says of an event: scope, instances, scale, unit, undocumented and sets.
    event_keys: dict[str, dict[str, str]] = field(default_factory=dict)
    refusals: dict[str, Message] = field(default_factory=dict)  # why an event was not counted
    notes: list[Message] = field(default_factory=list)  # the library's; a code may come again
    # Over `rows`: where a count is scaled up from a part of the time, that part's share.
    coverage: dict[str, Readings] = field(default_factory=dict)
    with_kernel: frozenset[str] = frozenset()  # events whose counts include the kernel's work
    spellings: dict[str, str] = field(default_factory=dict)  # of unlisted events, as given
    guessed_sve: bool = False  # the input gives no SVE length, so `cpu` has its usual one
    tool: str = OWN_TOOL  # what measured: or fapp, perf stat, likwid-perfctr
    notices: list[Notice] = field(default_factory=list)

    def event(self, name: str) -> Event:
        """The CPU's event of this name, or what the input says of one that it does not list."""
        scope = "host" if self.event_keys.get(name, {}).get("scope") == "host" else "thread"
        return event_table(self.cpu).events.get(name) or Event(name, "unlisted", scope=scope)

    def note_text(self, code: str) -> str:
        """What the library said under this code, or else the code."""
        return " ".join(note.text for note in self.notes if note.code == code) or code


def section_ids(names: Iterable[str]) -> dict[str, int]:
    """The ids of named sections, by the library's rule. Names that meet on one go in order."""
    ids: dict[str, int] = {}
    taken = set()
    for name in sorted(set(names)):
        number = zlib.crc32(name.encode()) % _NAMED_IDS
        while number in taken:
            number = (number + 1) % _NAMED_IDS
        taken.add(number)
        ids[name] = FIRST_NAMED_ID + number
    return ids
