"""The profile: what was measured, in the one form that every reader gives and analysis takes."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Ints
from perf_helper.model.cpus import Cpu, Event, event_table
from perf_helper.model.fields import (
    COUNT,
    KINDS,
    NONE,
    ROW_KEYS,
    add_up,
    is_section_column,
    row_rule,
)
from perf_helper.model.notices import Notice

CallPath = tuple[int, ...]  # section ids, outermost first

OWN_TOOL = "perf_helper"
TIME_ONLY = "time-only"  # the `gap` of a row that was timed without reading counters
FIRST_NAMED_ID = 100
_NAMED_IDS = 999_999_900
_START_UP = ("MPI_Init", "MPI_Finalize")

Tables = dict[str, pd.DataFrame]

SECTION_KEYS = ["pass", "rank", "thread", "section"]


class CallTree:
    """Numbers call paths in sorted order, so a path always comes after its parent.

    A prefix of a path need not be in the tree: a forked child has no rows for the sections that
    its parent process had open. `parent` skips such prefixes.
    """

    def __init__(self, paths: Iterable[CallPath]) -> None:
        self.paths = sorted(set(paths))
        self._numbers = {path: number for number, path in enumerate(self.paths)}
        self.section: Ints = np.array([path[-1] for path in self.paths], np.int32)
        self.parent: Ints = np.array([self._parent_of(path) for path in self.paths], np.int32)

    def __len__(self) -> int:
        return len(self.paths)

    def _parent_of(self, path: CallPath) -> int:
        for length in range(len(path) - 1, 0, -1):
            if path[:length] in self._numbers:
                return self._numbers[path[:length]]
        return NONE

    def numbers(self, paths: Iterable[CallPath]) -> Ints:
        """The number of each of these paths, or NONE if it is not in the tree."""
        return np.array([self._numbers.get(path, NONE) for path in paths], np.int32)

    def ancestors(self, numbers: Ints) -> tuple[Ints, Ints]:
        """Pairs each of these paths with itself, and then with each of its ancestors.

        Returns two arrays: positions in `numbers`, and the path that each is paired with.
        """
        positions, paths = [np.arange(len(numbers))], [np.asarray(numbers)]
        while len(positions[-1]):
            parents = self.parent[paths[-1]]
            positions.append(positions[-1][parents != NONE])
            paths.append(parents[parents != NONE])
        return np.concatenate(positions), np.concatenate(paths)

    def reparent(self, move: Callable[[CallPath], CallPath]) -> tuple[CallTree, Ints]:
        """The tree in which each path has become `move(path)`, and each old path's new number."""
        moved = [move(path) for path in self.paths]
        tree = CallTree(moved)
        return tree, tree.numbers(moved)


@dataclass(frozen=True)
class Pass:
    """One execution of the whole job."""

    events: frozenset[str]  # asked for, whether counted or not
    repeat: int  # how many earlier passes have the same events
    ranks: tuple[int, ...]  # those that left results, with or without sections; NONE without MPI
    lost_rows: bool = False  # its input is cut off or damaged, so any sum may lack threads
    bare: bool = False  # its input has only count lines, so which lines belong to it is a guess
    # Why it covers only the start of the job: signal, snapshot or unfinished. Such a pass is
    # in the profile only if no complete one has its events.
    ended_early: str = ""
    label: str = ""  # as the user would look it up: `pass 2, repeat 3` or `pa16.csv`
    kinds: frozenset[str] = frozenset()  # of the sections in its input
    damaged_ranks: tuple[int, ...] = ()  # those whose own input is cut off or damaged


@dataclass(frozen=True, order=True)
class Message:
    """What the C library said. docs/messages.md lists the codes."""

    code: str
    text: str


@dataclass(frozen=True)
class Profile:
    """fields.py lists the columns of the frames. `pass` indexes `passes`, and `path` the tree.

    In the frames, `rank` is 0 without MPI. The phases and processes of one rank are added up.
    """

    cpu: Cpu
    passes: list[Pass]
    processes: pd.DataFrame  # one row for each process, whether or not it measured a section
    tree: CallTree = field(default_factory=lambda: CallTree([]))
    # One row for each pass, rank, thread and call path, sorted in that order. A section whose
    # callers are unknown is at the top level.
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    threads: pd.DataFrame = field(default_factory=pd.DataFrame)  # those that the log describes
    # A row (pass, section, rank) wherever a sum over ranks lacks a part: the rank has the section
    # in another pass only, or it left no results at all. Of the latter, up to 100 are listed.
    absent: pd.DataFrame = field(default_factory=pd.DataFrame)
    names: dict[int, tuple[str, ...]] = field(default_factory=dict)  # the most frequent first
    kinds: dict[int, str] = field(default_factory=dict)  # of each section
    # The keys of the log's `module` and `region` lines, which say where code is.
    descriptions: list[dict[str, str]] = field(default_factory=list)
    # For an MPI call's section and a rank: the ranks that it met there, as in `0-3,8`, if known.
    partners: dict[int, dict[int, str]] = field(default_factory=dict)
    # A row for each section and sampled address, over all passes; see samples/step.py. And each
    # section's own time, summed likewise, if all of it was sampled.
    samples: pd.DataFrame = field(default_factory=pd.DataFrame)
    own_seconds: dict[int, float] = field(default_factory=dict)
    # What the input says of an event: scope, instances, scale, unit, undocumented and sets.
    event_keys: dict[str, dict[str, str]] = field(default_factory=dict)
    refusals: dict[str, Message] = field(default_factory=dict)  # why an event was not counted
    messages: list[Message] = field(default_factory=list)  # a code may come more than once
    with_kernel: frozenset[str] = frozenset()  # events whose counts include the kernel's work
    spellings: dict[str, str] = field(default_factory=dict)  # of unlisted events, as given
    guessed_sve: bool = False  # the input gives no SVE length, so `cpu` has its usual one
    tool: str = OWN_TOOL  # or fapp, perf stat, likwid-perfctr
    notices: list[Notice] = field(default_factory=list)
    # A large job has no rows, but only the tables that `reduce` computed from them.
    reduced: Tables | None = None
    read_again: Callable[[Profile], Iterator[Profile]] | None = None

    def batches(self) -> Iterator[Profile]:
        """This profile with the rows of a few whole ranks at a time, in the order of the ranks."""
        return self.read_again(self) if self.read_again else iter([self])

    @cached_property
    def events(self) -> list[str]:
        """The events that have a count in some row."""
        return [name.removeprefix(COUNT) for name in self.rows.columns if name.startswith(COUNT)]

    @cached_property
    def host_events(self) -> frozenset[str]:
        scopes = self.event_keys.items()
        return frozenset(name for name, keys in scopes if keys.get("scope") == "host")

    @property
    def has_unseen_regions(self) -> bool:
        """Whether --auto could not see the regions of an OpenMP runtime."""
        return any(each.code == "auto-runtime" for each in self.messages)

    @property
    def has_staggered_ranks(self) -> bool:
        """Whether the job was killed and left snapshots, which ranks take at different times."""
        is_killed = all(each.ended_early and len(each.ranks) > 1 for each in self.passes)
        return is_killed and bool((self.processes["snapshot"] != NONE).any())

    @cached_property
    def start_up(self) -> list[int]:
        """The sections of MPI_Init and MPI_Finalize, whose time is the launcher's."""
        calls = (section for section, kind in self.kinds.items() if kind == "mpi")
        return [each for each in calls if self.name_of(each).startswith(_START_UP)]

    def event(self, name: str) -> Event:
        """The CPU's event of this name, or what the input says of one that it does not list."""
        scope = "host" if name in self.host_events else "thread"
        return event_table(self.cpu).events.get(name) or Event(name, "unlisted", scope=scope)

    def name_of(self, section: int) -> str:
        return next(iter(self.names.get(section, ())), "")

    def label(self, section: int) -> str:
        """A section as people know it. An id that was made from a name means nothing to them."""
        name = self.name_of(section)
        if not name:
            return str(section)
        return name if section >= FIRST_NAMED_ID else f"{section} {name}"

    def message_text(self, code: str) -> str:
        """What the library said under this code, or else the code."""
        return " ".join(each.text for each in self.messages if each.code == code) or code

    def by_section(self, summed: Iterable[str] = ()) -> pd.DataFrame:
        """The rows with each section's call paths added up, sorted by SECTION_KEYS.

        `summed` names columns that the caller has added to the rows.
        """
        rows = self._add_paths(self.rows.drop(columns="path"), SECTION_KEYS, summed)
        return rows.assign(seconds=rows["seconds"] + rows["remainder_seconds"])

    def reparent(self, move: Callable[[CallPath], CallPath]) -> Profile:
        """Changes each call path to `move(path)`. Rows that meet on one path are added up."""
        tree, numbers = self.tree.reparent(move)
        rows = self.rows.assign(path=numbers[self.rows["path"]])
        return replace(self, tree=tree, rows=self._add_paths(rows, ROW_KEYS))

    def _add_paths(
        self, rows: pd.DataFrame, keys: Sequence[str], summed: Iterable[str] = ()
    ) -> pd.DataFrame:
        shared = self.host_events
        rules = {
            name: "first" if is_section_column(name, shared) else row_rule(name, shared)
            for name in rows.columns
        }
        return add_up(rows, keys, {**rules, **dict.fromkeys(summed, "total")})


def section_ids(sections: Iterable[tuple[str, str]]) -> dict[tuple[str, str], int]:
    """The id that the library gives each name and kind. Collisions are resolved in name order."""
    ids = {}
    taken = set()
    for name, kind in sorted(set(sections)):
        # The kinds that the library does not know are numbered like marked sections.
        offset = KINDS.index(kind) if kind in KINDS[:4] else 0
        number = (zlib.crc32(name.encode()) + offset) % _NAMED_IDS
        while number in taken:
            number = (number + 1) % _NAMED_IDS
        taken.add(number)
        ids[name, kind] = FIRST_NAMED_ID + number
    return ids
