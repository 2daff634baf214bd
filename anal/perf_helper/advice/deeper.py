"""What to measure next, in the terms of the tool that measured."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from perf_helper.advice.rules import load_rules
from perf_helper.analysis import Analysis
from perf_helper.model.catalog import Metric
from perf_helper.model.datafiles import DATA, read_ini
from perf_helper.model.record import OWN_TOOL

DEFAULT_GROUP = "summary"
_SMALLER_PARTS = {
    OWN_TOOL: "Mark smaller parts of it.",
    "fapp": "Put fapp_start and fapp_stop around smaller parts of it.",
    "likwid-perfctr": "Put LIKWID's markers around smaller parts of it, and run with -m.",
    "perf stat": "perf stat counts the whole program, and `perf-helper run --auto` its parts.",
}


def smaller_parts(analysis: Analysis) -> str:
    return _SMALLER_PARTS[analysis.log.tool]


def look_deeper(analysis: Analysis, groups: Iterable[str]) -> str:
    """A sentence on how to count what the run left out of these groups, or nothing."""
    catalog, log = analysis.catalog, analysis.log
    asked = {*log.counts, *log.event_keys}

    def left_out(group: str) -> list[Metric]:
        metrics = catalog.select(group) if group in catalog.groups else []
        return [m for m in metrics if not any(formula.events <= asked for formula in m.formulas)]

    lacking = {group: metrics for group in groups if (metrics := left_out(group))}
    if not lacking:
        return ""
    if log.tool == OWN_TOOL:
        listed = ",".join(dict.fromkeys([DEFAULT_GROUP, *lacking]))
        return f"To look deeper, run with --metrics {listed}."

    # These tools' users pay for each event, so those that findings rest on are enough.
    metrics = [metric for own in lacking.values() for metric in own]
    needed = {name for rule in load_rules(analysis.cpu) for name in rule.metrics}
    metrics = [metric for metric in metrics if metric.name in needed] or metrics
    if log.tool == "fapp":
        passes = ", ".join(f"pa{number}" for number in _fapp_passes(metrics, asked))
        return passes and f"To look deeper, also measure fapp's {passes} into the same folder."
    lacked = (log.event(name) for metric in metrics for name in sorted(metric.events - asked))
    events = ", ".join(dict.fromkeys(event.name for event in lacked if event.kind != "memory"))
    return events and f"To look deeper, also count {events}."


def _fapp_passes(metrics: Iterable[Metric], asked: set[str]) -> list[int]:
    first_pass = _first_fapp_pass()
    passes: set[int] = set()
    for metric in metrics:
        choices = (formula.events - asked for formula in metric.formulas)
        events = next((each for each in choices if each <= first_pass.keys()), ())
        passes.update(first_pass[event] for event in events)
    return sorted(passes)


@cache
def _first_fapp_pass() -> dict[str, int]:
    passes = read_ini(DATA / "fapp.ini")["passes"]
    return {event: int(number) for number, events in passes.items() for event in events.split()}
