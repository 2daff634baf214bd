"""The values of one metric or count: numbers with their bounds and flags."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask
from perf_helper.model.bounds import Bounded
from perf_helper.model.flags import OK, STATUSES, Flag
from perf_helper.model.notices import some_of

Flagged = list[tuple[Mask, Flag]]  # pairs of a mask of groups and their flag


class Note(NamedTuple):
    """All the flags of one value, as a report prints them."""

    text: str
    status: int  # the worst of theirs, as an index into STATUSES
    flags: tuple[Flag, ...]

    @classmethod
    def of(cls, flags: list[Flag]) -> Note:
        """Flags that differ only in their subject are worded together: `A, B: not counted`."""
        subjects: dict[str, list[str]] = {}
        for flag in flags:
            subjects.setdefault(str(flag), []).extend([flag.subject] if flag.subject else [])
        texts = [f"{some_of(names)}: {text}" if names else text for text, names in subjects.items()]
        return cls("; ".join(texts), max((flag.status for flag in flags), default=OK), tuple(flags))


class Value(NamedTuple):
    """One group's element of `Values`."""

    metric: str
    group: str
    unit: str
    status: str
    note: str
    value: float
    samples: int = 0
    stdev: float = math.nan
    low: float = math.nan  # NaN unless it is estimated from some of the threads
    high: float = math.nan
    flags: tuple[Flag, ...] = ()


@dataclass
class Values:
    """Each array has an element for every group: a section, or a call path, rank or thread."""

    name: str
    # What reports print: `value`, which is NaN where there is none, and maybe `samples` and more.
    numbers: dict[str, Floats]
    group: str = ""  # of metrics, such as `topdown`
    unit: str = "count"
    bounds: tuple[Floats, Floats] | None = None  # of the true values, unless all are exact
    flagged: Flagged = field(default_factory=list)

    def __post_init__(self) -> None:
        self.flagged = [(groups, flag) for groups, flag in self.flagged if groups.any()]

    @property
    def values(self) -> Floats:
        return self.numbers["value"]

    @property
    def bounded(self) -> Bounded:
        return Bounded(self.values, *self.bounds) if self.bounds else Bounded.exact(self.values)

    def add_flag(self, groups: Mask, flag: Flag) -> None:
        """Call this before reading `notes`, which are worked out once."""
        if groups.any():
            self.flagged.append((groups, flag))

    def has_flag(self, *codes: str) -> Mask:
        return self._any_flag(lambda flag: flag.code in codes)

    @property
    def for_findings(self) -> Mask:
        """The groups whose value a finding may use."""
        return ~self._any_flag(lambda flag: not flag.for_findings)

    @property
    def notes(self) -> list[Note]:
        """The distinct notes. A million threads share a handful."""
        return self._distinct_notes[1]

    @property
    def note_codes(self) -> Ints:
        """For each group, an index into `notes`."""
        return self._distinct_notes[0]

    @property
    def statuses(self) -> Ints:
        """For each group, an index into STATUSES."""
        return np.array([note.status for note in self.notes], np.int8)[self.note_codes]

    def at(self, position: int) -> Value:
        note = self.notes[self.note_codes[position]]
        labels = self.name, self.group, self.unit, STATUSES[note.status], note.text
        keys = self.numbers.keys() & Value._fields
        numbers = {key: self.numbers[key].item(position) for key in keys}
        return Value(*labels, **numbers, flags=note.flags)

    def _any_flag(self, test: Callable[[Flag], bool]) -> Mask:
        found = np.zeros(len(self.values), bool)
        for groups, flag in self.flagged:
            if test(flag):
                found |= groups
        return found

    @cached_property
    def _distinct_notes(self) -> tuple[Ints, list[Note]]:
        # Each flag splits the groups further. Those that are never split share a note.
        codes = np.zeros(len(self.values), np.int64)
        for groups, _ in self.flagged:
            if not groups.all():
                codes = pd.factorize(codes * 2 + groups)[0]
        examples = np.empty(codes.max() + 1, np.int64)
        examples[codes] = np.arange(len(codes))
        notes = [
            Note.of([flag for groups, flag in self.flagged if groups[example]])
            for example in examples
        ]
        return codes.astype(np.min_scalar_type(len(notes))), notes
