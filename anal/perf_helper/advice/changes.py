"""What became of each finding between two runs."""

from __future__ import annotations

from typing import NamedTuple

from perf_helper.advice.figures import Figures
from perf_helper.advice.findings import all_findings
from perf_helper.advice.rules import load_rules
from perf_helper.analysis import Analysis
from perf_helper.model import formula


class FindingChange(NamedTuple):
    rule: str
    state: str  # gone, new, remains, unclear, or unmeasured if one run cannot judge the rule
    text: str


class _Verdict(NamedTuple):
    """One rule in one section of one run. Its figure is that of the rule's first condition."""

    holds: bool
    is_past_limit: bool  # the figure alone
    is_undecided: bool  # the figure's bounds lie on both sides of the limit
    figure: str
    meaning: str


class _Verdicts:
    """All rules in all sections of one run."""

    def __init__(self, analysis: Analysis) -> None:
        self.figures = figures = Figures(analysis)
        self.of_job, self.findings = all_findings(figures)
        self._rules = {
            rule.name: (rule, rule.can_judge(figures), rule.holds(figures))
            for rule in load_rules(analysis.cpu)
        }

    def of(self, section: int, name: str) -> _Verdict | None:
        """None if this run lacks what the rule needs."""
        figures, place = self.figures, self.figures.places[section]
        if name not in self._rules or not self._rules[name][1][place]:
            return None
        rule, _, holds = self._rules[name]
        condition = rule.conditions[0]
        value, low, high = (each[place] for each in figures.compute(condition.left))
        is_estimate = any(figures.is_carried(each)[place] for each in formula.names(condition.left))
        pattern, _, meaning = rule.keys["measure"].partition(" ")
        return _Verdict(
            holds[place],
            bool(condition.is_met(value)),
            is_estimate and condition.is_met(low) != condition.is_met(high),
            "~" * is_estimate + pattern.format(value),
            meaning,
        )


class FindingChanges:
    def __init__(self, before: Analysis, after: Analysis) -> None:
        self._before, self._after = _Verdicts(before), _Verdicts(after)

    def of_job(self) -> list[str]:
        """The findings on placement in either run."""
        old, new = ({each.rule: each for each in run.of_job} for run in (self._before, self._after))
        lines = []
        for rule, finding in {**old, **new}.items():
            side = (
                "in both runs"
                if rule in old and rule in new
                else "after"
                if rule in new
                else "before"
            )
            lines.append(f"{finding.title}, {side}: {finding.text}")
        return lines

    def of(self, old: int, new: int) -> list[FindingChange]:
        """For a section with these ids in the two runs. The earlier run's findings come first."""
        findings = [*self._before.findings.get(old, []), *self._after.findings.get(new, [])]
        changes = []
        for rule, title in {
            each.rule: each.title for each in findings if each.rule != "none"
        }.items():
            state, text = _compare(self._before.of(old, rule), self._after.of(new, rule))
            changes.append(FindingChange(rule, state, f"{title}: {text}."))
        return changes


def _compare(before: _Verdict | None, after: _Verdict | None) -> tuple[str, str]:
    if before and not after:
        return "unmeasured", f"{before.figure} {before.meaning} before, and not measured after"
    assert after, "a finding holds in one of the runs"
    if not before:
        return "unmeasured", f"{after.figure} {after.meaning} after, and not measured before"
    change = f"from {before.figure} to {after.figure} {after.meaning}"
    if before.holds == after.holds:
        return "remains", f"remains, {change}"
    state, reported = ("gone", "No longer reported") if before.holds else ("new", "Now reported")
    if before.is_undecided or after.is_undecided:
        return "unclear", f"{change}. {reported}, but the estimate is too rough to be sure"
    if before.is_past_limit == after.is_past_limit or before.figure == after.figure:
        return "unclear", f"{change}. {reported}, because another condition of the rule changed"
    return state, f"{state}, {change}"
