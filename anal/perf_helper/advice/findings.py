"""What to fix in each hot section, by the rules of data/findings.ini."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any

from perf_helper.analysis import Analysis
from perf_helper.analysis.peaks import Roof
from perf_helper.model import formula
from perf_helper.model.cpus import Cpu
from perf_helper.model.datafiles import DATA, read_ini
from perf_helper.model.notices import some_of

HOT_SHARE = 0.05
MOST_FINDINGS = 3


@dataclass(frozen=True)
class Finding:
    section: int
    rule: str
    text: str
    next_step: str


@dataclass(frozen=True)
class Rule:
    name: str
    keys: Mapping[str, str]
    conditions: tuple[tuple[formula.Expression, str, float], ...]

    @property
    def needs(self) -> set[str]:
        cited = {name for _, name, _, _ in Formatter().parse(self.keys["say"]) if name}
        return cited.union(*(formula.names(left) for left, _, _ in self.conditions))

    def holds(self, figures: Mapping[str, Any]) -> bool:
        def value_of(term: float | str) -> Any:
            return figures[term] if isinstance(term, str) else term

        return self.needs <= set(figures) and all(
            (formula.evaluate(left, value_of) < limit) == (comparison == "<")
            for left, comparison, limit in self.conditions
        )


def load_rules(cpu: Cpu) -> list[Rule]:
    rules = []
    for name, section in read_ini(DATA / "findings.ini").items():
        keys = cpu.own_keys(section)
        parts = (re.split("(<|>=)", condition.strip()) for condition in keys["when"].split(","))
        conditions = ((formula.parse(left), sign, float(limit)) for left, sign, limit in parts)
        rules.append(Rule(name, keys, tuple(conditions)))
    return rules


def hot_sections(analysis: Analysis) -> list[int]:
    """By falling time outside nested sections: the first, and all with a real share."""
    sections = analysis.sections.set_index("section")
    own = analysis.by_section.wide(["self_seconds"])[0]["self_seconds"]
    own.index = own.index.get_level_values("section")
    own = own.fillna(sections["seconds"]).dropna().sort_values(ascending=False, kind="stable")
    if own.empty:
        return list(sections.index[sections["passes"] > 0])
    return list(own.index[: max(1, (own >= HOT_SHARE * analysis.marked_seconds).sum())])


def find_findings(analysis: Analysis, roofs: Mapping[int, Roof]) -> list[Finding]:
    """At least one for each hot section, hottest first."""
    rules, metrics = load_rules(analysis.cpu), analysis.by_section.metrics
    sections = {row.section: row for row in analysis.sections.itertuples()}
    findings = []
    for number in hot_sections(analysis):
        own = metrics[metrics["section"] == number]
        trusted = own[own["status"] == "ok"]
        figures = dict(zip(trusted["metric"], trusted["value"]))
        figures.update(_context(analysis, sections[number], figures, roofs[number]))
        flagged = own.loc[own["status"].isin(["estimate", "suspect"]), "metric"]
        unused = [name for name in flagged if any(name in rule.needs for rule in rules)]
        findings += _apply(rules, number, figures) or [_no_finding(analysis, number, unused)]
    return findings


def _context(
    analysis: Analysis, section: Any, figures: Mapping[str, float], roof: Roof
) -> dict[str, Any]:
    """The figures that are not metrics. Each is there only if what it rests on is trusted."""
    context = {"threads": section.threads}
    if "imbalance" in figures:
        place = analysis.place(section.slowest_rank, section.slowest_thread)
        context.update(slowest=place.capitalize(), slowest_ratio=section.slowest_ratio)
    for key, metric, limit, unit in (
        ("gbs", "mem_gbs", roof.gbs, "GB/s"),
        ("gflops", "gflops", roof.gflops, "GFLOP/s"),
    ):
        if limit and metric in figures:
            context[f"{key}_of_peak"] = 100 * figures[metric] / limit.value
            context[f"{key}_peak"] = f"{limit.value:,.0f} {unit}, {limit.source}"
    return context


def _apply(rules: list[Rule], section: int, figures: Mapping[str, Any]) -> list[Finding]:
    by_topic: dict[str, Finding] = {}
    for rule in rules:
        if rule.keys["topic"] not in by_topic and rule.holds(figures):
            text = rule.keys["say"].format_map(figures)
            by_topic[rule.keys["topic"]] = Finding(section, rule.name, text, rule.keys["next"])
            if rule.keys.get("final"):
                break
    return list(by_topic.values())[:MOST_FINDINGS]


def _no_finding(analysis: Analysis, section: int, flagged: list[str]) -> Finding:
    text = "Nothing stands out in what was measured."
    if flagged:
        text = f"No finding. Flagged, and so not used: {some_of(flagged)}."
        step = "Read the notes on those values."
    elif any(notice.code in ("not-counted", "plan") for notice in analysis.notices):
        step = "The events that could not be counted may say more; see the notes."
    else:
        step = "Count more events, or mark smaller parts of it."
    return Finding(section, "none", text, step)
