"""What changed between two runs, per section, beyond what repeats of them vary by."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from perf_helper.analysis.tables import Analysis
from perf_helper.errors import PerfHelperError
from perf_helper.model.notices import Notice

STANDARD_ERRORS = 3
LEAST_CHANGE, LEAST_CHANGE_UNREPEATED = 0.02, 0.05
LEAST_MOVE = 0.1
MOST_MOVED, MOST_OF_A_GROUP = 6, 2
_NOT_RANKED = ("seconds", "self_seconds", "calls", "overhead_percentage")
# By the start of a unit: a value too small to matter, however many times it multiplies.
_SLIGHT = {"percent": 10, "MPKI": 1, "count": 1000, "per second": 1000, "per ": 0.02, "G": 0.1}


@dataclass(frozen=True)
class Change:
    """One metric of one section. `before` and `after` are rows of `Analysis.metrics`."""

    before: Any
    after: Any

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
        """A side that ran once is taken to vary as much as the other."""
        if not self.has_spread:
            return True
        sides = (self.before, self.after)
        widest = max(side.stdev for side in sides if side.samples > 1)
        variance = sum(s.stdev**2 / s.samples if s.samples > 1 else widest**2 for s in sides)
        return abs(self.difference) > STANDARD_ERRORS * math.sqrt(variance)

    @property
    def size(self) -> float:
        """From 0 to about 1, so that metrics of different units can be ranked."""
        slight = next((v for start, v in _SLIGHT.items() if self.before.unit.startswith(start)), 0)
        scale = max(abs(self.before.value), abs(self.after.value)) + slight
        return abs(self.difference) / scale if scale else 0.0


@dataclass(frozen=True)
class SectionChange:
    section: int
    time: Change
    moved: list[Change]

    @property
    def speedup(self) -> float:
        before, after = self.time.before.value, self.time.after.value
        return before / after if self.time.is_usable and before > 0 and after > 0 else math.nan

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
    def __init__(self, before: Analysis, after: Analysis) -> None:
        self.before, self.after = before, after
        old, new = _rows(before), _rows(after)
        self.removed, self.added = sorted({*old} - {*new}), sorted({*new} - {*old})
        self.sections = {key: _compare(key, old[key], new[key]) for key in old if key in new}
        if not self.sections:
            raise PerfHelperError("the two runs have no section number in common.")
        self.warnings = self._warnings(old, new)

    def over_limit(self, percent: float) -> tuple[list[str], list[str]]:
        """Why the gate fails, and the slowdowns that it lets pass as noise."""
        failures = [f"Section {number} is missing from the later run." for number in self.removed]
        doubts = []
        for number, change in self.sections.items():
            slowdown = 100 * (1 / change.speedup - 1)
            text = f"Section {number} takes {slowdown:.1f}% longer, over the limit of {percent:g}%"
            if math.isnan(slowdown):
                failures.append(f"Section {number} has no trusted time to compare.")
            elif slowdown > percent and change.time.is_beyond_spread:
                failures.append(f"{text}.")
            elif slowdown > percent:
                doubts.append(f"{text}, but within the spread. More repeats would decide.")
        return failures, doubts

    def _warnings(self, old: dict[int, Any], new: dict[int, Any]) -> list[Notice]:
        warnings = []
        if not self.before.cpu.agrees_with(self.after.cpu):
            text = f"The CPUs differ: {self.before.cpu.name}, then {self.after.cpu.name}."
            warnings.append(Notice("cpu", text))
        tables = [side.sections.set_index("section") for side in (self.before, self.after)]
        differences: dict[tuple[str, str], list[int]] = {}
        for number in self.sections:
            keys = ("name", "ranks", "threads")
            pairs = {key: [str(table.at[number, key]) for table in tables] for key in keys}
            calls = [side[number]["calls"].value for side in (old, new)]
            pairs["calls"] = [] if any(map(math.isnan, calls)) else [f"{n:.0f}" for n in calls]
            for key, pair in pairs.items():
                if len(set(pair)) > 1 and all(pair):
                    text = f"{key} changed from {pair[0]} to {pair[1]}."
                    differences.setdefault((key, text), []).append(number)
        warnings += [Notice(*kind, tuple(numbers)) for kind, numbers in differences.items()]
        for numbers, side in ((self.removed, "earlier"), (self.added, "later")):
            if numbers:
                warnings.append(Notice("sections", f"only in the {side} run.", tuple(numbers)))
        for number, change in self.sections.items():
            notes = {side.note for side in (change.time.before, change.time.after)}
            if change.verdict == "n/a":
                reason = "; ".join(sorted(filter(None, notes))) or "a time is 0"
                warnings.append(Notice("time", f"no speed-up: {reason}.", (number,)))
        for side, analysis in (("Before", self.before), ("After", self.after)):
            warnings += [
                Notice(notice.code, f"{side}: {notice}")
                for notice in analysis.notices
                if notice.code in ("cut-off", "damaged", "partial", "open", "no-time", "overhead")
            ]
        return warnings


def _rows(analysis: Analysis) -> dict[int, dict[str, Any]]:
    """Each section's metrics and raw counts, by name."""
    counts = analysis.counts.rename(columns={"event": "metric"}).assign(group="", unit="count")
    metrics = analysis.metrics[analysis.metrics["group"] != "papi"]  # they repeat the counts
    rows: dict[int, dict[str, Any]] = {}
    row: Any
    for row in pd.concat([metrics, counts]).itertuples():
        rows.setdefault(row.section, {})[row.metric] = row
    return rows


def _compare(section: int, old: dict[str, Any], new: dict[str, Any]) -> SectionChange:
    changes = [Change(old[key], new[key]) for key in old if key in new and key not in _NOT_RANKED]
    moved: list[Change] = []
    for change in sorted((c for c in changes if c.is_usable), key=lambda change: -change.size):
        fellows = sum(other.before.group == change.before.group for other in moved)
        if change.size >= LEAST_MOVE and change.is_beyond_spread and fellows < MOST_OF_A_GROUP:
            moved.append(change)
    return SectionChange(section, Change(old["seconds"], new["seconds"]), moved[:MOST_MOVED])
