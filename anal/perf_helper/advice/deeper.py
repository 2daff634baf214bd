"""What to measure next, in the terms of the tool that measured. data/tools.ini has the words."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from perf_helper.advice.rules import load_rules
from perf_helper.analysis import Analysis
from perf_helper.model.catalog import Metric
from perf_helper.model.datafiles import DATA, read_ini

DEFAULT_GROUP = "summary"


@cache
def _tools() -> dict[str, dict[str, str]]:
    return read_ini(DATA / "tools.ini")


def smaller_parts(analysis: Analysis) -> str:
    return _tools()[analysis.profile.tool]["smaller_parts"]


def look_deeper(analysis: Analysis, groups: Iterable[str]) -> str:
    """A sentence on how to count what the run left out of these groups of metrics, or nothing."""
    left_out = {group: own for group in groups if (own := _left_out(analysis, group))}
    metrics = [metric for own in left_out.values() for metric in own]
    # Where each event costs the user work, those that findings rest on are enough.
    in_rules = {name for rule in load_rules(analysis.cpu) for name in rule.metrics}
    metrics = [metric for metric in metrics if metric.name in in_rules] or metrics
    choices = {
        "groups": ",".join(dict.fromkeys([DEFAULT_GROUP, *left_out])) if left_out else "",
        "events": ", ".join(_missing_events(analysis, metrics)),
        "sets": ", ".join(_missing_sets(analysis, metrics)),
    }
    template = _tools()[analysis.profile.tool]["count"]
    if any(f"{{{key}}}" in template and not text for key, text in choices.items()):
        return ""
    return f"To look deeper, {template.format_map(choices)}"


def _left_out(analysis: Analysis, group: str) -> list[Metric]:
    metrics = analysis.catalog.select(group) if group in analysis.catalog.groups else []
    asked = analysis.asked_events
    return [m for m in metrics if not any(formula.events <= asked for formula in m.formulas)]


def _missing_events(analysis: Analysis, metrics: list[Metric]) -> list[str]:
    names = [name for metric in metrics for name in sorted(metric.events - analysis.asked_events)]
    return [name for name in dict.fromkeys(names) if analysis.profile.event(name).kind != "memory"]


def _missing_sets(analysis: Analysis, metrics: list[Metric]) -> list[str]:
    """Those of the tool's fixed event sets that would give these metrics."""
    sets = _tools().get(f"{analysis.profile.tool} sets", {})
    set_of = {event: name for name, events in sets.items() for event in events.split()}
    needed: set[str] = set()
    for metric in metrics:
        choices = (formula.events - analysis.asked_events for formula in metric.formulas)
        events = next((each for each in choices if each <= set_of.keys()), ())
        needed.update(set_of[event] for event in events)
    return [name for name in sets if name in needed]
