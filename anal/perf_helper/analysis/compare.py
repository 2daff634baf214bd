"""What changed between two runs, and whether it is more than their repeats vary by.

The functions at the end find which section a user means, and which is which in two runs.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from glob import escape
from operator import itemgetter
from typing import Any

import pandas as pd

from perf_helper.analysis.analysis import Analysis
from perf_helper.errors import PerfHelperError
from perf_helper.model.arrays import known
from perf_helper.model.cpus import event_table
from perf_helper.model.notices import Notice, notice, some_of
from perf_helper.model.profile import FIRST_NAMED_ID
from perf_helper.model.values import Value, Values

# A change must exceed this many standard errors,
STANDARD_ERRORS = 3
# or with very few samples Student's t at 95%, here by degrees of freedom.
_STUDENTS_T = {1: 12.7, 2: 4.3, 3: 3.2}
# Such a t hides almost any change, so a change by this factor is judged on a log scale.
_GROSS_FACTOR, _GROSS_ERRORS = 5, 5
# Among many sections, some have a tiny spread by chance. So a change must also exceed a multiple
# of the sections' usual standard deviation, unless it is a real share of the run.
_MANY_SECTIONS, _USUAL_DEVIATIONS, _REAL_SHARE = 20, 5, 0.01
LEAST_CHANGE, LEAST_CHANGE_UNREPEATED = 0.02, 0.05  # up to these, a time counts as the same
# --fail-over ignores a slowdown that is under both this time and this share of the run.
_SLIGHT_SECONDS, _SLIGHT_SHARE = 0.001, 0.001
# Which metrics are listed as having moved.
LEAST_MOVE, MOST_MOVED, MOST_OF_A_GROUP = 0.1, 6, 2
_NEVER_LISTED = (
    *("seconds", "self_seconds", "shortest_call_seconds", "longest_call_seconds"),
    *("calls", "overhead_percentage", "imbalance"),
)
# By unit prefix: values below this are ignored, whatever factor they changed by.
_SLIGHT = {"percent": 10, "MPKI": 1, "count": 1000, "per second": 1000, "per ": 0.02, "G": 0.1}
# The notices of a run that affect its times.
TIME_NOTICES = (
    *("cut-off", "damaged", "spliced", "partial", "ended-early", "missing-ranks"),
    *("lost-log", "lost-ranks", "open", "missed-stop", "no-time", "overhead"),
)

# A region's name, such as `solve (a.c:12)`, or `solve (app+0x1a40)` without debug information.
_REGION = re.compile(r"(?P<function>.+ \(.*?)(?::(?P<line>\d+)|\+0x[0-9a-f]+)\)( #\d+)?")
_ADDRESS_ONLY = re.compile(r".+\+0x[0-9a-f]+( #\d+)?")
_LAMBDA_NUMBER = re.compile(r"#(\d+)")
_Position = tuple[int, tuple[int, ...]]  # a line, and the numbers of the lambdas in a name


def is_trusted(value: Value) -> bool:
    return value.status in ("ok", "estimate")


def _wall_time(analysis: Analysis) -> Value:
    """Each pass is a sample. Another tool's row for the whole program has that tool's spread."""
    if list(analysis.section_facts["kind"]) == ["program"]:
        return analysis.metric("seconds").at(0)
    walls = analysis.wall_by_pass["wall_seconds"]
    status = "missing" if walls.empty else "ok" if analysis.size.is_complete else "suspect"
    return Value("seconds", "", "s", status, "", analysis.wall_seconds, len(walls), walls.std())


class RunValues:
    """Looks up one run's values by section, or by path number in an analysis by path."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.is_window = bool(analysis.profile.processes["window"].any())
        self.positions = {key: n for n, key in enumerate(analysis.places[analysis.by])}
        table = analysis.tree if analysis.by == "path" else analysis.sections.set_index("section")
        self.rows: dict[Any, Any] = {row.Index: row for row in table.itertuples()}

    def value(self, metric: str, key: int) -> Value:
        return self.analysis.metric(metric).at(self.positions[key])

    def instructions(self, key: int) -> Value | None:
        counts = self.analysis.event_counts
        retired = event_table(self.analysis.cpu).canonical("INST_RETIRED")
        count = counts.get(retired) or counts.get("EFFECTIVE_INST_SPEC")  # which fapp counts
        return count.at(self.positions[key]) if count else None

    @cached_property
    def metrics(self) -> list[str]:
        """Those that have a value, without PAPI's presets, which only repeat the counts."""
        metrics = self.analysis.catalog.metrics.values()
        names = (metric.name for metric in metrics if metric.group != "papi")
        return [name for name in names if known(self.analysis.metric(name).values).any()]

    @cached_property
    def measured(self) -> dict[str, Values]:
        """Metrics and raw counts, by name."""
        columns = [*map(self.analysis.metric, self.metrics), *self.analysis.event_counts.values()]
        return {each.name: each for each in columns}

    @cached_property
    def noise_seconds(self) -> float:
        """A smaller change of a section's time may be chance, whatever its own spread."""
        stdevs = pd.Series(self.analysis.metric("seconds").numbers["stdev"]).dropna()
        if len(stdevs) < _MANY_SECTIONS:
            return 0
        usual = float(stdevs.quantile(0.75))
        return min(_USUAL_DEVIATIONS * usual, _REAL_SHARE * self.analysis.total_seconds)


@dataclass(frozen=True)
class Change:
    """One value in both runs."""

    before: Value
    after: Value
    noise: float = 0  # a smaller difference is never beyond the spread

    @property
    def difference(self) -> float:
        return float(self.after.value - self.before.value)

    @property
    def samples(self) -> int:
        return min(self.before.samples, self.after.samples)

    @property
    def is_usable(self) -> bool:
        """A sum without a lost rank is a fair estimate, but the gap would look like a change."""
        flags = (*self.before.flags, *self.after.flags)
        lacks_ranks = any(flag.key == "lost-ranks few" for flag in flags)
        return is_trusted(self.before) and is_trusted(self.after) and not lacks_ranks

    @property
    def has_spread(self) -> bool:
        return bool(self.before.samples > 1 or self.after.samples > 1)

    @property
    def is_beyond_spread(self) -> bool:
        sides = (self.before, self.after)
        if _bounds_overlap(sides) or abs(self.difference) < self.noise:
            return False
        if not self.has_spread:
            return True
        # Relative standard errors. A side that ran once is taken to vary as much as the other.
        stdevs = [s.stdev / abs(s.value) if s.value else 0 for s in sides if s.samples > 1]
        errors = [
            stdev / math.sqrt(max(side.samples, 1))
            for stdev, side in zip((stdevs[0], stdevs[-1]), sides)
        ]
        low, high = sorted(side.value for side in sides)
        is_gross = 0 < _GROSS_FACTOR * low <= high
        if is_gross and math.log(high / low) > _GROSS_ERRORS * math.hypot(*errors):
            return True
        error = math.hypot(*(relative * side.value for relative, side in zip(errors, sides)))
        needed = _STUDENTS_T.get(sum(side.samples - 1 for side in sides), STANDARD_ERRORS)
        return abs(self.difference) > needed * error

    @property
    def size(self) -> float:
        """From 0 to about 1, so that metrics of different units can be ranked."""
        slight = next((v for start, v in _SLIGHT.items() if self.before.unit.startswith(start)), 0)
        scale = max(abs(self.before.value), abs(self.after.value)) + slight
        return abs(self.difference) / scale if scale else 0.0


def _bounds_overlap(sides: Sequence[Value]) -> bool:
    """Whether two estimates could have the same true value."""
    if all(math.isnan(side.low) for side in sides):
        return False
    ends = [(s.value, s.value) if math.isnan(s.low) else (s.low, s.high) for s in sides]
    return max(low for low, _ in ends) <= min(high for _, high in ends)


@dataclass(frozen=True)
class TimeChange(Change):
    is_same_work: bool = True  # false if either time covers only a part of the work

    @property
    def speedup(self) -> float:
        before, after = self.before.value, self.after.value
        comparable = self.is_usable and self.is_same_work and before > 0 and after > 0
        return before / after if comparable else math.nan

    @cached_property
    def verdict(self) -> str:
        if math.isnan(self.speedup):
            return "n/a"
        least = LEAST_CHANGE if self.has_spread else LEAST_CHANGE_UNREPEATED
        if max(self.speedup, 1 / self.speedup) <= 1 + least:
            return "same"
        if not self.is_beyond_spread:
            return "within spread"
        return "faster" if self.speedup > 1 else "slower"


class SectionChange:
    """One section or call path in both runs, where it has the keys `old_key` and `new_key`."""

    def __init__(self, old: RunValues, old_key: int, new: RunValues, new_key: int) -> None:
        self._old, self._old_key, self._new, self._new_key = old, old_key, new, new_key
        self.section: int = old.rows[old_key].section if old.analysis.by == "path" else old_key
        noise = max(old.noise_seconds, new.noise_seconds)
        before, after = old.rows[old_key], new.rows[new_key]
        unfinished = before.unfinished or after.unfinished
        times = old.value("seconds", old_key), new.value("seconds", new_key)
        self.time = TimeChange(*times, noise, not (unfinished or old.is_window or new.is_window))
        # The change of its time outside nested sections, or else of all its time.
        own = after.self_seconds - before.self_seconds
        self.own_difference: float = self.time.difference if math.isnan(own) else own

    @property
    def instructions(self) -> Change | None:
        """None unless both runs have a trusted count."""
        before, after = self._old.instructions(self._old_key), self._new.instructions(self._new_key)
        change = Change(before, after) if before and after else None
        return change if change and change.is_usable else None

    @cached_property
    def moved(self) -> list[Change]:
        """The metrics and counts that changed clearly, the most changed first."""
        old, new = self._old.positions[self._old_key], self._new.positions[self._new_key]
        changes = (
            Change(values.at(old), self._new.measured[name].at(new))
            for name, values in self._old.measured.items()
            if name in self._new.measured and name not in _NEVER_LISTED
        )
        clear = [c for c in changes if c.is_usable and c.size >= LEAST_MOVE and c.is_beyond_spread]
        # A wait that doubles does not matter if it stays a tiny part of the section.
        sliver = LEAST_CHANGE_UNREPEATED * self.time.before.value
        clear = [c for c in clear if not (c.before.unit == "s" and abs(c.difference) < sliver)]
        moved: list[Change] = []
        for change in sorted(clear, key=lambda change: -change.size):
            if sum(other.before.group == change.before.group for other in moved) < MOST_OF_A_GROUP:
                moved.append(change)
        return moved[:MOST_MOVED]


class Comparison:
    """Sections go by their ids in the earlier run, except in `added`."""

    def __init__(
        self, before: Analysis, after: Analysis, *, matches: Iterable[Sequence[str]] = ()
    ) -> None:
        self.before, self.after = before, after = before.by_section, after.by_section
        given = _given_pairs(before, after, matches)
        found = match_sections(before, after).items()
        self.pairs = {**{old: new for old, new in found if new not in given.values()}, **given}
        if not self.pairs:
            raise PerfHelperError(
                f"the two runs have no section number or name in common. "
                f"The earlier has {_listed(before)}, and the later {_listed(after)}. "
                "Pair them with --match OLD NEW."
            )
        self._old, self._new = RunValues(before), RunValues(after)
        self.removed = sorted({*before.sections["section"]} - {*self.pairs})
        self.added = sorted({*after.sections["section"]} - {*self.pairs.values()})
        self.sections = {
            section: SectionChange(self._old, section, self._new, partner)
            for section, partner in self.pairs.items()
        }

    @cached_property
    def whole_run(self) -> TimeChange:
        is_window = self._old.is_window or self._new.is_window
        return TimeChange(_wall_time(self.before), _wall_time(self.after), 0, not is_window)

    @cached_property
    def new_callers(self) -> set[int]:
        """The sections whose call paths differ between the runs, unless each run has just one."""
        old, new = (
            run.tree.groupby("section")["path"].agg(list) for run in (self.before, self.after)
        )
        return {
            section
            for section, partner in self.pairs.items()
            if max(len(old[section]), len(new[partner])) > 1
            and set(map(self._later_path, old[section])) != set(new[partner])
        }

    @cached_property
    def paths(self) -> dict[int, SectionChange]:
        """By the earlier run's path numbers, in the order of its tree.

        A section with new callers is compared as a whole, at its first path.
        """
        old, new = (RunValues(run.regroup("path")) for run in (self.before, self.after))
        later = {row.path: number for number, row in new.rows.items()}
        sections = self.before.tree["section"]
        is_split = sections.duplicated(keep=False) & ~sections.isin(self.new_callers)
        is_listed = sections.isin(self.pairs) & (is_split | ~sections.duplicated())
        changes = {}
        for number in sections.index[is_listed]:
            row = old.rows[number]
            changes[number] = self.sections[row.section]
            if is_split[number]:
                changes[number] = SectionChange(old, number, new, later[self._later_path(row.path)])
        return changes

    def _later_path(self, path: tuple[int, ...]) -> tuple[int | None, ...]:
        return tuple(map(self.pairs.get, path))

    def over_limit(self, percent: float) -> tuple[list[str], list[str]]:
        """Why --fail-over fails, and the slowdowns that it lets pass as noise."""
        label, kinds = self.before.label, self.before.section_facts["kind"]
        # The row for the cost of measuring is left out of a run in which it is small.
        missing = [label(section) for section in self.removed if kinds[section] != "measuring"]
        failures = [f"Section {name} is missing from the later run." for name in missing]
        slight = min(_SLIGHT_SECONDS, _SLIGHT_SHARE * self.before.total_seconds)
        doubts = []
        times = [(f"Section {label(number)}", each.time) for number, each in self.sections.items()]
        if self.before.has_wall_time and self.after.has_wall_time:
            times.insert(0, ("The whole run", self.whole_run))
        for name, time in times:
            slowdown = 100 * (1 / time.speedup - 1)
            text = f"{name} takes {slowdown:.1f}% longer, over the limit of {percent:g}%"
            if math.isnan(slowdown):
                failures.append(f"{name} has no trusted time to compare.")
            elif slowdown > percent and time.difference < slight:
                doubts.append(f"{text}, but by under a thousandth of the run.")
            elif slowdown > percent and time.is_beyond_spread:
                failures.append(f"{text}.")
            elif slowdown > percent:
                doubts.append(f"{text}, but within the spread. More repeats would decide.")
        return failures, doubts

    @cached_property
    def warnings(self) -> list[Notice]:
        before, after, warnings = self.before, self.after, []
        if not before.cpu.agrees_with(after.cpu):
            warnings.append(notice("cpu", before.cpu.name, after.cpu.name))
        by_difference = defaultdict(list)
        for section in self.pairs:
            for difference in self._differences(section):
                by_difference[difference].append(section)
        for run, difference, sections in (
            *((before, *item) for item in by_difference.items()),
            (before, ("sections", "earlier"), self.removed),
            (after, ("sections", "later"), self.added),
        ):
            if sections:
                warnings.append(run.labelled(notice(*difference, sections=tuple(sections))))
        old, new = self._old.metrics, self._new.metrics
        for side, own, others in (("earlier", old, new), ("later", new, old)):
            if only := [name for name in own if name not in others]:
                warnings.append(notice("one-sided", side, some_of(only)))
        for side, run in (("Before", before), ("After", after)):
            warnings += [
                Notice(n.code, f"{side}: {n}") for n in run.notices if n.code in TIME_NOTICES
            ]
        return warnings

    def _differences(self, section: int) -> Iterator[tuple[str, ...]]:
        """The key and details of each warning about a section."""
        old, new = self._old.rows[section], self._new.rows[self.pairs[section]]
        if section < FIRST_NAMED_ID and old.name and new.name and old.name != new.name:
            yield "name", old.name, new.name
        for key in ("ranks", "threads", "calls"):
            first, second = getattr(old, key), getattr(new, key)
            if first > 0 and second > 0 and round(first) != round(second):
                yield key, f"{first:.0f}", f"{second:.0f}"
        if section in self.new_callers:
            yield ("callers",)
        change = self.sections[section]
        if self._old.is_window or self._new.is_window:
            yield "time", "a fixed window of time (-p, -a) need not hold the same work twice"
        elif change.time.verdict == "n/a":
            notes = {change.time.before.note, change.time.after.note} - {""}
            yield "time", "; ".join(sorted(notes)) or "a time is 0"


def find_sections(analysis: Analysis, patterns: Iterable[str]) -> list[int]:
    """The longest first. A pattern is an id or a name, or else a glob, or else a part of a name."""
    table = analysis.sections.sort_values("seconds", ascending=False)
    words = {n: (name, analysis.label(n)) for n, name in zip(table["section"], table["name"])}
    chosen = set()
    for pattern in patterns:
        found = [section for section, own in words.items() if pattern in (str(section), *own)]
        for glob in (pattern.lower(), f"*{escape(pattern.lower())}*"):
            found = found or [
                section
                for section, own in words.items()
                if any(fnmatchcase(word.lower(), glob) for word in own)
            ]
        if not found:
            raise PerfHelperError(f"no section matches {pattern!r}. There are {_listed(analysis)}.")
        chosen.update(found)
    return [section for section in words if section in chosen]


def _listed(analysis: Analysis) -> str:
    """The longest sections, quoted, for a message."""
    sections = analysis.sections.sort_values("seconds", ascending=False)["section"]
    return some_of(repr(analysis.label(section)) for section in sections)


def _given_pairs(
    before: Analysis, after: Analysis, given: Iterable[Sequence[str]]
) -> dict[int, int]:
    """`given` has pairs of patterns, each for one section."""

    def only(analysis: Analysis, pattern: str) -> int:
        first, *others = find_sections(analysis, [pattern])
        if others:
            raise PerfHelperError(f"{pattern!r} matches {len(others) + 1} sections. Name one.")
        return first

    return {only(before, old): only(after, new) for old, new in given}


def match_sections(before: Analysis, after: Analysis) -> dict[int, int]:
    """Numbered sections match by number, and the others by name, whatever lines have moved.

    Two tools that each measured one section are taken to have measured the same.
    """
    old, new = (dict(zip(run.sections["section"], run.sections["name"])) for run in (before, after))
    if len(old) == len(new) == 1 and before.profile.tool != after.profile.tool:
        return dict(zip(old, new))
    pairs = {section: section for section in old if section < FIRST_NAMED_ID and section in new}
    unpaired = ({n: own[n] for n in own if own[n] and n not in pairs} for own in (old, new))
    old_ids, new_ids = map(_inverse, unpaired)
    for name, partner in pair_names(old_ids, new_ids).items():
        pairs[old_ids[name]] = new_ids[partner]
    # A region's id comes from its build and address, so these ran the very same code.
    same = (old.keys() - pairs.keys()) & (new.keys() - set(pairs.values()))
    pairs.update({section: section for section in same})
    return {section: pairs[section] for section in old if section in pairs}


def pair_names(before: Iterable[str], after: Iterable[str]) -> dict[str, str]:
    """Pairs the sections of two builds, even if their regions moved to other lines.

    A function's regions are paired in source order, if it has as many in both builds. Regions
    that differ only in their addresses are not paired, since a linker may reorder them.
    """
    old, new = _by_function(before), _by_function(after)
    pairs = {}
    for function in old.keys() & new.keys():
        names, partners = old[function], new[function]
        if len(names) == len(partners):
            found = dict(zip(names, partners))
        else:  # Pair equal names, unless a new lambda may have renumbered the others.
            has_lambdas = any(numbers for _, numbers in (*names.values(), *partners.values()))
            found = {name: name for name in names if name in partners and not has_lambdas}
        distinct, others = set(_inverse(names).values()), set(_inverse(partners).values())
        pairs.update({a: b for a, b in found.items() if a in distinct and b in others})
    return pairs


def _by_function(names: Iterable[str]) -> dict[str, dict[str, _Position]]:
    """Each function's regions, in source order. Any other section counts as a function."""
    functions: dict[str, dict[str, _Position]] = defaultdict(dict)
    for name in names:
        if match := _REGION.fullmatch(name):
            numbers = tuple(map(int, _LAMBDA_NUMBER.findall(match["function"])))
            function = _LAMBDA_NUMBER.sub("", match["function"])
            functions[function][name] = int(match["line"] or 0), numbers
        elif not _ADDRESS_ONLY.fullmatch(name):
            functions[name][name] = 0, ()
    return {key: dict(sorted(own.items(), key=itemgetter(1))) for key, own in functions.items()}


def _inverse(mapping: dict[Any, Any]) -> dict[Any, Any]:
    """The key of each value that only one key has."""
    uses = Counter(mapping.values())
    return {value: key for key, value in mapping.items() if uses[value] == 1}
