"""What to fix in each section, how much time that could win, and what changed in a later run."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from perf_helper.advice.next_steps import explain_no_finding, look_deeper
from perf_helper.advice.placement import PLACEMENT_RULES, placement_findings
from perf_helper.advice.rules import Figures, load_rules
from perf_helper.analysis import Analysis
from perf_helper.model import formula
from perf_helper.model.arrays import Floats, Mask, known
from perf_helper.samples import hot

HOT_SHARE = 0.05
# Cold sections have a finding if it could win this share of the time in all of them together.
SCATTERED_SHARE = 0.01
MOST_FINDINGS = 3
# A caller keeps a finding if this much of the cause lies outside its nested sections.
_LEAST_OWN_PART = 0.1
_EXPLAINED_PART = 0.5  # see `explains` in data/job_findings.ini


@dataclass(frozen=True)
class Finding:
    section: int  # for a finding on placement, which is about the whole job, the hottest
    rule: str
    text: str
    next_step: str
    title: str  # without figures, so that it can stand for many sections
    seconds: float  # the most that a fix could win, or NaN. Those of one section overlap.


def hot_sections(analysis: Analysis) -> list[int]:
    """The section with most self time, and all others with a real share. The hottest first."""
    own = analysis.own_seconds.dropna().sort_values(ascending=False, kind="stable")
    if own.empty:
        return list(analysis.sections.query("passes > 0")["section"])
    marked_seconds = analysis.marked_seconds
    # Another tool's row for the whole program is not marked code. Its own time is what is left.
    is_program = analysis.section_facts["kind"].reindex(own.index) == "program"
    if is_program.any() and not is_program.all():
        own = own[~is_program]
        marked_seconds = min(marked_seconds, own.sum())
    return list(own.index[: max(1, (own >= HOT_SHARE * marked_seconds).sum())])


def find_findings(analysis: Analysis, *, sections: Iterable[int] | None = None) -> list[Finding]:
    """The findings of `sections`, at least one for each, in order of the time they could win.

    By default these are the hot sections, and cold ones whose findings matter when added up.
    """
    figures = Figures(analysis)
    findings, by_section = _all_findings(figures)
    chosen = hot_sections(analysis) if sections is None else list(sections)
    without = [each for each in chosen if each not in by_section]
    for section, text, step in explain_no_finding(figures, without):
        findings.append(Finding(section, "none", text, step, "No finding", math.nan))
    for number in chosen:
        findings += by_section.pop(number, [])[:MOST_FINDINGS]
    if sections is None:
        findings += _scattered(analysis, by_section.values())
    return [_with_place(analysis, finding) for finding in sorted(findings, key=_urgency)]


def _with_place(analysis: Analysis, finding: Finding) -> Finding:
    place = "" if is_about_job(finding) else hot.hottest(analysis, finding.section)
    return replace(finding, text=finding.text + place)


def by_rule(analysis: Analysis, findings: Iterable[Finding]) -> list[tuple[float, list[Finding]]]:
    """For each rule, the seconds that its findings could win together, and those findings."""
    grouped = defaultdict(list)
    for finding in findings:
        grouped[finding.rule].append(finding)
    balancing = {rule.name for rule in load_rules(analysis.cpu) if rule.keys.get("balances")}
    gains = []
    for rule, own in grouped.items():
        seconds = {each.section: each.seconds for each in own if each.seconds > 0}
        # Sections without a self time may be counted inside each other.
        gain = analysis.by_section.gain(seconds, rule in balancing)
        gains.append((min(gain, analysis.total_seconds), own))
    return sorted(gains, key=lambda pair: (not is_about_job(pair[1][0]), -pair[0]))


def is_about_job(finding: Finding) -> bool:
    return finding.rule in PLACEMENT_RULES


def _all_findings(figures: Figures) -> tuple[list[Finding], dict[int, list[Finding]]]:
    """The findings on the whole job, and those of each section. No loss is reported twice."""
    analysis, hottest = figures.analysis, hot_sections(figures.analysis)
    keys = {**PLACEMENT_RULES, **{rule.name: rule.keys for rule in load_rules(analysis.cpu)}}
    findings = [
        Finding(hottest[0], rule, text, step, keys[rule]["title"], seconds)
        for rule, text, step, seconds in (placement_findings(analysis) if hottest else ())
    ]
    findings += _section_findings(figures)
    present = {finding.rule for finding in findings}
    explains = {rule: present & set(keys[rule].get("explains", "").split()) for rule in present}
    related = {name for rule, others in explains.items() if others for name in (rule, *others)}
    grouped = by_rule(analysis, (each for each in findings if each.rule in related))
    gains = {own[0].rule: gain for gain, own in grouped}
    explained = {
        other
        for rule, others in explains.items()
        for other in others
        if gains[rule] >= _EXPLAINED_PART * gains[other]
    }
    of_job: list[Finding] = []
    by_section: dict[int, list[Finding]] = {}
    for finding in sorted(findings, key=_urgency):
        # A section whose finding is explained keeps its entry, so that it gets no "No finding".
        own = of_job if is_about_job(finding) else by_section.setdefault(finding.section, [])
        if finding.rule not in explained:
            own.append(finding)
    return of_job, by_section


def _section_findings(figures: Figures) -> Iterator[Finding]:
    nesting = _Nesting(figures)
    finished = np.zeros(figures.size, bool)
    has_topic: dict[str, Mask] = defaultdict(lambda: np.zeros(figures.size, bool))
    for rule in load_rules(figures.analysis.cpu):
        holds = rule.holds(figures) & ~has_topic[rule.keys["topic"]] & ~finished
        if not holds.any():
            continue
        has_topic[rule.keys["topic"]] |= holds
        if rule.keys.get("final"):
            finished |= holds
        seconds, inherited = nesting.own_gain(rule.share(figures), holds)
        deeper = look_deeper(figures.analysis, rule.keys.get("deeper", "").split(), rule.needs)
        title = rule.keys["title"]
        for place, text, step in rule.words(figures, holds & ~inherited):
            step = f"{step} {deeper}".strip()
            number = int(figures.sections.index[place])
            yield Finding(number, rule.name, text, step, title, float(seconds[place]))


def _urgency(finding: Finding) -> tuple[bool, float]:
    seconds = math.inf if math.isnan(finding.seconds) else -finding.seconds
    return not is_about_job(finding), seconds


class _Nesting:
    """A section's metrics include its nested sections. This subtracts their part of a cause."""

    def __init__(self, figures: Figures) -> None:
        sections, tree = figures.sections, figures.analysis.tree
        self.seconds = sections["seconds"].to_numpy(float)
        self.own_seconds = figures.analysis.own_seconds.sort_index().to_numpy(float)
        self.nested_seconds = self.seconds - sections["self_seconds"].to_numpy(float)
        calls = [
            (figures.places[path[-2]], figures.places[path[-1]], seconds)
            for path, seconds in zip(tree["path"], tree["seconds"].fillna(0))
            if len(path) > 1 and path[-2] in figures.places and path[-2] != path[-1]
        ]
        callers, callees, self.call_seconds = np.array(calls).reshape(-1, 3).T
        self.callers, self.callees = callers.astype(int), callees.astype(int)

    def own_gain(self, share: Floats, holds: Mask) -> tuple[Floats, Mask]:
        """The seconds to win in each section's own code, and where only callees have the cause."""
        size = len(share)
        nested_share = share[self.callees]
        nested_gains = np.nan_to_num(nested_share) * self.call_seconds
        in_callees = np.bincount(self.callers, nested_gains, size)
        # A callee whose share is unknown takes the caller's, for no more than the nested time.
        unknown_seconds = np.bincount(self.callers, ~known(nested_share) * self.call_seconds, size)
        whole = share * self.seconds
        rest = whole - in_callees - share * np.fmin(unknown_seconds, self.nested_seconds)
        # The caller's own code must show at least half as much of the cause as its metrics do.
        least = np.maximum(0.5 * share * self.own_seconds, _LEAST_OWN_PART * whole)
        callee_has_it = np.bincount(self.callers, holds[self.callees], size) > 0
        inherited = np.where(known(rest), rest < least, callee_has_it)
        return np.clip(rest, 0, self.own_seconds), inherited


def _scattered(analysis: Analysis, cold: Iterable[list[Finding]]) -> Iterator[Finding]:
    for gain, findings in by_rule(analysis, (each for own in cold for each in own[:MOST_FINDINGS])):
        if gain > SCATTERED_SHARE * analysis.marked_seconds:
            yield from findings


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
        self.of_job, self.findings = _all_findings(figures)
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
        names = formula.names(condition.left)
        is_estimate = any(figures.is_extrapolated(name)[place] for name in names)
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
        sides = {(True, True): "in both runs", (True, False): "before", (False, True): "after"}
        return [
            f"{finding.title}, {sides[rule in old, rule in new]}: {finding.text}"
            for rule, finding in {**old, **new}.items()
        ]

    def of(self, old: int, new: int) -> list[FindingChange]:
        """For a section with these ids in the two runs. The earlier run's findings come first."""
        findings = [*self._before.findings.get(old, []), *self._after.findings.get(new, [])]
        titles, changes = {each.rule: each.title for each in findings}, []
        for rule, title in titles.items():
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
