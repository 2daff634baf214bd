"""What became of each finding between two runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from perf_helper.advice.figures import Figures
from perf_helper.advice.findings import section_findings
from perf_helper.advice.rules import Rule, load_rules
from perf_helper.analysis import Analysis
from perf_helper.analysis.peaks import find_roofs


@dataclass(frozen=True)
class FindingChange:
    section: int  # in the earlier run
    rule: str
    title: str
    state: str  # gone, new, remains, or unmeasured if one run cannot tell
    text: str


class _Run:
    def __init__(self, analysis: Analysis) -> None:
        self.figures = Figures(analysis, find_roofs(analysis))
        self.rules = {rule.name: rule for rule in load_rules(analysis.cpu)}
        self.findings = section_findings(self.figures)

    def found(self, section: int) -> list[str]:
        return [finding.rule for finding in self.findings.get(section, [])]

    def measure(self, section: int, name: str) -> tuple[str, str] | None:
        """The figure by which a rule goes, and what it is of. None if the rule cannot be judged."""
        rule, place = self.rules.get(name), self.figures.places[section]
        if rule is None or not rule.can_judge(self.figures)[place]:
            return None
        figure, _, meaning = rule.keys["measure"].partition(" ")
        return figure.format_map(self.figures.at(place, rule.needs)), meaning


def finding_changes(
    before: Analysis, after: Analysis, pairs: Mapping[int, int]
) -> list[FindingChange]:
    """`pairs` gives each earlier section's later number. Earlier findings come first."""
    earlier, later = _Run(before), _Run(after)
    changes = []
    for old, new in pairs.items():
        had, has = earlier.found(old), later.found(new)
        for name in dict.fromkeys([*had, *has]):
            rule: Rule = (earlier if name in had else later).rules[name]
            state = "new" if name not in had else "remains" if name in has else "gone"
            first, second = earlier.measure(old, name), later.measure(new, name)
            if first and second:
                start = first[0] if first[1] == second[1] else " ".join(first)
                detail = f"{state}, from {start} to {' '.join(second)}"
            elif first:
                state, detail = "unmeasured", f"{' '.join(first)} before, and not measured after"
            elif second:
                state, detail = "unmeasured", f"{' '.join(second)} after, and not measured before"
            title = rule.keys["title"]
            changes.append(FindingChange(old, name, title, state, f"{title}: {detail}."))
    return changes
