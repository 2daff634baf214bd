"""The values of one metric or count: numbers with their bounds and flags.

A flag says why a value is missing, estimated or suspect. data/flags.ini is the table of all flags.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from perf_helper.model.arrays import Floats, Ints, Mask
from perf_helper.model.datafiles import data_table
from perf_helper.model.formula import Expression, evaluate, names
from perf_helper.model.notices import some_of

STATUSES = ("ok", "estimate", "suspect", "missing")
OK, ESTIMATE, SUSPECT, MISSING = range(len(STATUSES))


@cache
def _flag_table() -> dict[str, dict[str, str]]:
    """For each flag, the section of the file that has it."""
    return {key: section for section in data_table("flags.ini").values() for key in section}


class Flag(NamedTuple):
    key: str  # in the table
    detail: str = ""
    subject: str = ""  # what it is about, such as an event, if not the whole value

    def __str__(self) -> str:
        """Its wording, without the subject."""
        return _flag_table()[self.key][self.key].format(self.detail)

    @property
    def code(self) -> str:
        return self.key.split()[0]

    @property
    def status(self) -> int:
        return STATUSES.index(_flag_table()[self.key]["status"])

    @property
    def for_findings(self) -> bool:
        return _flag_table()[self.key]["findings"] == "yes"


Flagged = list[tuple[Mask, Flag]]  # pairs of a mask of groups and their flag


class Bounded(NamedTuple):
    """All three are NaN where there is no value. The bounds alone are NaN where none is known."""

    values: Floats
    low: Floats
    high: Floats

    @classmethod
    def exact(cls, values: Floats) -> Bounded:
        return cls(values, values, values)

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    def where(self, mask: Mask, other: Bounded) -> Bounded:
        """This under `mask`, and `other` elsewhere."""
        if self.is_exact and other.is_exact:
            return Bounded.exact(np.where(mask, self.values, other.values))
        return Bounded(*(np.where(mask, mine, theirs) for mine, theirs in zip(self, other)))


def compute(expression: Expression, inputs: Mapping[str, Floats]) -> Floats:
    """NaN where an input is NaN or a divisor is 0."""
    with np.errstate(all="ignore"):
        values = evaluate(
            expression, lambda term: inputs[term] if isinstance(term, str) else np.float64(term)
        )
    return np.where(np.isfinite(values), values, np.nan)


def compute_bounded(expression: Expression, inputs: Mapping[str, Bounded]) -> Bounded:
    """Moves every input to the bound that lowers the result, and then to the one that raises it.

    Unlike interval arithmetic, this stays tight when an input occurs twice, as in a / (a + b).
    """
    central = {name: inputs[name].values for name in names(expression)}
    values = compute(expression, central)
    uncertain = {name: inputs[name] for name in central if not inputs[name].is_exact}
    if not uncertain:
        return Bounded.exact(values)

    lowering, raising = dict(central), dict(central)
    for name, (_, least, most) in uncertain.items():
        at_least, at_most = (compute(expression, {**central, name: end}) for end in (least, most))
        rises = at_most >= at_least
        lowering[name], raising[name] = np.where(rises, least, most), np.where(rises, most, least)
    low, high = compute(expression, lowering), compute(expression, raising)
    # The order is lost where a divisor passes through 0 between the bounds.
    slack = 1e-9 * np.abs(values)
    ordered = (low <= values + slack) & (values - slack <= high)
    return Bounded(values, np.where(ordered, low, np.nan), np.where(ordered, high, np.nan))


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
