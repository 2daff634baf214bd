"""What became of each finding between two runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from perf_helper.advice.figures import Figures
from perf_helper.advice.findings import section_findings
from perf_helper.advice.rules import load_rules
from perf_helper.analysis import Analysis
from perf_helper.analysis.peaks import find_roofs
from perf_helper.model import formula


@dataclass(frozen=True)
class FindingChange:
    section: int  # in the earlier run
    rule: str
    title: str
    state: str  # gone, new, remains, unclear, or unmeasured if one run cannot tell
    text: str


class _Reading(NamedTuple):
    """One rule in one section."""

    holds: bool
    shows: bool  # whether the figure alone is past its threshold
    is_open: bool  # whether its bounds lie on both sides of that
    figure: str
    meaning: str  # what the figure is of

    def __str__(self) -> str:
        return f"{self.figure} {self.meaning}"


class _Run:
    def __init__(self, analysis: Analysis) -> None:
        self.figures = Figures(analysis, find_roofs(analysis))
        self.findings = section_findings(self.figures)
        self._verdicts = {
            rule.name: (
                rule,
                rule.can_judge(self.figures),
                rule.holds(self.figures),
                self.figures.compute(rule.conditions[0].left),
            )
            for rule in load_rules(analysis.cpu)
        }

    def read(self, section: int, name: str) -> _Reading | None:
        """None if this run cannot judge the rule."""
        if name not in self._verdicts:
            return None
        rule, can_judge, holds, bounded = self._verdicts[name]
        place = self.figures.places[section]
        if not can_judge[place]:
            return None
        figure, _, meaning = rule.keys["measure"].partition(" ")
        first = rule.conditions[0]
        shows, at_low, at_high = (bool(first.is_met(each[place])) for each in bounded)
        carried = any(self.figures.is_carried(each)[place] for each in formula.names(first.left))
        figure = "~" * carried + figure.format(bounded.values[place])
        return _Reading(holds[place], shows, carried and at_low != at_high, figure, meaning)


def finding_changes(
    before: Analysis, after: Analysis, pairs: Mapping[int, int]
) -> list[FindingChange]:
    """`pairs` gives each earlier section's later number. Earlier findings come first."""
    earlier, later = _Run(before), _Run(after)
    changes = []
    for old, new in pairs.items():
        findings = [*earlier.findings.get(old, []), *later.findings.get(new, [])]
        for rule, title in {each.rule: each.title for each in findings}.items():
            state, detail = _compare(earlier.read(old, rule), later.read(new, rule))
            changes.append(FindingChange(old, rule, title, state, f"{title}: {detail}."))
    return changes


def _compare(before: _Reading | None, after: _Reading | None) -> tuple[str, str]:
    if after is None:
        return "unmeasured", f"{before} before, and not measured after"
    if before is None:
        return "unmeasured", f"{after} after, and not measured before"
    change = f"from {before.figure} to {after}"
    if before.holds == after.holds:
        return "remains", f"remains, {change}"
    state, side = ("gone", "before") if before.holds else ("new", "after")
    if before.is_open or after.is_open:
        return (
            "unclear",
            f"{change}; a finding only {side}, but the bounds leave it open",
        )
    if before.shows == after.shows or before.figure == after.figure:
        return "unclear", f"{change}; a finding only {side}, for other reasons"
    return state, f"{state}, {change}"
