"""Sums up the metrics that no section has: why, and what would measure them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from perf_helper.analysis import Analysis
from perf_helper.model.arrays import known
from perf_helper.model.flags import Flag
from perf_helper.model.notices import some_of
from perf_helper.model.profile import OWN_TOOL

NOT_COUNTED, REFUSED = Flag("not-counted"), Flag("events-refused")
# Of several reasons for a gap, the most specific is given. Those not listed here rank 0.
_VAGUENESS = {"not-counted": 1, "time-only": 2, "never-completed": 2}


@dataclass(frozen=True)
class Gap:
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
