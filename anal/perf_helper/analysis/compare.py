"""What changed between two runs, per section, beyond what repeats of them vary by."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from perf_helper.analysis.columns import Column
from perf_helper.analysis.matching import given_pairs, listed, match_sections
from perf_helper.analysis.tables import Analysis
from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import known
from perf_helper.model.events import event_table
from perf_helper.model.notes import STATUSES
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.record import FIRST_NAMED_ID, NONE
from perf_helper.model.regions import MEASURING_ROW

STANDARD_ERRORS = 3
# So few samples say little of the spread: Student's t at 95%, by degrees of freedom.
_ERRORS_OF_FEW = {1: 12.7, 2: 4.3, 3: 3.2}
# That would excuse any change, so one by this factor needs only these errors, on a log scale.
_GROSS_FACTOR, _GROSS_ERRORS = 5, 5
# Among this many sections, the samples of some agree by chance.
_MANY_SECTIONS, _USUAL_DEVIATIONS = 20, 5
_MOST_BY_CHANCE = 0.01  # of the run: a greater change is judged by its own samples alone
LEAST_CHANGE, LEAST_CHANGE_UNREPEATED = 0.02, 0.05
# The gate lets a slowdown pass if it is under both this time and this share of the run.
_SLIGHT_SECONDS, _SLIGHT_SHARE = 0.001, 0.001
LEAST_MOVE = 0.1
MOST_MOVED, MOST_OF_A_GROUP = 6, 2
_NOT_RANKED = (
    *("seconds", "self_seconds", "shortest_call_seconds", "longest_call_seconds"),
    *("calls", "overhead_percentage", "imbalance"),
)
# The notices of either run that bear on its times.
TIME_NOTICES = (
    *("cut-off", "damaged", "spliced", "partial", "ended-early", "missing-ranks"),
    *("open", "missed-stop", "no-time", "overhead"),
)
# By the start of a unit: a value too small to matter, however many times it multiplies.
_SLIGHT = {"percent": 10, "MPKI": 1, "count": 1000, "per second": 1000, "per ": 0.02, "G": 0.1}


class Value(NamedTuple):
    """As in a row of `Analysis.metrics`."""

    metric: str
    group: str
    unit: str
    status: str
    note: str
    value: float
    samples: int
    stdev: float
    low: float = math.nan  # NaN unless it is carried from some threads to all
    high: float = math.nan

    @property
    def relative_stdev(self) -> float:
        return self.stdev / abs(self.value) if self.value else 0


def _bounds_meet(*sides: Value) -> bool:
    """Whether one true value could lie behind estimates that differ."""
    if all(math.isnan(side.low) for side in sides):
        return False
    ends = [(s.value, s.value) if math.isnan(s.low) else (s.low, s.high) for s in sides]
    return max(low for low, _ in ends) <= min(high for _, high in ends)


@dataclass(frozen=True)
class Change:
    """One metric of one section."""

    before: Value
    after: Value
    usual_stdev: float = 0  # of the other sections, which a change must exceed as well

    @property
    def difference(self) -> float:
        return float(self.after.value - self.before.value)

    @property
    def is_usable(self) -> bool:
        return {self.before.status, self.after.status} <= {"ok", "estimate"}

    @property
    def has_spread(self) -> bool:
        return bool(self.before.samples > 1 or self.after.samples > 1)

    @property
    def is_beyond_spread(self) -> bool:
        """A side that ran once is taken to vary by the same share as the other."""
        sides = (self.before, self.after)
        if _bounds_meet(*sides) or abs(self.difference) < _USUAL_DEVIATIONS * self.usual_stdev:
            return False
        if not self.has_spread:
            return True
        lent = max(side.relative_stdev for side in sides if side.samples > 1)
        shares = [s.relative_stdev / math.sqrt(s.samples) if s.samples > 1 else lent for s in sides]
        low, high = sorted(side.value for side in sides)
        is_gross = 0 < _GROSS_FACTOR * low <= high
        if is_gross and math.log(high / low) > _GROSS_ERRORS * math.hypot(*shares):
            return True
        error = math.hypot(*(share * side.value for share, side in zip(shares, sides)))
        errors = _ERRORS_OF_FEW.get(sum(side.samples - 1 for side in sides), STANDARD_ERRORS)
        return abs(self.difference) > errors * error

    @property
    def size(self) -> float:
        """From 0 to about 1, so that metrics of different units can be ranked."""
        slight = next((v for start, v in _SLIGHT.items() if self.before.unit.startswith(start)), 0)
        scale = max(abs(self.before.value), abs(self.after.value)) + slight
        return abs(self.difference) / scale if scale else 0.0


@dataclass(frozen=True)
class SectionChange:
    """One section, or one of its call paths."""

    section: int  # in the earlier run
    time: Change
    instructions: Change | None
    moved: list[Change]
    unfinished: bool  # in either run, so that its times cover different work

    @property
    def speedup(self) -> float:
        before, after = self.time.before.value, self.time.after.value
        sound = self.time.is_usable and not self.unfinished and before > 0 and after > 0
        return before / after if sound else math.nan

    @property
    def verdict(self) -> str:
        if math.isnan(self.speedup):
            return "n/a"
        least = LEAST_CHANGE if self.time.has_spread else LEAST_CHANGE_UNREPEATED
        if max(self.speedup, 1 / self.speedup) <= 1 + least:
            return "same"
        if not self.time.is_beyond_spread:
            return "within spread"
        return "faster" if self.speedup > 1 else "slower"


class Comparison:
    """Sections go by their numbers in the earlier run, except in `added`."""

    def __init__(
        self, before: Analysis, after: Analysis, *, matches: Iterable[Sequence[str]] = ()
    ) -> None:
        self.before, self.after = before, after = before.by_section, after.by_section
        given = given_pairs(before, after, matches)
        found = match_sections(before, after).items()
        self.pairs = {**{old: new for old, new in found if new not in given.values()}, **given}
        if not self.pairs:
            raise PerfHelperError(
                f"the two runs have no section number or name in common. "
                f"The earlier has {listed(before)}, and the later {listed(after)}. "
                "Pair them with --match OLD NEW."
            )
        self._old, self._new = old, new = _Side(before), _Side(after)
        self.removed = sorted({*before.sections["section"]} - {*self.pairs})
        self.added = sorted({*after.sections["section"]} - {*self.pairs.values()})
        self.sections = {
            section: _compare(section, old.of(section), new.of(partner))
            for section, partner in self.pairs.items()
        }

    @cached_property
    def paths(self) -> dict[int, SectionChange]:
        """By the earlier run's path numbers, for the sections whose callers stayed the same."""
        old, new = (_Side(run.regroup("path")) for run in (self.before, self.after))
        later = {path: number for number, path in enumerate(self.after.paths.ids)}
        sizes = Counter(path[-1] for path in later)
        partners: dict[int, dict[int, int]] = defaultdict(dict)
        for number, path in enumerate(self.before.paths.ids):
            partners[path[-1]][number] = later.get(
                tuple(self.pairs.get(n, NONE) for n in path), NONE
            )
        changes = {}
        for section, partner in self.pairs.items():
            own = partners[section]
            if len(own) == sizes[partner] == 1:
                changes.update(dict.fromkeys(own, self.sections[section]))
            elif len(own) == sizes[partner] and NONE not in own.values():
                changes.update({n: _compare(section, old.of(n), new.of(own[n])) for n in own})
        return changes

    def over_limit(self, percent: float) -> tuple[list[str], list[str]]:
        """Why the gate fails, and the slowdowns that it lets pass as noise."""
        label = self.before.label
        # That row comes and goes with its size.
        missing = [name for name in map(label, self.removed) if name != MEASURING_ROW]
        failures = [f"Section {name} is missing from the later run." for name in missing]
        slight = min(_SLIGHT_SECONDS, _SLIGHT_SHARE * self.before.total_seconds)
        doubts = []
        for number, change in self.sections.items():
            slowdown = 100 * (1 / change.speedup - 1)
            name = f"Section {label(number)}"
            text = f"{name} takes {slowdown:.1f}% longer, over the limit of {percent:g}%"
            if math.isnan(slowdown):
                failures.append(f"{name} has no trusted time to compare.")
            elif slowdown > percent and change.time.difference < slight:
                doubts.append(f"{text}, but by under a thousandth of the run.")
            elif slowdown > percent and change.time.is_beyond_spread:
                failures.append(f"{text}.")
            elif slowdown > percent:
                doubts.append(f"{text}, but within the spread. More repeats would decide.")
        return failures, doubts

    @cached_property
    def warnings(self) -> list[Notice]:
        before, after, warnings = self.before, self.after, []
        if not before.cpu.agrees_with(after.cpu):
            warnings.append(notice("cpu", before.cpu.name, after.cpu.name))
        by_cause = defaultdict(list)
        for section in self.pairs:
            for cause in self._differences(section):
                by_cause[cause].append(section)
        of_sections = [(before, cause, sections) for cause, sections in by_cause.items()]
        of_sections.append((before, ("sections", "earlier"), self.removed))
        of_sections.append((after, ("sections", "later"), self.added))
        warnings += [
            run.labelled(notice(*cause, sections=tuple(sections)))
            for run, cause, sections in of_sections
            if sections
        ]
        for side, own, other in (
            ("earlier", self._old, self._new),
            ("later", self._new, self._old),
        ):
            if only := [name for name in own.metrics if name not in other.metrics]:
                warnings.append(notice("one-sided", side, some_of(only)))
        for side, run in (("Before", before), ("After", after)):
            warnings += [
                Notice(n.code, f"{side}: {n}") for n in run.notices if n.code in TIME_NOTICES
            ]
        return warnings

    def _differences(self, section: int) -> Iterator[tuple[str, ...]]:
        """The key and details of each warning about a section."""
        partner, change = self.pairs[section], self.sections[section]
        old, new = self._old.table.loc[section], self._new.table.loc[partner]
        pairs = {"name": (old["name"], new["name"])} if section < FIRST_NAMED_ID else {}
        for key in ("ranks", "threads", "calls"):
            if old[key] > 0 and new[key] > 0:
                pairs[key] = (f"{old[key]:.0f}", f"{new[key]:.0f}")
        for key, (first, second) in pairs.items():
            if first and second and first != second:
                yield key, first, second
        if section not in self._by_path:
            yield ("callers",)
        if change.verdict == "n/a":
            notes = {side.note for side in (change.time.before, change.time.after)}
            yield "time", "; ".join(sorted(filter(None, notes))) or "a time is 0"

    @cached_property
    def _by_path(self) -> set[int]:
        return {change.section for change in self.paths.values()}


@dataclass(frozen=True)
class _Group:
    values: dict[str, Value]  # metrics and raw counts, by name
    instructions: str  # the event that counts them
    unfinished: bool
    usual_stdev: float  # of the times in its run


class _Side:
    """The values of one run, by section or by path."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        by_path = analysis.by == "path"
        self.table = analysis.tree if by_path else analysis.sections.set_index("section")
        self._groups = pd.Index(analysis.places[analysis.by])

    @cached_property
    def metrics(self) -> list[str]:
        """Those that have a value, without PAPI's presets, which repeat the counts."""
        metrics = self.analysis.catalog.metrics.values()
        names = (metric.name for metric in metrics if metric.group != "papi")
        return [name for name in names if known(self.analysis.column(name).values).any()]

    @cached_property
    def _usual_stdev(self) -> float:
        stdevs = pd.Series(self.analysis.column("seconds").numbers["stdev"]).dropna()
        most = _MOST_BY_CHANCE * self.analysis.total_seconds / _USUAL_DEVIATIONS
        return min(float(stdevs.quantile(0.75)), most) if len(stdevs) >= _MANY_SECTIONS else 0

    def of(self, key: int) -> _Group:
        analysis, group = self.analysis, self._groups.get_indexer(pd.Index([key]))[0]
        columns = {name: analysis.column(name) for name in ("seconds", *self.metrics)}
        columns.update({each.labels["event"]: each for each in analysis.count_columns.values()})
        values = {name: value_of(name, column, group) for name, column in columns.items()}
        unfinished = bool(self.table.at[key, "unfinished"])
        return _Group(values, instruction_event(analysis), unfinished, self._usual_stdev)


def instruction_event(analysis: Analysis) -> str:
    retired = event_table(analysis.cpu).canonical("INST_RETIRED")
    return retired if retired in analysis.count_columns else "EFFECTIVE_INST_SPEC"  # as by fapp


def value_of(name: str, column: Column, group: int) -> Value:
    note, labels = column.notes[column.codes[group]], column.labels
    value, samples, stdev = (column.numbers[k].item(group) for k in ("value", "samples", "stdev"))
    return Value(
        name,
        labels.get("group", ""),
        labels.get("unit", "count"),
        STATUSES[note.status],
        note.text,
        value,
        samples,
        stdev,
        *column.bounds(group),
    )


def _compare(section: int, old: _Group, new: _Group) -> SectionChange:
    changes = {
        key: Change(value, new.values[key])
        for key, value in old.values.items()
        if key in new.values
    }
    ranked = (c for key, c in changes.items() if c.is_usable and key not in _NOT_RANKED)
    moved: list[Change] = []
    for change in sorted(ranked, key=lambda change: -change.size):
        fellows = sum(other.before.group == change.before.group for other in moved)
        if change.size >= LEAST_MOVE and change.is_beyond_spread and fellows < MOST_OF_A_GROUP:
            moved.append(change)
    instructions = None
    if old.instructions in old.values and new.instructions in new.values:
        instructions = Change(old.values[old.instructions], new.values[new.instructions])
    unfinished = old.unfinished or new.unfinished
    time = replace(changes["seconds"], usual_stdev=max(old.usual_stdev, new.usual_stdev))
    return SectionChange(section, time, instructions, moved[:MOST_MOVED], unfinished)
