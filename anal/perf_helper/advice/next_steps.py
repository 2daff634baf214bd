"""What was not measured, why, and how to measure it.

The advice is in the terms of the tool that measured. data/tools.ini has the words.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perf_helper.advice.rules import Figures, load_rules
from perf_helper.analysis import Analysis
from perf_helper.model.arrays import Mask, known
from perf_helper.model.catalog import Metric
from perf_helper.model.cpus import Event
from perf_helper.model.datafiles import data_table
from perf_helper.model.notices import some_of
from perf_helper.model.profile import OWN_TOOL
from perf_helper.model.values import Flag

DEFAULT_GROUP = "summary"

NOT_COUNTED, REFUSED = Flag("not-counted"), Flag("events-refused")
# Of several reasons for a gap, the most specific is given. Those not listed here rank 0.
_VAGUENESS = {"not-counted": 1, "time-only": 2, "never-completed": 2}


def _wording(analysis: Analysis, key: str) -> str:
    return data_table("tools.ini")[analysis.profile.tool][key]


def explain_no_finding(figures: Figures, sections: list[int]) -> Iterator[tuple[int, str, str]]:
    """For each of these sections, why it has no finding, and what to do next."""
    if not sections:
        return
    analysis = figures.analysis
    needed = dict.fromkeys(name for rule in load_rules(analysis.cpu) for name in rule.needs)
    distrusted = {name: figures.flagged(name) & ~figures.has(name) for name in needed}
    open_causes = _open_causes(figures)
    callers = set(figures.sections["parent"].dropna())
    time_only = analysis.section_facts["time_only"].to_numpy()
    smaller_parts = _wording(analysis, "smaller_parts")
    first_look = look_deeper(analysis, _wording(analysis, "first_look").split())
    closer_look = f"{smaller_parts} {look_deeper(analysis, ['tuning'])}".strip()
    for section in sections:
        place = figures.places[section]
        if unused := [name for name, where in distrusted.items() if where[place]]:
            text = f"No finding. Flagged, and so not used: {some_of(unused)}."
            step = "Read the notes on those values, and measure again."
        elif time_only[place]:
            text, step = "No finding. Only its time is measured.", "Mark its parts to count them."
            if figures.sections["ranks"].iat[place] > 1:
                step = "Compare the ranks' times in it with --by rank."
        elif causes := [cause for cause, where in open_causes.items() if where[place]]:
            text = f"No finding, but too little was measured to rule out: {some_of(causes)}."
            step = first_look or f"{_why_no_more_counts(analysis)} {smaller_parts}"
        elif section in callers:
            text, step = "Nothing stands out beyond its nested sections.", closer_look
        else:
            text, step = "Nothing stands out in what was measured.", closer_look
        yield section, text, step


def _why_no_more_counts(analysis: Analysis) -> str:
    if any(notice.code in ("not-counted", "plan") for notice in analysis.notices):
        return "This machine cannot count the events that would tell; see the notes."
    return "--detail has the values and gaps."


def _open_causes(figures: Figures) -> dict[str, Mask]:
    """For each common cause, the sections whose counts neither show it nor rule it out."""
    analysis = figures.analysis
    usual = _select(analysis, _wording(analysis, "first_look").split())
    usual_names = {metric.name for metric in usual if metric.events}
    causes: dict[str, Mask] = defaultdict(lambda: np.zeros(figures.size, bool))
    rules = [rule for rule in load_rules(analysis.cpu) if rule.cause]
    for rule in rules:
        cause = rule.cause
        causes[cause] |= rule.seems_to_hold(figures) & ~rule.holds(figures)  # bounds too wide
        if usual_names.issuperset(rule.needs):
            judged = [each.can_judge(figures) for each in rules if each.cause == cause]
            causes[cause] |= ~np.any(judged, axis=0) & ~rule.is_ruled_out(figures)
    return causes


def look_deeper(analysis: Analysis, wanted: Sequence[str], known: Iterable[str] = ()) -> str:
    """A sentence on how to count what the run lacks of these metrics or groups, or nothing.

    A tool whose new counts will be reported on their own also counts the `known` metrics again.
    """
    lacking = {name: own for name in wanted if (own := _lacking(analysis, name))}
    # `run` has a notice where it left out events that the machine refuses.
    if not lacking or any(notice.code == "plan" for notice in analysis.notices):
        return ""
    # Where each event costs the user work, those that findings use are enough.
    in_rules = {name for rule in load_rules(analysis.cpu) for name in rule.metrics}
    metrics = [metric for own in lacking.values() for metric in own]
    metrics = [metric for metric in metrics if metric.name in in_rules] or metrics
    beyond_default = [
        name for name, own in lacking.items() if any(DEFAULT_GROUP not in m.also for m in own)
    ]
    whole = [each for each in _select(analysis, [*known, *wanted]) if each.name in in_rules]
    events = [event.name for event in _events(analysis, metrics)]
    processes = analysis.profile.processes
    choices = {
        "auto": " --auto" if processes["auto"].any() else "",
        "groups": ",".join(dict.fromkeys([DEFAULT_GROUP, *beyond_default])),
        "events": ", ".join(name for name in events if name not in analysis.asked_events),
        "perf_events": ",".join(map(_perf_spelling, _events(analysis, [*whole, *metrics]))),
        "target": processes["target"].iloc[0] or "-- COMMAND",
        "sets": ", ".join(_missing_sets(analysis, metrics)),
    }
    template = _wording(analysis, "count")
    if any(f"{{{key}}}" in template and not choices[key] for key in ("events", "sets")):
        return ""
    return f"To look deeper, {template.format_map(choices)}"


def _select(analysis: Analysis, names: Iterable[str]) -> list[Metric]:
    """The metrics of those names and groups that this CPU has."""
    catalog = analysis.catalog
    return catalog.select(name for name in names if name in (*catalog.metrics, *catalog.groups))


def _lacking(analysis: Analysis, name: str) -> list[Metric]:
    """Those metrics of a name or group that the run did not count, and the machine could."""
    refusals = analysis.profile.refusals
    tried = analysis.asked_events - {e for e in refusals if refusals[e].code == "not-scheduled"}
    return [
        metric
        for metric in _select(analysis, [name])
        if _countable(analysis, metric) and not any(f.events <= tried for f in metric.formulas)
    ]


def _countable(analysis: Analysis, metric: Metric) -> frozenset[str]:
    """The events of the best formula that has none that the machine refused, if there is one."""
    profile = analysis.profile
    refused = {name for name, why in profile.refusals.items() if why.code != "not-scheduled"}
    for events in (metric.events, *(formula.events for formula in metric.formulas)):
        # Memory controllers need privileges and drivers, which `perf-helper doctor` explains.
        if not events & refused and all(profile.event(name).kind != "memory" for name in events):
            return events
    return frozenset()


def _events(analysis: Analysis, metrics: list[Metric]) -> list[Event]:
    names = (name for metric in metrics for name in sorted(_countable(analysis, metric)))
    return [analysis.profile.event(name) for name in dict.fromkeys(names)]


def _perf_spelling(event: Event) -> str:
    """Every perf knows the names that the kernel lists in sysfs. The rest need their codes."""
    is_in_sysfs = (event.code or 0) & ~0x4000 < 0x40
    return event.name.lower() if event.kind != "core" or is_in_sysfs else f"r{event.code:x}"


def _missing_sets(analysis: Analysis, metrics: list[Metric]) -> list[str]:
    """Those of the tool's fixed event sets that would give these metrics."""
    sets = data_table("tools.ini").get(f"{analysis.profile.tool} sets", {})
    set_of = {event: name for name, events in sets.items() for event in events.split()}
    needed: set[str] = set()
    for metric in metrics:
        choices = (formula.events - analysis.asked_events for formula in metric.formulas)
        events = next((each for each in choices if each <= set_of.keys()), ())
        needed.update(set_of[event] for event in events)
    return [name for name in sets if name in needed]


class Gap(NamedTuple):
    text: str
    command: str = ""


def absent_metrics(analysis: Analysis, names: Iterable[str]) -> list[str]:
    """Those of `names` that have no value anywhere."""
    metrics = analysis.catalog.metrics
    return [n for n in names if n not in metrics or not known(analysis.metric(n).values).any()]


def _why_absent(analysis: Analysis, name: str) -> Flag:
    """The most specific reason why a metric has no value."""
    if name not in analysis.catalog.metrics:
        return Flag("not-on-cpu", analysis.cpu.name)
    flags = [flag for note in analysis.metric(name).notes for flag in note.flags]
    if any(flag.code == "refused" for flag in flags):
        return REFUSED
    return min(flags, key=lambda flag: _VAGUENESS.get(flag.code, 0))._replace(subject="")


def find_gaps(analysis: Analysis, names: Iterable[str]) -> list[Gap]:
    """One gap for each reason why these metrics have no value."""
    by_reason = _by_reason(analysis, names)
    not_counted = by_reason.pop(NOT_COUNTED, [])
    gaps = [Gap(f"{some_of(own)}: {reason}") for reason, own in by_reason.items()]
    return [*gaps, _how_to_count(analysis, not_counted)] if not_counted else gaps


def brief_gaps(analysis: Analysis, names: Iterable[str]) -> str:
    """The same in one sentence."""
    parts = [f"{', '.join(own)} ({reason})" for reason, own in _by_reason(analysis, names).items()]
    return "; ".join(parts)


def _by_reason(analysis: Analysis, names: Iterable[str]) -> dict[Flag, list[str]]:
    by_reason = defaultdict(list)
    for name in dict.fromkeys(names):
        by_reason[_why_absent(analysis, name)].append(name)
    return by_reason


def _how_to_count(analysis: Analysis, names: list[str]) -> Gap:
    groups = list(dict.fromkeys(analysis.catalog.metrics[name].group for name in names))
    wanted = ",".join(groups) if len(",".join(groups)) <= 36 else "all"
    text = f"Not counted: {some_of(names)}. Groups: {', '.join(groups)}."
    if analysis.profile.tool != OWN_TOOL:
        return Gap(f"{text} `perf-helper metrics` lists the events that each needs.")
    advice = "Where `perf-helper doctor` finds the counters, give --metrics the groups you want:"
    return Gap(f"{text} {advice}", f"perf-helper run --metrics {wanted} -- COMMAND")
